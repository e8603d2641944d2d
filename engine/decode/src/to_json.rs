//! Writes a value of a tape as JSON. Bytes are in Base64, and dates and times are as in RFC 3339.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat};

use crate::tape::{Taped, Token, decimal_text};

const SECOND_NS: i128 = 1_000_000_000;

fn put(output: &mut Vec<u8>, text: impl std::fmt::Display) {
    write!(output, "{text}").expect("it goes to memory");
}

fn put_string(output: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(output, text).expect("it goes to memory");
}

/// JSON has no number for these, so they are strings.
fn put_float(output: &mut Vec<u8>, number: impl Into<f64> + Copy + std::fmt::Debug) {
    match number.into() {
        wide if wide.is_finite() => put(output, format_args!("{number:?}")),
        f64::INFINITY => put_string(output, "Infinity"),
        f64::NEG_INFINITY => put_string(output, "-Infinity"),
        _ => put_string(output, "NaN"),
    }
}

/// One that no calendar has stays a number.
fn put_time(output: &mut Vec<u8>, text: Option<impl ToString>, number: i64) {
    match text {
        Some(text) => put_string(output, &text.to_string()),
        None => put(output, number),
    }
}

fn put_all<T>(
    output: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    put: impl Fn(&mut Vec<u8>, T),
) {
    output.push(open);
    for (item, number) in items.zip(0..) {
        output.extend((number > 0).then_some(b','));
        put(output, item);
    }
    output.push(close);
}

fn put_member(output: &mut Vec<u8>, name: &str, value: Taped<'_>) {
    put_string(output, name);
    output.push(b':');
    value.write_json(output);
}

pub(crate) fn object(members: &[(Cow<'_, str>, Taped<'_>)]) -> Vec<u8> {
    let mut output = Vec::new();
    put_all(&mut output, *b"{}", members.iter(), |output, (name, value)| {
        put_member(output, name, *value)
    });
    output
}

fn seconds_of(time_ns: i128) -> Option<(i64, u32)> {
    Some((time_ns.div_euclid(SECOND_NS).try_into().ok()?, time_ns.rem_euclid(SECOND_NS) as u32))
}

impl<'a> Taped<'a> {
    pub(crate) fn to_json(self) -> Vec<u8> {
        let mut output = Vec::new();
        self.write_json(&mut output);
        output
    }

    /// As the key of a map.
    pub(crate) fn to_key(self) -> Cow<'a, str> {
        match self.token() {
            Token::Text(span) => String::from_utf8_lossy(self.bytes(span)),
            _ => String::from_utf8_lossy(&self.to_json()).trim_matches('"').to_owned().into(),
        }
    }

    fn write_json(self, output: &mut Vec<u8>) {
        match self.token() {
            Token::Null => put(output, "null"),
            Token::Boolean(truth) => put(output, truth),
            Token::Integer(number) => put(output, number),
            Token::Unsigned(number) => put(output, number),
            Token::Float(number) => put_float(output, number),
            Token::Double(number) => put_float(output, number),
            Token::Decimal(digits, scale) => put(output, decimal_text(digits, scale.into())),
            Token::Text(span) => put_string(output, &String::from_utf8_lossy(self.bytes(span))),
            Token::Bytes(span) => put_string(output, &BASE64_STANDARD.encode(self.bytes(span))),
            Token::Json(span) => output.extend_from_slice(self.bytes(span)),
            Token::Date(days) => {
                put_time(output, days.try_into().ok().and_then(NaiveDate::from_epoch_days), days)
            }
            Token::Time(count, unit) => {
                let time = seconds_of(i128::from(count) * i128::from(unit.nanoseconds())).and_then(
                    |(seconds, nanos)| {
                        NaiveTime::from_num_seconds_from_midnight_opt(
                            seconds.try_into().ok()?,
                            nanos,
                        )
                    },
                );
                put_time(output, time, count)
            }
            Token::Instant(count, unit, nanos) => {
                let time = seconds_of(
                    i128::from(count) * i128::from(unit.nanoseconds()) + i128::from(nanos),
                );
                let time =
                    time.and_then(|(seconds, nanos)| DateTime::from_timestamp(seconds, nanos));
                put_time(
                    output,
                    time.map(|time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
                    count,
                )
            }
            Token::List(_) => {
                put_all(output, *b"[]", self.inner(), |output, item| item.write_json(output))
            }
            Token::Map(_) => put_all(output, *b"{}", self.entries(), |output, (key, value)| {
                put_member(output, &key.to_key(), value)
            }),
            Token::Record(id, _) => {
                let record = self.decoded.writer.and_then(|writer| writer.shape.record(id));
                let fields = record.into_iter().flat_map(|record| &record.fields).zip(self.inner());
                put_all(output, *b"{}", fields, |output, (field, value)| {
                    put_member(output, &field.name, value)
                })
            }
        }
    }
}
