//! Puts JSON that means what a schema says onto a tape: a payload of Kafka Connect's, or a default.
//!
//! Objects become maps, so a field that the schema lacks is kept. What does not fit its type stays JSON,
//! for its column to take or to refuse.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use stoa_schemas::{Encoding, Meaning, Node, NodeId, Primitive, Record, Role, Scalar, Shape};

use crate::input::{Scanned, malformed};
use crate::tape::{Tape, Token, integer_of};
use crate::{json, numbers};

struct Scanner<'a> {
    tape: &'a mut Tape,
    shape: &'a Shape,
}

/// `payload` is one whole JSON value.
pub(crate) fn scan_payload(tape: &mut Tape, shape: &Shape, payload: &[u8]) -> Scanned {
    Scanner { tape, shape }.value(shape.root, payload, 0)
}

pub(crate) fn scan_default(
    tape: &mut Tape,
    (shape, id): (&Shape, NodeId),
    default: &str,
    depth: usize,
) -> Scanned {
    tape.spend(default.len() / 8)?;
    Scanner { tape, shape }.value(id, default.as_bytes(), depth)
}

/// Gathers what `walk` hands to its visitor. Each takes a step, so there cannot be too many.
fn gather<T>(
    tape: &mut Tape,
    walk: impl FnOnce(&mut dyn FnMut(Option<T>)) -> Result<(), String>,
) -> Scanned<Vec<T>> {
    let (mut all, mut outcome) = (Vec::new(), Ok(()));
    let walked = walk(&mut |item| {
        if outcome.is_ok() {
            outcome =
                if item.is_some() { tape.spend(1) } else { malformed("it is not valid JSON") };
            all.extend(item);
        }
    });
    if walked.is_ok() { outcome.map(|()| all) } else { malformed("it is not valid JSON") }
}

pub(crate) fn elements<'a>(tape: &mut Tape, list: &'a [u8]) -> Scanned<Vec<&'a [u8]>> {
    gather(tape, |visit| json::elements(list, |item| visit(Some(item))))
}

pub(crate) fn members<'a>(tape: &mut Tape, object: &'a [u8]) -> Scanned<Vec<(String, &'a [u8])>> {
    gather(tape, |visit| {
        json::members(object, |name, value| {
            visit(value.ok().map(|value| (String::from_utf8_lossy(name).into_owned(), value)))
        })
    })
}

pub(crate) fn push_untyped(tape: &mut Tape, value: &[u8]) -> Scanned {
    let token = if value == b"null" { Token::Null } else { Token::Json(tape.copy(value)) };
    tape.push(token)
}

/// The digits and the scale, if it is one of Debezium's decimals that bring their own scale.
pub(crate) fn variable_decimal(object: &[u8]) -> Option<(Vec<u8>, i64)> {
    let (mut scale, mut digits, mut has_other) = (None, None, false);
    let walked = json::members(object, |name, value| match (name, value) {
        (b"scale", Ok(value)) => scale = numbers::scaled(value, 0).ok(),
        (b"value", Ok(value @ [b'"', ..])) => digits = json::text(value).ok(),
        _ => has_other = true,
    });
    let digits = digits.filter(|_| walked.is_ok() && !has_other)?;
    Some((BASE64_STANDARD.decode(&*digits).ok()?, scale?.try_into().ok()?))
}

