//! Where in an event a column's value comes from, as `PATH` spells it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::columns::MAX_NESTING;
use crate::error::CatalogError;

const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EventPart {
    #[default]
    Value,
    Key,
    Header,
    /// The producer's.
    Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldPath {
    pub part: EventPart,
    /// From the outermost field inwards. A header has one name.
    pub names: Vec<String>,
}

/// Names with dots between them. One that has a dot or a quote in it stands in double quotes.
fn parse_names(mut text: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    loop {
        let mut name = String::new();
        if text.starts_with('"') {
            while let Some(inside) = text.strip_prefix('"') {
                let part;
                (part, text) = inside.split_once('"')?;
                name.extend([part, if text.starts_with('"') { "\"" } else { "" }]);
            }
        } else {
            let part;
            (part, text) = text.split_at(text.find(['.', '"', '[']).unwrap_or(text.len()));
            name += Some(part).filter(|part| !part.is_empty())?;
        }
        names.push(name);
        match text {
            "" => return Some(names).filter(|names| names.len() <= MAX_NESTING),
            _ => text = text.strip_prefix('.')?,
        }
    }
}

impl FromStr for FieldPath {
    type Err = CatalogError;

    fn from_str(text: &str) -> Result<FieldPath, CatalogError> {
        let (part, names) = match text.split_once('.') {
            None if text == "$key" => (EventPart::Key, Some(Vec::new())),
            None if text == "$timestamp" => (EventPart::Timestamp, Some(Vec::new())),
            Some(("$key", rest)) => (EventPart::Key, parse_names(rest)),
            Some(("$header", name)) => (EventPart::Header, Some(vec![name.to_owned()])),
            Some(("$", rest)) => (EventPart::Value, parse_names(rest)),
            _ => (EventPart::Value, parse_names(text).filter(|_| !text.starts_with('$'))),
        };
        let rule = "a PATH is like a.b, \"a.b\", $key, $key.a, $header.NAME or $timestamp, with no index into an array";
        let names = names.filter(|_| text.len() <= MAX_PATH_BYTES);
        names
            .map(|names| FieldPath { part, names })
            .ok_or_else(|| CatalogError::invalid_name(text, rule))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.part {
            EventPart::Value => None,
            EventPart::Key => Some("$key".to_owned()),
            EventPart::Header => return write!(formatter, "$header.{}", self.names.concat()),
            EventPart::Timestamp => return formatter.write_str("$timestamp"),
        };
        let names = self.names.iter().map(|name| {
            match name.is_empty() || name.starts_with('$') || name.contains(['.', '"', '[']) {
                true => format!("\"{}\"", name.replace('"', "\"\"")),
                false => name.clone(),
            }
        });
        formatter.write_str(&Vec::from_iter(start.into_iter().chain(names)).join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_written_as_it_was_read() {
        for text in [
            "a",
            "a.b c",
            r#""a.b"."""".c"#,
            r#""$key""#,
            "$key",
            "$key.a",
            "$header.x.y",
            "$timestamp",
        ] {
            assert_eq!(text.parse::<FieldPath>().unwrap().to_string(), text);
        }
        assert_eq!(r#"$."a.b".c"#.parse::<FieldPath>().unwrap().names, ["a.b", "c"]);
        for text in ["", "a..b", "a.", "a[0]", "$keys", "$timestamp.a", "\"a", "\"a\"b"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}
