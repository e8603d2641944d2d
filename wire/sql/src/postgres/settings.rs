//! What `SET` can change and `SHOW` can tell. A value that Stoa would not honour is refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::dialect::zones;
use crate::error::SqlError;
use crate::postgres::identifiers;

/// Of one connection's names and values together.
const MAX_BYTES: usize = 8 << 10;
const READ_ONLY: &str = "transaction_read_only";

#[derive(Clone, Copy)]
enum Rule {
    Fixed,
    Any,
    Switch,
    /// These all mean the default.
    Only(&'static [&'static str]),
    Isolation,
    Milliseconds,
    Names,
    Zone,
}

const VERSION: &str = concat!("15.0 (Stoa ", env!("CARGO_PKG_VERSION"), ")");
const ON: Rule = Rule::Only(&["on", "true", "yes", "1"]);
const NO_EFFECT: &str = "It has no effect in Stoa.";

/// A name, a default, a rule and a description. A client is told whenever one of the first [`REPORTED`] changes.
#[rustfmt::skip]
const DEFINITIONS: [(&str, &str, Rule, &str); 35] = [
    ("application_name", "", Rule::Any, "What the client calls itself."),
    ("client_encoding", "UTF8", Rule::Only(&["utf8", "utf-8", "'utf-8'", "unicode", "sql_ascii"]), "Of all text."),
    ("DateStyle", "ISO, MDY", Rule::Only(&["iso", "iso, mdy", "iso,mdy"]), "How dates are written."),
    ("default_transaction_read_only", "off", Rule::Switch, "Whether changes are refused."),
    ("in_hot_standby", "off", Rule::Fixed, "Every node takes changes."),
    ("integer_datetimes", "on", Rule::Fixed, "Binary times are whole microseconds."),
    ("IntervalStyle", "postgres", Rule::Only(&["postgres"]), "How intervals are written."),
    ("is_superuser", "off", Rule::Fixed, "Users and rights are not managed through this port."),
    ("server_encoding", "UTF8", Rule::Fixed, "Of all text."),
    ("server_version", VERSION, Rule::Fixed, "The PostgreSQL whose catalog Stoa imitates."),
    ("standard_conforming_strings", "on", ON, "A backslash in a string is only a backslash."),
    ("TimeZone", "UTC", Rule::Zone, "For showing and reading timestamps."),
    ("search_path", "\"$user\", public", Rule::Names, "Where a table without a schema is looked for."),
    ("statement_timeout", "0", Rule::Milliseconds, "Cancels a statement that takes longer. 0 leaves it to the server."),
    (READ_ONLY, "off", Rule::Switch, "Whether this transaction's changes are refused."),
    ("transaction_isolation", "read committed", Rule::Isolation, "Each statement has its own snapshot."),
    ("default_transaction_isolation", "read committed", Rule::Isolation, "Each statement has its own snapshot."),
    ("bytea_output", "hex", Rule::Only(&["hex"]), "How bytes are written."),
    ("role", "none", Rule::Only(&["none"]), "A connection stays with the user who logged in."),
    ("server_version_num", "150000", Rule::Fixed, "The same as a number."),
    ("max_identifier_length", "255", Rule::Fixed, "In bytes."),
    ("max_index_keys", "32", Rule::Fixed, NO_EFFECT),
    ("default_table_access_method", "stoa", Rule::Fixed, "There is one kind of table."),
    ("lc_collate", "C", Rule::Fixed, "Text is sorted by its bytes."),
    ("lc_ctype", "C", Rule::Fixed, "Text is sorted by its bytes."),
    ("extra_float_digits", "1", Rule::Any, "A float always has the digits that it needs."),
    ("client_min_messages", "notice", Rule::Any, NO_EFFECT),
    ("idle_in_transaction_session_timeout", "0", Rule::Milliseconds, NO_EFFECT),
    ("lock_timeout", "0", Rule::Milliseconds, NO_EFFECT),
    ("jit", "off", Rule::Switch, NO_EFFECT),
    ("row_security", "on", Rule::Switch, NO_EFFECT),
    ("synchronous_commit", "on", Rule::Any, "Every change is flushed, whatever this says."),
    ("transaction_deferrable", "off", Rule::Switch, NO_EFFECT),
    ("default_transaction_deferrable", "off", Rule::Switch, NO_EFFECT),
    ("work_mem", "4MB", Rule::Any, NO_EFFECT),
];
const REPORTED: usize = 12;

/// One connection's. A name with a dot is the client's own, and can have any value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(Arc<BTreeMap<String, String>>);

/// Its own spelling, its default and its rule.
fn find(name: &str) -> Result<(String, Option<&'static str>, Rule), SqlError> {
    match DEFINITIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)) {
        Some((name, default, rule, _)) => Ok(((*name).to_owned(), Some(default), *rule)),
        None if name.contains('.') => Ok((name.to_lowercase(), None, Rule::Any)),
        None => Err(unknown(name)),
    }
}

fn unknown(name: &str) -> SqlError {
    let name = &name[..name.floor_char_boundary(100)];
    SqlError::Invalid(format!("there is no setting {name:?}; SHOW ALL lists them"))
}

fn milliseconds(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("", 1.0), ("ms", 1.0), ("s", 1e3), ("min", 6e4), ("h", 3.6e6), ("d", 8.64e7)];
    let (_, unit_ms) = units.into_iter().find(|(name, _)| *name == unit.trim())?;
    let total_ms = number.trim().parse::<f64>().ok()? * unit_ms;
    (0.0..=f64::from(i32::MAX)).contains(&total_ms).then_some(total_ms.ceil() as u64)
}

