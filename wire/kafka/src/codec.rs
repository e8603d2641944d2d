//! Kafka's primitive types, for the few messages that are read or written by hand.
//!
//! A flexible version writes lengths as varints, and ends each struct with tagged fields.

use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::StrBytes;

/// Why a connection is closed with no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fatal {
    #[error("the request is malformed: {0}")]
    Malformed(String),
    #[error("API {key} is not supported at version {version}")]
    Unsupported { key: i16, version: i16 },
    #[error(
        "a request of {size_bytes} bytes is outside the limit of {limit_bytes}; a produce may have an eighth of a shard's --memory, up to 100 MiB"
    )]
    Size { size_bytes: i64, limit_bytes: usize },
    #[error("a request has more than {limit} elements, which is all that --memory has room for")]
    TooWide { limit: usize },
    #[error("a produce could not be checked just now, and none after it may overtake it")]
    Unchecked,
    #[error("the client is too slow to {0}")]
    Slow(&'static str),
    #[error("the client must first log in with SASL, in requests of at most 4 KiB")]
    NotLoggedIn,
    #[error("the client's user has been deleted")]
    UserDeleted,
    #[error("the client has not logged in again within the view's connections.max.reauth.ms")]
    LoginExpired,
    #[error("client {0:?} is more than a minute over its produce quota; see `stoa quota list`")]
    Flooding(String),
    #[error("this node has no lease")]
    NoLease,
    #[error("a produce with acks=0 failed: {0}")]
    Unacknowledged(String),
    #[error("the answer could not be encoded: {0}")]
    Unencodable(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The most array elements in one request, at all depths together.
pub(crate) const MAX_ELEMENTS: usize = 500_000;

#[cold]
pub(crate) fn malformed(cause: &str) -> Fatal {
    Fatal::Malformed(cause.to_owned())
}

pub(crate) fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

#[derive(Clone)]
pub(crate) struct Reader<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) flexible: bool,
    /// In the arrays so far.
    pub(crate) elements: usize,
    pub(crate) most_elements: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(rest: &'a [u8], flexible: bool) -> Reader<'a> {
        Reader { rest, flexible, elements: 0, most_elements: MAX_ELEMENTS }
    }

    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8], Fatal> {
        self.rest.split_off(..count).ok_or_else(|| malformed("it ends too soon"))
    }

    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Fatal> {
        Ok(self.take(N)?.try_into().expect("it has N bytes"))
    }

    pub(crate) fn i16(&mut self) -> Result<i16, Fatal> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Result<i32, Fatal> {
        self.fixed().map(i32::from_be_bytes)
    }

    fn varint(&mut self) -> Result<usize, Fatal> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(malformed("a varint is too long"))
    }

    /// `None` for a null. No length can be more than the bytes that remain.
    fn length(&mut self, short: bool) -> Result<Option<usize>, Fatal> {
        let length = match (self.flexible, short) {
            (true, _) => self.varint()? as i64 - 1,
            (false, true) => self.i16()?.into(),
            (false, false) => self.i32()?.into(),
        };
        match usize::try_from(length) {
            Ok(length) if length <= self.rest.len() && (!short || length <= i16::MAX as usize) => {
                Ok(Some(length))
            }
            _ if length == -1 => Ok(None),
            _ => Err(malformed("a length is out of range")),
        }
    }

    pub(crate) fn count(&mut self) -> Result<Option<usize>, Fatal> {
        let count = self.length(false)?;
        self.elements += count.unwrap_or(0);
        if self.elements > self.most_elements {
            return Err(Fatal::Malformed(format!(
                "its arrays have more than {} elements",
                self.most_elements
            )));
        }
        Ok(count)
    }

    pub(crate) fn bytes(&mut self) -> Result<Option<&'a [u8]>, Fatal> {
        self.length(false)?.map(|length| self.take(length)).transpose()
    }

    pub(crate) fn string(&mut self) -> Result<Option<&'a [u8]>, Fatal> {
        self.length(true)?.map(|length| self.take(length)).transpose()
    }

    /// Passes over a struct's tagged fields. Those of requests are all for other brokers.
    pub(crate) fn end_struct(&mut self) -> Result<(), Fatal> {
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            let (_tag, size) = (self.varint()?, self.varint()?);
            self.take(size)?;
        }
        Ok(())
    }
}

pub(crate) struct Writer {
    pub(crate) bytes: Vec<u8>,
    pub(crate) flexible: bool,
}

impl Writer {
    /// Begins an answer. [`set_size`] completes it.
    pub(crate) fn response(correlation_id: i32, flexible: bool) -> Writer {
        let mut writer = Writer { bytes: Vec::with_capacity(256), flexible };
        writer.bytes.put_i32(0);
        writer.bytes.put_i32(correlation_id);
        writer.end_struct();
        writer
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Of an array, or of bytes that follow.
    pub(crate) fn count(&mut self, count: Option<usize>) {
        match self.flexible {
            true => self.varint(count.map_or(0, |count| count + 1)),
            false => self.bytes.put_i32(count.map_or(-1, |count| count as i32)),
        }
    }

    pub(crate) fn string(&mut self, string: Option<&[u8]>) {
        match self.flexible {
            true => self.count(string.map(<[u8]>::len)),
            false => self.bytes.put_i16(string.map_or(-1, |string| string.len() as i16)),
        }
        self.bytes.put_slice(string.unwrap_or_default());
    }

    pub(crate) fn end_struct(&mut self) {
        if self.flexible {
            self.bytes.push(0);
        }
    }
}

/// Writes the size of a frame at its start. `elsewhere_bytes` of it are not in `frame`.
pub(crate) fn set_size(frame: &mut [u8], elsewhere_bytes: usize) {
    let size = (frame.len() - 4 + elsewhere_bytes) as i32;
    frame[..4].copy_from_slice(&size.to_be_bytes());
}

/// A whole frame, in parts that are sent one after another.
pub(crate) type Response = Vec<Bytes>;
