//! The columns that hold a shape's values.

use stoa_format::{ColumnType, Declared, Precision, TimeUnit};

use crate::shape::{Encoding, Meaning, Node, NodeId, Primitive, Record, Role, Scalar, Shape};

const MAX_DECIMAL_DIGITS: u32 = 38;
/// Deeper values are JSON text.
const MAX_NESTING: usize = 12;
/// Records inside others are not looked into once so many fields have been.
const MAX_FIELDS: usize = 20_000;

struct Typing<'a> {
    shape: &'a Shape,
    /// The records, lists and maps around the node at hand.
    around: Vec<NodeId>,
    fields_left: usize,
}

impl Shape {
    /// The column of a value that is not a record.
    pub const ONLY_COLUMN: &str = "value";

    /// One for each field of the record at `root`. With `explodes`, a list stands for its items.
    pub fn columns(&self, root: NodeId, explodes: bool) -> Vec<Declared> {
        let mut typing = Typing { shape: self, around: Vec::new(), fields_left: MAX_FIELDS };
        let kind = match typing.kind(root) {
            Some(ColumnType::List(item)) if explodes => *item,
            Some(kind) => kind,
            None => return Vec::new(),
        };
        match kind {
            ColumnType::Struct(fields) => fields,
            _ if self.record(root).is_some_and(|record| record.role == Role::Plain) => Vec::new(),
            ColumnType::Map(_) | ColumnType::String if self.encoding == Encoding::Json => {
                Vec::new()
            }
            kind => vec![Declared::new(Shape::ONLY_COLUMN, kind)],
        }
    }
}

impl Typing<'_> {
    /// `None` for what is always null.
    fn kind(&mut self, id: NodeId) -> Option<ColumnType> {
        let node = self.shape.node(id);
        match node {
            Node::Null => return None,
            Node::Json => return Some(ColumnType::String),
            Node::Scalar(scalar) => return Some(scalar_type(scalar)),
            Node::Record(record) if let Some(kind) = type_of_role(record.role) => {
                return Some(kind);
            }
            _ => {}
        }
        let is_union = |id: &&NodeId| matches!(self.shape.node(**id), Node::Union(_));
        let nesting = self.around.len() - self.around.iter().filter(is_union).count();
        let is_too_far = nesting >= MAX_NESTING || self.around.len() >= 4 * MAX_NESTING;
        if self.around.contains(&id) || is_too_far || self.fields_left == 0 {
            return Some(ColumnType::String);
        }
        self.around.push(id);
        let mut inner = |id: &NodeId| {
            self.fields_left = self.fields_left.saturating_sub(1);
            self.kind(*id)
        };
        let or_text = |kind: Option<ColumnType>| kind.unwrap_or(ColumnType::String);
        let kind = match node {
            Node::List(item) => Some(ColumnType::List(or_text(inner(item)).into())),
            Node::Map(_, value) => Some(ColumnType::Map(or_text(inner(value)).into())),
            Node::Union(branches) => branches
                .iter()
                .filter_map(inner)
                .reduce(|one, other| one.holding(&other).unwrap_or(ColumnType::String)),
            Node::Record(record) => match &**record {
                Record { role: Role::Wrapper, fields, .. } => inner(&fields.last()?.node),
                Record { fields, .. } if fields.is_empty() => Some(ColumnType::String),
                Record { fields, .. } => {
                    let each = fields.iter();
                    let each = each.map(|at| Declared::new(&at.name, or_text(inner(&at.node))));
                    Some(ColumnType::Struct(each.collect()))
                }
            },
            Node::Null | Node::Json | Node::Scalar(_) => unreachable!("they have returned"),
        };
        self.around.pop();
        kind
    }
}

fn type_of_role(role: Role) -> Option<ColumnType> {
    Some(match role {
        Role::Plain | Role::Choice | Role::Wrapper => return None,
        Role::Json | Role::VariableDecimal => ColumnType::String,
        Role::Timestamp => ColumnType::Timestamp(Precision::Nanoseconds),
        Role::Date => ColumnType::Date,
        Role::TimeOfDay => ColumnType::Time,
        Role::Decimal { precision, scale } => decimal_type(precision, scale),
    })
}

/// Kafka Connect claims 64 digits where it knows of no limit, so more than a column has are no reason for text.
fn decimal_type(precision: u32, scale: i32) -> ColumnType {
    match u32::try_from(scale) {
        Ok(..=MAX_DECIMAL_DIGITS) => ColumnType::Decimal {
            precision: precision.clamp(1, MAX_DECIMAL_DIGITS).max(scale as u32) as u8,
            scale: scale as u8,
        },
        Ok(_) => ColumnType::String,
        Err(_) => ColumnType::Decimal { precision: MAX_DECIMAL_DIGITS as u8, scale: 0 },
    }
}

fn scalar_type(Scalar { primitive, meaning, .. }: &Scalar) -> ColumnType {
    match (meaning, primitive) {
        (Meaning::Narrow(8), _) => ColumnType::Int8,
        (Meaning::Narrow(_), _) => ColumnType::Int16,
        (Meaning::Enum(_) | Meaning::BigDecimal | Meaning::Uuid, _) => ColumnType::String,
        (Meaning::Date, _) => ColumnType::Date,
        (Meaning::Time(_), _) => ColumnType::Time,
        (Meaning::Timestamp(unit), _) => ColumnType::Timestamp(match unit {
            TimeUnit::Nanoseconds => Precision::Nanoseconds,
            TimeUnit::Microseconds => Precision::Microseconds,
            _ => Precision::Milliseconds,
        }),
        (Meaning::Decimal { precision, scale }, _) => decimal_type(*precision, *scale),
        (Meaning::Plain, primitive) => match primitive {
            Primitive::Boolean => ColumnType::Boolean,
            Primitive::ZigZag32 | Primitive::Int32 | Primitive::SignedFixed32 => ColumnType::Int32,
            Primitive::ZigZag64 | Primitive::Int64 | Primitive::SignedFixed64 => ColumnType::Int64,
            Primitive::UInt32 | Primitive::Fixed32 => ColumnType::UInt32,
            Primitive::UInt64 | Primitive::Fixed64 => ColumnType::UInt64,
            Primitive::Float => ColumnType::Float32,
            Primitive::Double => ColumnType::Float64,
            Primitive::Text => ColumnType::String,
            Primitive::Bytes | Primitive::Fixed(_) => ColumnType::Binary,
        },
    }
}
