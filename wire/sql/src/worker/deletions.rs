//! Turns `DELETE`, `TRUNCATE` and `UPDATE` into a query for the rows that they change.
//!
//! ```sql
//! UPDATE t SET a = a + 1 WHERE b > 0
//! SELECT t._stoa_partition, t._stoa_row, a + 1, t.b FROM t WHERE b > 0
//! ```

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, ObjectName, TableFactor, TableWithJoins};
use stoa_engine::catalog::{Declared, Table};

use crate::change::Change;
use crate::columns::{self, folded};
use crate::dialect::{self, Source};
use crate::messages::{Call, Failure, Found};
use crate::worker::catalog::Tables;
use crate::worker::target::{self, TARGET_SCHEMA};
use crate::worker::{changes, types};

const FORMS: &str = "Stoa has DELETE FROM t [USING ...] [WHERE ...], UPDATE t SET column = value [FROM ...] [WHERE ...] and \
    TRUNCATE t, each for one table, and with no WITH, RETURNING, ORDER BY or LIMIT";

/// The parts of such a statement.
pub(super) struct Parts {
    target: ObjectName,
    alias: Option<ast::TableAlias>,
    others: Vec<TableWithJoins>,
    /// `None` unless it is an `UPDATE`.
    assignments: Option<Vec<ast::Assignment>>,
    selection: Option<Expr>,
}

