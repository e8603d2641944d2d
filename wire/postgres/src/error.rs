//! Errors as a client gets them, and the SQLSTATEs of those that come from the SQL service.

use std::io;
use std::sync::LazyLock;

use pgwire::error::PgWireError;
use regex::RegexSet;
use stoa_engine::catalog::CatalogError;
use stoa_engine::shard::AppendError;
use stoa_sql::SqlError;

pub(crate) const CANCELLED: &str = "57014";
pub(crate) const SYNTAX: &str = "42601";
pub(crate) const UNSUPPORTED: &str = "0A000";
/// The change may or may not have been made.
pub(crate) const IN_DOUBT: &str = "40003";
pub(crate) const CONNECTION_LOST: &str = "08006";
/// A statement that is at fault, in no way that has a state of its own.
const INVALID: &str = "42000";
const MAX_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) state: &'static str,
    message: String,
    pub(crate) detail: Option<String>,
    /// Of a letter in the query. The first is 1.
    pub(crate) position: Option<usize>,
    /// The function of PostgreSQL's by whose name drivers know this error.
    pub(crate) routine: Option<&'static str>,
    /// Whether the connection ends.
    pub(crate) is_fatal: bool,
}

impl Error {
    pub(crate) fn new(state: &'static str, message: impl ToString) -> Error {
        Error {
            state,
            message: message.to_string(),
            detail: None,
            position: None,
            routine: None,
            is_fatal: false,
        }
    }

    pub(crate) fn protocol(message: impl ToString) -> Error {
        Error::new("08P01", message)
    }

    pub(crate) fn fatal(self) -> Error {
        Error { is_fatal: true, ..self }
    }

    /// For a statement that has this many letters before it in its query.
    pub(crate) fn after(self, letters: impl FnOnce() -> usize) -> Error {
        Error { position: self.position.map(|position| position + letters()), ..self }
    }

    /// Those of an `ErrorResponse` or a `NoticeResponse`.
    pub(crate) fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        let text = |text: &str| text[..text.floor_char_boundary(MAX_BYTES)].replace('\0', "\\0");
        let all = [
            (b'S', Some(severity.to_owned())),
            (b'V', Some(severity.to_owned())),
            (b'C', Some(self.state.to_owned())),
            (b'M', Some(text(&self.message))),
            (b'D', self.detail.as_deref().map(text)),
            (b'P', self.position.map(|position| position.to_string())),
            (b'R', self.routine.map(str::to_owned)),
        ];
        all.into_iter().filter_map(|(code, value)| Some((code, value?))).collect()
    }
}

/// A worker's errors, DataFusion's and Stoa's own, have no kinds but their words. The first that matches counts.
#[rustfmt::skip]
const STATES: &[(&str, &str)] = &[
    (r"^(line \d+ of the data[^:]*: |parameter \$\d+: )(byte \d+|it) is not UTF-8", "22021"),
    (r"^line \d+ of the data: ", "22P04"),
    (r"^parameter \$\d+: the binary data", "22P03"),
    (r"cannot read '(\d{4}-\d\d-\d\d)?[ T]?(\d\d:\d\d(:\d\d)?)?\b' as (DATE|TIME)", "22008"),
    (r"(?s)cannot read .* as (DATE|TIME|INTERVAL)|Error parsing (timestamp|time)|Invalid input syntax for type interval", "22007"),
    (r"cannot read (the JSON|')", "22P02"),
    (r"^(sql )?parser error|at Line: \d+, Column: \d+$|^give exactly one statement|Column count doesn't match|Inconsistent data length", SYNTAX),
    (r"there is no setting|there is no type named|Unsupported SQL type", "42704"),
    (r"^the setting .* cannot be changed", "55P02"),
    (r"^the setting |is not a time zone", "22023"),
    (r"table '.*' not found|there is no table named", "42P01"),
    (r"there is no schema named", "3F000"),
    (r"there is no column|has no column|Field .* not found in struct", "42703"),
    (r"several tables have a column", "42702"),
    (r"two columns (named|have the same name)", "42701"),
    (r"there is no function|Invalid function|table function '.*' not found|Function '.*' (expects|requires|failed)", "42883"),
    (r"Cannot (coerce arithmetic|infer common argument type)", "42883"),
    (r"must be in GROUP BY|[Aa]ggregate function.* (not allowed|cannot be nested)", "42803"),
    (r"the parameter .* has no value", "42P02"),
    (r"cannot write to a topic|is a SQL view, which cannot", "42809"),
    (r"Divide by zero", "22012"),
    (r"out of range|\b[Oo]verflow(ed|s|ing)?\b|Can't cast value|too large to store", "22003"),
    (r"more than one row", "21000"),
    (r"[Rr]egular expression|regex parse error", "2201B"),
    (r"^this transaction is read-only", "25006"),
    (r"^the result has changed its columns", UNSUPPORTED),
    (r"is too deep|nested too deep|recursion limit", "54001"),
    (r"(has|have|changes) at most \d", "54000"),
    (r"not supported|not implemented|no constraints|does not store|^Stoa has DELETE|^ALTER TABLE can|cannot read files", UNSUPPORTED),
    (r"[Cc]annot (automatically convert|cast)|type mismatch|[Ff]ailed to coerce|Incompatible inputs|non-boolean", "42804"),
    (r"try again$", "55000"),
];

fn state_of(message: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(STATES.iter().map(|(pattern, _)| pattern)).expect("they are patterns")
    });
    Some(STATES[PATTERNS.matches(message).iter().next()?].1)
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Error {
        let state = match &error {
            SqlError::Invalid(message) => state_of(message).unwrap_or(INVALID),
            SqlError::Denied(_) | SqlError::Catalog(CatalogError::Denied(_)) => "42501",
            SqlError::OutOfMemory(_) => "53200",
            SqlError::OutOfSpace(_) | SqlError::Append(AppendError::DiskFull) => "53100",
            SqlError::Busy => "53000",
            SqlError::Cancelled | SqlError::TimedOut(_) => CANCELLED,
            SqlError::Internal(_) => "XX000",
            SqlError::Storage(_) => "XX001",
            SqlError::Unavailable(_) => "57P03",
            SqlError::Append(AppendError::Unavailable(_)) => {
                return Error::new(
                    IN_DOUBT,
                    format!("the rows may or may not have been stored: {error}"),
                );
            }
            SqlError::Append(AppendError::TooLarge { .. } | AppendError::EventTooLarge { .. }) => {
                "54000"
            }
            SqlError::Append(_) => "55000",
            SqlError::Catalog(error) => match error {
                CatalogError::UnknownTable(_) | CatalogError::UnknownTopic(_) => "42P01",
                CatalogError::UnknownSchema(_) => "3F000",
                CatalogError::UnknownView(_) => "3D000",
                CatalogError::Exists(what) if what.starts_with("schema") => "42P06",
                CatalogError::Exists(what) if what.starts_with("column") => "42701",
                CatalogError::Exists(_) => "42P07",
                CatalogError::InvalidName { .. } => "42602",
                CatalogError::Limit { .. } => "54000",
                CatalogError::InDoubt(_) => IN_DOUBT,
                CatalogError::Storage(_) => "58030",
                other => state_of(&other.to_string()).unwrap_or("55000"),
            },
        };
        Error::new(state, error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::new(CONNECTION_LOST, error).fatal()
    }
}

impl From<PgWireError> for Error {
    fn from(error: PgWireError) -> Error {
        Error::protocol(format!("that is not a message of PostgreSQL's protocol 3: {error}"))
            .fatal()
    }
}
