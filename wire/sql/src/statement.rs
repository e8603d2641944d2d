//! Turns the text of one statement into a query's plan, or into a change to make.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use stoa_engine::access::{Operation, Principal, Rights};
use stoa_engine::catalog::{DEFAULT_SCHEMA, TableName, View};
use stoa_engine::host::Engine;

use crate::catalog::ViewCatalog;
use crate::error::SqlError;
use crate::update::Update;

pub(crate) const MAX_TEXT_BYTES: usize = 4 << 20;
/// Plans are walked by recursion, so their depth has a limit. This counts the tokens of one
/// expression and of those around it.
const MAX_CHAIN_TOKENS: usize = 4000;
/// Of `[`, `]` and numbers in a row. Each `[]` makes a type deeper, with no recursion in the parser.
const MAX_SUFFIX_TOKENS: usize = 200;
/// UNION, JOIN and the like, in one statement.
const MAX_COMBINATIONS: usize = 500;

pub(crate) const UNSUPPORTED: &str = "this statement is not supported. Stoa runs queries, INSERT, and CREATE and DROP of \
    schemas and tables; SQL cannot read or write files";

/// Splits text into tokens, numbers its `?` parameters, and checks the limits.
pub(crate) fn tokenise(text: &str, of_columns: bool) -> Result<Vec<TokenWithSpan>, SqlError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(SqlError::Invalid(format!(
            "a statement has at most {} MiB",
            MAX_TEXT_BYTES >> 20
        )));
    }
    let mut tokens = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location()
        .map_err(SqlError::invalid)?;
    // The chain's length where each open bracket began.
    let (mut open, mut chain, mut combinations, mut parameters) = (Vec::new(), 0, 0, 0);
    // For each open bracket, whether it holds a struct's fields.
    let (mut of_struct, mut after_struct) = (Vec::new(), false);
    let mut suffixes = 0;
    for token in tokens
        .iter_mut()
        .map(|spanned| &mut spanned.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
    {
        chain += 1;
        let is_suffix = matches!(token, Token::LBracket | Token::RBracket | Token::Number(..));
        suffixes = if is_suffix { suffixes + 1 } else { 0 };
        if suffixes > MAX_SUFFIX_TOKENS {
            return Err(SqlError::invalid(
                "the statement is too deep; it has too many [] in a row",
            ));
        }
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                open.push(chain);
                of_struct.push(after_struct && *token == Token::LParen);
            }
            Token::RParen | Token::RBracket | Token::RBrace => chain = open.pop().unwrap_or(chain),
            Token::Comma => chain = open.last().copied().unwrap_or(0),
            Token::Placeholder(name) if name == "?" => {
                parameters += 1;
                *name = format!("${parameters}");
            }
            _ => {
                combinations += usize::from(matches!(
                    keyword,
                    Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN
                ))
            }
        }
        // A list of columns may spell a struct with round brackets, which the parser does not know.
        let closes = matches!(token, Token::RParen | Token::RBracket | Token::RBrace)
            && of_struct.pop() == Some(true);
        if of_columns && (closes || after_struct && *token == Token::LParen) {
            *token = if closes { Token::Gt } else { Token::Lt };
        }
        after_struct = keyword == Keyword::STRUCT;
        if chain > MAX_CHAIN_TOKENS || combinations > MAX_COMBINATIONS {
            let limits = format!(
                "{MAX_CHAIN_TOKENS} tokens in an expression, and {MAX_COMBINATIONS} unions and joins"
            );
            return Err(SqlError::Invalid(format!(
                "the statement is too deep; the limits are {limits}"
            )));
        }
    }
    Ok(tokens)
}

/// The statements that end in a semicolon, and the text after them if it is more than comments.
pub fn split_statements(script: &str) -> (Vec<String>, Option<String>) {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, script).tokenize_with_location() else {
        return (Vec::new(), Some(script.to_owned()));
    };
    // Tokens know their line and column, and cannot be written back as they were.
    let (mut letters, mut at) = (script.chars(), Location::new(1, 1));
    let (mut statements, mut has_words) = (Vec::new(), false);
    for TokenWithSpan { token, span } in tokens {
        if token != Token::SemiColon {
            has_words |= !matches!(token, Token::Whitespace(_));
            continue;
        }
        let mut statement = String::new();
        while at < span.end
            && let Some(letter) = letters.next()
        {
            at = if letter == '\n' {
                Location::new(at.line + 1, 1)
            } else {
                Location::new(at.line, at.column + 1)
            };
            statement.push(letter);
        }
        statements.extend(std::mem::take(&mut has_words).then_some(statement));
    }
    (statements, has_words.then(|| letters.as_str().to_owned()))
}

fn parse(text: &str) -> Result<Statement, SqlError> {
    let mut statements =
        DFParserBuilder::new(tokenise(text, false)?).build()?.parse_statements()?;
    statements
        .pop_front()
        .filter(|_| statements.is_empty())
        .ok_or_else(|| SqlError::invalid("give exactly one statement"))
}

pub(crate) enum Action {
    Query(LogicalPlan),
    Update(Update),
}

pub(crate) struct Planned {
    pub(crate) state: SessionState,
    pub(crate) action: Action,
}

