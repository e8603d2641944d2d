//! How the query of a `DELETE` or an `UPDATE` names its table, which has its hidden columns there and nowhere else.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, TableFactor, Visit, Visitor};
use stoa_engine::catalog::{DEFAULT_SCHEMA, TableName};

use crate::columns::folded;
use crate::messages::Failure;

/// Has only that table. No other schema can have such a name.
pub(super) const TARGET_SCHEMA: &str = "\u{1}target";

/// Makes the table answer to its real name.
#[derive(Debug)]
struct TargetPlanner(TableReference);

impl RelationPlanner for TargetPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, .. } = &relation
            && name.0[0].as_ident().is_some_and(|schema| schema.value == TARGET_SCHEMA)
        {
            let stand_in = context.object_name_to_table_reference(name.clone())?;
            let source = context.context_provider().get_table_source(stand_in)?;
            let plan = LogicalPlanBuilder::scan(self.0.clone(), source, None)?.build()?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

pub(super) fn with_planner(
    state: &SessionState,
    catalog: &str,
    name: &TableName,
) -> Result<SessionState> {
    let (mut state, name) =
        (state.clone(), TableReference::full(catalog, &*name.schema, &*name.table));
    state.register_relation_planner(Arc::new(TargetPlanner(name)))?;
    Ok(state)
}

struct Names<'a> {
    target: &'a TableName,
    has_namesake: bool,
    has_full_name: bool,
}

impl Visitor for Names<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let mut named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.has_namesake |= named.any(|one| folded(&one.alias.name) == self.target.table);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<()> {
        use TableFactor::{Derived, Function, NestedJoin, Table, UNNEST};
        self.has_namesake |= match relation {
            Table { alias: Some(alias), .. }
            | Derived { alias: Some(alias), .. }
            | Function { alias: Some(alias), .. }
            | NestedJoin { alias: Some(alias), .. }
            | UNNEST { alias: Some(alias), .. } => folded(&alias.name) == self.target.table,
            Table { name, .. } if let [ast::ObjectNamePart::Identifier(only)] = &name.0[..] => {
                folded(only) == self.target.table && self.target.schema != DEFAULT_SCHEMA
            }
            _ => false,
        };
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        if let Expr::CompoundIdentifier(parts) = expression {
            self.has_full_name |=
                parts.windows(3).any(|parts| folded(&parts[1]) == self.target.table);
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion takes `schema.t.column` to be of any relation that is called just `t`, which could choose every row.
pub(super) fn check_names(statement: &Statement, target: &TableName) -> Result<(), Failure> {
    let Statement::Statement(statement) = statement else { return Ok(()) };
    let mut names = Names { target, has_namesake: false, has_full_name: false };
    let _ = statement.visit(&mut names);
    match names.has_namesake && names.has_full_name {
        true => Err(Failure::Invalid(format!(
            "more than one table here is called {}; give each an alias of its own",
            target.table
        ))),
        false => Ok(()),
    }
}