impl Scanner<'_> {
    fn value(&mut self, id: NodeId, value: &[u8], depth: usize) -> Scanned {
        let shape = self.shape;
        match (shape.node(id), value[0]) {
            _ if value == b"null" => self.tape.push(Token::Null),
            // A default is of a union's first branch. Where that is null, people mean the next.
            (Node::Union(branches), _)
                if let Some(branch) =
                    branches.iter().find(|id| !matches!(shape.node(**id), Node::Null)) =>
            {
                self.value(*branch, value, depth)
            }
            (Node::Record(record), _) if record.role == Role::Choice => {
                self.object(Some(record), None, vec![(record.fields[0].name.clone(), value)], depth)
            }
            (Node::Record(record), _)
                if record.role == Role::VariableDecimal && shape.encoding == Encoding::Connect =>
            {
                match variable_decimal(value) {
                    Some((digits, scale)) => self.tape.push_decimal(integer_of(&digits)?, scale),
                    None => malformed("a decimal lacks its scale or its value"),
                }
            }
            (Node::Record(record), b'{') => self.members(Some(record), None, value, depth),
            (Node::Map(_, values), b'{') => self.members(None, Some(*values), value, depth),
            (Node::List(item), b'[') => {
                let at = self.tape.open(depth)?;
                elements(self.tape, value)?
                    .into_iter()
                    .try_for_each(|one| self.value(*item, one, depth + 1))?;
                self.tape.close(at, Token::List);
                Ok(())
            }
            // Connect writes a map whose keys are no strings as a list of pairs.
            (Node::Map(keys, values), b'[') => {
                let at = self.tape.open(depth)?;
                for pair in elements(self.tape, value)? {
                    let [key, value] = elements(self.tape, pair)?[..] else {
                        return malformed("a map's entry is not a pair");
                    };
                    self.value(*keys, key, depth + 1)?;
                    self.value(*values, value, depth + 1)?;
                }
                self.tape.close(at, Token::Map);
                Ok(())
            }
            (Node::Scalar(scalar), _) => self.scalar(scalar, value),
            _ => push_untyped(self.tape, value),
        }
    }

    fn members(
        &mut self,
        record: Option<&Record>,
        values: Option<NodeId>,
        object: &[u8],
        depth: usize,
    ) -> Scanned {
        let members = members(self.tape, object)?;
        self.object(record, values, members, depth)
    }

    fn object(
        &mut self,
        record: Option<&Record>,
        values: Option<NodeId>,
        members: Vec<(String, &[u8])>,
        depth: usize,
    ) -> Scanned {
        let at = self.tape.open(depth)?;
        // A record's default need not repeat those of its fields.
        let fields = record
            .iter()
            .filter(|_| self.shape.encoding == Encoding::Avro)
            .flat_map(|record| &record.fields);
        for (field, default) in
            Vec::from_iter(fields.filter_map(|field| Some((field, field.default.as_ref()?))))
        {
            self.tape.spend(1 + members.len() / 8)?;
            if members.iter().all(|(name, _)| *name != field.name) {
                self.key(&field.name)?;
                scan_default(self.tape, (self.shape, field.node), default, depth + 1)?;
            }
        }
        for (name, value) in &members {
            self.key(name)?;
            match record
                .and_then(|record| Some(record.fields[record.position(name)?].node))
                .or(values)
            {
                Some(id) => self.value(id, value, depth + 1).map_err(|fault| fault.inside(name))?,
                None => push_untyped(self.tape, value)?,
            }
        }
        self.tape.close(at, Token::Map);
        Ok(())
    }

    fn key(&mut self, name: &str) -> Scanned {
        self.tape.spend(name.len() / 8)?;
        let name = self.tape.copy(name.as_bytes());
        self.tape.push(Token::Text(name))
    }

    fn scalar(&mut self, Scalar { primitive, meaning, .. }: &Scalar, value: &[u8]) -> Scanned {
        let is_time = matches!(meaning, Meaning::Date | Meaning::Time(_) | Meaning::Timestamp(_));
        if is_time && let Ok(Ok(number)) = numbers::scaled(value, 0).map(i64::try_from) {
            return self.tape.push_integer(number, meaning);
        }
        let is_bytes = matches!(primitive, Primitive::Bytes | Primitive::Fixed(_));
        let Some(bytes) = is_bytes.then(|| self.bytes(value)).flatten() else {
            return push_untyped(self.tape, value);
        };
        let span = self.tape.copy(&bytes?);
        self.tape.push_bytes(span, &[], meaning)
    }

    /// `None` if it is not a string.
    fn bytes(&self, value: &[u8]) -> Option<Scanned<Vec<u8>>> {
        let text = json::text(value).ok().filter(|_| value[0] == b'"')?;
        Some(match self.shape.encoding {
            Encoding::Connect => {
                BASE64_STANDARD.decode(&*text).or_else(|_| malformed("bytes are not in Base64"))
            }
            _ => Ok(text.chars().map(|letter| letter as u8).collect()),
        })
    }
}
