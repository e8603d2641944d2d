//! Makes the change that a worker has read from a statement, with the rights of its sender.

use std::sync::Arc;

use arrow::datatypes::Schema;
use stoa_engine::access::{Operation, Principal};
use stoa_engine::catalog::{CatalogEditor, CatalogError, NewTable, SqlView, TableName, View};
use stoa_engine::clock::Clock;
use stoa_engine::host::{Deletion, Engine, Insertion};
use stoa_engine::ids::ViewId;

use crate::change::{Alteration, Change, Existing};
use crate::encoding::Chunk;
use crate::error::SqlError;
use crate::session::Session;

/// A change of which nothing can be seen yet.
pub(super) enum Begun {
    Rows { insertion: Box<Insertion>, count: u64, keeps_existing: bool },
    Deletion(Box<Deletion>),
    Catalog(Change),
    TimeZone(String),
    Nothing,
}

impl Begun {
    /// `view` is the one in which the statement was planned.
    pub(super) async fn new(
        engine: &Engine,
        principal: &Principal,
        view: &View,
        change: Change,
    ) -> Result<Begun, SqlError> {
        let rows = |insertion, keeps_existing| Begun::Rows {
            insertion: Box::new(insertion),
            count: 0,
            keeps_existing,
        };
        Ok(match change {
            Change::SetTimeZone(name) => Begun::TimeZone(name),
            Change::Insert(name) => {
                view.rights(principal).check_table(Operation::Write, &name)?;
                rows(engine.begin_insert_as(principal, view.table(&name)?.clone())?, false)
            }
            Change::Delete { name, is_update } => {
                let table = view.table(&name)?.clone();
                Begun::Deletion(
                    engine.begin_deletion_as(principal, table, is_update).await??.into(),
                )
            }
            Change::CreateTable { name, columns, existing, has_rows: true, makes_schema } => {
                let mut new = NewTable::named(name.clone());
                (new.replaces, new.makes_schema) = (existing == Existing::Replace, makes_schema);
                match engine.begin_table_as(principal, new, columns).await {
                    Err(CatalogError::Exists(_))
                        if existing == Existing::Keep && is_taken(view, &name) =>
                    {
                        Begun::Nothing
                    }
                    begun => rows(begun?, existing == Existing::Keep),
                }
            }
            change => Begun::Catalog(change),
        })
    }

    pub(super) fn wants_rows(&self) -> bool {
        matches!(self, Begun::Rows { .. } | Begun::Deletion(_))
    }

    /// Returns how many rows there are so far.
    pub(super) async fn push(&mut self, chunk: Chunk) -> Result<u64, SqlError> {
        if let Begun::Deletion(deletion) = self {
            deletion.push(chunk.rows(deletion.schema())?).await?;
            return Ok(deletion.count());
        }
        let Begun::Rows { insertion, count, .. } = self else {
            return Err(SqlError::Internal("it sent rows for no table".into()));
        };
        let fields = &insertion.table().schema().fields()[..insertion.table().visible_columns()];
        let batch = chunk.rows(Arc::new(Schema::new(fields.to_vec())))?;
        *count += batch.num_rows() as u64;
        insertion.push(batch).await?;
        Ok(*count)
    }

    /// What its sender should know.
    pub(super) fn notice(&self, engine: &Engine) -> Option<String> {
        let (Begun::Deletion(deletion), catalog) = (self, engine.catalog()) else { return None };
        let (_, target) = catalog.expansion_of(catalog.table(deletion.table().id)?)?;
        Some(format!(
            "The topic's expansion, {}, keeps its rows. Delete from that table too",
            target.name
        ))
    }

    /// Returns how many rows were added, deleted or updated.
    pub(super) async fn commit(
        self,
        engine: Engine,
        principal: Principal,
        session: Session,
    ) -> Result<u64, SqlError> {
        match self {
            Begun::Rows { insertion, count, keeps_existing } => match insertion.commit().await {
                Err(CatalogError::Exists(_)) if keeps_existing => {}
                outcome => return Ok(outcome?.map(|()| count)?),
            },
            Begun::Deletion(deletion) => {
                let count = deletion.count();
                return Ok(deletion.commit().await?.map(|()| count)?);
            }
            Begun::Catalog(change) => {
                let view = principal.view();
                engine
                    .change_catalog_as(&principal, move |editor, clock| {
                        apply(editor, view, change, clock)
                    })
                    .await?
            }
            Begun::TimeZone(name) => session.set_time_zone(name),
            Begun::Nothing => {}
        }
        Ok(0)
    }
}

