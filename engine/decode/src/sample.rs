//! Proposes columns for events of any format.

use std::ops::ControlFlow::Continue;

use foldhash::HashSet;
use stoa_catalog::{ExpansionOptions, Registry};
use stoa_format::{ColumnType, Declared};
use stoa_schemas::{NodeId, connect_shape};

use crate::event::Incoming;
use crate::framing::VALUE_SCHEMA_HEADER;
use crate::infer::Inference;
use crate::json;
use crate::parts::{Datum, Splitter, open_envelope};
use crate::tape::Writer;

/// Further schemas are not looked at.
const MAX_SCHEMA_BYTES: usize = 16 << 20;

/// The fields of some events. JSON says what they are by its values, and the others by their schemas.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    of_json: Inference,
    of_schemas: Vec<Declared>,
    schemas: HashSet<(u64, NodeId)>,
    schema_bytes: usize,
}

fn merged(own: Vec<Declared>, other: Vec<Declared>) -> Vec<Declared> {
    match ColumnType::Struct(own).holding(&ColumnType::Struct(other)) {
        Some(ColumnType::Struct(all)) => all,
        _ => unreachable!("a struct holds any other"),
    }
}

impl Fields {
    pub(crate) fn add(&mut self, datum: Datum<'_>, explodes: bool) {
        match datum {
            Datum::Json(json) => self.of_json.add(json),
            Datum::Taped(value) => {
                value
                    .decoded
                    .writer
                    .inspect(|writer| self.add_schema(writer, writer.root, explodes));
            }
            Datum::Bad(_) => {}
        }
    }

    /// Takes the source table's columns from the schema of a change event.
    pub(crate) fn add_changed_row(&mut self, writer: &Writer<'_>) {
        writer.shape.changed_row(writer.root).inspect(|row| self.add_schema(writer, *row, false));
    }

    fn add_schema(&mut self, writer: &Writer<'_>, record: NodeId, explodes: bool) {
        if self.schema_bytes < MAX_SCHEMA_BYTES && self.schemas.insert((writer.serial, record)) {
            self.schema_bytes += writer.shape.size_bytes().max(MAX_SCHEMA_BYTES >> 10);
            let so_far = std::mem::take(&mut self.of_schemas);
            self.of_schemas = merged(so_far, writer.shape.columns(record, explodes));
        }
    }

    /// Without those whose type is not known yet, because they have only been null or empty.
    pub(crate) fn certain(self) -> Vec<Declared> {
        merged(self.of_schemas, self.of_json.fields(None, &mut Vec::new()))
    }
}

#[derive(Debug)]
pub struct Sampler {
    values: Splitter,
    options: ExpansionOptions,
    fields: Fields,
    proposal: Proposal,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Proposal {
    pub fields: Vec<Declared>,
    /// What a person should know of them.
    pub notes: Vec<String>,
    /// How many events were looked at.
    pub events: u64,
    /// Those of them that are in Kafka Connect's envelope, if it is not taken off.
    pub envelopes: u64,
    /// Those that would give several rows, if they are not exploded.
    pub lists: u64,
    /// Those that are Debezium's, and have no schema to say their types.
    pub bare_changes: u64,
}

impl Sampler {
    pub fn new(registry: &Registry, topic: &str, options: &ExpansionOptions) -> Sampler {
        Sampler {
            values: Splitter::of_values(registry, topic, options, None),
            options: options.clone(),
            fields: Fields::default(),
            proposal: Proposal::default(),
        }
    }

    pub fn add(&mut self, event: &Incoming<'_>) {
        let Sampler { values, options, fields, proposal } = self;
        if event.is_tombstone {
            return;
        }
        proposal.events += 1;
        let _ =
            values.split(event.value, event.header(VALUE_SCHEMA_HEADER).flatten(), &mut |part| {
                if options.is_debezium() {
                    match part.datum {
                        Datum::Taped(event) => {
                            event.decoded.writer.iter().for_each(|own| fields.add_changed_row(own))
                        }
                        Datum::Json(json) => {
                            proposal.bare_changes += u64::from(json.starts_with(b"{"))
                        }
                        Datum::Bad(_) => {}
                    }
                    return Continue(());
                }
                if let (Datum::Json(json), false) = (part.datum, part.is_element) {
                    let is_connects =
                        |schema: &[u8]| schema == b"null" || connect_shape(schema).is_ok();
                    let is_envelope =
                        open_envelope(json).is_some_and(|(schema, _)| is_connects(schema));
                    let is_list = json.starts_with(b"[") && json::looks_like_object_or_array(json)
                        || json::members(json, |_, _| {})
                            .is_err_and(|fault| fault == json::SEVERAL_OBJECTS);
                    proposal.envelopes += u64::from(is_envelope && !options.unwraps_connect);
                    proposal.lists += u64::from(is_list && !options.explodes);
                }
                fields.add(part.datum, options.explodes);
                Continue(())
            });
    }

    pub fn finish(self) -> Proposal {
        let Sampler { options, fields, mut proposal, .. } = self;
        // A table that evolves can wait until a field has a value.
        let unknown = (!options.evolves).then_some(&ColumnType::String);
        proposal.fields =
            merged(fields.of_schemas, fields.of_json.fields(unknown, &mut proposal.notes));
        proposal
    }
}
