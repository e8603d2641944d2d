//! Turns the text of one statement into a query's plan, or into a change to make.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use crate::change::Change;
use crate::dialect::{self, Source, zones};
use crate::messages::{self, Call, Failure, TableSize};
use crate::worker::catalog::{StoredTable, Tables, ViewCatalog};
use crate::worker::changes::{self, UNSUPPORTED};
use crate::worker::context::Context;
use crate::worker::types::Strings;
use crate::worker::{deletions, sql_views, types};

pub(super) struct Planned {
    pub(super) state: SessionState,
    pub(super) tables: Arc<Tables>,
    pub(super) change: Option<Change>,
    /// The query, or the rows of the change.
    pub(super) rows: Option<LogicalPlan>,
}

impl Planned {
    pub(super) async fn new(
        context: &Context,
        request: &messages::Statement,
        source: Source<'_>,
        strings: Strings,
    ) -> Result<Planned, Failure> {
        let zone = zones::resolve(request.time_zone.as_deref().unwrap_or(zones::UTC))?;
        let statement = dialect::parse(source)?;
        let inner = match &statement {
            Statement::Statement(inner) => Some(&**inner),
            Statement::Explain(_) | Statement::Reset(_) => None,
            _ => return Err(Failure::invalid(UNSUPPORTED)),
        };
        let tables = Arc::new(Tables {
            link: context.link.clone(),
            stores: context.stores.clone(),
            zone: zone.clone(),
            are_read: !matches!(inner, Some(ast::Statement::ExplainTable { .. })),
            strings,
            scanned_bytes: 2 * context.batch_bytes,
            listing: Default::default(),
            pinned: Default::default(),
            target: Default::default(),
        });
        let (mut state, catalogs) = (context.template.clone(), MemoryCatalogProviderList::new());
        catalogs.register_catalog(request.catalog.clone(), Arc::new(ViewCatalog(tables.clone())));
        state.register_catalog_list(Arc::new(catalogs));
        state.config_mut().options_mut().catalog.default_catalog = request.catalog.clone();
        // An accent's types are metadata, of which the planner and the operators do not keep the same.
        state.config_mut().options_mut().execution.skip_physical_aggregate_schema_check =
            source.accent.is_some();
        zones::apply(&mut state, &zone)?;
        state.mark_start_execution();

        let (change, rows) = match inner {
            _ if let Some(zone) = zones::set_by(&statement)? => {
                (Some(Change::SetTimeZone(zone)), None)
            }
            _ if let Some(parts) = deletions::Parts::of(&statement)? => {
                let (change, rows) =
                    parts.plan(&state, &tables, &request.catalog, (&statement, source)).await?;
                (Some(change), Some(rows))
            }
            Some(ast::Statement::CreateView(create)) => {
                (Some(sql_views::define(&state, &tables, create, source.text).await?), None)
            }
            Some(inner) if let Some(change) = changes::of_statement(&request.catalog, inner)? => {
                (Some(change), None)
            }
            _ => {
                changes::of_plan(&request.catalog, dialect::plan(&state, statement, source).await?)?
            }
        };
        rows.iter().try_for_each(check_reads_only)?;
        Ok(Planned { state, tables, change, rows })
    }

    /// With the queries of SQL views put in, and a snapshot of all the tables.
    pub(super) async fn to_run(
        context: &Context,
        request: &messages::Statement,
        source: Source<'_>,
        strings: Strings,
    ) -> Result<Planned, Failure> {
        let mut planned = Planned::new(context, request, source, strings).await?;
        let Some(rows) = planned.rows.take() else { return Ok(planned) };
        let rows = sql_views::expand(&planned.state, &planned.tables, rows, &[]).await?;
        if strings == Strings::Views
            && has_node(&rows, |node| matches!(node, LogicalPlan::Window(_)))?
        {
            return Box::pin(Planned::to_run(context, request, source, Strings::Plain)).await;
        }
        if let Some(change @ Change::Delete { .. }) = &planned.change {
            context.link.call::<bool>(Call::Begin(change.clone()))?;
        }
        if !planned.pin(context, &rows)? {
            return Box::pin(Planned::to_run(context, request, source, strings)).await;
        }
        Ok(Planned { rows: Some(rows), ..planned })
    }

