//! Values in PostgreSQL's text format, with its default styles.

use std::fmt::{Display, LowerExp};
use std::io::Write;

use arrow::array::StringArray;
use arrow::datatypes::IntervalMonthDayNano;
use chrono::{Datelike, NaiveDate, Timelike};

use crate::postgres::types::Base;
use crate::postgres::values::{Shape, Values, local, range};

impl Values {
    /// For a row that is not null.
    pub(crate) fn text(&self, row: usize, output: &mut Vec<u8>) {
        match &self.shape {
            Shape::Bool(all) => output.push(if all.value(row) { b't' } else { b'f' }),
            Shape::Integer(all) => integer(all.value(row), output),
            Shape::Float4(all) => float(all.value(row), 1e6, output),
            Shape::Float8(all) => float(all.value(row), 1e15, output),
            Shape::Decimal(all) => decimal(all.value(row), all.scale() as usize, output),
            Shape::Text(all) => output.extend_from_slice(all.value(row).as_bytes()),
            Shape::Bytes(all) => hex(all.value(row), output),
            Shape::Date(all) => match NaiveDate::from_epoch_days(all.value(row)) {
                Some(day) => with_era(day, output, |_| {}),
                None => infinity(all.value(row).into(), output),
            },
            Shape::Time(all) => clock(all.value(row).unsigned_abs(), output),
            Shape::Timestamp(..) => self.timestamp(row, false, output),
            Shape::Interval(all) => interval(all.value(row), output),
            Shape::List(offsets, items) if self.is_array => {
                let mut item = Vec::new();
                output.push(b'{');
                for (number, row) in range(offsets, row).enumerate() {
                    output.extend((number > 0).then_some(b','));
                    item.clear();
                    let text = (!items.is_null(row)).then(|| items.text(row, &mut item));
                    array_item(text.map(|()| &item[..]), output);
                }
                output.push(b'}');
            }
            Shape::List(..) | Shape::Map(..) | Shape::Struct(_) => self.json(row, output),
        }
    }

    /// JSON has ISO 8601's `T`, and the minutes of every offset.
    pub(super) fn timestamp(&self, row: usize, is_json: bool, output: &mut Vec<u8>) {
        let Shape::Timestamp(all, zone) = &self.shape else { return };
        let Some((time, offset_s)) = local(all.value(row), *zone) else {
            return infinity(all.value(row), output);
        };
        with_era(time.date(), output, |output| {
            output.push(if is_json { b'T' } else { b' ' });
            let seconds = u64::from(time.num_seconds_from_midnight());
            clock(seconds * 1_000_000 + u64::from(time.nanosecond() / 1000), output);
            if self.base == Base::Timestamptz {
                let seconds = offset_s.unsigned_abs();
                output.push(if offset_s < 0 { b'-' } else { b'+' });
                padded((seconds / 3600).into(), 2, output);
                let parts =
                    [(is_json || seconds % 3600 > 0, seconds / 60), (seconds % 60 > 0, seconds)];
                for (_, part) in parts.into_iter().filter(|(is_shown, _)| *is_shown) {
                    output.push(b':');
                    padded((part % 60).into(), 2, output);
                }
            }
        });
    }

    /// All of `rows`, as `write` spells each.
    pub(crate) fn strings(
        &self,
        rows: usize,
        write: fn(&Values, usize, &mut Vec<u8>),
    ) -> StringArray {
        let spell = |row| {
            let mut text = Vec::new();
            (!self.is_null(row)).then(|| write(self, row, &mut text))?;
            String::from_utf8(text).ok()
        };
        (0..rows).map(spell).collect()
    }
}

fn integer(number: impl itoa::Integer, output: &mut Vec<u8>) {
    output.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn padded(number: u64, width: usize, output: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    output.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
    output.extend_from_slice(digits.as_bytes());
}

/// The fewest digits that give the number again. From `plain_below` on, it has an exponent.
fn float<F: Into<f64> + Copy + Display + LowerExp>(
    number: F,
    plain_below: f64,
    output: &mut Vec<u8>,
) {
    let written = match number.into() {
        f64::INFINITY => write!(output, "Infinity"),
        f64::NEG_INFINITY => write!(output, "-Infinity"),
        wide if wide.is_nan() || wide == 0.0 || (1e-4..plain_below).contains(&wide.abs()) => {
            write!(output, "{number}")
        }
        _ => {
            let text = format!("{number:e}");
            let (digits, exponent) = text.split_once('e').expect("it has an exponent");
            write!(output, "{digits}e{:+03}", exponent.parse::<i32>().expect("it is a number"))
        }
    };
    written.expect("writing to memory cannot fail");
}

fn decimal(number: i128, scale: usize, output: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    output.extend((number < 0).then_some(b'-'));
    output.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    output.extend((scale > 0).then_some(b'.'));
    output.extend(std::iter::repeat_n(b'0', scale - fraction.len()));
    output.extend_from_slice(fraction);
}

pub(super) fn hex(bytes: &[u8], output: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    output.extend_from_slice(b"\\x");
    output.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

fn infinity(sign: i64, output: &mut Vec<u8>) {
    output.extend_from_slice(if sign < 0 { b"-infinity" } else { b"infinity" });
}

/// A date, then `rest`, and then `BC` if it needs that.
fn with_era(day: NaiveDate, output: &mut Vec<u8>, rest: impl FnOnce(&mut Vec<u8>)) {
    let (is_common_era, year) = day.year_ce();
    padded(year.into(), 4, output);
    for part in [day.month(), day.day()] {
        output.push(b'-');
        padded(part.into(), 2, output);
    }
    rest(output);
    output.extend_from_slice(if is_common_era { b"" } else { b" BC" });
}

pub(super) fn clock(time_us: u64, output: &mut Vec<u8>) {
    let (seconds, fraction_us) = (time_us / 1_000_000, time_us % 1_000_000);
    padded(seconds / 3600, 2, output);
    for part in [seconds / 60, seconds] {
        output.push(b':');
        padded(part % 60, 2, output);
    }
    if fraction_us > 0 {
        output.push(b'.');
        padded(fraction_us, 6, output);
        while output.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Such as `1 year -2 days +03:00:00`. A part has a plus after one that is negative.
fn interval(
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
    output: &mut Vec<u8>,
) {
    let (start, mut after_negative) = (output.len(), false);
    let mut begin = |count: i64, output: &mut Vec<u8>| {
        output.extend((output.len() > start).then_some(b' '));
        output.extend(if count < 0 { Some(b'-') } else { after_negative.then_some(b'+') });
        after_negative = count < 0;
    };
    let parts = [(months / 12, " year"), (months % 12, " mon"), (days, " day")];
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        begin(count.into(), output);
        integer(count.unsigned_abs(), output);
        output.extend(unit.bytes().chain((count != 1).then_some(b's')));
    }
    let time_us = nanoseconds / 1000;
    if time_us != 0 || output.len() == start {
        begin(time_us, output);
        clock(time_us.unsigned_abs(), output);
    }
}

pub(super) fn array_item(item: Option<&[u8]>, output: &mut Vec<u8>) {
    let Some(item) = item else { return output.extend_from_slice(b"NULL") };
    let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
    let quote =
        item.is_empty() || item.eq_ignore_ascii_case(b"null") || item.iter().any(is_special);
    let quote = quote.then_some(b'"');
    output.extend(quote);
    for byte in item {
        output.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        output.push(*byte);
    }
    output.extend(quote);
}
