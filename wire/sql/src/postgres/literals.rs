//! Reads PostgreSQL's text format. A struct or a map is JSON, and a list is an array or JSON.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, MapArray, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields, Float64Type, TimeUnit};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::columns::type_name;
use crate::postgres::types::{Base, Type};

type Items = Vec<Option<String>>;
type Object = Vec<(String, Option<String>)>;

fn unreadable(text: &str, kind: &DataType) -> String {
    let is_number = text.trim().parse::<f64>().is_ok() && text.contains(char::is_numeric);
    let is_whole = text.trim().parse::<i128>().is_ok();
    let text = &text[..text.floor_char_boundary(100)];
    match kind.is_integer() && is_whole || !kind.is_integer() && kind.is_numeric() && is_number {
        true => format!("{text} is out of range for {}", type_name(kind)),
        false => format!("cannot read '{text}' as {}", type_name(kind)),
    }
}

/// Each text as `parse` reads it.
fn each<T>(
    texts: &StringArray,
    kind: &DataType,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<Option<T>>, String> {
    let one = |text| parse(text).ok_or_else(|| unreadable(text, kind));
    texts.iter().map(|text| text.map(one).transpose()).collect()
}

fn offsets<T>(lists: &[Option<Vec<T>>]) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)))
}

pub(crate) fn read(texts: &StringArray, kind: &DataType) -> Result<ArrayRef, String> {
    let nulls = texts.nulls().cloned();
    let built: Result<ArrayRef, _> = match kind {
        DataType::Utf8 => Ok(Arc::new(texts.clone())),
        DataType::Binary => Ok(Arc::new(BinaryArray::from_iter(each(texts, kind, bytes)?))),
        DataType::List(item) => {
            let lists = each(texts, kind, list)?;
            let ends = offsets(&lists);
            let items = read(&lists.into_iter().flatten().flatten().collect(), item.data_type())?;
            ListArray::try_new(item.clone(), ends, items, nulls).map(|list| Arc::new(list) as _)
        }
        DataType::Map(entry, is_sorted) if let DataType::Struct(pair) = entry.data_type() => {
            let maps = each(texts, kind, object)?;
            let ends = offsets(&maps);
            let entries = maps.into_iter().flatten().flatten();
            let (keys, values): (Items, Items) =
                entries.map(|(key, value)| (Some(key), value)).unzip();
            let (keys, values) = (
                read(&keys.into(), pair[0].data_type())?,
                read(&values.into(), pair[1].data_type())?,
            );
            StructArray::try_new(pair.clone(), vec![keys, values], None)
                .and_then(|entries| {
                    MapArray::try_new(entry.clone(), ends, entries, nulls, *is_sorted)
                })
                .map(|map| Arc::new(map) as _)
        }
        DataType::Struct(fields) => {
            let columns = members(each(texts, kind, object)?, fields)?;
            StructArray::try_new_with_length(fields.clone(), columns, nulls, texts.len())
                .map(|all| Arc::new(all) as _)
        }
        _ => return scalars(texts, kind),
    };
    built.map_err(|error| error.to_string())
}

fn members(objects: Vec<Option<Object>>, fields: &Fields) -> Result<Vec<ArrayRef>, String> {
    let mut columns = vec![vec![None; objects.len()]; fields.len()];
    for (row, object) in objects.into_iter().enumerate() {
        for (name, value) in object.into_iter().flatten() {
            let (position, _) = fields.find(&name).ok_or_else(|| {
                let name = &name[..name.floor_char_boundary(100)];
                let kind = type_name(&DataType::Struct(fields.clone()));
                format!("cannot read the JSON as {kind}, which has no field {name:?}")
            })?;
            columns[position][row] = value;
        }
    }
    columns
        .into_iter()
        .zip(fields)
        .map(|(own, field)| read(&own.into(), field.data_type()))
        .collect()
}

fn scalars(texts: &StringArray, kind: &DataType) -> Result<ArrayRef, String> {
    let tidied: StringArray = texts.iter().map(|text| Some(tidy(text?, kind))).collect();
    let values = cast(&tidied, kind).map_err(|error| error.to_string())?;
    let floats = kind.is_floating().then(|| cast(&values, &DataType::Float64).ok()).flatten();
    let is_lost = |row: &usize| {
        // Arrow takes a decimal without digits for 0, and a float that is too large for an infinity.
        let has_digits = || tidied.value(*row).contains(|letter: char| letter.is_ascii_digit());
        let is_infinite = floats
            .as_ref()
            .is_some_and(|floats| floats.as_primitive::<Float64Type>().value(*row).is_infinite());
        texts.is_valid(*row)
            && (values.is_null(*row)
                || kind.is_decimal() && !has_digits()
                || is_infinite && has_digits())
    };
    match (0..texts.len()).find(is_lost) {
        Some(row) => Err(unreadable(texts.value(row), kind)),
        None => Ok(values),
    }
}

/// Spells it as Arrow reads it. As in PostgreSQL, a type without a zone takes no notice of an offset.
fn tidy<'a>(text: &'a str, kind: &DataType) -> Cow<'a, str> {
    let trimmed = text.trim();
    // Where the rest has the shape of a time or an offset.
    let cut = |end: Option<usize>| {
        let is_tail =
            |end: &usize| trimmed[*end..].bytes().all(|byte| b"0123456789:.+- TZ".contains(&byte));
        trimmed[..end.filter(is_tail).unwrap_or(trimmed.len())].trim_end()
    };
    let offset = || {
        let time = trimmed.find(':')?;
        Some(time + trimmed[time..].find(['+', '-', 'Z'])?)
    };
    match kind {
        _ if kind.is_string() => text.into(),
        DataType::Date32 => cut(trimmed.find([' ', 'T'])).into(),
        DataType::Time64(_) | DataType::Timestamp(_, None) => cut(offset()).into(),
        DataType::Interval(_) => interval(trimmed).into(),
        _ => trimmed.into(),
    }
}

