//! The codecs that a record batch can be compressed with.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The discriminants are the bits in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["uncompressed", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}
