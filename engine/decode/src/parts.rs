//! Takes a key or a value apart into what each gives one row.

use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;

use stoa_catalog::{Deleted, ExpansionOptions, Registry, SchemaId};
use stoa_schemas::{Shape, connect_shape};

use crate::decoder::{Content, Decoder};
use crate::tape::{Decoded, MAX_STEPS, Tape, Taped, Token, Writer};
use crate::{json, typed_json};

/// A topic's envelopes have few schemas at a time.
const KEPT_ENVELOPE_SCHEMAS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) enum Datum<'a> {
    /// It may not be valid.
    Json(&'a [u8]),
    Taped(Taped<'a>),
    /// Why it cannot be read.
    Bad(&'a str),
}

#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) datum: Datum<'a>,
    /// Whether the event has other parts, or may have.
    pub(crate) is_element: bool,
}

type Visit<'v> = dyn FnMut(Part<'_>) -> ControlFlow<()> + 'v;

#[derive(Debug)]
pub(crate) struct Splitter {
    pub(crate) decoder: Decoder,
    envelopes: Option<Envelopes>,
    explodes: bool,
}

/// Takes off Kafka Connect's envelope, which has the members `schema` and `payload`.
#[derive(Debug, Default)]
struct Envelopes {
    /// The text of each, its shape and its serial number. The newest is the last.
    schemas: Vec<(Vec<u8>, Shape, u64)>,
    serial: u64,
    tape: Tape,
}

/// The schema and the payload, if that is all there is.
pub(crate) fn open_envelope(object: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut schema, mut payload, mut has_other) = (None, None, false);
    let walked = json::members(object, |name, value| match name {
        b"schema" => schema = value.ok(),
        b"payload" => payload = value.ok(),
        _ => has_other = true,
    });
    let schema = schema.filter(|schema| schema.starts_with(b"{") || *schema == b"null");
    schema.zip(payload).filter(|_| walked.is_ok() && !has_other)
}

impl Splitter {
    /// For the values of `topic`. Without `unframed`, those that name no schema have the subject's latest.
    pub(crate) fn of_values(
        registry: &Registry,
        topic: &str,
        options: &ExpansionOptions,
        unframed: Option<SchemaId>,
    ) -> Splitter {
        let mut splitter = Splitter::of_keys(registry, &options.subject_for(topic), options);
        if let Some(schema) = unframed.or(splitter.decoder.reader).filter(|_| options.is_unframed) {
            splitter.decoder.set_unframed(schema, options.message.as_deref());
        }
        Splitter { explodes: options.explodes, ..splitter }
    }

    pub(crate) fn of_keys(
        registry: &Registry,
        subject: &str,
        options: &ExpansionOptions,
    ) -> Splitter {
        let mut decoder = Decoder::new(Arc::new(registry.clone()));
        decoder.reader =
            registry.version(subject, None, Deleted::Hidden).ok().map(|latest| latest.schema.id);
        Splitter {
            decoder,
            envelopes: options.unwraps_connect.then(Envelopes::default),
            explodes: false,
        }
    }

    /// For when no event is being read.
    pub(crate) fn shrink(&mut self) {
        self.decoder.shrink();
        self.envelopes.iter_mut().for_each(|envelopes| envelopes.tape.shrink());
    }

