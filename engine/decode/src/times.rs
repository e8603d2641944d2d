//! Dates and times in the forms that can mean only one thing.

use std::ops::Range;

use chrono::NaiveDate;
use stoa_format::{Precision, TimeUnit};

use crate::numbers::{self, NOT_A_NUMBER, OUT_OF_RANGE, Refusal, TOO_PRECISE};

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i128 = 86_400 * SECOND_NS as i128;
/// The years 0 to 9999. An integer beyond them is not in milliseconds.
const EPOCH_MS: Range<i128> = -62_167_219_200_000..253_402_300_800_000;
/// The years 1978 to 2200, and 1973 to 2262.
const EPOCH_US: Range<i128> = EPOCH_MS.end..7_258_118_400_000_000;
const EPOCH_NS: Range<i128> = 100_000_000_000_000_000..i64::MAX as i128;
/// The years 1973 to 2286. As milliseconds, they are the first months of 1970.
const LIKELY_SECONDS: Range<i128> = 100_000_000..10_000_000_000;
const LOOKS_LIKE_DIGITS: Refusal = "looks like a date without dashes, but a number is milliseconds since 1970; declare its column as VARCHAR, or give it a UNIT";
/// About 250,000 years to each side. All of them can be shown as text, and fit in microseconds.
const CALENDAR_DAYS: Range<i128> = -91_000_000..91_000_000;
const CALENDAR_NS: Range<i128> = CALENDAR_DAYS.start * DAY_NS..CALENDAR_DAYS.end * DAY_NS;
/// Up to the year 4707.
const LIKELY_DAYS: Range<i128> = -1_000_000..1_000_000;

/// What Debezium's versions send for PostgreSQL's `-infinity` and `infinity`, in a timestamp of any unit.
const INFINITE_COUNTS: [i64; 4] =
    [i64::MIN, -9_223_372_036_832_400_000, 9_223_372_036_825_200_000, i64::MAX];
/// What stands for them: the first day of the year 1, and the last of 9999. Every client can show those.
const FURTHEST_DAYS: [i32; 2] = [-719_162, 2_932_896];

pub(crate) fn is_infinite(count: i64) -> bool {
    INFINITE_COUNTS.contains(&count) || infinite_day(count.into()).is_some()
}

/// The same for a date: whether it is the later of the two. A snapshot and the log differ in their numbers.
fn infinite_day(count: i128) -> Option<bool> {
    match count {
        -2_147_472_691 => Some(false),
        -2_147_472_692 | 2_146_033_979 => Some(true),
        _ => None,
    }
}

/// Whether it is the later of the two, if the text names an infinity.
#[cold]
fn infinity(text: &[u8]) -> Option<bool> {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    unsigned.eq_ignore_ascii_case(b"infinity").then(|| text[0] != b'-')
}

/// The timestamp that stands for an infinity. Nanoseconds do not reach as far as the others.
fn furthest(is_later: bool, precision: Precision) -> i64 {
    let day = i128::from(FURTHEST_DAYS[usize::from(is_later)]) + i128::from(is_later);
    let ticks = day * DAY_NS / i128::from(tick_ns(precision)) - i128::from(is_later);
    ticks.clamp((-i64::MAX).into(), i64::MAX.into()) as i64
}

/// Why a number may not be the milliseconds that it is taken for.
#[inline]
fn doubt_about(count: i64) -> Option<Refusal> {
    let is_date = |digits: i64| {
        NaiveDate::from_ymd_opt(
            (digits / 10_000) as i32,
            (digits / 100 % 100) as u32,
            (digits % 100) as u32,
        )
        .is_some()
    };
    match count {
        _ if LIKELY_SECONDS.contains(&count.into()) => Some(
            "looks like seconds since 1970, but a number is milliseconds unless its column has a UNIT, such as UNIT seconds",
        ),
        19_000_101..21_000_101 if is_date(count) => Some(LOOKS_LIKE_DIGITS),
        19_000_101_000_000..21_000_101_000_000 if is_date(count / 1_000_000) => {
            Some(LOOKS_LIKE_DIGITS)
        }
        _ => None,
    }
}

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
    // XML Schema's dates have an offset, and so do those of Java's `ISO_OFFSET_DATE`.
    if let Some(offset_s) = read_offset(text).filter(|_| text[0] != b'-' || text.contains(&b':')) {
        return Some((day_ns, offset_s));
    }
    skip(&mut text, b"Tt ")?;
    Some((day_ns + i128::from(read_time(&mut text)?), read_offset(text)?))
}

/// A number of `unit`s as nanoseconds, of which the column keeps multiples of `kept_ns`.
fn counted(text: &[u8], unit: TimeUnit, kept_ns: i128) -> Result<i128, Refusal> {
    let unit_ns = i128::from(unit.nanoseconds());
    if let Ok(count) = numbers::scaled(text, 0) {
        return count.checked_mul(unit_ns).ok_or(OUT_OF_RANGE);
    }
    // Fractions are worked out in millionths of a nanosecond. A day is 864 followed by zeros.
    const FINE: i128 = 1_000_000;
    let factor = if unit == TimeUnit::Days { 864 } else { 1 };
    let fine = numbers::scaled(text, (unit_ns * FINE / factor).ilog10() as u8)?;
    let fine =
        fine.checked_mul(factor).filter(|fine| fine.abs() < i128::MAX / 2).ok_or(OUT_OF_RANGE)?;
    let nearest = (fine + kept_ns * FINE / 2).div_euclid(kept_ns * FINE) * kept_ns;
    // Such a number has usually been a float, whose last digits are noise.
    let is_noise = (nearest * FINE - fine).abs() <= fine.abs() >> 52
        && numbers::significant_digits(text).len() >= 16;
    if nearest * FINE == fine || is_noise { Ok(nearest) } else { Err(TOO_PRECISE) }
}

