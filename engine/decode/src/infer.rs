//! Proposes columns that would hold some JSON values.
//!
//! Invariant: a proposed type takes every value that was seen in its place, and rounds none.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use stoa_catalog::{MAX_NESTING, MAX_PROPOSED_COLUMNS, check_identifier, count_leaves, provenance};
use stoa_format::{ColumnType, Declared, Precision};

use crate::{json, numbers, times};

/// An inner object with more names than this is taken for a map: its names are data.
const MAX_STRUCT_FIELDS: usize = 100;
/// Once so many fields have been seen in inner objects, a new object is taken for text.
const MAX_INNER_FIELDS: usize = 100_000;
const MAX_DECIMAL_DIGITS: u8 = 38;

/// What the values in one place have been.
#[derive(Debug, Default)]
enum Seen {
    #[default]
    Nulls,
    Booleans,
    Numbers(Numbers),
    /// Whether all are plain dates, and whether a timestamp reaches all.
    Times {
        are_dates: bool,
        are_instants: bool,
    },
    List(Box<Seen>),
    Object(Members),
    /// Only text holds them all.
    Anything,
}

#[derive(Debug, Default)]
struct Members {
    by_name: IndexMap<String, Seen, RandomState>,
    objects: usize,
}

#[derive(Clone, Copy, Debug)]
struct Numbers {
    /// Whether all are written as integers, whether a BIGINT holds all, and whether a DOUBLE does.
    are_whole: bool,
    are_small: bool,
    are_floats: bool,
    /// The most before the point and after it. `None` if a DECIMAL cannot hold one of them.
    digits: Option<(u8, u8)>,
}

/// The columns come in the order in which they were first seen. Empty if no value is an object.
pub fn infer<'a>(values: impl Iterator<Item = &'a [u8]>) -> Vec<Declared> {
    let mut inference = Inference::default();
    values.for_each(|value| inference.add(value));
    let mut columns = inference.columns();
    columns.retain(|column| !provenance::ALL.contains(&column.name.as_str()));
    columns
}

/// Finds columns for values that come one at a time.
#[derive(Debug, Default)]
pub struct Inference {
    members: Members,
    inner_fields: usize,
}

impl Inference {
    pub fn add(&mut self, value: &[u8]) {
        let text = json::document(value);
        if text.starts_with(b"{") {
            self.members.add(text, 0, &mut self.inner_fields);
        }
    }

    pub fn columns(self) -> Vec<Declared> {
        let mut columns = self.fields(Some(&ColumnType::String), &mut Vec::new());
        columns.retain(|column| check_identifier(&column.name).is_ok());
        columns
    }

    /// With names that no column can have too. What has only been null or empty is of the type `unknown`,
    /// or without that is left out. `notes` gets what a person should know.
    pub(crate) fn fields(
        mut self,
        unknown: Option<&ColumnType>,
        notes: &mut Vec<String>,
    ) -> Vec<Declared> {
        if self.members.by_name.len() > MAX_PROPOSED_COLUMNS {
            self.members.by_name.truncate(MAX_PROPOSED_COLUMNS);
            notes.push(format!("Only the first {MAX_PROPOSED_COLUMNS} fields have columns"));
        }
        let mut fields = self.members.declare(unknown);
        let mut objects = Vec::new();
        self.members.list_objects(&mut Vec::new(), &mut objects);
        // Of two that are as rare, the deeper goes first.
        objects.sort_by_key(|(count, path)| (*count, usize::MAX - path.len()));
        let (mut count, mut as_text) =
            (fields.iter().map(|field| count_leaves(&field.kind)).sum::<usize>(), Vec::new());
        for (_, path) in objects {
            if count > MAX_PROPOSED_COLUMNS
                && let Some(kind) =
                    type_at(&mut fields, &path).filter(|kind| count_leaves(kind) > 1)
            {
                count -= count_leaves(&std::mem::replace(kind, ColumnType::String)) - 1;
                as_text.push(path.join("."));
            }
        }
        if let [first, others @ ..] = &as_text[..] {
            notes.push(format!("There are too many fields, so the rarest objects are JSON text: {first:?} and {} more", others.len()));
        }
        fields
    }
}

fn type_at<'a>(fields: &'a mut [Declared], path: &[&str]) -> Option<&'a mut ColumnType> {
    let (name, rest) = path.split_first()?;
    let mut kind = &mut fields.iter_mut().find(|field| field.name == *name)?.kind;
    if rest.is_empty() {
        return Some(kind);
    }
    while let ColumnType::List(item) = kind {
        kind = item;
    }
    if let ColumnType::Struct(inner) = kind { type_at(inner, rest) } else { None }
}

impl Numbers {
    fn of(value: &[u8]) -> Numbers {
        let are_whole = value.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        let point =
            value.iter().position(|byte| *byte == b'.').map_or(0, |at| value.len() - at - 1);
        let scales = if value.iter().any(u8::is_ascii_alphabetic) {
            0..=MAX_DECIMAL_DIGITS.into()
        } else {
            point..=point
        };
        let exact = scales
            .filter_map(|scale| u8::try_from(scale).ok())
            .find_map(|scale| Some((numbers::scaled(value, scale).ok()?, scale)));
        let digits = |(number, scale): (i128, u8)| {
            (
                number
                    .unsigned_abs()
                    .checked_ilog10()
                    .map_or(0, |log| log as u8 + 1)
                    .saturating_sub(scale),
                scale,
            )
        };
        Numbers {
            are_whole,
            are_small: exact.is_some_and(|(number, _)| i64::try_from(number).is_ok()),
            are_floats: numbers::exact_float(value).is_some(),
            digits: exact.map(digits),
        }
    }

