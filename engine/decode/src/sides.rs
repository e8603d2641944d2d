//! Fills the columns that come from an event's key, headers or timestamp.

use std::ops::ControlFlow::Continue;

use stoa_catalog::EventPart;
use stoa_format::{NO_TIMESTAMP, TimeUnit};

use crate::column::Object;
use crate::event::Incoming;
use crate::framing::KEY_SCHEMA_HEADER;
use crate::json;
use crate::parts::{Datum, Part, Splitter};
use crate::report::{Report, ReportPath};
use crate::tape::{Decoded, Span, Tape, Token};

/// Columns that read one of those.
#[derive(Debug)]
pub(crate) struct Side {
    pub(crate) part: EventPart,
    /// For a header, its name.
    pub(crate) header: String,
    /// Its only field stands for the whole key, header or timestamp.
    pub(crate) object: Object,
}

impl Side {
    pub(crate) fn header_in<'a>(&self, event: &Incoming<'a>) -> Option<Option<&'a [u8]>> {
        (self.part == EventPart::Header).then(|| event.header(&self.header))?
    }
}

#[derive(Debug)]
pub(crate) struct SideReader {
    pub(crate) keys: Splitter,
    /// Holds one header, timestamp or plain key.
    tape: Tape,
}

impl SideReader {
    pub(crate) fn new(keys: Splitter) -> SideReader {
        SideReader { keys, tape: Tape::default() }
    }

    /// Gives the open row the side's columns. `header` is what [`Side::header_in`] found.
    pub(crate) fn push(
        &mut self,
        side: &mut Side,
        event: &Incoming<'_>,
        header: Option<Option<&[u8]>>,
        report: &mut Report,
    ) {
        let SideReader { keys, tape } = self;
        let (part, object, root) = (side.part, &mut side.object, &ReportPath::ROOT);
        let (row, field) = (object.rows, &mut object.fields[0]);
        let plain = match part {
            EventPart::Header if header.is_none() => {
                report.missing.add(&root.join(&field.name));
                None
            }
            EventPart::Header => header.flatten(),
            EventPart::Key => event.key.filter(|key| {
                // Keys may have schemas under any subject. But unless the topic has one for its keys, a key that
                // only begins as if it had a schema, and does not decode, is taken as it is.
                let (mut is_plain, has_subject) = (false, keys.decoder.reader.is_some());
                let _ = keys.split(
                    key,
                    event.header(KEY_SCHEMA_HEADER).flatten(),
                    &mut |Part { datum, .. }| {
                        match datum {
                            Datum::Taped(value) => field.push_taped(row, value, root, report),
                            Datum::Json(json)
                                if json.len() < key.trim_ascii().len() && json::is_whole(json) =>
                            {
                                field.push_json(row, json, root, report)
                            }
                            Datum::Bad(cause) if has_subject => {
                                report.error(&root.join(&field.name), cause)
                            }
                            Datum::Json(_) | Datum::Bad(_) => is_plain = true,
                        }
                        Continue(())
                    },
                );
                report.made_bytes += key.len();
                is_plain
            }),
            EventPart::Timestamp | EventPart::Value => None,
        };
        let token = match plain {
            Some(bytes) if str::from_utf8(bytes).is_ok() => Token::Text(Span::of(0..bytes.len())),
            Some(bytes) => Token::Bytes(Span::of(0..bytes.len())),
            None if part == EventPart::Timestamp && event.producer_ms != NO_TIMESTAMP => {
                Token::Instant(event.producer_ms, TimeUnit::Milliseconds, 0)
            }
            None => Token::Null,
        };
        tape.begin(0);
        tape.tokens.push(token);
        report.made_bytes += plain.map_or(0, <[u8]>::len);
        field.push_taped(row, Decoded::plain(tape, plain.unwrap_or_default()).root(), root, report);
        object.end_row(root, report);
    }
}
