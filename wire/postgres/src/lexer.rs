//! Finds the words of a query, in one pass and with no memory of its own. It never fails: a worker says what is wrong.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use stoa_sql::postgres::unescaped;

use crate::error::{Error, SYNTAX};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Word,
    QuotedName,
    String,
    Number,
    Parameter,
    Symbol,
    /// A string, a name or a comment that does not end.
    Unfinished,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
    pub(crate) start: usize,
}

#[derive(Clone)]
pub(crate) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

pub(crate) fn tokens(text: &str) -> Tokens<'_> {
    Tokens { text, at: 0 }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte > 127
}

/// The length of what begins with the quote at `open`.
fn quoted(bytes: &[u8], open: usize, has_escapes: bool) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += match *bytes.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != bytes[open] => 1,
            byte if bytes.get(at + 1) == Some(&byte) => 2,
            _ => return Some(at + 1),
        }
    }
}

/// They nest.
fn comment(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match bytes.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let (start, rest) = (self.at, &self.text[self.at..]);
            let bytes = rest.as_bytes();
            let run = |is_in: fn(u8) -> bool| {
                1 + bytes[1..].iter().take_while(|byte| is_in(**byte)).count()
            };
            let (kind, length) = match bytes {
                [] => return None,
                [byte, ..] if byte.is_ascii_whitespace() => (None, Some(1)),
                // A byte order mark.
                [0xef, 0xbb, 0xbf, ..] => (None, Some(3)),
                [b'-', b'-', ..] => (None, Some(run(|byte| !b"\r\n".contains(&byte)))),
                [b'/', b'*', ..] => (None, comment(bytes)),
                [b'\'', ..] => (Some(Kind::String), quoted(bytes, 0, false)),
                [b'e' | b'E', b'\'', ..] => (Some(Kind::String), quoted(bytes, 1, true)),
                [b'"' | b'`', ..] => (Some(Kind::QuotedName), quoted(bytes, 0, false)),
                [b'$', b'0'..=b'9', ..] => {
                    (Some(Kind::Parameter), Some(run(|byte| byte.is_ascii_digit())))
                }
                [b'$', ..]
                    if let end = run(is_in_name)
                        && bytes.get(end) == Some(&b'$') =>
                {
                    let (tag, body) = rest.split_at(end + 1);
                    (Some(Kind::String), body.find(tag).map(|length| length + 2 * tag.len()))
                }
                [b'0'..=b'9', ..] => {
                    (Some(Kind::Number), Some(run(|byte| byte.is_ascii_digit() || byte == b'.')))
                }
                [byte, ..] if is_in_name(*byte) => {
                    (Some(Kind::Word), Some(run(|byte| is_in_name(byte) || byte == b'$')))
                }
                _ => (Some(Kind::Symbol), Some(1)),
            };
            let (kind, length) =
                length.map_or((Some(Kind::Unfinished), rest.len()), |length| (kind, length));
            self.at += length;
            if let Some(kind) = kind {
                return Some(Token { kind, text: &rest[..length], start });
            }
        }
    }
}

/// Each statement that is more than comments, after where it starts.
pub(crate) fn statements(query: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut tokens = tokens(query);
    std::iter::from_fn(move || {
        let start = tokens.find(|token| token.text != ";")?.start;
        Some((
            start,
            &query[start
                ..tokens.find(|token| token.text == ";").map_or(query.len(), |end| end.start)],
        ))
    })
}

impl Token<'_> {
    pub(crate) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// Without its quotes, or else in lower case.
    pub(crate) fn value(&self) -> String {
        let inside = |skipped: usize| {
            let quote = &self.text[self.text.len() - 1..];
            self.text[skipped..self.text.len() - 1].replace(&quote.repeat(2), quote)
        };
        match (self.kind, self.text.as_bytes()[0]) {
            (Kind::String, b'$') => {
                let tag = 2 + self.text[1..].find('$').expect("it has a tag");
                self.text[tag..self.text.len() - tag].to_owned()
            }
            (Kind::String, b'e' | b'E') => escaped_string(&inside(2)),
            (Kind::String | Kind::QuotedName, _) => inside(1),
            _ => self.text.to_ascii_lowercase(),
        }
    }
}

