//! How a schema's values are laid out and what they mean, in one form for every format.
//!
//! A shape is a graph of nodes, since a type may hold itself. The enums that are looked at for each value
//! of an event are `repr(u8)`, because a plain tag is quicker to read than a niche.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use stoa_format::TimeUnit;

/// How deeply an event's records, lists and maps can hold one another.
pub const MAX_DEPTH: usize = 100;

/// Of a type or a field, with its namespace or its package. Each use of one repeats all of it.
const MAX_NAME_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Avro,
    Protobuf,
    /// JSON that says all by itself. Its shape only gives columns their types.
    Json,
    /// JSON in which a number may stand for a date, and Base64 for a decimal.
    Connect,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub encoding: Encoding,
    /// For Protobuf, the file's first message that is not a part of another.
    pub root: NodeId,
    nodes: Vec<Node>,
    /// For Protobuf, each message of the file, by the indexes with which an event names it.
    pub(crate) messages: BTreeMap<Vec<u32>, NodeId>,
    /// The first of those, which nearly every event names.
    pub first_message: Option<NodeId>,
    cost: Cost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[repr(u8)]
pub enum Node {
    Null,
    Scalar(Scalar),
    List(NodeId),
    /// Its keys and its values.
    Map(NodeId, NodeId),
    Union(Vec<NodeId>),
    Record(Box<Record>),
    /// Any JSON.
    Json,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scalar {
    pub primitive: Primitive,
    pub meaning: Meaning,
    /// Avro's enums and fixed types have one.
    pub name: Option<Box<Name>>,
}

/// How a plain value is written. Avro's numbers are those with zigzag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Primitive {
    Boolean,
    ZigZag32,
    ZigZag64,
    Int32,
    Int64,
    UInt32,
    UInt64,
    Fixed32,
    Fixed64,
    SignedFixed32,
    SignedFixed64,
    Float,
    Double,
    Text,
    Bytes,
    /// So many bytes, with no length before them.
    Fixed(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Meaning {
    Plain,
    /// An integer that has only so many bits.
    Narrow(u8),
    Enum(Box<Symbols>),
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    /// Its bytes are an integer in two's complement, the highest first.
    Decimal {
        precision: u32,
        scale: i32,
    },
    /// Avro's `big-decimal`, which has its scale with it.
    BigDecimal,
    /// Of 16 bytes.
    Uuid,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbols {
    pub names: BTreeMap<i32, String>,
    /// Whether a reader has a symbol to put in the place of one that it lacks.
    pub(crate) has_default: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Name {
    /// With its namespace or its package.
    pub full: String,
    pub(crate) aliases: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub role: Role,
    pub fields: Vec<Field>,
    /// What its fields' names take as text, in steps.
    pub name_steps: usize,
    /// The position of each field, by its name and by its number.
    by_name: HashMap<String, usize>,
    by_number: BTreeMap<u32, usize>,
}

/// What a record stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Plain,
    /// One of several records in a union. Its only field has the record's name, and holds it.
    Choice,
    /// Its last field that has a value.
    Wrapper,
    /// The same, for the types with which Protobuf holds any JSON.
    Json,
    /// Seconds and nanoseconds since 1970.
    Timestamp,
    /// A year, a month and a day.
    Date,
    /// Hours, minutes, seconds and nanoseconds.
    TimeOfDay,
    /// Bytes, a precision and a scale.
    Decimal { precision: u32, scale: i32 },
    /// A scale and bytes, for a number that no column's scale is known to hold.
    VariableDecimal,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// Avro's earlier names, or Protobuf's name in JSON.
    pub aliases: Vec<String>,
    pub node: NodeId,
    /// As JSON, in which bytes are the letters up to U+00FF.
    pub default: Option<String>,
    /// The rest is Protobuf's.
    pub number: u32,
    /// Whether an event can leave it unset. Otherwise it is then zero or empty.
    pub has_presence: bool,
    pub oneof: Option<u32>,
}

/// What reading a value can take, in steps. A step is one value, or eight bytes of text that the
/// event itself does not hold.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Cost {
    of_event: usize,
    of_byte: usize,
}

/// What a node costs when each of its lists is empty, what the dearest item of any costs, and its depth.
#[derive(Clone, Copy, Default)]
struct Weight {
    own: usize,
    item: usize,
    depth: usize,
}

/// `name` is the last part of one that has `bytes` in all.
pub(crate) fn check_name(name: &str, bytes: usize) -> Result<(), String> {
    let start = &name[..name.floor_char_boundary(60)];
    match bytes {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => Err(format!("the full name of {start:?} has more than {MAX_NAME_BYTES} bytes")),
    }
}

impl Name {
    pub fn short(&self) -> &str {
        self.full.rsplit('.').next().unwrap_or_default()
    }
}

impl Record {
    pub(crate) fn new(name: Name, role: Role, fields: Vec<Field>) -> Record {
        let by_name = fields.iter().map(|field| field.name.clone()).zip(0..).collect();
        let by_number = fields.iter().map(|field| field.number).zip(0..).collect();
        let name_steps = fields.iter().map(|field| field.name.len() / 8).sum();
        Record { name, role, fields, name_steps, by_name, by_number }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    #[inline]
    pub fn position_of_number(&self, number: u32) -> Option<usize> {
        let usual = (number as usize).wrapping_sub(1);
        match self.fields.get(usual) {
            Some(field) if field.number == number => Some(usual),
            _ => self.by_number.get(&number).copied(),
        }
    }
}

impl Shape {
    pub(crate) fn new(encoding: Encoding) -> Shape {
        let (root, nodes) = (NodeId(0), vec![Node::Null]);
        Shape {
            encoding,
            root,
            nodes,
            messages: BTreeMap::new(),
            first_message: None,
            cost: Cost::default(),
        }
    }

    pub(crate) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    pub(crate) fn add_scalar(&mut self, primitive: Primitive, meaning: Meaning) -> NodeId {
        self.add(Node::Scalar(Scalar { primitive, meaning, name: None }))
    }

    /// For a node that had to be added before those inside it.
    pub(crate) fn set(&mut self, id: NodeId, node: Node) {
        self.nodes[id.0 as usize] = node;
    }

    pub(crate) fn finish(mut self, root: NodeId) -> Shape {
        let mut known = vec![None; self.nodes.len()];
        let all = self.messages.values().chain([&root]).map(|id| self.weigh(*id, 0, &mut known));
        let Weight { own, item, depth } = all.fold(Weight::default(), Weight::heavier);
        // A value may be passed over once for each record or list around it.
        let passes = depth.min(MAX_DEPTH) + 1;
        let spare = if item > 0 { 4096 } else { 64 };
        self.cost = Cost {
            of_event: own.saturating_mul(passes).min(1 << 18) + spare,
            of_byte: item.saturating_add(1).saturating_mul(passes).min(1024),
        };
        Shape { root, first_message: self.message_at(&[0]), ..self }
    }

    fn weigh(&self, id: NodeId, depth: usize, known: &mut [Option<Weight>]) -> Weight {
        const RECURSIVE: Weight = Weight { own: 1, item: 1024, depth: MAX_DEPTH };
        if let Some(weight) = known[id.0 as usize].or((depth > 4 * MAX_DEPTH).then_some(RECURSIVE))
        {
            return weight;
        }
        known[id.0 as usize] = Some(RECURSIVE);
        let mut inner = |id: &NodeId| self.weigh(*id, depth + 1, known);
        let weight = match self.node(id) {
            Node::Scalar(Scalar { meaning: Meaning::Enum(symbols), .. }) => {
                let longest = symbols.names.values().map(String::len).max().unwrap_or(0);
                Weight { own: 2 + longest / 8, ..Weight::default() }
            }
            Node::Scalar(Scalar { meaning: Meaning::Plain, .. }) | Node::Null | Node::Json => {
                Weight { own: 2, ..Weight::default() }
            }
            Node::Scalar(_) => Weight { own: 16, ..Weight::default() },
            Node::List(item) | Node::Map(_, item) => {
                let Weight { own, item, depth } = inner(item);
                Weight { own: 2, item: item.max(own.saturating_add(2)), depth: depth + 1 }
            }
            Node::Union(branches) => {
                branches.iter().map(inner).fold(Weight::default(), Weight::heavier)
            }
            Node::Record(record) => {
                let mut all = Weight { own: 16, item: 0, depth: 1 };
                for Field { name, node, default, .. } in &record.fields {
                    let Weight { own, item, depth } = inner(node);
                    let text = 1 + (name.len() + default.as_ref().map_or(0, String::len)) / 8;
                    let own = all.own.saturating_add(own).saturating_add(text);
                    all = all.heavier(Weight { own, item, depth: depth + 1 });
                }
                all
            }
        };
        *known[id.0 as usize].insert(weight)
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// The most steps that reading `events` of `bytes` together may take. A few bytes can claim any
    /// number of empty values, so one that needs more is refused.
    #[inline]
    pub fn most_steps(&self, events: usize, bytes: usize) -> usize {
        (events.saturating_mul(self.cost.of_event))
            .saturating_add(bytes.saturating_mul(self.cost.of_byte))
    }

    /// Roughly what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        let of_field = |field: &Field| {
            256 + 3 * field.name.len() + field.default.as_ref().map_or(0, String::len)
        };
        let held = self.nodes.iter().map(|node| match node {
            Node::Record(record) => 256 + record.fields.iter().map(of_field).sum::<usize>(),
            Node::Scalar(Scalar { meaning: Meaning::Enum(symbols), .. }) => {
                symbols.names.values().map(|name| 64 + name.len()).sum()
            }
            _ => 0,
        });
        size_of_val(&self.nodes[..]) + held.sum::<usize>()
    }

    /// The Protobuf message at these indexes.
    pub fn message_at(&self, indexes: &[u32]) -> Option<NodeId> {
        self.messages.get(indexes).copied()
    }

    /// The Protobuf message of this name, which need not have its package. Without one, the root.
    pub fn message_named(&self, name: Option<&str>) -> Result<NodeId, String> {
        let Some(name) = name.map(|name| name.trim_start_matches('.')) else {
            return Ok(self.root);
        };
        let all = || {
            self.messages.values().filter_map(|id| Some((*id, &self.record(*id)?.name.full[..])))
        };
        let ends_so = |full: &str| full.strip_suffix(name).is_some_and(|rest| rest.ends_with('.'));
        let found = all().find(|(_, full)| *full == name).or_else(|| {
            let mut similar = all().filter(|(_, full)| ends_so(full));
            similar.next().filter(|_| similar.next().is_none())
        });
        found.map(|(id, _)| id).ok_or_else(|| match self.encoding {
            Encoding::Protobuf => {
                let names: Vec<_> = all().take(20).map(|(_, full)| full).collect();
                format!("{name:?} is not one of the schema's messages: {}", names.join(", "))
            }
            _ => "only a Protobuf schema has messages".into(),
        })
    }

    #[inline]
    pub fn record(&self, id: NodeId) -> Option<&Record> {
        if let Node::Record(record) = self.node(id) { Some(record) } else { None }
    }

    /// The branches of a union, or else the node itself.
    pub fn branches<'a>(&'a self, id: &'a NodeId) -> &'a [NodeId] {
        if let Node::Union(branches) = self.node(*id) { branches } else { std::slice::from_ref(id) }
    }
}

impl Weight {
    fn heavier(self, other: Weight) -> Weight {
        Weight {
            own: self.own.max(other.own),
            item: self.item.max(other.item),
            depth: self.depth.max(other.depth),
        }
    }
}