/// In `GMT-05:30`, which Java sends, the sign is that of POSIX: minus is east.
fn zone(text: &str) -> Result<String, SqlError> {
    let posix = ["GMT", "UTC"].iter().find_map(|name| text.strip_prefix(name));
    let name = match posix.and_then(|offset| offset.split_at_checked(1)) {
        Some(("-", offset)) => format!("+{offset}"),
        Some(("+", offset)) => format!("-{offset}"),
        _ => text.to_owned(),
    };
    let name = zones::resolve(&name)?;
    Ok(if name == zones::UTC { "UTC".into() } else { name })
}

fn checked(name: &str, default: &str, rule: Rule, value: &str) -> Result<String, SqlError> {
    let lower = value.trim().to_lowercase();
    let refused = |rule: &str| {
        let value = &value[..value.floor_char_boundary(100)];
        SqlError::Invalid(format!("the setting {name} cannot be {value:?}; {rule}"))
    };
    match (rule, &*lower) {
        (Rule::Any, _) if !value.contains('\0') => Ok(value.to_owned()),
        (Rule::Any, _) => Err(refused("it has a zero byte")),
        (Rule::Fixed, _) => Err(SqlError::Invalid(format!("the setting {name} cannot be changed"))),
        (Rule::Switch, "on" | "true" | "yes" | "1") => Ok("on".into()),
        (Rule::Switch, "off" | "false" | "no" | "0") => Ok("off".into()),
        (Rule::Switch, _) => Err(refused("it is on or off")),
        (Rule::Only(known), word) if known.contains(&word) => Ok(default.to_owned()),
        (Rule::Only(_), _) => Err(refused(&format!("in Stoa it is always {default:?}"))),
        (Rule::Isolation, "read committed" | "read uncommitted") => Ok(lower),
        (Rule::Isolation, _) => Err(SqlError::invalid(
            "that isolation level is not supported; each statement has its own snapshot, which is READ COMMITTED",
        )),
        (Rule::Milliseconds, _) => match milliseconds(&lower) {
            Some(0) => Ok("0".into()),
            Some(total_ms) if total_ms % 1000 == 0 => Ok(format!("{}s", total_ms / 1000)),
            Some(total_ms) => Ok(format!("{total_ms}ms")),
            None => Err(refused("write it like 500, '30s' or '5min'")),
        },
        (Rule::Names, "" | "\"\"") => Ok(String::new()),
        (Rule::Names, _) => identifiers::split(value, ',')
            .map(|names| Vec::from_iter(names.iter().map(|name| identifiers::quoted(name))))
            .map(|names| names.join(", "))
            .ok_or_else(|| refused("it is a list of schemas")),
        (Rule::Zone, _) => zone(value.trim()),
    }
}

impl Settings {
    fn value(&self, name: &str, default: Option<&str>) -> Option<String> {
        let own = self.0.get(name).or_else(|| self.0.get(&format!("default_{name}")));
        own.cloned().or(default.map(str::to_owned))
    }

    /// Its own spelling of the name, and the value.
    pub fn get(&self, name: &str) -> Result<(String, String), SqlError> {
        let (name, default, _) = find(name)?;
        let value = self.value(&name, default).ok_or_else(|| unknown(&name))?;
        Ok((name, value))
    }

    fn known(&self, name: &str) -> String {
        self.get(name).expect("it is defined").1
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SqlError> {
        let (name, default, rule) = find(name)?;
        let value = checked(&name, default.unwrap_or_default(), rule, value)?;
        let others = self.0.iter().filter(|(own, _)| **own != name);
        let others_bytes: usize = others.map(|(name, value)| name.len() + value.len() + 64).sum();
        if others_bytes + name.len() + value.len() > MAX_BYTES {
            return Err(SqlError::Invalid(format!(
                "a connection's settings have at most {} KiB",
                MAX_BYTES >> 10
            )));
        }
        Arc::make_mut(&mut self.0).insert(name, value);
        Ok(())
    }

    /// Gives it the value that it has in `initial`.
    pub fn reset(&mut self, name: &str, initial: &Settings) -> Result<(), SqlError> {
        let (name, ..) = find(name)?;
        let all = Arc::make_mut(&mut self.0);
        all.remove(&name);
        all.extend(initial.0.get(&name).map(|value| (name, value.clone())));
        Ok(())
    }

    /// Each one's name, value and description.
    pub fn all(&self) -> impl Iterator<Item = [String; 3]> {
        DEFINITIONS
            .iter()
            .map(|(name, _, _, about)| [(*name).to_owned(), self.known(name), (*about).to_owned()])
    }

    /// Those of which a client is told.
    pub fn reported(&self) -> impl Iterator<Item = [String; 3]> {
        self.all().take(REPORTED)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        let total_ms = milliseconds(self.0.get("statement_timeout")?)?;
        (total_ms > 0).then(|| Duration::from_millis(total_ms))
    }

    pub fn is_read_only(&self) -> bool {
        self.value(READ_ONLY, None).is_some_and(|value| value == "on")
    }

    pub(crate) fn time_zone(&self) -> Option<String> {
        self.0.get("TimeZone").cloned()
    }

    /// `$user` is left out: a bare name would mean another table than on the other ports.
    pub(crate) fn search_path(&self) -> Vec<String> {
        let mut names = identifiers::split(&self.known("search_path"), ',').unwrap_or_default();
        names.retain(|name| name != "$user" && name != "pg_catalog");
        names
    }
}
