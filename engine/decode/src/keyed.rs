//! Reads an event for a keyed table.
//!
//! Invariant: every event gives exactly one row. For a tombstone, a delete or a truncate, that is never shown.

use std::ops::ControlFlow::Continue;

use stoa_catalog::Table;
use stoa_format::versions::RowKind;

use crate::block::Block;
use crate::debezium::bare::BareReader;
use crate::debezium::{Change, NEEDS_COLUMNS};
use crate::event::Incoming;
use crate::framing::KEY_SCHEMA_HEADER;
use crate::parts::{Datum, Splitter};
use crate::report::{Report, ReportPath};
use crate::sample::Fields;
use crate::tape::Taped;
use crate::versions::{VERSION_BYTES, Version, VersionColumns};

#[derive(Debug)]
pub(crate) struct Keyed {
    pub(crate) columns: VersionColumns,
    debezium: Option<Debezium>,
}

#[derive(Debug)]
struct Debezium {
    bare: BareReader,
    has_given_types: bool,
    evolves: bool,
    /// The serial number of the last schema whose columns it has handed on.
    proposed: Option<u64>,
    /// The open row's, or why it has none.
    key: Result<Vec<u8>, String>,
}

const NO_KEY: &str = "the event has none, so its row replaces nothing";

impl Keyed {
    /// `None` unless the table is keyed.
    pub(crate) fn new(target: &Table) -> Option<Keyed> {
        let (columns, filling) = (VersionColumns::new(target)?, target.filling());
        let has_given_types = filling.keys.as_ref()?.has_given_types;
        let debezium = filling.options.is_debezium().then(|| Debezium {
            bare: BareReader::new(target),
            has_given_types,
            evolves: filling.options.evolves,
            proposed: None,
            key: Ok(Vec::new()),
        });
        Some(Keyed { columns, debezium })
    }

    /// For when no event is being read.
    pub(crate) fn shrink(&mut self) {
        self.debezium.iter_mut().for_each(|debezium| debezium.bare.shrink());
    }

    /// Begins the row of an event.
    #[inline]
    pub(crate) fn read_key(&mut self, event: &Incoming<'_>, keys: &mut Splitter) {
        self.debezium.iter_mut().for_each(|debezium| debezium.read_key(event, keys));
    }

    /// If the table is Debezium's, gives the open row the columns of the change, unless that ends a row.
    pub(crate) fn push_change(
        &mut self,
        datum: Datum<'_>,
        block: &mut Block,
        new_fields: &mut Option<Fields>,
    ) -> Option<Version> {
        let pushed = self.debezium.as_mut()?.push(datum, block, new_fields);
        Some(pushed.unwrap_or_else(|cause| {
            block.push_unreadable(&cause);
            Version::of(RowKind::Update)
        }))
    }

    /// One that cannot be read counts as an update.
    pub(crate) fn kind_of(&mut self, datum: Datum<'_>) -> RowKind {
        let of = |event: Taped<'_>| Change::of(event).ok().map(|change| change.version.kind);
        let kind = match (datum, &mut self.debezium) {
            (Datum::Taped(event), Some(_)) => of(event),
            (Datum::Json(json), Some(Debezium { bare, .. })) => {
                bare.read(json, &mut Report::default()).ok().and_then(|event| of(event.root()))
            }
            _ => None,
        };
        kind.unwrap_or(RowKind::Update)
    }

    /// Gives the open row its key. All its other columns have their values.
    #[inline]
    pub(crate) fn end_row(&mut self, event: &Incoming<'_>, version: &Version, report: &mut Report) {
        let key = match &self.debezium {
            Some(debezium) => debezium.key.as_deref().map_err(String::as_str),
            None => event.key.ok_or(NO_KEY),
        };
        let lacking = key.err().filter(|_| version.kind != RowKind::Truncate);
        if let Some(cause) = lacking {
            report.error(&ReportPath::ROOT.join("the key"), cause);
        }
        let counts = !std::mem::take(&mut report.is_unreadable) && lacking.is_none();
        report.made_bytes += VERSION_BYTES + key.map_or(0, <[u8]>::len);
        let key = key.ok().filter(|_| version.kind != RowKind::Truncate);
        self.columns.push(event.origin.partition, key, counts.then_some(version));
    }
}

impl Debezium {
    /// A key is its fields as JSON, so that it stays the same when its schema changes.
    fn read_key(&mut self, event: &Incoming<'_>, keys: &mut Splitter) {
        self.key = Err(NO_KEY.into());
        let Some(key) = event.key else { return };
        let _ = keys.split(key, event.header(KEY_SCHEMA_HEADER).flatten(), &mut |part| {
            self.key = match part.datum {
                Datum::Taped(key) => Ok(key.to_json()),
                Datum::Json(key) => Ok((self.bare.read(key, &mut Report::default()))
                    .map_or_else(|_| key.to_vec(), |key| key.root().to_json())),
                Datum::Bad(cause) => Err(cause.into()),
            };
            Continue(())
        });
    }

    fn push(
        &mut self,
        datum: Datum<'_>,
        block: &mut Block,
        new_fields: &mut Option<Fields>,
    ) -> Result<Version, String> {
        let bare;
        let event = match datum {
            Datum::Taped(event) => event,
            Datum::Json(json) => {
                bare =
                    self.bare.read(json, &mut block.report).map_err(|fault| fault.to_string())?;
                bare.root()
            }
            Datum::Bad(cause) => return Err(cause.into()),
        };
        let Change { version, row } = Change::of(event)?;
        match event.decoded.writer {
            _ if version.kind.is_ending() => return Ok(version),
            None if !self.has_given_types => return Err(NEEDS_COLUMNS.into()),
            _ => block.push_members(&row),
        }
        match (event.decoded.writer, datum) {
            _ if !self.evolves => {}
            (Some(writer), _) if self.proposed.replace(writer.serial) != Some(writer.serial) => {
                new_fields.get_or_insert_default().add_changed_row(&writer)
            }
            (None, _) if !block.report.excess.is_empty() => {
                let row = crate::to_json::object(&row);
                new_fields.get_or_insert_default().add(Datum::Json(&row), false)
            }
            _ => {}
        }
        Ok(version)
    }
}
