//! An ACL names a table with both parts in quotes, so that each table has one spelling and a prefix
//! of a name is a prefix of that spelling. A prefix leaves its last quote open.

use crate::error::CatalogError;
use crate::names::{DEFAULT_SCHEMA, TOPICS_SCHEMA};

/// What the names of a schema's tables begin with, if `table` is empty.
pub(crate) fn prefix(schema: &str, table: &str) -> String {
    format!("\"{}\".\"{}", schema.replace('"', "\"\""), table.replace('"', "\"\""))
}

pub(crate) fn whole(schema: &str, table: &str) -> String {
    prefix(schema, table) + "\""
}

/// Reads a name, or the start of one, as SQL does: what is not in quotes is lower case.
pub(crate) fn normalise(text: &str, prefixed: bool) -> Result<String, CatalogError> {
    let (mut parts, mut quoted) = (vec![String::new()], false);
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let part = parts.last_mut().expect("it begins with one");
        match letter {
            '"' if quoted && letters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(String::new()),
            '*' if !quoted => {
                return Err(CatalogError::invalid_name(
                    text,
                    "* stands alone; for the start of a name, use --prefixed",
                ));
            }
            _ => part.push(if quoted { letter } else { letter.to_ascii_lowercase() }),
        }
    }
    match &parts[..] {
        [schema, _] if schema == TOPICS_SCHEMA => {
            Err(CatalogError::invalid_name(text, "that is a topic; use --topic"))
        }
        [schema, table] if prefixed => Ok(prefix(schema, table)),
        [schema, table] if !quoted && !table.is_empty() => Ok(whole(schema, table)),
        [table] if !quoted && !prefixed => Ok(whole(DEFAULT_SCHEMA, table)),
        _ => Err(CatalogError::invalid_name(
            text,
            "a table's is SCHEMA.TABLE, and a prefix begins with SCHEMA.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_table_is_the_same_name() {
        for text in ["pay", "Public.PAY", "\"public\".\"pay\""] {
            assert_eq!(normalise(text, false).unwrap(), whole("public", "pay"));
        }
        let start = normalise("hr.pii", true).unwrap();
        assert!(
            whole("hr", "pii_2024-q1").starts_with(&start)
                && !whole("hr.pii", "a").starts_with(&start)
        );
        assert_eq!(normalise(&start, true).unwrap(), start);
        for text in ["kafka_topics.orders", "a.b.c", "hr.", "hr.*", "\"open"] {
            assert!(normalise(text, false).is_err(), "{text}");
        }
    }
}
