//! A WITH query is planned again for each use, so a short statement can stand for a plan of any
//! size. Planning cannot be interrupted, and so the size is worked out first.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{ObjectName, Query, Visit, Visitor};

use crate::error::SqlError;

/// Of tables in one statement, with each use of a WITH query counted in full.
const MAX_USES: usize = 1000;

#[derive(Default)]
struct Uses {
    /// The name of each WITH query, by its address.
    names: HashMap<*const Query, String>,
    by_name: HashMap<String, usize>,
    /// Of each query that is being visited.
    open: Vec<usize>,
}

impl Uses {
    fn add(&mut self, uses: usize) -> ControlFlow<()> {
        let Some(total) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        *total += uses;
        if *total > MAX_USES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Visitor for Uses {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(
            named.map(|named| (&raw const *named.query, named.alias.name.value.to_lowercase())),
        );
        self.open.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let uses = self.open.pop().unwrap_or(0);
        let Some(name) = self.names.remove(&std::ptr::from_ref(query)) else {
            return self.add(uses);
        };
        let known = self.by_name.entry(name).or_insert(1);
        *known = uses.max(*known);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        let name = relation
            .0
            .last()
            .and_then(|part| part.as_ident())
            .map(|name| name.value.to_lowercase());
        self.add(name.and_then(|name| self.by_name.get(&name).copied()).unwrap_or(1))
    }
}

pub(crate) fn check(statement: &Statement) -> Result<(), SqlError> {
    let too_many = || {
        SqlError::Invalid(format!(
            "the statement is too deep; it uses tables more than {MAX_USES} times"
        ))
    };
    match statement {
        Statement::Explain(explain) => check(&explain.statement),
        Statement::Statement(statement) => {
            statement.visit(&mut Uses::default()).continue_value().ok_or_else(too_many)
        }
        _ => Err(SqlError::invalid(crate::statement::UNSUPPORTED)),
    }
}