    fn and(self, other: Numbers) -> Numbers {
        Numbers {
            are_whole: self.are_whole && other.are_whole,
            are_small: self.are_small && other.are_small,
            are_floats: self.are_floats && other.are_floats,
            digits: self
                .digits
                .zip(other.digits)
                .map(|(own, other)| (own.0.max(other.0), own.1.max(other.1))),
        }
    }

    fn kind(self) -> ColumnType {
        match self.digits {
            _ if self.are_whole && self.are_small => ColumnType::Int64,
            _ if self.are_floats && !self.are_whole => ColumnType::Float64,
            Some((whole, scale)) if whole.saturating_add(scale) <= MAX_DECIMAL_DIGITS => {
                ColumnType::Decimal { precision: MAX_DECIMAL_DIGITS, scale }
            }
            _ => ColumnType::String,
        }
    }
}

impl Members {
    /// Whatever is not JSON in a sample says nothing about its type, so faults are passed over.
    fn add(&mut self, object: &[u8], depth: usize, inner_fields: &mut usize) {
        self.objects += 1;
        let room = if depth == 0 { MAX_PROPOSED_COLUMNS } else { MAX_STRUCT_FIELDS } + 1;
        let _ = json::members(object, |name, value| {
            let name = &*String::from_utf8_lossy(name);
            let at = self.by_name.get_index_of(name).or_else(|| {
                *inner_fields += usize::from(depth > 0);
                (self.by_name.len() < room)
                    .then(|| self.by_name.insert_full(name.to_owned(), Seen::Nulls).0)
            });
            if let (Some(at), Ok(value)) = (at, value) {
                self.by_name[at].add(value, depth + 1, inner_fields);
            }
        });
    }

    fn declare(&self, unknown: Option<&ColumnType>) -> Vec<Declared> {
        self.by_name
            .iter()
            .filter_map(|(name, seen)| Some(Declared::new(name, seen.kind(unknown)?)))
            .collect()
    }

    /// Each inner object's path, with how often it was seen.
    fn list_objects<'a>(
        &'a self,
        path: &mut Vec<&'a str>,
        objects: &mut Vec<(usize, Vec<&'a str>)>,
    ) {
        for (name, mut seen) in &self.by_name {
            while let Seen::List(items) = seen {
                seen = items;
            }
            if let Seen::Object(inner) = seen {
                path.push(name);
                objects.push((inner.objects, path.clone()));
                inner.list_objects(path, objects);
                path.pop();
            }
        }
    }
}

impl Seen {
    fn add(&mut self, value: &[u8], depth: usize, inner_fields: &mut usize) {
        let has_room = depth < MAX_NESTING / 2 && *inner_fields < MAX_INNER_FIELDS;
        *self = match (&mut *self, value) {
            (Seen::Anything, _) | (_, b"null") => return,
            (Seen::List(items), [b'[', ..]) => {
                return drop(json::elements(value, |item| {
                    items.add(item, depth + 1, inner_fields)
                }));
            }
            (Seen::Object(members), [b'{', ..]) => return members.add(value, depth, inner_fields),
            (Seen::Nulls, [open @ (b'[' | b'{'), ..]) if has_room => {
                *self = if *open == b'[' {
                    Seen::List(Box::default())
                } else {
                    Seen::Object(Members::default())
                };
                return self.add(value, depth, inner_fields);
            }
            (_, [b'[' | b'{', ..]) => Seen::Anything,
            (Seen::Nulls | Seen::Booleans, b"true" | b"false") => Seen::Booleans,
            (_, b"true" | b"false") => Seen::Anything,
            (Seen::Nulls, [b'"', inner @ .., b'"']) => Seen::times(inner, true, true),
            (Seen::Times { are_dates, are_instants }, [b'"', inner @ .., b'"']) => {
                Seen::times(inner, *are_dates, *are_instants)
            }
            (_, [b'"', ..]) => Seen::Anything,
            (Seen::Nulls, _) => Seen::Numbers(Numbers::of(value)),
            (Seen::Numbers(numbers), _) => Seen::Numbers(numbers.and(Numbers::of(value))),
            _ => Seen::Anything,
        };
    }

    fn times(text: &[u8], are_dates: bool, are_instants: bool) -> Seen {
        if times::read_rfc_3339(text).is_none() {
            return Seen::Anything;
        }
        Seen::Times {
            are_dates: are_dates && matches!(text[10..], [] | [b'Z' | b'z' | b'+' | b'-', ..]),
            are_instants: are_instants
                && times::timestamp(text, Precision::Nanoseconds, None).is_ok(),
        }
    }

    fn kind(&self, unknown: Option<&ColumnType>) -> Option<ColumnType> {
        Some(match self {
            Seen::Nulls => unknown?.clone(),
            Seen::Booleans => ColumnType::Boolean,
            Seen::Numbers(numbers) => numbers.kind(),
            Seen::Times { are_dates: true, .. } => ColumnType::Date,
            Seen::Times { are_instants: true, .. } => ColumnType::Timestamp(Precision::Nanoseconds),
            Seen::Times { .. } | Seen::Anything => ColumnType::String,
            Seen::List(items) => ColumnType::List(items.kind(unknown)?.into()),
            Seen::Object(Members { by_name, .. })
                if by_name.len() > MAX_STRUCT_FIELDS
                    || by_name.keys().any(|name| check_identifier(name).is_err()) =>
            {
                ColumnType::Map(ColumnType::String.into())
            }
            Seen::Object(members) => match members.declare(unknown) {
                fields if fields.is_empty() => unknown?.clone(),
                fields => ColumnType::Struct(fields),
            },
        })
    }
}
