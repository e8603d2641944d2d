//! A statement's text as tokens, within the limits on its size and depth.

use datafusion::sql::sqlparser::dialect::{GenericDialect, PostgreSqlDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, Whitespace,
};

use crate::error::SqlError;

pub(crate) const MAX_TEXT_BYTES: usize = 4 << 20;
/// Plans are walked by recursion, so their depth has a limit. This counts the tokens of one
/// expression and of those around it.
const MAX_CHAIN_TOKENS: usize = 4000;
/// Of `[`, `]` and numbers in a row. Each `[]` makes a type deeper, with no recursion in the parser.
const MAX_SUFFIX_TOKENS: usize = 200;
/// UNION, JOIN and the like, in one statement.
const MAX_COMBINATIONS: usize = 500;

pub(crate) fn check_size(text: &str) -> Result<(), SqlError> {
    match text.len() > MAX_TEXT_BYTES {
        true => {
            Err(SqlError::Invalid(format!("a statement has at most {} MiB", MAX_TEXT_BYTES >> 20)))
        }
        false => Ok(()),
    }
}

/// The tokenizer would run what is inside it, as MySQL does.
fn has_mysql_comment(text: &str) -> bool {
    let is_one = |token: &Token| matches!(token, Token::Whitespace(Whitespace::MultiLineComment(inside)) if inside.starts_with('!'));
    Tokenizer::new(&PostgreSqlDialect {}, text)
        .tokenize()
        .map_or(true, |all| all.iter().any(is_one))
}

/// Splits text into tokens, numbers its `?` parameters, and checks the limits.
pub(crate) fn tokenise(text: &str, of_columns: bool) -> Result<Vec<TokenWithSpan>, SqlError> {
    check_size(text)?;
    let mut tokens = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location()
        .map_err(SqlError::invalid)?;
    // The tokenizer would go on with the comment, and a DELETE could lose its WHERE.
    let hides_a_line = |spanned: &TokenWithSpan| matches!(&spanned.token, Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) if comment.trim_end().contains('\r'));
    if tokens.iter().any(hides_a_line) {
        return Err(SqlError::invalid(
            "a comment that ends with a carriage return alone is not supported; end lines with a line feed",
        ));
    }
    if text.contains("/*!") && has_mysql_comment(text) {
        return Err(SqlError::invalid(
            "a comment that begins with /*! is not supported; put a space before the !",
        ));
    }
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

/// The query of a CREATE VIEW, as it was written.
pub(crate) fn after_first_as(text: &str) -> Result<String, SqlError> {
    let mut depth = 0;
    let found = tokenise(text, false)?.into_iter().find(|spanned| {
        depth +=
            i32::from(spanned.token == Token::LParen) - i32::from(spanned.token == Token::RParen);
        depth == 0 && matches!(&spanned.token, Token::Word(word) if word.keyword == Keyword::AS)
    });
    let Location { line, column } =
        found.ok_or_else(|| SqlError::invalid("AS is missing"))?.span.end;
    let rest: String = text
        .split_inclusive('\n')
        .skip(line as usize - 1)
        .flat_map(str::chars)
        .skip(column as usize - 1)
        .collect();
    Ok(rest.trim().trim_end_matches(';').to_owned())
}
