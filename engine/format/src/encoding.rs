//! How structures become bytes: MessagePack, with each field under its name.
//!
//! A reader passes over a field that it does not know, and takes the default of one that is missing
//! if the field has `#[serde(default)]`. So a structure can gain a field without a new format, as
//! long as an older Stoa does no harm by ignoring it. A name is never changed or used again.
//! Structures that are stored in large numbers give their fields names of one letter.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("it is plain data")
}

/// `None` if the bytes do not begin with a `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        kept: u32,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        #[serde(default)]
        added: Vec<String>,
        kept: u32,
    }

    #[test]
    fn a_structure_that_gains_a_field_is_read_in_both_directions() {
        assert_eq!(decode(&encode(&Old { kept: 7 })), Some(New { added: vec![], kept: 7 }));
        assert_eq!(
            decode(&encode(&New { added: vec!["a".into()], kept: 7 })),
            Some(Old { kept: 7 })
        );
    }
}