pub(crate) fn table_name(view: &View, reference: &TableReference) -> Result<TableName, SqlError> {
    match reference.catalog() {
        Some(catalog) if catalog != view.name => {
            Err(SqlError::Invalid(format!("the only catalog here is {:?}", view.name)))
        }
        _ => Ok(TableName::new(reference.schema().unwrap_or(DEFAULT_SCHEMA), reference.table())),
    }
}

impl Planned {
    /// Without `to_run`, no snapshot is taken, and the plan only tells its columns and parameters.
    pub(crate) async fn new(
        engine: &Engine,
        mut state: SessionState,
        principal: &Principal,
        text: &str,
        to_run: bool,
    ) -> Result<Planned, SqlError> {
        let (statement, whole) = (parse(text)?, engine.catalog().view(principal.view())?.clone());
        let rights = whole.rights(principal);
        let view = rights.visible_part().map_or_else(|| whole.clone(), Arc::new);
        crate::reuse::check(&statement)?;
        let describes = matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::ExplainTable { .. }));
        let names = state
            .resolve_table_references(&statement)?
            .into_iter()
            .filter_map(|reference| table_name(&view, &reference).ok());
        let names: Vec<_> = names.collect();
        let (mut tables, mut snapshots) = (Vec::new(), HashMap::new());
        for table in
            names.iter().filter_map(|name| view.table(name).ok()).filter(|_| to_run && !describes)
        {
            match rights.check_table(Operation::Read, &table.name) {
                Ok(()) => tables.push(table.clone()),
                Err(denied) => drop(snapshots.insert(table.id, Err(denied))),
            }
        }
        snapshots.extend(
            tables
                .iter()
                .map(|table| table.id)
                .zip(engine.snapshots_as(principal, &tables).await??.into_iter().map(Ok)),
        );
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(
            view.name.clone(),
            Arc::new(ViewCatalog { view: view.clone(), snapshots: Arc::new(snapshots) }),
        );
        state.register_catalog_list(Arc::new(catalogs));
        state.config_mut().options_mut().catalog.default_catalog = view.name.clone();
        state.mark_start_execution();

        if let Some(update) = Update::from_statement(&view, &statement)? {
            update.check(rights)?;
            return Ok(Planned { state, action: Action::Update(update) });
        }
        let plan = state
            .statement_to_plan(statement)
            .await
            .map_err(|error| with_hint(error.into(), &view, rights, &names))?;
        let action = Update::from_plan(&view, &plan)?.map_or(Action::Query(plan), Action::Update);
        if let Action::Update(update) = &action {
            update.check(rights)?;
        }
        let planned = Planned { state, action };
        planned.plan().map_or(Ok(()), check_reads_only)?;
        Ok(planned)
    }

    fn plan(&self) -> Option<&LogicalPlan> {
        match &self.action {
            Action::Query(plan) => Some(plan),
            Action::Update(update) => update.rows.as_ref(),
        }
    }

    /// In the order of their numbers. A parameter whose type cannot be told is text.
    pub(crate) fn parameters(&self) -> Result<Schema, SqlError> {
        let types =
            self.plan().map(LogicalPlan::get_parameter_types).transpose()?.unwrap_or_default();
        let mut fields: Vec<_> = types
            .into_iter()
            .map(|(name, kind)| Field::new(name, kind.unwrap_or(DataType::Utf8), true))
            .collect();
        fields.sort_by(|one, other| {
            (one.name().len(), one.name()).cmp(&(other.name().len(), other.name()))
        });
        Ok(Schema::new(fields))
    }
}

pub(crate) fn bind(plan: LogicalPlan, values: &[ScalarValue]) -> Result<LogicalPlan, SqlError> {
    if values.is_empty() {
        return Ok(plan);
    }
    let types = plan.get_parameter_types()?;
    let typed =
        values.iter().zip(1..).map(|(value, number)| match types.get(&format!("${number}")) {
            // A cast between numbers could round, and DataFusion compares them as they are.
            Some(Some(kind)) if !(kind.is_numeric() && value.data_type().is_numeric()) => {
                value.cast_to(kind)
            }
            _ => Ok(value.clone()),
        });
    Ok(plan.with_param_values(typed.collect::<Result<Vec<_>, _>>()?)?)
}

/// What is left for DataFusion to run may not touch a file, a setting or a table.
fn check_reads_only(plan: &LogicalPlan) -> Result<(), SqlError> {
    plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Ddl(_)
        | LogicalPlan::Dml(_)
        | LogicalPlan::Copy(_)
        | LogicalPlan::Statement(_) => plan_err!("{UNSUPPORTED}"),
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(())
}

/// A missing table may be hidden from the user. Or it is a topic without its schema or its quotes.
fn with_hint(error: SqlError, view: &View, rights: Rights<'_>, names: &[TableName]) -> SqlError {
    let SqlError::Invalid(message) = &error else { return error };
    let missing =
        || names.iter().filter(|name| message.contains("not found") && view.table(name).is_err());
    let similar = |name: &TableName| {
        view.tables().find(|table| table.name.table.eq_ignore_ascii_case(&name.table))
    };
    if let Some(table) = missing().find_map(similar) {
        return SqlError::Invalid(format!("{message}; did you mean {}?", table.name));
    }
    // The same words whether or not there is such a table.
    let hidden = missing().find_map(|name| rights.check_table(Operation::Describe, name).err());
    hidden.map_or(error, SqlError::Denied)
}
