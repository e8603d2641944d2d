//! Values in PostgreSQL's binary format.

use bytes::BufMut;
use chrono::NaiveDate;

use crate::postgres::types::Base;
use crate::postgres::values::{Shape, Values, local, range};

/// From 1970 to 2000, where PostgreSQL's time begins.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_US: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
pub(super) const NEGATIVE: u16 = 0x4000;
/// What a `COPY` in this format begins with, before its flags.
pub(super) const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

/// Writes a length, and then what it is the length of.
pub(super) fn with_length(
    counts_itself: bool,
    output: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>),
) {
    let start = output.len();
    output.put_i32(0);
    write(output);
    let length = output.len() - start - if counts_itself { 0 } else { 4 };
    output[start..start + 4].copy_from_slice(&(length as i32).to_be_bytes());
}

impl Values {
    /// With its length, as a row or an array has it.
    pub(super) fn cell(&self, row: usize, is_binary: bool, output: &mut Vec<u8>) {
        match (self.is_null(row), is_binary) {
            (true, _) => output.put_i32(-1),
            (_, true) => with_length(false, output, |output| self.binary(row, output)),
            (_, false) => with_length(false, output, |output| self.text(row, output)),
        }
    }

    fn binary(&self, row: usize, output: &mut Vec<u8>) {
        match (&self.shape, self.base) {
            (Shape::List(offsets, items), _) if self.is_array => {
                let rows = range(offsets, row);
                output.put_i32(i32::from(!rows.is_empty()));
                output.put_i32(i32::from(rows.clone().any(|row| items.is_null(row))));
                output.put_u32(self.base.one().oid());
                if !rows.is_empty() {
                    output.put_i32(rows.len() as i32);
                    output.put_i32(1);
                }
                rows.for_each(|row| items.cell(row, true, output));
            }
            (Shape::Bool(all), _) => output.push(all.value(row).into()),
            (Shape::Integer(all), base) => {
                output.put_int(all.value(row), base.one().size() as usize)
            }
            (Shape::Float4(all), _) => output.put_f32(all.value(row)),
            (Shape::Float8(all), _) => output.put_f64(all.value(row)),
            (Shape::Bytes(all), _) => output.extend_from_slice(all.value(row)),
            (Shape::Date(all), _) => output.put_i32(match all.value(row) {
                days if NaiveDate::from_epoch_days(days).is_some() => days - EPOCH_DAYS,
                days => {
                    if days < 0 {
                        i32::MIN
                    } else {
                        i32::MAX
                    }
                }
            }),
            (Shape::Time(all), _) => output.put_i64(all.value(row)),
            (Shape::Timestamp(all, _), _) => output.put_i64(match all.value(row) {
                time_us if local(time_us, None).is_some() => time_us - EPOCH_US,
                time_us => {
                    if time_us < 0 {
                        i64::MIN
                    } else {
                        i64::MAX
                    }
                }
            }),
            (Shape::Interval(all), _) => {
                let interval = all.value(row);
                output.put_i64(interval.nanoseconds / 1000);
                output.put_i32(interval.days);
                output.put_i32(interval.months);
            }
            (Shape::Text(all), Base::Char) => {
                output.push(all.value(row).bytes().next().unwrap_or(0))
            }
            (Shape::Text(all), Base::Uuid) => {
                let digits = all.value(row).chars().filter_map(|digit| digit.to_digit(16));
                output.put_u128(digits.fold(0, |number, digit| number << 4 | u128::from(digit)))
            }
            (_, Base::Numeric) => {
                let mut text = Vec::new();
                self.text(row, &mut text);
                numeric(&text, output);
            }
            (_, base) => {
                output.extend((base == Base::Jsonb).then_some(1));
                self.text(row, output);
            }
        }
    }
}

/// Digits in base 10,000, with the power of the first.
fn numeric(text: &[u8], output: &mut Vec<u8>) {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut parts = unsigned.split(|byte| *byte == b'.');
    let (whole, fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let group =
        |digits: &[u8]| digits.iter().fold(0, |sum, digit| 10 * sum + i16::from(digit - b'0'));
    let after =
        fraction.chunks(4).map(|digits| group(digits) * 10_i16.pow(4 - digits.len() as u32));
    let groups: Vec<_> = whole.rchunks(4).rev().map(group).chain(after).collect();
    let first = groups.iter().position(|group| *group != 0).unwrap_or(0);
    let end = groups.iter().rposition(|group| *group != 0).map_or(0, |last| last + 1);
    output.put_i16((end - first) as i16);
    output.put_i16(whole.len().div_ceil(4) as i16 - 1 - first as i16);
    output.put_u16(if unsigned.len() < text.len() { NEGATIVE } else { 0 });
    output.put_i16(fraction.len() as i16);
    groups[first..end].iter().for_each(|group| output.put_i16(*group));
}
