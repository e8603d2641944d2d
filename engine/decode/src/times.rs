//! Dates and times in the forms that can mean only one thing.

use chrono::NaiveDate;
use stoa_format::Precision;

use crate::numbers::{self, NOT_A_NUMBER, OUT_OF_RANGE, Refusal, TOO_PRECISE};

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i128 = 86_400 * SECOND_NS as i128;
/// The years 0 to 9999. An integer beyond them is not in milliseconds.
const EPOCH_MS: std::ops::Range<i128> = -62_167_219_200_000..253_402_300_800_000;

fn digits(text: &mut &[u8], count: usize) -> Option<u32> {
    text.split_off(..count)?.iter().try_fold(0, |number, digit| {
        digit.is_ascii_digit().then(|| 10 * number + u32::from(digit - b'0'))
    })
}

fn skip(text: &mut &[u8], any_of: &[u8]) -> Option<u8> {
    text.first().filter(|byte| any_of.contains(byte))?;
    text.split_off_first().copied()
}

fn read_days(text: &mut &[u8]) -> Option<i32> {
    let year = digits(text, 4)?;
    let month = skip(text, b"-").and_then(|_| digits(text, 2))?;
    let day = skip(text, b"-").and_then(|_| digits(text, 2))?;
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days())
}

/// Nanoseconds since midnight. A leap second reads as the first of the next minute.
fn read_time(text: &mut &[u8]) -> Option<i64> {
    let hour = digits(text, 2).filter(|hour| *hour < 24)?;
    let minute = skip(text, b":").and_then(|_| digits(text, 2)).filter(|minute| *minute < 60)?;
    let second =
        skip(text, b":").map_or(Some(0), |_| digits(text, 2)).filter(|second| *second <= 60)?;
    let mut time_ns = i64::from(3600 * hour + 60 * minute + second) * SECOND_NS;
    if skip(text, b".,").is_some() {
        text.first().filter(|digit| digit.is_ascii_digit())?;
        let mut unit_ns = SECOND_NS / 10;
        while let Some(digit) = skip(text, if unit_ns > 0 { b"0123456789" } else { b"0" }) {
            time_ns += i64::from(digit - b'0') * unit_ns;
            unit_ns /= 10;
        }
    }
    Some(time_ns)
}

/// Seconds east of UTC.
fn read_offset(mut text: &[u8]) -> Option<i64> {
    skip(&mut text, b" ");
    if matches!(text, b"" | b"Z" | b"z" | b"UTC" | b"GMT") {
        return Some(0);
    }
    let sign = if skip(&mut text, b"+-")? == b'-' { -1 } else { 1 };
    let hours = digits(&mut text, 2).filter(|hours| *hours < 24)?;
    let has_minutes = skip(&mut text, b":").is_some() || !text.is_empty();
    let minutes =
        if has_minutes { digits(&mut text, 2).filter(|minutes| *minutes < 60)? } else { 0 };
    text.is_empty().then_some(sign * i64::from(3600 * hours + 60 * minutes))
}

/// Nanoseconds since 1970 by the text's own clock, and that clock's offset in seconds.
pub(crate) fn read_rfc_3339(mut text: &[u8]) -> Option<(i128, i64)> {
    let day_ns = i128::from(read_days(&mut text)?) * DAY_NS;
    if text.is_empty() {
        return Some((day_ns, 0));
    }
    skip(&mut text, b"Tt ")?;
    Some((day_ns + i128::from(read_time(&mut text)?), read_offset(text)?))
}

fn read_instant(text: &[u8]) -> Result<(i128, i64), Refusal> {
    if let Some(instant) = read_rfc_3339(text) {
        return Ok(instant);
    }
    match numbers::scaled(text, 0) {
        Ok(time_ms) if EPOCH_MS.contains(&time_ms) => Ok((time_ms * 1_000_000, 0)),
        Ok(_) => Err("is too large for milliseconds since 1970"),
        Err(NOT_A_NUMBER) => Err("is not a date or time like 2026-03-04T15:30:00Z"),
        Err(refusal) => Err(refusal),
    }
}

pub(crate) fn timestamp(text: &[u8], precision: Precision) -> Result<i64, Refusal> {
    let (local_ns, offset_s) = read_instant(text)?;
    let time_ns = local_ns - i128::from(offset_s * SECOND_NS);
    let time = match 10i128.pow(9 - precision as u32) {
        1 => time_ns,
        unit_ns if time_ns % unit_ns == 0 => time_ns / unit_ns,
        _ => return Err(TOO_PRECISE),
    };
    i64::try_from(time).map_err(|_| OUT_OF_RANGE)
}

pub(crate) fn date(text: &[u8]) -> Result<i32, Refusal> {
    let (local_ns, _) = read_instant(text)?;
    if local_ns % DAY_NS == 0 {
        Ok((local_ns / DAY_NS) as i32)
    } else {
        Err("has a time of day, which a date cannot keep")
    }
}

pub(crate) fn time_of_day(mut text: &[u8]) -> Result<i64, Refusal> {
    let time_ns = read_time(&mut text)
        .filter(|time_ns| i128::from(*time_ns) < DAY_NS && read_offset(text) == Some(0));
    time_ns.ok_or("is not a time of day like 15:30:00")
}
