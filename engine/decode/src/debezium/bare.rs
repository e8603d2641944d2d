//! Puts a change event that came without its schema onto a tape. The declared columns say what its values mean.

use std::ops::Range;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;
use stoa_catalog::Table;
use stoa_format::{ColumnType, Precision, TimeUnit};

use crate::input::{Scanned, malformed};
use crate::report::{Report, ReportPath};
use crate::tape::{Decoded, MAX_STEPS, Tape, Token, integer_of};
use crate::{json, numbers, times, typed_json};

const DAY_MS: i64 = 86_400_000;
/// The years 1 to 9999.
const MILLISECONDS: Range<i64> = -719_162 * DAY_MS..2_932_897 * DAY_MS;

/// A column's type, and whether it has a `UNIT`.
type Meaning<'a> = Option<(&'a ColumnType, bool)>;

#[derive(Debug, Default)]
pub(crate) struct BareReader {
    /// By the names of their fields, in lower case.
    columns: HashMap<String, (ColumnType, bool)>,
    tape: Tape,
}

impl BareReader {
    pub(crate) fn new(target: &Table) -> BareReader {
        let filling = target.filling();
        let columns = target.columns().iter().filter_map(|column| {
            let field = filling.keys.as_ref()?.fields.get(&column.id)?.to_lowercase();
            Some((field, column))
        });
        // Of several columns that read one field, the one with its name says what the field is. Or else the first.
        let mut columns = Vec::from_iter(columns.rev());
        columns.sort_by_key(|(field, column)| *field == column.name.to_lowercase());
        let columns = columns.into_iter().map(|(field, column)| {
            (field, (column.kind.clone(), filling.rule(column.id).unit.is_some()))
        });
        BareReader { columns: columns.collect(), tape: Tape::default() }
    }

    /// For when no event is being read.
    pub(crate) fn shrink(&mut self) {
        self.tape.shrink();
    }

    /// `object` is an event or a key.
    pub(crate) fn read(&mut self, object: &[u8], report: &mut Report) -> Scanned<Decoded<'_>> {
        self.tape.begin(MAX_STEPS);
        let mut scanner = Scanner { tape: &mut self.tape, report };
        scanner.object(object, |scanner, name, value| match (name, value[0]) {
            ("after", b'{') => scanner.object(value, |scanner, name, value| {
                let column = self.columns.get(&name.to_lowercase());
                scanner.value(name, column.map(|(kind, has_unit)| (kind, *has_unit)), value, 0)
            }),
            ("source", b'{') => scanner.object(value, |scanner, _, value| scanner.as_it_is(value)),
            _ => scanner.as_it_is(value),
        })?;
        Ok(Decoded::plain(&self.tape, &[]))
    }
}

struct Scanner<'a> {
    tape: &'a mut Tape,
    report: &'a mut Report,
}

/// A number, as a date or a time in the unit that Debezium uses for such a column. `None` if that is in doubt.
fn time_token(kind: &ColumnType, count: i64) -> Option<Token> {
    use TimeUnit::{Microseconds, Milliseconds, Nanoseconds};
    let unit = match kind {
        ColumnType::Date => return Some(Token::Date(count)),
        ColumnType::Time if count == 0 || count >= DAY_MS => {
            return Some(Token::Time(
                count,
                if count < 1000 * DAY_MS { Microseconds } else { Nanoseconds },
            ));
        }
        ColumnType::Timestamp(Precision::Milliseconds) => Milliseconds,
        ColumnType::Timestamp(Precision::Microseconds) => Microseconds,
        // A smaller number is read as in any other event, which is as milliseconds.
        ColumnType::Timestamp(Precision::Nanoseconds) if !MILLISECONDS.contains(&count) => {
            Microseconds
        }
        _ => return None,
    };
    Some(Token::Instant(count, unit, 0))
}

impl Scanner<'_> {
    fn object(
        &mut self,
        object: &[u8],
        mut each: impl FnMut(&mut Self, &str, &[u8]) -> Scanned,
    ) -> Scanned {
        if !object.starts_with(b"{") {
            return malformed("it is not a JSON object");
        }
        let at = self.tape.open(0)?;
        for (name, value) in typed_json::members(self.tape, object)? {
            let text = self.tape.copy(name.as_bytes());
            self.tape.push(Token::Text(text))?;
            each(self, &name, value).map_err(|fault| fault.inside(&name))?;
        }
        self.tape.close(at, Token::Map);
        Ok(())
    }

    fn as_it_is(&mut self, value: &[u8]) -> Scanned {
        typed_json::push_untyped(self.tape, value)
    }

    fn value(&mut self, name: &str, meaning: Meaning<'_>, value: &[u8], depth: usize) -> Scanned {
        let base64 = || BASE64_STANDARD.decode(&*json::text(value).ok()?).ok();
        let count = || numbers::scaled(value, 0).ok()?.try_into().ok();
        match (meaning, value[0]) {
            (_, b'[') => {
                let item = match meaning {
                    Some((ColumnType::List(item), has_unit)) => Some((&**item, has_unit)),
                    _ => None,
                };
                let at = self.tape.open(depth)?;
                for one in typed_json::elements(self.tape, value)? {
                    self.value(name, item, one, depth + 1)?;
                }
                self.tape.close(at, Token::List);
                Ok(())
            }
            (_, b'{') if let Some((digits, scale)) = typed_json::variable_decimal(value) => {
                self.tape.push_decimal(integer_of(&digits)?, scale)
            }
            (Some((ColumnType::Binary, _)), b'"') if let Some(bytes) = base64() => {
                let bytes = self.tape.copy(&bytes);
                self.tape.push(Token::Bytes(bytes))
            }
            (Some((ColumnType::Decimal { scale, .. }, _)), b'"') if let Some(bytes) = base64() => {
                if !json::text(value).is_ok_and(|text| text.parse::<f64>().is_ok()) {
                    return self.tape.push_decimal(integer_of(&bytes)?, (*scale).into());
                }
                let cause = "can be digits or Base64, and only the event's schema would say which";
                self.report.bad_value(&ReportPath::ROOT.join(name), value, cause);
                self.tape.push(Token::Null)
            }
            (Some((kind, has_unit)), _)
                if let Some(count) =
                    count().filter(|count| !has_unit || times::is_infinite(*count))
                    && let Some(token) = time_token(kind, count) =>
            {
                self.tape.push(token)
            }
            _ => self.as_it_is(value),
        }
    }
}
