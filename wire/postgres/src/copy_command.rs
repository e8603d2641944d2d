//! Reads a `COPY`, with its options in brackets or in the older spelling without.

use stoa_sql::postgres::{CopyFormat, CopyOptions};

use crate::command::Command;
use crate::error::{Error, SYNTAX, UNSUPPORTED};
use crate::lexer::{Kind, Words};

const MAX_OPTIONS: usize = 32;

/// A name and its values.
type Given = (String, Vec<String>);

fn invalid(message: impl ToString) -> Error {
    Error::new("22023", message)
}

/// `words` are those after `COPY`.
pub(crate) fn read(words: &mut Words<'_>) -> Result<(Command, Option<String>), Error> {
    let (mut table, mut columns, is_query) = (Vec::new(), Vec::new(), words.eat("("));
    let (text, start) = (words.text, words.place());
    let query = if is_query {
        let end = words.close()?;
        words.part(start, end)
    } else {
        table = words.list(".", Words::name)?;
        let (name, mut list) = (&text[start..words.place()], "*");
        if words.eat("(") {
            let start = words.place();
            columns = words.list(",", Words::name)?;
            list = &text[start..words.place()];
            words.expect(")")?;
        }
        format!("SELECT {list} FROM {name}")
    };
    let direction = words.eat_any(&["to", "from"][..2 - usize::from(is_query)]);
    let is_out = direction.ok_or_else(|| words.unexpected("TO or FROM"))? == "to";
    if words.eat_any(&["stdin", "stdout"]).is_none() {
        let message = "COPY with the server's files or programs is not supported; use STDIN or STDOUT, as psql's \\copy does";
        return Err(Error::new(UNSUPPORTED, message));
    }
    let options = options(given(words)?, is_out)?;
    Ok(match is_out {
        true => (Command::CopyOut(options), Some(query)),
        false => (Command::CopyIn { table, columns, options }, None),
    })
}

fn given(words: &mut Words<'_>) -> Result<Vec<Given>, Error> {
    words.eat("with");
    let (mut all, has_brackets) = (Vec::new(), words.eat("("));
    while all.len() < MAX_OPTIONS && words.peek().is_some_and(|token| token.kind == Kind::Word) {
        let spelt_out = words.eat_any(&["force quote", "force not null", "force null"]);
        let name = spelt_out.map_or_else(|| words.name(), |name| Ok(name.replace(' ', "_")))?;
        words.eat("as");
        let has_value = |kind| kind == Kind::String || has_brackets && kind != Kind::Symbol;
        let values = if words.eat("*") {
            vec!["*".into()]
        } else if spelt_out.is_some() || words.eat("(") {
            let names = words.list(",", Words::value)?;
            spelt_out.map_or_else(|| words.expect(")"), |_| Ok(())).map(|()| names)?
        } else if words.peek().is_some_and(|token| has_value(token.kind)) {
            vec![words.value()?]
        } else {
            Vec::new()
        };
        all.push(if name == "csv" || name == "binary" {
            ("format".into(), vec![name])
        } else {
            (name, values)
        });
        words.eat(",");
    }
    if has_brackets {
        words.expect(")")?;
    }
    words.peek().map_or(Ok(all), |_| Err(words.unexpected("the end")))
}

fn options(mut given: Vec<Given>, is_out: bool) -> Result<CopyOptions, Error> {
    let mut take = |wanted: &str| {
        given.extract_if(.., |(name, _)| name == wanted).last().map(|(_, values)| values)
    };
    let word = |values: Vec<String>| values.concat().to_lowercase();
    let format = match take("format").map(word).as_deref() {
        None | Some("text") => CopyFormat::Text,
        Some("csv") => CopyFormat::Csv,
        Some("binary") => CopyFormat::Binary,
        Some(_) => return Err(invalid("the format of a COPY is text, csv or binary")),
    };
    let (is_csv, header) = (format == CopyFormat::Csv, take("header").map(word));
    let has_header = match header.as_deref() {
        None | Some("false" | "off" | "0") => false,
        Some("" | "true" | "on" | "1" | "match") if format != CopyFormat::Binary => true,
        Some(_) => {
            return Err(invalid("HEADER is true, false or match, and not for the binary format"));
        }
    };
    // An option of CSV's that is given for another format is left over, and refused below.
    let mut letter =
        |name: &str, applies: bool, default: u8| match applies.then(|| take(name)).flatten() {
            None => Ok(default),
            Some(values)
                if let &[byte] = values.concat().as_bytes()
                    && !b"\r\n".contains(&byte) =>
            {
                Ok(byte)
            }
            Some(_) => Err(invalid(format!(
                "the {name} of a COPY is one ASCII character, and no line break"
            ))),
        };
    let (delimiter, quote) = (
        letter("delimiter", true, if is_csv { b',' } else { b'\t' })?,
        letter("quote", is_csv, b'"')?,
    );
    let escape = letter("escape", is_csv, quote)?;
    let null = take("null")
        .map_or_else(|| if is_csv { "" } else { "\\N" }.into(), |values| values.concat());
    let is_escape = delimiter == b'\\' || delimiter == b'.' || delimiter.is_ascii_alphanumeric();
    if (if is_csv { delimiter == quote } else { is_escape })
        || null.contains([char::from(delimiter), '\n', '\r'])
    {
        return Err(invalid(
            "the delimiter of this COPY could be taken for a quote, an escape or a null",
        ));
    }
    let encoding =
        take("encoding").map(word).filter(|name| !["utf8", "utf-8", "unicode"].contains(&&**name));
    if is_out && encoding.is_some() {
        return Err(Error::new(UNSUPPORTED, "that encoding is not supported; COPY writes UTF-8"));
    }
    take("freeze");
    let mut columns = |name: &str, applies: bool| {
        (applies && is_csv).then(|| take(name)).flatten().unwrap_or_default()
    };
    let options = CopyOptions {
        format,
        has_header,
        matches_header: header.as_deref() == Some("match"),
        delimiter,
        quote,
        escape,
        null,
        encoding,
        force_quote: columns("force_quote", is_out),
        force_null: columns("force_null", !is_out),
        force_not_null: columns("force_not_null", !is_out),
    };
    given.first().map_or(Ok(options), |(name, _)| {
        Err(Error::new(SYNTAX, format!("this COPY has no option {name}")))
    })
}