fn is_taken(view: &View, name: &TableName) -> bool {
    view.table(name).is_ok() || view.sql_view(name).is_some()
}

/// For IF EXISTS.
fn unless_missing(if_exists: bool, outcome: Result<(), CatalogError>) -> Result<(), CatalogError> {
    use CatalogError::{UnknownSchema, UnknownTable, UnknownTopic};
    match outcome {
        Err(UnknownTable(_) | UnknownTopic(_) | UnknownSchema(_)) if if_exists => Ok(()),
        outcome => outcome,
    }
}

/// For IF NOT EXISTS.
fn unless_present(
    is_tolerated: bool,
    outcome: Result<(), CatalogError>,
) -> Result<(), CatalogError> {
    match outcome {
        Err(CatalogError::Exists(_)) if is_tolerated => Ok(()),
        outcome => outcome,
    }
}

fn apply(
    editor: &mut CatalogEditor<'_>,
    view: ViewId,
    change: Change,
    clock: &dyn Clock,
) -> Result<(), CatalogError> {
    let before = editor.view(view)?.clone();
    match change {
        Change::CreateSchema { name, if_missing } => {
            unless_present(if_missing, editor.create_schema(view, &name))
        }
        Change::DropSchema { name, cascade, if_exists } => {
            unless_missing(if_exists, editor.drop_schema(view, &name, cascade))
        }
        Change::CreateTable { name, columns, existing, .. } => {
            if existing == Existing::Replace && !name.is_topic() && before.table(&name).is_ok() {
                editor.drop_table(view, &name)?;
            }
            let created = editor.create_table(view, &name, &columns, clock).map(drop);
            unless_present(existing == Existing::Keep && is_taken(&before, &name), created)
        }
        Change::CreateSqlView { name, query, columns, existing } => {
            if existing == Existing::Replace && before.sql_view(&name).is_some() {
                editor.drop_sql_view(view, &name)?;
            }
            unless_present(
                existing == Existing::Keep,
                editor.create_sql_view(view, SqlView::new(name, query, columns)),
            )
        }
        Change::DropTables { names, if_exists } => names.iter().try_for_each(|name| {
            unless_missing(if_exists, editor.drop_table(view, name).map(drop))
        }),
        Change::DropSqlViews { names, if_exists } => names
            .iter()
            .try_for_each(|name| unless_missing(if_exists, editor.drop_sql_view(view, name))),
        Change::AlterTable { name, steps, if_exists } => unless_missing(
            if_exists && before.table(&name).is_err(),
            alter(editor, view, name, steps),
        ),
        Change::Insert(_) | Change::Delete { .. } | Change::SetTimeZone(_) => {
            unreachable!("it changes no catalog")
        }
    }
}

fn alter(
    editor: &mut CatalogEditor<'_>,
    view: ViewId,
    name: TableName,
    steps: Vec<Alteration>,
) -> Result<(), CatalogError> {
    for step in steps {
        match step {
            Alteration::Rename(to) => editor.rename_table(view, &name, &to)?,
            Alteration::AddColumn { column, if_missing } => {
                unless_present(if_missing, editor.add_column(view, &name, column))?
            }
            Alteration::RenameColumn { from, to } => {
                editor.rename_column(view, &name, &from, &to)?
            }
            Alteration::DropColumn { name: column, if_exists } => {
                let table = editor.view(view)?.table(&name);
                let is_absent = table.is_ok_and(|table| {
                    !name.is_topic() && table.columns().iter().all(|own| own.name != column)
                });
                match editor.drop_column(view, &name, &column) {
                    Err(CatalogError::Refused(_)) if if_exists && is_absent => {}
                    outcome => outcome?,
                }
            }
        }
    }
    Ok(())
}
