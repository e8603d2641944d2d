//! What PostgreSQL's port adds to Stoa's SQL, step by step.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DataFusionError, Result, SchemaError, plan_datafusion_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, VisitMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Accent;
use crate::dialect::corrections::{self, Scope};
use crate::messages::Failure;
use crate::postgres::literals;
use crate::worker::postgres::conversions::{self, CONSTANT, CONVERT};
use crate::worker::postgres::reading::Reading;
use crate::worker::postgres::subqueries::RowByRow;
use crate::worker::postgres::system::definitions::CATALOG;
use crate::worker::postgres::system::planner::SystemPlanner;
use crate::worker::postgres::{assignments, build, expressions, functions, names, relations};

fn is_word(token: &Token, keywords: &[Keyword]) -> bool {
    matches!(token, Token::Word(word) if keywords.contains(&word.keyword))
}

impl Accent for Reading<'_> {
    /// `pg_catalog` comes first on every search path, so naming it says nothing.
    fn respell(&self, tokens: &mut Vec<TokenWithSpan>) {
        let all = std::mem::take(tokens).into_iter();
        for mut next in all.filter(|next| !matches!(next.token, Token::Whitespace(_))) {
            let before = |count: usize| {
                tokens.len().checked_sub(count).map_or(&Token::EOF, |at| &tokens[at].token)
            };
            let is_catalog = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(CATALOG));
            match &mut next.token {
                Token::Period if is_catalog(before(1)) => {
                    tokens.pop();
                    continue;
                }
                Token::RParen
                    if *before(2) == Token::LParen && is_word(before(3), &[Keyword::OPERATOR]) =>
                {
                    next = tokens.drain(tokens.len() - 3..).next_back().expect("there are three");
                }
                Token::EscapedStringLiteral(text) => {
                    next.token = Token::SingleQuotedString(std::mem::take(text))
                }
                Token::DollarQuotedString(quoted) => {
                    next.token = Token::SingleQuotedString(std::mem::take(&mut quoted.value))
                }
                // The parser would take a column of this name for one of MySQL's indexes.
                word if is_word(word, &[Keyword::INDEX, Keyword::KEY])
                    && matches!(before(1), Token::LParen | Token::Comma)
                    && is_word(&tokens[0].token, &[Keyword::CREATE]) =>
                {
                    *word = Token::make_word(&word.to_string().to_lowercase(), Some('"'))
                }
                _ => {}
            }
            tokens.push(next);
        }
    }

    fn rewrite(&self, statement: &mut ast::Statement) -> Result<(), Failure> {
        relations::rewrite(self, statement)?;
        if matches!(statement, ast::Statement::CreateView(_)) {
            return Ok(());
        }
        assignments::rewrite(self, statement)?;
        names::rewrite(self, statement)?;
        statement.visit(&mut expressions::Rewriter(self)).break_value().map_or(Ok(()), Err)?;
        let _ = ast::visit_expressions(&*statement, |expr| {
            if let ast::Expr::Function(call) = expr {
                self.functions.borrow_mut().insert(build::last_of(&call.name));
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(())
    }

    /// A state is copied when it is first changed, so it gets only what the statement names.
    fn planner(&self, state: &SessionState) -> Result<SessionState> {
        let mut state = state.clone();
        for name in &*self.functions.borrow() {
            let function = match &**name {
                CONSTANT => Some(self.constants.function()),
                CONVERT => Some(conversions::converter(self.scope.clone())),
                name => functions::named(name, &self.scope),
            };
            function.map(|function| state.register_udf(function)).transpose()?;
        }
        if self.reads_catalog.get() {
            state.register_relation_planner(Arc::new(SystemPlanner(self.scope.clone())))?;
        }
        Ok(state)
    }

    fn runs_subqueries(&self) -> bool {
        self.reads_catalog.get()
    }

    fn finish(&self, state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
        let subqueries = self.runs_subqueries().then(|| RowByRow::new(state));
        corrections::replace(plan, &self.scope.zone, |expr, scope| {
            let subquery = subqueries.as_ref().map(|all| all.replace(&expr, scope.schema));
            match self.constants.literal(&expr).or(subquery.transpose()?.flatten()) {
                Some(replaced) => Ok(Transformed::yes(replaced)),
                None => type_strings(expr, scope),
            }
        })
    }

    fn note_failure(&self, error: &DataFusionError) {
        let first = error.iter().next().unwrap_or(error);
        let of_column = match first.find_root() {
            DataFusionError::SchemaError(cause, _) => match &**cause {
                SchemaError::FieldNotFound { field, .. }
                | SchemaError::AmbiguousReference { field } => field.spans().first(),
                _ => None,
            },
            _ => None,
        };
        let span = first.diagnostic().and_then(|diagnostic| diagnostic.span).or(of_column);
        self.location.set(span.map(|span| (span.start.line, span.start.column)));
    }
}

/// A string that is compared with bytes or a list is read as such, as in `key = '\x6162'`.
fn type_strings(mut expr: Expr, scope: &Scope<'_>) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    if let Expr::BinaryExpr(binary) = &expr
        && !matches!(
            binary.op,
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        )
    {
        return Ok(Transformed::no(expr));
    }
    let text_of = |expr: &Expr| Some(expr.as_literal()?.try_as_str()??.to_owned());
    let (strings, others): (Vec<_>, Vec<_>) = corrections::operands(&mut expr)
        .into_iter()
        .partition(|operand| text_of(operand).is_some());
    let other = others.first().filter(|_| !strings.is_empty()).map(|other| scope.type_of(other));
    let Some(kind @ (DataType::Binary | DataType::List(_))) = other else {
        return Ok(Transformed::no(expr));
    };
    for string in strings {
        let values = literals::read(&vec![text_of(string)].into(), &kind);
        let values = values.map_err(|cause| plan_datafusion_err!("{cause}"))?;
        *string = lit(datafusion::common::ScalarValue::try_from_array(&values, 0)?);
    }
    Ok(Transformed::yes(expr))
}
