//! How keys and values, which are bytes, are written in JSON.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::ApiError;

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Encoding {
    #[default]
    Text,
    Base64,
}

/// Its key is always text, and its value is in the request's encoding.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Header {
    pub(super) key: String,
    pub(super) value: Option<String>,
}

impl Encoding {
    pub(super) fn decode(self, text: Option<String>) -> Result<Option<Vec<u8>>, ApiError> {
        let decode = |text: String| match self {
            Encoding::Text => Ok(text.into_bytes()),
            Encoding::Base64 => BASE64_STANDARD.decode(text).map_err(|error| {
                ApiError::invalid(format!("a key or value is not Base64: {error}"))
            }),
        };
        text.map(decode).transpose()
    }

    pub(super) fn encode(self, bytes: Option<&[u8]>) -> Option<String> {
        bytes.map(|bytes| match self {
            Encoding::Text => String::from_utf8_lossy(bytes).into_owned(),
            Encoding::Base64 => BASE64_STANDARD.encode(bytes),
        })
    }
}