    /// Returns false if the statement must be planned again.
    fn pin(&mut self, context: &Context, rows: &LogicalPlan) -> Result<bool, Failure> {
        let mut ids = Vec::new();
        rows.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                ids.extend(
                    source_as_provider(&scan.source)?
                        .downcast_ref::<StoredTable>()
                        .map(|stored| stored.table.id),
                );
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        ids.sort_unstable();
        ids.dedup();
        if !ids.is_empty() {
            let sizes: Option<Vec<Option<TableSize>>> =
                self.tables.link.call(Call::Pin(ids.clone()))?;
            let Some(sizes) = sizes else { return Ok(false) };
            self.state.config_mut().options_mut().execution.batch_size =
                ConfigNonZeroUsize::try_new(context.batch_rows(sizes.iter().flatten()))?;
            self.tables.pinned.get_or_init(|| {
                ids.into_iter().zip(sizes).filter_map(|(id, size)| Some((id, size?))).collect()
            });
        }
        Ok(true)
    }

    /// `None` for a change.
    pub(super) fn columns(&self) -> Option<SchemaRef> {
        let plan = self.rows.as_ref().filter(|_| self.change.is_none())?;
        Some(types::result_schema(
            dialect::analyse(&self.state, plan).as_ref().unwrap_or(plan).schema().inner(),
        ))
    }

    /// In the order of their numbers. A parameter whose type cannot be told is text.
    pub(super) fn parameters(&self) -> Result<SchemaRef, Failure> {
        let types = self
            .rows
            .as_ref()
            .map(LogicalPlan::get_parameter_types)
            .transpose()?
            .unwrap_or_default();
        let mut fields: Vec<_> = types
            .into_iter()
            .map(|(name, kind)| Field::new(name, kind.unwrap_or(DataType::Utf8), true))
            .collect();
        fields.sort_by(|one, other| {
            (one.name().len(), one.name()).cmp(&(other.name().len(), other.name()))
        });
        Ok(types::result_schema(&Schema::new(fields)))
    }
}

pub(super) fn bind(plan: LogicalPlan, values: &[ScalarValue]) -> Result<LogicalPlan, Failure> {
    if values.is_empty() {
        return Ok(plan);
    }
    let types = plan.get_parameter_types()?;
    let typed =
        values.iter().zip(1..).map(|(value, number)| match types.get(&format!("${number}")) {
            // A cast could lose digits or the time of day, and DataFusion compares these as they are.
            Some(Some(kind)) if kind.is_numeric() && value.data_type().is_numeric() => {
                Ok(value.clone())
            }
            Some(Some(DataType::Date32)) if value.data_type().is_temporal() => Ok(value.clone()),
            Some(Some(kind)) => value.cast_to(kind),
            _ => Ok(value.clone()),
        });
    Ok(plan.with_param_values(typed.collect::<Result<Vec<_>, _>>()?)?)
}

/// What is left for DataFusion to run may not touch a file, a setting or a table.
fn check_reads_only(plan: &LogicalPlan) -> Result<(), Failure> {
    let writes = |node: &LogicalPlan| {
        matches!(
            node,
            LogicalPlan::Ddl(_)
                | LogicalPlan::Dml(_)
                | LogicalPlan::Copy(_)
                | LogicalPlan::Statement(_)
        )
    };
    if has_node(plan, writes)? { Err(Failure::invalid(UNSUPPORTED)) } else { Ok(()) }
}

pub(super) fn has_node(
    plan: &LogicalPlan,
    is_it: impl Fn(&LogicalPlan) -> bool,
) -> datafusion::common::Result<bool> {
    let search = |node: &LogicalPlan| {
        Ok(if is_it(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(search)? == TreeNodeRecursion::Stop)
}