/// With `04:05:06` in words. A number without a unit is days before such a time, and seconds at the end.
pub(crate) fn interval(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace().map(|word| word.trim_end_matches(',')));
    let spell = |(at, word): (usize, &&str)| match (word.split(':').count(), words.get(at + 1)) {
        (1, None) if word.parse::<f64>().is_ok() => format!("{word} seconds"),
        (1, Some(next)) if next.contains(':') && word.parse::<f64>().is_ok() => {
            format!("{word} days")
        }
        (1, _) => (*word).to_owned(),
        (count, _) => {
            let sign = if word.starts_with('-') { "-" } else { "" };
            let units =
                &["hours", "minutes", "seconds"][usize::from(count == 2 && word.contains('.'))..];
            let parts = word.trim_start_matches(['+', '-']).splitn(3, ':').zip(units);
            Vec::from_iter(parts.map(|(count, unit)| format!("{sign}{count} {unit}"))).join(" ")
        }
    };
    Vec::from_iter(words.iter().enumerate().map(spell)).join(" ")
}

/// `\x6162`, or text in which `\\` is a backslash and `\000` is any byte.
fn bytes(text: &str) -> Option<Vec<u8>> {
    let number = |digits: &[u8], radix| {
        let digit = |sum: u32, digit: &u8| Some(sum * radix + char::from(*digit).to_digit(radix)?);
        u8::try_from(digits.iter().try_fold(0, digit)?).ok()
    };
    if let Some(hex) = text.strip_prefix("\\x") {
        let digits = Vec::from_iter(hex.bytes().filter(|byte| !byte.is_ascii_whitespace()));
        let (pairs, []) = digits.as_chunks::<2>() else { return None };
        return pairs.iter().map(|pair| number(pair, 16)).collect();
    }
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', ..] => (number(rest.get(1..4)?, 8)?, 4),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

fn json_item(value: &RawValue) -> serde_json::Result<Option<String>> {
    match value.get() {
        text if text.starts_with('"') || text == "null" => serde_json::from_str(text),
        text => Ok(Some(text.to_owned())),
    }
}

/// Its members in their order. Of two with one name, the later stands.
pub(crate) fn object(text: &str) -> Option<Object> {
    struct Members;
    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let members = reader.deserialize_map(Members).ok().filter(|_| reader.end().is_ok())?;
    let mut seen = std::collections::HashSet::new();
    let last =
        Vec::from_iter(members.into_iter().rev().filter(|(name, _)| seen.insert(name.clone())));
    last.into_iter().rev().map(|(name, value)| Some((name, json_item(value).ok()?))).collect()
}

/// The items of `{1,"two",NULL}` or of `[1, "two", null]`. An inner array stays as it is written.
pub(crate) fn list(text: &str) -> Option<Items> {
    let text = text.trim();
    if text.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        return items.into_iter().map(|item| json_item(item).ok()).collect();
    }
    let inside = text.strip_prefix('{')?.strip_suffix('}')?;
    let (mut items, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0_usize, false);
    let mut bytes = inside.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()?),
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'{' => depth += 1,
            b'}' => depth = depth.checked_sub(1)?,
            b',' if depth == 0 => {
                items.push(array_item(&inside[start..at])?);
                start = at + 1;
            }
            _ => {}
        }
    }
    if !inside.trim().is_empty() {
        items.push(array_item(&inside[start..])?);
    }
    (depth == 0 && !is_quoted).then_some(items)
}

fn array_item(written: &str) -> Option<Option<String>> {
    Some(match written.trim_ascii() {
        "" => return None,
        inner if inner.starts_with('{') => Some(inner.to_owned()),
        word if word.eq_ignore_ascii_case("null") => None,
        word => {
            let (mut letters, mut item) = (word.chars(), String::new());
            while let Some(letter) = letters.next() {
                match letter {
                    '\\' => item.push(letters.next().unwrap_or(' ')),
                    '"' => {}
                    _ => item.push(letter),
                }
            }
            Some(item)
        }
    })
}

/// The type that keeps all the digits of `text`, where PostgreSQL's has no fixed number of them.
pub(crate) fn exact_type(kind: Type, text: &str, zone: &str) -> DataType {
    let items =
        if kind.is_array { list(text).unwrap_or_default() } else { vec![Some(text.into())] };
    // Before the point, and after it.
    let digits = |text: &String| {
        let (number, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
        let (whole, rest) = number.split_once('.').unwrap_or((number, ""));
        let whole = whole.trim_start_matches(['+', '-', '0']).len() as i64;
        let exponent = i64::from(exponent.parse::<i16>().unwrap_or(0));
        (whole + exponent, rest.bytes().take_while(u8::is_ascii_digit).count() as i64 - exponent)
    };
    let most = |(whole, scale): (i64, i64), own: (i64, i64)| (whole.max(own.0), scale.max(own.1));
    let (whole, scale) = items.iter().flatten().map(digits).fold((1, 0), most);
    let item = match kind.base.one().data_type(zone) {
        _ if kind.base == Base::Numeric => match whole + scale {
            precision @ ..=38 => DataType::Decimal128(precision as u8, scale as i8),
            precision => {
                DataType::Decimal256(precision.min(76) as u8, scale.min((76 - whole).max(0)) as i8)
            }
        },
        DataType::Timestamp(_, zone) if scale > 6 => {
            DataType::Timestamp(TimeUnit::Nanosecond, zone)
        }
        other => other,
    };
    if kind.is_array { DataType::new_list(item, true) } else { item }
}
