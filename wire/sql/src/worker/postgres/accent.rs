//! What PostgreSQL's port adds to Stoa's SQL, step by step.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DataFusionError, Result, SchemaError};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Accent;
use crate::dialect::corrections;
use crate::messages::Failure;
use crate::walk::{self, visit_expressions};
use crate::worker::postgres::conversions::{self, CONSTANT, CONVERT, NUMERIC};
use crate::worker::postgres::reading::Reading;
use crate::worker::postgres::subqueries::RowByRow;
use crate::worker::postgres::system::definitions::CATALOG;
use crate::worker::postgres::system::planner::SystemPlanner;
use crate::worker::postgres::{
    assignments, build, expressions, functions, marks, names, operands, relations, views,
};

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
                // In a change, `pg_catalog.t` must not come to mean a table of the user's.
                Token::Period
                    if is_catalog(before(1))
                        && (is_word(
                            &tokens[0].token,
                            &[Keyword::SELECT, Keyword::WITH, Keyword::EXPLAIN],
                        ) || matches!(before(2), Token::DoubleColon | Token::LParen)
                            || is_word(before(2), &[Keyword::AS, Keyword::COLLATE])) =>
                {
                    tokens.pop();
                    continue;
                }
                Token::RParen
                    if *before(2) == Token::LParen && is_word(before(3), &[Keyword::OPERATOR]) =>
                {
                    next = tokens.drain(tokens.len() - 3..).next_back().expect("there are three");
                }
                // The tokenizer takes the `#` of `a#>b` for a letter.
                arrow @ (Token::Gt | Token::ShiftRight)
                    if let Token::Word(word) = before(1)
                        && let (Some(name), None) =
                            (word.value.strip_suffix('#'), word.quote_style) =>
                {
                    let name = Token::make_word(name, None);
                    *arrow =
                        if *arrow == Token::Gt { Token::HashArrow } else { Token::HashLongArrow };
                    tokens.last_mut().expect("it has the name").token = name;
                }
                // As any other operator, it binds less tightly than `+`.
                Token::StringConcat => next.token = Token::CustomBinaryOperator("||".into()),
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
        if let ast::Statement::CreateView(view) = statement {
            return views::prepare(view);
        }
        assignments::rewrite(self, statement)?;
        names::rewrite(self, statement)?;
        walk::rewrite(statement, &mut expressions::Rewriter(self))?;
        let _ = visit_expressions(&*statement, |expr| {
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
                NUMERIC => Some(conversions::to_numeric(self.scope.clone())),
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
        let plan = match self.functions.borrow().iter().any(|name| functions::takes_json(name)) {
            true => marks::restore_json(plan, &conversions::converter(self.scope.clone()))?,
            false => plan,
        };
        let subqueries = self.runs_subqueries().then(|| RowByRow::new(state));
        corrections::replace(plan, &self.scope.zone, |expr, scope| {
            let subquery = subqueries.as_ref().map(|all| all.replace(&expr, scope.schema));
            match self.constants.literal(&expr).or(subquery.transpose()?.flatten()) {
                Some(replaced) => Ok(Transformed::yes(replaced)),
                None => operands::type_operands(expr, scope),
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
