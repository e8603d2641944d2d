//! What Debezium sends for a large value that has not changed, which PostgreSQL's log leaves out.

use crate::tape::{Taped, Token};
use crate::{json, numbers};

const PLACEHOLDER: &[u8] = b"__debezium_unavailable_value";
/// As it is, in Base64, in hexadecimal, as a UUID, and as an `hstore`.
const SPELLINGS: [&[u8]; 5] = [
    PLACEHOLDER,
    b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    b"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    b"b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    br#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];
/// A spelling takes no more in JSON.
const MAX_JSON_BYTES: usize = 100;

pub(super) fn is_placeholder(value: Taped<'_>) -> bool {
    match value.token() {
        Token::Text(span) | Token::Bytes(span) => SPELLINGS.contains(&value.bytes(span)),
        Token::Json(span)
            if (PLACEHOLDER.len()..MAX_JSON_BYTES).contains(&value.bytes(span).len()) =>
        {
            let is_space =
                |letter: char| letter == ' ' && value.bytes(span).len() > SPELLINGS[4].len();
            json::text(value.bytes(span))
                .is_ok_and(|text| SPELLINGS.contains(&text.replace(is_space, "").as_bytes()))
        }
        Token::List(1) | Token::Map(2) => value.inner().all(is_placeholder),
        // An array of numbers or of times has one item for each byte.
        Token::List(count) if count as usize == PLACEHOLDER.len() => {
            value.inner().map(whole_number).eq(PLACEHOLDER.iter().map(|byte| Some((*byte).into())))
        }
        _ => false,
    }
}

fn whole_number(value: Taped<'_>) -> Option<i128> {
    match value.token() {
        Token::Date(count) | Token::Time(count, _) | Token::Instant(count, ..) => {
            Some(count.into())
        }
        _ => numbers::scaled(&value.to_json(), 0).ok(),
    }
}
