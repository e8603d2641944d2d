//! What Stoa's SQL adds to DataFusion's, and where it corrects it. PostgreSQL's answers are the model.
//!
//! | Step | Module |
//! | --- | --- |
//! | The parsed statement is rewritten | `syntax`, `macros`, `long_numbers` |
//! | It is planned | `names`, `operators`, `unnest`, `multisets`, `sort_keys` |
//! | The plan's expressions are corrected | `corrections`, with `dates`, `formats`, `intervals` and `arithmetic` |

mod aggregates;
mod arithmetic;
pub(crate) mod corrections;
mod dates;
pub(crate) mod events;
mod formats;
mod function;
pub(crate) mod intervals;
mod long_numbers;
pub(crate) mod macros;
mod multisets;
mod names;
mod operators;
mod sort_keys;
mod sum;
mod syntax;
mod text;
mod unnest;
pub(crate) mod zones;

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, SchemaError};
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::optimizer::Analyzer;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use crate::messages::Failure;
use crate::tokens::tokenise;

/// `own` are the functions that need the server.
pub(crate) fn install(
    builder: SessionStateBuilder,
    own: impl IntoIterator<Item = Arc<ScalarUDF>>,
) -> Result<SessionState> {
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(corrections::BEFORE_COERCION));
    rules.push(Arc::new(corrections::AFTER_COERCION));
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, Arc::new(operators::Operators));
    // Of two functions with one name, the later stands.
    let mut scalars = SessionStateDefaults::default_scalar_functions();
    scalars.extend(
        events::all().into_iter().chain([text::regexp_extract(), dates::date_diff()]).chain(own),
    );
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.extend(aggregates::all().into_iter().chain([sum::checked()]));
    let mut state = builder
        .with_analyzer_rules(rules)
        .with_expr_planners(planners)
        .with_relation_planners(vec![Arc::new(unnest::UnnestPlanner)])
        .with_type_planner(Arc::new(operators::Operators))
        .with_scalar_functions(scalars)
        .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
        .with_aggregate_functions(aggregates)
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(SessionStateDefaults::default_table_functions())
        .build();
    let options = state.config_mut().options_mut();
    // A parameter that is cast to VARCHAR must have a type that every Arrow client knows.
    options.sql_parser.map_string_types_to_utf8view = false;
    // An unknown name is found again by its place in the text.
    options.sql_parser.collect_spans = true;
    zones::apply(&mut state, zones::UTC)?;
    Ok(state)
}

/// What one port adds to the dialect, at each step. The queries of SQL views are read without it.
pub(crate) trait Accent {
    fn respell(&self, tokens: &mut Vec<TokenWithSpan>);
    fn rewrite(&self, statement: &mut ast::Statement) -> Result<(), Failure>;
    /// The state in which to plan what has been rewritten.
    fn planner(&self, state: &SessionState) -> Result<SessionState>;
    /// Whether `finish` can deal with a subquery that unnests a column of the query around it.
    fn runs_subqueries(&self) -> bool;
    fn finish(&self, state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan>;
    fn note_failure(&self, error: &DataFusionError);
}

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) text: &'a str,
    pub(crate) accent: Option<&'a dyn Accent>,
}

impl<'a> Source<'a> {
    pub(crate) fn plain(text: &'a str) -> Source<'a> {
        Source { text, accent: None }
    }

    fn tokens(self) -> Result<Vec<TokenWithSpan>, Failure> {
        let mut tokens = tokenise(self.text, false)?;
        self.accent.inspect(|accent| accent.respell(&mut tokens));
        Ok(tokens)
    }
}

pub(crate) fn parse(source: Source<'_>) -> Result<Statement, Failure> {
    parse_tokens(source.tokens()?, source.accent, false)
}

fn parse_tokens(
    tokens: Vec<TokenWithSpan>,
    accent: Option<&dyn Accent>,
    names_all: bool,
) -> Result<Statement, Failure> {
    let mut statements = DFParserBuilder::new(tokens).build()?.parse_statements()?;
    let statement = statements.pop_front().filter(|_| statements.is_empty());
    let mut statement = statement.ok_or_else(|| Failure::invalid("give exactly one statement"))?;
    syntax::rewrite(&mut statement, accent, names_all)?;
    Ok(statement)
}

/// `statement` has been parsed from `source`.
pub(crate) async fn plan(
    state: &SessionState,
    statement: Statement,
    source: Source<'_>,
) -> Result<LogicalPlan, Failure> {
    plan_with(state, statement, source, Ok).await
}

/// The same for a statement that `derive` has made from the one in `source`.
pub(crate) async fn plan_with(
    state: &SessionState,
    mut statement: Statement,
    source: Source<'_>,
    derive: impl Fn(Statement) -> Result<Statement, Failure>,
) -> Result<LogicalPlan, Failure> {
    let (mut tokens, mut names_all, accent) = (None, false, source.accent);
    let plan = loop {
        let planner = accent.map(|accent| accent.planner(state)).transpose()?;
        let error = match planner.as_ref().unwrap_or(state).statement_to_plan(statement).await {
            Ok(plan) => break plan,
            Err(error) => error,
        };
        let tokens = match &mut tokens {
            Some(tokens) => tokens,
            none => none.insert(source.tokens()?),
        };
        let has_clash = match error.find_root() {
            DataFusionError::SchemaError(cause, _) => {
                matches!(**cause, SchemaError::DuplicateUnqualifiedField { .. })
            }
            root => root.message().starts_with("Projections require unique"),
        };
        if !(names::respell(&error, tokens)
            || has_clash && !std::mem::replace(&mut names_all, true))
        {
            accent.inspect(|accent| accent.note_failure(&error));
            return Err(error.into());
        }
        statement = derive(parse_tokens(tokens.clone(), accent, names_all)?)?;
    };
    let plan = unnest::join_to_rows(plan, accent.is_some_and(Accent::runs_subqueries))?;
    let plan = sort_keys::compute_first(multisets::count_matches(plan)?)?;
    Ok(match accent {
        Some(accent) => accent.finish(state, plan)?,
        None => plan,
    })
}

/// Types are coerced in analysis, and that can change a result's.
pub(crate) fn analyse(state: &SessionState, plan: &LogicalPlan) -> Result<LogicalPlan> {
    state.analyzer().execute_and_check(plan.clone(), state.config_options(), |_, _| {})
}