/// Nanoseconds since 1970 by the text's own clock, that clock's offset in seconds, and any doubt.
#[inline]
fn read_instant(
    text: &[u8],
    unit: Option<TimeUnit>,
    kept_ns: i128,
) -> Result<(i128, i64, Option<Refusal>), Refusal> {
    if let Some((local_ns, offset_s)) = read_rfc_3339(text) {
        return Ok((local_ns, offset_s, None));
    }
    let read = match unit {
        Some(unit) => counted(text, unit, kept_ns).map(|time_ns| (time_ns, 0, None)),
        None => match numbers::scaled(text, 0) {
            Ok(count) if EPOCH_MS.contains(&count) => {
                Ok((count * 1_000_000, 0, doubt_about(count as i64)))
            }
            Ok(count) if EPOCH_US.contains(&count) => Ok((count * 1000, 0, None)),
            Ok(count) if EPOCH_NS.contains(&count) => Ok((count, 0, None)),
            Err(NOT_A_NUMBER) => Err(NOT_A_NUMBER),
            Ok(_) | Err(OUT_OF_RANGE) => {
                Err("is too large for milliseconds since 1970; say what it counts with UNIT")
            }
            Err(_) => Err("has a fraction; say what it counts with UNIT, such as UNIT seconds"),
        },
    };
    read.map_err(|refusal| {
        if refusal == NOT_A_NUMBER {
            "is not a date or time like 2026-03-04T15:30:00Z"
        } else {
            refusal
        }
    })
}

#[inline]
fn tick_ns(precision: Precision) -> i64 {
    match precision {
        Precision::Milliseconds => 1_000_000,
        Precision::Microseconds => 1000,
        Precision::Nanoseconds => 1,
    }
}

/// An instant in a column's own unit.
#[inline(always)]
pub(crate) fn ticks(time_ns: i128, precision: Precision) -> Result<i64, Refusal> {
    let time = match i128::from(tick_ns(precision)) {
        1 => time_ns,
        tick_ns if time_ns % tick_ns == 0 => time_ns / tick_ns,
        _ => return Err(TOO_PRECISE),
    };
    i64::try_from(time).ok().filter(|_| CALENDAR_NS.contains(&time_ns)).ok_or(match precision {
        Precision::Nanoseconds => {
            "is outside the column's range, which is 1677 to 2262; TIMESTAMP(6) reaches further"
        }
        _ => OUT_OF_RANGE,
    })
}

/// The same for a count of any unit, and some more nanoseconds.
#[inline(always)]
pub(crate) fn converted(
    count: i64,
    unit: TimeUnit,
    nanos: u32,
    precision: Precision,
) -> Result<i64, Refusal> {
    let time_ns = i128::from(count) * i128::from(unit.nanoseconds()) + i128::from(nanos);
    match unit.nanoseconds() == tick_ns(precision) && nanos == 0 && CALENDAR_NS.contains(&time_ns) {
        _ if INFINITE_COUNTS.contains(&count) => Ok(furthest(count > 0, precision)),
        true => Ok(count),
        false => ticks(time_ns, precision),
    }
}

#[inline]
pub(crate) fn days(count: i128) -> Result<i32, Refusal> {
    match CALENDAR_DAYS.contains(&count) {
        true => Ok(count as i32),
        false => infinite_day(count)
            .map(|is_later| FURTHEST_DAYS[usize::from(is_later)])
            .ok_or(OUT_OF_RANGE),
    }
}

/// With what is doubtful about it.
#[inline]
pub(crate) fn timestamp(
    text: &[u8],
    precision: Precision,
    unit: Option<TimeUnit>,
) -> Result<(i64, Option<Refusal>), Refusal> {
    let (local_ns, offset_s, doubt) = match read_instant(text, unit, tick_ns(precision).into()) {
        Err(_) if let Some(is_later) = infinity(text) => {
            return Ok((furthest(is_later, precision), None));
        }
        read => read?,
    };
    Ok((ticks(local_ns.saturating_sub((offset_s * SECOND_NS).into()), precision)?, doubt))
}

pub(crate) fn date(text: &[u8], unit: Option<TimeUnit>) -> Result<(i32, Option<Refusal>), Refusal> {
    let (local_ns, _, doubt) = match read_instant(text, unit, 1) {
        Err(_) if let Some(is_later) = infinity(text) => {
            return Ok((FURTHEST_DAYS[usize::from(is_later)], None));
        }
        read => read?,
    };
    if local_ns % DAY_NS == 0 {
        return Ok((days(local_ns / DAY_NS)?, doubt));
    }
    Err(match numbers::scaled(text, 0) {
        Ok(count) if unit.is_none() && LIKELY_DAYS.contains(&count) => {
            "looks like days since 1970, but a number is milliseconds unless its column has a UNIT, such as UNIT days"
        }
        _ => doubt.unwrap_or("has a time of day, which a date cannot keep"),
    })
}

pub(crate) fn time_of_day(text: &[u8], unit: Option<TimeUnit>) -> Result<i64, Refusal> {
    let mut rest = text;
    let time_ns = match (read_time(&mut rest).filter(|_| read_offset(rest) == Some(0)), unit) {
        (Some(time_ns), _) => Ok(time_ns.into()),
        (None, Some(unit)) => counted(text, unit, 1),
        (None, None) if numbers::scaled(text, 0).is_ok() => {
            return Err("is a number; say what it counts with UNIT");
        }
        (None, None) => Err(NOT_A_NUMBER),
    };
    let time_ns = time_ns.ok().filter(|time_ns| (0..DAY_NS).contains(time_ns));
    time_ns.map(|time_ns| time_ns as i64).ok_or("is not a time of day like 15:30:00")
}