impl Parts {
    /// `None` for any other statement.
    pub(super) fn of(statement: &Statement) -> Result<Option<Parts>, Failure> {
        let Statement::Statement(statement) = statement else { return Ok(None) };
        let only = |tables: &[TableWithJoins]| match tables {
            [
                TableWithJoins {
                    relation: TableFactor::Table { name, alias, args: None, sample: None, .. },
                    joins,
                },
            ] if joins.is_empty()
                && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) =>
            {
                Some((name.clone(), alias.clone()))
            }
            _ => None,
        };
        let (target, others, assignments, selection) = match *statement.clone() {
            ast::Statement::Delete(delete) => {
                let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
                    &delete.from;
                let is_plain = delete.tables.is_empty()
                    && delete.order_by.is_empty()
                    && delete.limit.is_none();
                let target = only(from)
                    .filter(|_| is_plain && delete.returning.is_none() && delete.output.is_none());
                (target, delete.using.unwrap_or_default(), None, delete.selection)
            }
            ast::Statement::Update(update) => {
                let is_plain =
                    update.or.is_none() && update.order_by.is_empty() && update.limit.is_none();
                let target = only(&[update.table])
                    .filter(|_| is_plain && update.returning.is_none() && update.output.is_none());
                let others = update.from.map(
                    |(ast::UpdateTableFromKind::BeforeSet(from)
                     | ast::UpdateTableFromKind::AfterSet(from))| from,
                );
                (target, others.unwrap_or_default(), Some(update.assignments), update.selection)
            }
            ast::Statement::Truncate(mut truncate) => {
                let only = truncate
                    .table_names
                    .pop()
                    .filter(|_| truncate.table_names.is_empty() && truncate.partitions.is_none());
                (only.map(|only| (only.name, None)), Vec::new(), None, None)
            }
            ast::Statement::Query(query)
                if matches!(*query.body, ast::SetExpr::Delete(_) | ast::SetExpr::Update(_)) =>
            {
                (None, Vec::new(), None, None)
            }
            _ => return Ok(None),
        };
        let (target, alias) = target.ok_or_else(|| Failure::invalid(FORMS))?;
        Ok(Some(Parts { target, alias, others, assignments, selection }))
    }

    /// The value of each of the table's columns in the new row.
    fn values(
        &self,
        table: &Table,
        of_target: impl Fn(&str) -> Expr,
    ) -> Result<Vec<Expr>, Failure> {
        let Some(assignments) = &self.assignments else { return Ok(Vec::new()) };
        let (fields, mut values) =
            (types::visible_schema(table), vec![None; table.visible_columns()]);
        for ast::Assignment { target, value } in assignments {
            let pairs = match (target, value) {
                (ast::AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
                (ast::AssignmentTarget::Tuple(names), Expr::Tuple(values))
                    if names.len() == values.len() =>
                {
                    names.iter().zip(values).collect()
                }
                _ => {
                    return Err(Failure::invalid(
                        "SET (a, b) = (1, 2) takes one value for each column",
                    ));
                }
            };
            for (name, value) in pairs {
                let spelt =
                    name.0.last().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1);
                let at = spelt.and_then(|spelt| {
                    fields.index_of(&folded(spelt)).or_else(|_| fields.index_of(&spelt.value)).ok()
                });
                let at = at.ok_or_else(|| {
                    Failure::Invalid(format!("{} has no column {name}", table.name))
                })?;
                let is_default = matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && folded(word) == "default");
                if values[at]
                    .replace(if is_default { Expr::value(ast::Value::Null) } else { value.clone() })
                    .is_some()
                {
                    return Err(Failure::Invalid(format!("the column {name} is set twice")));
                }
            }
        }
        Ok(values
            .into_iter()
            .zip(fields.fields())
            .map(|(value, field)| value.unwrap_or_else(|| of_target(field.name())))
            .collect())
    }

    fn into_query(self, table: &Table) -> Result<Statement, Failure> {
        let quoted = |name: &str| Ident::with_quote('"', name);
        let own = match &self.alias {
            Some(alias) => vec![alias.name.clone()],
            None => vec![quoted(&table.name.schema), quoted(&table.name.table)],
        };
        let of_target = |name: &str| Expr::CompoundIdentifier([&own[..], &[quoted(name)]].concat());
        let ids = table.deletion_fields().into_iter().map(|field| of_target(field.name()));
        let columns = ids.chain(self.values(table, of_target)?).zip(1..).map(|(expr, number)| {
            ast::SelectItem::ExprWithAlias { expr, alias: quoted(&format!("column {number}")) }
        });

        let mut statement =
            dialect::parse(Source::plain(&format!("SELECT 1 FROM {}.t", quoted(TARGET_SCHEMA))))?;
        if let Statement::Statement(inner) = &mut statement
            && let ast::Statement::Query(query) = &mut **inner
            && let ast::SetExpr::Select(select) = &mut *query.body
            && let TableFactor::Table { alias, .. } = &mut select.from[0].relation
        {
            (*alias, select.selection) = (self.alias, self.selection);
            select.projection = columns.collect();
            select.from.extend(self.others);
        }
        Ok(statement)
    }

    /// They are the parts of `statement`.
    pub(super) async fn plan(
        self,
        state: &SessionState,
        tables: &Tables,
        catalog: &str,
        (statement, source): (&Statement, Source<'_>),
    ) -> Result<(Change, LogicalPlan), Failure> {
        let (name, is_update) =
            (changes::named(catalog, &self.target)?, self.assignments.is_some());
        let table = match tables.link.call(Call::Find(name.clone()))? {
            Some(Found::Table(table)) => tables.target.get_or_init(|| table),
            Some(Found::SqlView(_)) => {
                return Err(Failure::Invalid(format!(
                    "{name} is a SQL view, which cannot be changed"
                )));
            }
            None => {
                return Err(Failure::Invalid(format!(
                    "table '{catalog}.{}.{}' not found",
                    name.schema, name.table
                )));
            }
        };
        let again = |statement: Statement| {
            Parts::of(&statement)?.expect("it is the same statement").into_query(table)
        };
        target::check_names(statement, &name)?;
        let state = target::with_planner(state, catalog, &name)?;
        let plan = dialect::plan_with(&state, self.into_query(table)?, source, again).await?;

        // The new values are converted as an INSERT converts them.
        let wanted = types::in_zone(&row_schema(table, is_update), &tables.zone);
        let casts =
            plan.schema().columns().into_iter().zip(wanted.fields()).map(|(column, field)| {
                let name = column.name.clone();
                Ok(logical_expr::Expr::Column(column)
                    .cast_to(field.data_type(), plan.schema())?
                    .alias(name))
            });
        let casts = casts.collect::<Result<Vec<_>, Failure>>()?;
        Ok((
            Change::Delete { name, is_update },
            LogicalPlanBuilder::from(plan).project(casts)?.build()?,
        ))
    }
}

fn row_schema(table: &Table, is_update: bool) -> Schema {
    let new = types::visible_schema(table);
    let new = new.fields().iter().filter(|_| is_update).cloned();
    Schema::new(Vec::from_iter(table.deletion_fields().into_iter().chain(new)))
}

/// Those of the rows that the server gets.
pub(super) fn columns(table: &Arc<Table>, is_update: bool) -> Result<Vec<Declared>, Failure> {
    Ok(columns::for_schema(&row_schema(table, is_update))?)
}