    /// Hands `visit` each part, until it breaks. There is none in a null, or in an empty list that is exploded.
    #[inline(always)]
    pub(crate) fn split(
        &mut self,
        bytes: &[u8],
        header: Option<&[u8]>,
        visit: &mut impl FnMut(Part<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let bad = |visit: &mut Visit<'_>, cause: &str| {
            visit(Part { datum: Datum::Bad(cause), is_element: false })
        };
        let (explodes, envelopes) = (self.explodes, &mut self.envelopes);
        let json = match self.decoder.read(bytes, header) {
            Err(cause) => return bad(visit, &cause),
            Ok(Content::Decoded(ref decoded)) => {
                return split_taped(decoded.root(), explodes, false, visit);
            }
            Ok(Content::Json(json, Some(key))) if !json::looks_like_object_or_array(json) => {
                return bad(
                    visit,
                    &format!("it names the schema {key}, which the registry does not have"),
                );
            }
            Ok(Content::Json(json, _)) => json,
        };
        let mut visit_json = |json: &[u8], is_element: bool, visit: &mut Visit<'_>| match envelopes
        {
            Some(envelopes) if let Some(envelope) = open_envelope(json) => {
                envelopes.split(envelope, explodes, is_element, visit)
            }
            _ => visit(Part { datum: Datum::Json(json), is_element }),
        };
        match explodes {
            true => split_json(json, visit, &mut visit_json),
            false => visit_json(json, false, visit),
        }
    }
}

/// Arrays give their elements. What is left once they cannot be told apart is one more part.
fn split_json(
    json: &[u8],
    visit: &mut Visit<'_>,
    visit_json: &mut impl FnMut(&[u8], bool, &mut Visit<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let (mut flow, mut count) = (Continue(()), 0);
    let walked = json::documents(json, |part| {
        count += 1;
        if flow.is_continue() {
            flow = visit_json(part, part.len() < json.len(), visit);
        }
    });
    flow?;
    match walked {
        // As much of one object as can be read is worth a row.
        Err(_) if count == 0 && !json.starts_with(b"[") => visit_json(json, false, visit),
        Err(cause) => visit(Part { datum: Datum::Bad(&cause), is_element: false }),
        Ok(()) => Continue(()),
    }
}

#[inline(always)]
fn split_taped(
    value: Taped<'_>,
    explodes: bool,
    is_element: bool,
    mut visit: impl FnMut(Part<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    match value.token() {
        Token::Null => Continue(()),
        Token::List(_) if explodes => value
            .inner()
            .try_for_each(|item| visit(Part { datum: Datum::Taped(item), is_element: true })),
        _ => visit(Part { datum: Datum::Taped(value), is_element }),
    }
}

impl Envelopes {
    fn split(
        &mut self,
        (schema, payload): (&[u8], &[u8]),
        explodes: bool,
        is_element: bool,
        visit: &mut Visit<'_>,
    ) -> ControlFlow<()> {
        let mut plain = |json: &[u8], is_inner: bool, visit: &mut Visit<'_>| {
            visit(Part { datum: Datum::Json(json), is_element: is_element || is_inner })
        };
        match (schema, payload) {
            (_, b"null") => Continue(()),
            (b"null", _) if explodes => split_json(payload, visit, &mut plain),
            (b"null", _) => plain(payload, false, visit),
            _ => match self.decode(schema, payload) {
                Ok(decoded) => split_taped(decoded.root(), explodes, is_element, visit),
                Err(cause) => visit(Part { datum: Datum::Bad(&cause), is_element: false }),
            },
        }
    }

    fn decode(&mut self, schema: &[u8], payload: &[u8]) -> Result<Decoded<'_>, String> {
        let at = match self.schemas.iter().rposition(|(own, ..)| own == schema) {
            Some(at) => at,
            None => {
                let shape = connect_shape(schema)
                    .map_err(|cause| format!("its envelope's schema is not valid: {cause}"))?;
                self.schemas.drain(..self.schemas.len().saturating_sub(KEPT_ENVELOPE_SCHEMAS - 1));
                // A decoder counts its schemas upwards, and these must differ from those.
                self.serial = self.serial.wrapping_sub(1);
                self.schemas.push((schema.to_vec(), shape, self.serial));
                self.schemas.len() - 1
            }
        };
        let (_, shape, serial) = &self.schemas[at];
        self.tape.begin(MAX_STEPS);
        typed_json::scan_payload(&mut self.tape, shape, payload)
            .map_err(|fault| format!("its payload does not fit its schema: {fault}"))?;
        let writer = Writer { shape, root: shape.root, serial: *serial, reader: None };
        Ok(Decoded { tape: &self.tape, event: &[], writer: Some(writer) })
    }
}
