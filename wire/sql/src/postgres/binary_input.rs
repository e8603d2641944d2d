//! Turns a value in PostgreSQL's binary format into its text, so that there is one reader of values.

use std::fmt::Write;

use bytes::Buf;
use chrono::{DateTime, NaiveDate};

use crate::postgres::binary::{EPOCH_DAYS, EPOCH_US, NEGATIVE};
use crate::postgres::text;
use crate::postgres::types::{Base, Type};

const MAX_DIMENSIONS: u32 = 6;

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to() + 1))
}

pub(crate) fn spell(kind: Type, bytes: &[u8]) -> Result<String, String> {
    if !kind.is_array && kind.base.is_text() {
        return utf8(bytes).map(str::to_owned);
    }
    let text = if kind.is_array { array(bytes) } else { scalar(kind.base, bytes) };
    text.ok_or_else(|| format!("the binary data is not a value of the type {}", kind.spelt(-1)))
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Option<String> {
    let mut text = Vec::new();
    write(&mut text);
    String::from_utf8(text).ok()
}

fn scalar(base: Base, mut bytes: &[u8]) -> Option<String> {
    let size = base.one().size();
    if size > 0 && base != Base::Name && bytes.len() != size as usize {
        return None;
    }
    let far = |count: i64| if count < 0 { "-infinity" } else { "infinity" }.to_owned();
    Some(match base {
        Base::Bool => (bytes[0] != 0).to_string(),
        Base::Int2 | Base::Int4 | Base::Int8 => bytes.get_int(bytes.len()).to_string(),
        Base::Oid | Base::Regclass | Base::Regtype | Base::Regnamespace => {
            bytes.get_u32().to_string()
        }
        Base::Float4 => format!("{:?}", bytes.get_f32()),
        Base::Float8 => format!("{:?}", bytes.get_f64()),
        Base::Numeric => numeric(bytes)?,
        Base::Bytea => written(|output| text::hex(bytes, output))?,
        Base::Time => written(|output| text::clock(bytes.get_u64(), output))?,
        Base::Date => {
            let days = bytes.get_i32();
            let day = days.checked_add(EPOCH_DAYS).and_then(NaiveDate::from_epoch_days);
            day.map_or_else(|| far(days.into()), |day| day.to_string())
        }
        Base::Timestamp | Base::Timestamptz => {
            let (time_us, offset) =
                (bytes.get_i64(), if base == Base::Timestamp { "" } else { "Z" });
            let time = time_us.checked_add(EPOCH_US).and_then(DateTime::from_timestamp_micros);
            time.map_or_else(|| far(time_us), |time| format!("{}{offset}", time.naive_utc()))
        }
        Base::Interval => {
            let (time_us, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            format!("{months} months {days} days {time_us} microseconds")
        }
        Base::Uuid => {
            let hex = format!("{:032x}", bytes.get_u128());
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
        }
        Base::Jsonb => utf8(bytes.strip_prefix(&[1])?).ok()?.to_owned(),
        Base::Char if bytes == [0] => String::new(),
        Base::Char | Base::Name | Base::Text | Base::Json | Base::Bpchar | Base::Varchar => {
            utf8(bytes).ok()?.to_owned()
        }
    })
}

fn numeric(mut bytes: &[u8]) -> Option<String> {
    let mut next = || bytes.try_get_u16().ok();
    let (count, weight, sign, scale) = (next()?, next()? as i16, next()?, next()?);
    let groups: Vec<_> =
        (0..count).map(|_| next().filter(|group| *group < 10_000)).collect::<Option<_>>()?;
    let mut text = match sign {
        // It is for the reader to refuse what no decimal can hold.
        0 | NEGATIVE if weight.unsigned_abs() > 100 || scale > 400 => return Some("1e400".into()),
        0 => String::from("0"),
        NEGATIVE => String::from("-0"),
        0xc000 => return Some("NaN".into()),
        _ => return Some("Infinity".into()),
    };
    let group = |power: i32| {
        let position = usize::try_from(i32::from(weight) - power).ok();
        position.and_then(|position| groups.get(position)).unwrap_or(&0)
    };
    (0..=i32::from(weight)).rev().try_for_each(|power| write!(text, "{:04}", group(power))).ok()?;
    let end = text.len() + usize::from(scale) + usize::from(scale > 0);
    text.push('.');
    (1..=scale.div_ceil(4))
        .try_for_each(|power| write!(text, "{:04}", group(-i32::from(power))))
        .ok()?;
    text.truncate(end);
    Some(text)
}

/// A value after its length. `Some(None)` is null.
fn cell<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

fn array(mut bytes: &[u8]) -> Option<String> {
    let mut next = || bytes.try_get_u32().ok();
    let (dimensions, _, item) =
        (next().filter(|count| *count <= MAX_DIMENSIONS)?, next()?, next()?);
    // Each has its first index too.
    let lengths: Vec<_> =
        (0..dimensions).map(|_| next().zip(next()).map(|pair| pair.0)).collect::<Option<_>>()?;
    if lengths.is_empty() || lengths.contains(&0) {
        return Some("{}".into());
    }
    let (item, mut output) = (Type::with_oid(item).filter(|item| !item.is_array)?, Vec::new());
    items(item.base, &lengths, &mut bytes, &mut output)?;
    String::from_utf8(output).ok().filter(|_| bytes.is_empty())
}

fn items(base: Base, lengths: &[u32], bytes: &mut &[u8], output: &mut Vec<u8>) -> Option<()> {
    let Some((length, inner)) = lengths.split_first() else {
        let item = match cell(bytes)? {
            Some(item) => Some(scalar(base, item)?),
            None => None,
        };
        text::array_item(item.as_ref().map(String::as_bytes), output);
        return Some(());
    };
    for number in 0..*length {
        output.push(if number == 0 { b'{' } else { b',' });
        items(base, inner, bytes, output)?;
    }
    output.push(b'}');
    Some(())
}
