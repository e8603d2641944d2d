//! Defines SQL views, and puts their queries in the place of their names.
//!
//! A SQL view has the columns that it had when it was made, whatever its tables gain later.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast;
use stoa_engine::catalog::{SqlView, TableName};

use crate::change::Change;
use crate::columns::{folded, type_name};
use crate::dialect::{self, Source, zones};
use crate::messages::{Call, Failure};
use crate::worker::catalog::{StoredSqlView, Tables};
use crate::worker::changes::{existing, named};
use crate::worker::types;
use crate::{encoding, tokens};

const MAX_DEPTH: usize = 32;
/// In the stored schema's metadata, before a column's position: the query's own name for that column.
const SOURCE: &str = "source.";

fn stored(node: &LogicalPlan) -> Option<Arc<SqlView>> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<StoredSqlView>()?.view.clone())
}

/// `text` is the whole statement.
pub(super) async fn define(
    state: &SessionState,
    tables: &Tables,
    create: &ast::CreateView,
    text: &str,
) -> Result<Change, Failure> {
    if create.materialized || create.temporary {
        return Err(Failure::invalid(
            "a SQL view is neither MATERIALIZED nor TEMPORARY. CREATE TABLE AS keeps a query's rows",
        ));
    }
    let (name, query) = (
        named(&state.config_options().catalog.default_catalog, &create.name)?,
        tokens::after_first_as(text)?,
    );
    let plan = plan_query(state, tables, &query, &[&name]).await?;
    if !plan.get_parameter_names()?.is_empty() {
        return Err(Failure::invalid("a SQL view cannot have parameters"));
    }
    let result = types::in_zone(
        &types::result_schema(dialect::analyse(state, &plan)?.schema().inner()),
        zones::UTC,
    );
    if create.columns.len() > result.fields().len() {
        return Err(Failure::invalid("the SQL view names more columns than its query has"));
    }
    let (mut fields, mut names, mut sources) = (Vec::new(), HashSet::new(), HashMap::new());
    for (position, field) in result.fields().iter().enumerate() {
        let name = create
            .columns
            .get(position)
            .map_or_else(|| field.name().clone(), |column| folded(&column.name));
        if !names.insert(name.clone()) || result.index_of(field.name())? != position {
            return Err(Failure::Invalid(format!(
                "the SQL view has two columns named {:?}; give one another name with AS",
                field.name()
            )));
        }
        sources.insert(format!("{SOURCE}{position}"), field.name().clone());
        fields.push(Field::new(name, field.data_type().clone(), true));
    }
    let columns = encoding::schema_bytes(&Schema::new_with_metadata(fields, sources))?;
    Ok(Change::CreateSqlView {
        name,
        query,
        columns,
        existing: existing(create.or_replace, create.if_not_exists)?,
    })
}

async fn plan_query(
    state: &SessionState,
    tables: &Tables,
    query: &str,
    within: &[&TableName],
) -> Result<LogicalPlan, Failure> {
    let source = Source::plain(query);
    let plan = dialect::plan(state, dialect::parse(source)?, source).await?;
    if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
        return Err(Failure::invalid("a SQL view is a query, and changes nothing"));
    }
    Box::pin(expand(state, tables, plan, within)).await
}

/// `within` are the SQL views whose queries hold `plan`.
pub(super) async fn expand(
    state: &SessionState,
    tables: &Tables,
    plan: LogicalPlan,
    within: &[&TableName],
) -> Result<LogicalPlan, Failure> {
    let (mut used, mut queries) = (Vec::new(), HashMap::new());
    plan.apply_with_subqueries(|node| {
        used.extend(stored(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if used.is_empty() {
        return Ok(plan);
    }
    for view in &used {
        let name = &view.name;
        if within.contains(&name) {
            return Err(Failure::Invalid(format!("the SQL view {name} uses itself")));
        } else if within.len() >= MAX_DEPTH {
            return Err(Failure::Invalid(format!(
                "SQL views use one another at most {MAX_DEPTH} deep"
            )));
        } else if queries.contains_key(&name.to_string()) {
            continue;
        }
        tables.link.call::<()>(Call::UseSqlView(name.clone()))?;
        let query = plan_query(state, tables, &view.query, &[within, &[name]].concat()).await;
        let columns = query.and_then(|query| Ok((stored_columns(state, view, &query)?, query)));
        queries.insert(
            name.to_string(),
            columns.map_err(|failure| match failure {
                Failure::Invalid(message) if !message.starts_with("in the SQL view") => {
                    Failure::Invalid(format!("in the SQL view {name}: {message}"))
                }
                other => other,
            })?,
        );
    }
    let expanded = plan.transform_up_with_subqueries(|node| {
        let (Some(view), LogicalPlan::TableScan(scan)) = (stored(&node), &node) else {
            return Ok(Transformed::no(node));
        };
        let (columns, query) = &queries[&view.name.to_string()];
        let named = columns.iter().zip(scan.projected_schema.fields()).map(|(column, field)| {
            Ok(column.clone().cast_to(field.data_type(), query.schema())?.alias(field.name()))
        });
        let projected = LogicalPlanBuilder::from(query.clone())
            .project(named.collect::<datafusion::common::Result<Vec<_>>>()?)?;
        Ok(Transformed::yes(projected.alias(scan.table_name.clone())?.build()?))
    });
    Ok(expanded?.data)
}

/// The columns of `query` that the SQL view has, which must still have their types.
fn stored_columns(
    state: &SessionState,
    view: &SqlView,
    query: &LogicalPlan,
) -> Result<Vec<Expr>, Failure> {
    let (stored, now) =
        (encoding::schema_from(view.columns.clone())?, dialect::analyse(state, query)?);
    let column = |(position, then): (usize, &Arc<Field>)| {
        let source = stored.metadata().get(&format!("{SOURCE}{position}")).unwrap_or(then.name());
        let mut named =
            now.schema().fields().iter().enumerate().filter(|(_, field)| field.name() == source);
        match (named.next(), named.next()) {
            (Some((position, field)), None)
                if type_name(field.data_type()) == type_name(then.data_type()) =>
            {
                Ok(Expr::Column(query.schema().qualified_field(position).into()))
            }
            _ => Err(Failure::Invalid(format!(
                "its query no longer gives one column {:?} as {}. Make it again with CREATE OR REPLACE VIEW",
                then.name(),
                type_name(then.data_type())
            ))),
        }
    };
    stored.fields().iter().enumerate().map(column).collect()
}
