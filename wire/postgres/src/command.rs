//! Tells what a statement is. Those that concern only the connection are read here, and the rest by a worker.

use stoa_sql::postgres::{Assignment, CopyOptions};

use crate::copy_command;
use crate::error::{Error, UNSUPPORTED};
use crate::lexer::{self, Kind, Words};

/// Where a name is `None`, it stands for all.
#[derive(Debug)]
pub(crate) enum Command {
    Empty,
    /// For a worker, like the next three. It may turn out to be a change.
    Query,
    Change,
    Truncate,
    /// With this many rows of `VALUES`, and no query.
    Insert(u64),
    /// A worker gets only a query, as it does for the next two.
    CopyOut(CopyOptions),
    Declare {
        name: String,
        is_binary: bool,
        outlives_transaction: bool,
    },
    CreateIndex,
    CopyIn {
        table: Vec<String>,
        columns: Vec<String>,
        options: CopyOptions,
    },
    Begin(Vec<Assignment>),
    End {
        commits: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set(Vec<Assignment>),
    Reset(Option<String>),
    Show(Option<String>),
    Fetch {
        name: String,
        count: Option<u64>,
        is_move: bool,
    },
    Close(Option<String>),
    Deallocate(Option<String>),
    DiscardAll,
    /// It gives up what no connection here can have. With its tag.
    Nothing(&'static str),
}

impl Command {
    /// Also gives the text for a worker, if that is not the whole statement.
    pub(crate) fn read(text: &str) -> Result<(Command, Option<String>), Error> {
        let words = &mut Words::new(text);
        let Some(first) = words.take().map(|token| token.text.to_ascii_lowercase()) else {
            return Ok((Command::Empty, None));
        };
        let command = match &*first {
            "copy" => return copy_command::read(words),
            "declare" => return declare(words),
            "create" if words.eat("index") => return create_index(words),
            "create" if words.eat("unique index") => {
                return Err(Error::new(
                    UNSUPPORTED,
                    "a unique index is not supported; a keyed expansion has one row for each key",
                ));
            }
            "insert" => {
                return Ok((rows_of_values(words).map_or(Command::Change, Command::Insert), None));
            }
            "truncate" => return Ok((Command::Truncate, None)),
            "update" | "delete" | "create" | "drop" | "alter" => {
                return Ok((Command::Change, None));
            }
            "show"
                if words
                    .eat_any(&["tables", "columns", "create", "functions", "full", "extended"])
                    .is_some() =>
            {
                return Ok((Command::Query, None));
            }
            "begin" | "start" => {
                words.eat_any(&["work", "transaction"]);
                Command::Begin(modes(words, "", true)?)
            }
            "commit" | "end" | "rollback" | "abort" => {
                end(words, first == "commit" || first == "end")?
            }
            "savepoint" => Command::Savepoint(words.name()?),
            "release" => Command::Release(after(words, "savepoint").name()?),
            "set" => Command::Set(set(words)?),
            "reset" => Command::Reset(all_or(words, setting)?),
            "show" => Command::Show(all_or(words, setting)?),
            "fetch" | "move" => fetch(words, first == "move")?,
            "close" => Command::Close(all_or(words, Words::name)?),
            "deallocate" => Command::Deallocate(all_or(after(words, "prepare"), Words::name)?),
            "discard" if words.eat("all") => Command::DiscardAll,
            "discard" if words.eat_any(&["plans", "sequences", "temp", "temporary"]).is_some() => {
                Command::Nothing("DISCARD")
            }
            "unlisten" if words.take().is_some() => Command::Nothing("UNLISTEN"),
            "grant" | "revoke" => {
                return Err(Error::new(
                    UNSUPPORTED,
                    "GRANT and REVOKE are not supported; see `stoa acl`",
                ));
            }
            "listen" | "notify" => {
                return Err(Error::new(
                    UNSUPPORTED,
                    "LISTEN and NOTIFY are not supported; use a topic and a Kafka client",
                ));
            }
            _ => return Ok((Command::Query, None)),
        };
        words.peek().map_or(Ok((command, None)), |_| Err(words.unexpected("the end")))
    }

    /// Whether it may run in a transaction that has failed.
    pub(crate) fn recovers(&self) -> bool {
        matches!(self, Command::End { .. } | Command::RollbackTo(_) | Command::Empty)
    }
}

/// The highest number of a parameter.
pub(crate) fn parameter_count(text: &str) -> usize {
    let parameters = lexer::tokens(text).filter(|token| token.kind == Kind::Parameter);
    parameters.map(|token| token.text[1..].parse().unwrap_or(usize::MAX)).max().unwrap_or(0)
}

/// Passes a word that may be left out.
fn after<'w, 'a>(words: &'w mut Words<'a>, word: &str) -> &'w mut Words<'a> {
    words.eat(word);
    words
}

fn all_or<'a>(
    words: &mut Words<'a>,
    name: fn(&mut Words<'a>) -> Result<String, Error>,
) -> Result<Option<String>, Error> {
    if words.eat("all") { Ok(None) } else { name(words).map(Some) }
}

fn rows_of_values(words: &mut Words<'_>) -> Option<u64> {
    let is_query = |token: lexer::Token<'_>| {
        ["select", "from", "set_config"].iter().any(|word| token.is(word))
    };
    if lexer::tokens(words.text).any(is_query) {
        return None;
    }
    while !words.take()?.is("values") {}
    let mut count = 0;
    while (count == 0 || words.eat(",")) && words.eat("(") {
        count += words.close().map(|_| 1).ok()?;
    }
    words.peek().is_none().then_some(count)
}

fn end(words: &mut Words<'_>, commits: bool) -> Result<Command, Error> {
    words.eat_any(&["work", "transaction"]);
    if !commits && words.eat("to") {
        return Ok(Command::RollbackTo(after(words, "savepoint").name()?));
    }
    Ok(Command::End {
        commits,
        chains: words.eat_any(&["and chain", "and no chain"]) == Some("and chain"),
    })
}

/// Those of a transaction, as the settings that they stand for.
fn modes(words: &mut Words<'_>, prefix: &str, is_local: bool) -> Result<Vec<Assignment>, Error> {
    const LEVELS: [&str; 4] =
        ["read committed", "read uncommitted", "repeatable read", "serializable"];
    const MODES: [&str; 5] =
        ["isolation level", "read only", "read write", "deferrable", "not deferrable"];
    let mut all = Vec::new();
    while all.len() < MODES.len() {
        let (name, value) = match after(words, ",").eat_any(&MODES) {
            None => break,
            Some("isolation level") => {
                ("isolation", words.eat_any(&LEVELS).ok_or_else(|| words.unexpected("a level"))?)
            }
            Some("read only") => ("read_only", "on"),
            Some("read write") => ("read_only", "off"),
            Some(other) => ("deferrable", if other == "deferrable" { "on" } else { "off" }),
        };
        all.push(Assignment {
            name: format!("{prefix}transaction_{name}"),
            value: Some(value.into()),
            is_local,
        });
    }
    Ok(all)
}

fn setting(words: &mut Words<'_>) -> Result<String, Error> {
    let spelt_out = [
        ("time zone", "timezone"),
        ("transaction isolation level", "transaction_isolation"),
        ("session authorization", "role"),
        ("authorization", "role"),
        ("names", "client_encoding"),
        ("schema", "search_path"),
    ];
    match spelt_out.into_iter().find(|(spelling, _)| words.eat(spelling)) {
        Some((_, name)) => Ok(name.to_owned()),
        None => Ok(words.list(".", Words::name)?.join(".")),
    }
}

fn set(words: &mut Words<'_>) -> Result<Vec<Assignment>, Error> {
    let is_local = words.eat_any(&["local", "session"]) == Some("local");
    if words.eat("transaction") {
        return modes(words, "", true);
    } else if words.eat("characteristics as transaction") {
        return modes(words, "default_", false);
    }
    let name = setting(words)?;
    words.eat_any(&["to", "="]);
    if words.eat("default") || name == "timezone" && words.eat("local") {
        return Ok(vec![Assignment { name, value: None, is_local }]);
    }
    let mut values = after(words, "interval").list(",", Words::value)?;
    words.eat_any(&["hour to minute", "hour"]);
    if name == "search_path" {
        values
            .iter_mut()
            .for_each(|schema| *schema = format!("\"{}\"", schema.replace('"', "\"\"")));
    }
    Ok(vec![Assignment { name, value: Some(values.join(", ")), is_local }])
}

fn declare(words: &mut Words<'_>) -> Result<(Command, Option<String>), Error> {
    let (name, is_binary) = (words.name()?, words.eat("binary"));
    words.eat_any(&["insensitive", "asensitive"]);
    if words.eat_any(&["no scroll", "scroll"]) == Some("scroll") {
        return Err(only_forward());
    }
    words.expect("cursor")?;
    let outlives_transaction = words.eat_any(&["with hold", "without hold"]) == Some("with hold");
    words.expect("for")?;
    let start = words.place();
    Ok((
        Command::Declare { name, is_binary, outlives_transaction },
        Some(words.part(start, words.text.len())),
    ))
}

fn only_forward() -> Error {
    Error::new(UNSUPPORTED, "that is not supported; a cursor only goes forward")
}

fn fetch(words: &mut Words<'_>, is_move: bool) -> Result<Command, Error> {
    if words.eat_any(&["prior", "first", "last", "absolute", "relative", "backward", "-"]).is_some()
    {
        return Err(only_forward());
    }
    words.eat_any(&["forward", "next"]);
    let count = match words.peek().filter(|token| token.kind == Kind::Number) {
        Some(_) => Some(
            words.value()?.parse().map_err(|_| words.unexpected("a whole number before this"))?,
        ),
        None => (!words.eat("all")).then_some(1),
    };
    words.eat_any(&["from", "in"]);
    Ok(Command::Fetch { name: words.name()?, count, is_move })
}

/// Gives a query that shows whether the table is there.
fn create_index(words: &mut Words<'_>) -> Result<(Command, Option<String>), Error> {
    while !words.eat("on") {
        words.take().ok_or_else(|| words.unexpected("ON"))?;
    }
    let start = after(words, "only").place();
    words.list(".", Words::name)?;
    let end = words.place();
    Ok((Command::CreateIndex, Some(format!("SELECT 1 FROM {}", &words.text[start..end]))))
}