/// What is between the quotes of an `E'…'`. It has COPY's escapes, and those of code points.
fn escaped_string(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u[[:xdigit:]]{4}|\\U[[:xdigit:]]{8}").expect("it is a pattern")
    });
    let text = ESCAPE.replace_all(text, |found: &Captures<'_>| {
        match u32::from_str_radix(&found[0][2..], 16).map(char::from_u32) {
            Err(_) | Ok(Some('\\')) => r"\\".to_owned(),
            Ok(letter) => letter.unwrap_or(char::REPLACEMENT_CHARACTER).to_string(),
        }
    });
    String::from_utf8_lossy(&unescaped(text.as_bytes())).into_owned()
}

/// Reads a command word by word.
pub(crate) struct Words<'a> {
    pub(crate) text: &'a str,
    tokens: Peekable<Tokens<'a>>,
}

impl<'a> Words<'a> {
    /// More than a table has columns.
    const MAX_ITEMS: usize = 4096;

    pub(crate) fn new(text: &'a str) -> Words<'a> {
        Words { text, tokens: tokens(text).peekable() }
    }

    pub(crate) fn peek(&mut self) -> Option<Token<'a>> {
        self.tokens.peek().copied()
    }

    pub(crate) fn take(&mut self) -> Option<Token<'a>> {
        self.tokens.next()
    }

    /// Where the next word starts.
    pub(crate) fn place(&mut self) -> usize {
        self.peek().map_or(self.text.len(), |token| token.start)
    }

    /// Takes all of these words, which have spaces between them, or none.
    pub(crate) fn eat(&mut self, words: &str) -> bool {
        // Or each try would find the next word again.
        self.tokens.peek();
        let mut ahead = self.tokens.clone();
        let is_next = words.split(' ').all(|word| ahead.next().is_some_and(|token| token.is(word)));
        if is_next {
            self.tokens = ahead;
        }
        is_next
    }

    pub(crate) fn eat_any<'w>(&mut self, choices: &[&'w str]) -> Option<&'w str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    pub(crate) fn unexpected(&mut self, wanted: &str) -> Error {
        let found = self
            .peek()
            .map_or("the end", |token| &token.text[..token.text.floor_char_boundary(100)]);
        let mut error = Error::new(SYNTAX, format!("expected {wanted}, and found {found}"));
        error.position = Some(self.text[..self.place()].chars().count() + 1);
        error
    }

    pub(crate) fn expect(&mut self, words: &str) -> Result<(), Error> {
        if self.eat(words) { Ok(()) } else { Err(self.unexpected(words)) }
    }

    fn one_of(&mut self, kinds: &[Kind], wanted: &str) -> Result<String, Error> {
        let token = self.tokens.next_if(|token| kinds.contains(&token.kind));
        token.map(|token| token.value()).ok_or_else(|| self.unexpected(wanted))
    }

    pub(crate) fn name(&mut self) -> Result<String, Error> {
        self.one_of(&[Kind::Word, Kind::QuotedName], "a name")
    }

    pub(crate) fn value(&mut self) -> Result<String, Error> {
        let sign = self.eat_any(&["-", "+"]).unwrap_or_default();
        Ok(sign.to_owned()
            + &self
                .one_of(&[Kind::Word, Kind::QuotedName, Kind::String, Kind::Number], "a value")?)
    }

    pub(crate) fn list(
        &mut self,
        separator: &str,
        item: fn(&mut Self) -> Result<String, Error>,
    ) -> Result<Vec<String>, Error> {
        let mut items = vec![item(self)?];
        while items.len() < Words::MAX_ITEMS && self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// After an opening bracket, passes the one that closes it, and gives where that was.
    pub(crate) fn close(&mut self) -> Result<usize, Error> {
        let mut depth = 1;
        let closing = self.tokens.find(|token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth == 0
        });
        closing.map(|token| token.start).ok_or_else(|| self.unexpected(")"))
    }

    /// A part of the text, with spaces before it so that each letter keeps its position.
    pub(crate) fn part(&self, start: usize, end: usize) -> String {
        " ".repeat(self.text[..start].chars().count()) + &self.text[start..end]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_ends_a_statement_only_outside_strings_names_and_comments() {
        let first = r#"a ';''' E'\';' ";" $t$;$$;$t$ /* ; /* ; */ ; */ x$$ -- ;"#.to_owned() + "\n";
        let query = format!(";; {first}; b $1; -- no more");
        assert_eq!(Vec::from_iter(statements(&query).map(|(_, text)| text)), [&*first, "b $1"]);
    }
}
