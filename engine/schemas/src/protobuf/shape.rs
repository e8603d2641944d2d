//! The shape of a Protobuf file's messages.

use std::collections::{HashMap, HashSet};

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MapKey, MessageDescriptor, Value};

use crate::shape::{
    Encoding, Field, Meaning, Name, Node, NodeId, Primitive, Record, Role, Shape, Symbols,
};

/// For Confluent's decimals, if the field does not say. It is what `DECIMAL` means in SQL.
const USUAL_DECIMAL: Role = Role::Decimal { precision: 38, scale: 10 };

struct Builder {
    shape: Shape,
    named: HashMap<String, NodeId>,
    /// The messages that have a node but no fields yet.
    waiting: Vec<(NodeId, MessageDescriptor, Role)>,
}

pub(super) fn of_file(file: &FileDescriptor) -> Shape {
    let shape = Shape::new(Encoding::Protobuf);
    let mut builder = Builder { shape, named: HashMap::new(), waiting: Vec::new() };
    let mut listed: Vec<_> = file.messages().zip(0..).map(|(one, at)| (vec![at], one)).collect();
    while let Some((indexes, message)) = listed.pop() {
        let inner = message.child_messages().zip(0..);
        listed.extend(inner.map(|(inner, at)| ([&indexes[..], &[at]].concat(), inner)));
        if !message.is_map_entry() {
            let id = builder.message(message);
            builder.shape.messages.insert(indexes, id);
        }
    }
    while let Some((id, message, role)) = builder.waiting.pop() {
        let mut fields: Vec<_> = message.fields().collect();
        fields.sort_by_key(|field| field.path().last().copied());
        let fields = fields.iter().map(|field| builder.field(field)).collect();
        let name = Name { full: message.full_name().to_owned(), ..Name::default() };
        builder.shape.set(id, Node::Record(Record::new(name, role, fields).into()));
    }
    let root = builder.shape.message_at(&[main_message(file)]).unwrap_or_default();
    builder.shape.finish(root)
}

/// The position of the first message that no other has as a field. Files often begin with the parts.
fn main_message(file: &FileDescriptor) -> u32 {
    let (mut parts, mut waiting) = (HashSet::new(), Vec::from_iter(file.messages()));
    while let Some(message) = waiting.pop() {
        let held = message.fields().filter_map(|field| field.kind().as_message().cloned());
        parts.extend(held.filter(|held| *held != message).map(|held| held.full_name().to_owned()));
        waiting.extend(message.child_messages());
    }
    file.messages().position(|message| !parts.contains(message.full_name())).unwrap_or(0) as u32
}

/// A user's file may have a message of such a name and with other fields.
fn role_of(message: &MessageDescriptor) -> Role {
    let has = |kinds: &[Kind]| {
        let is_plain = |(field, number): (FieldDescriptor, u32)| {
            field.number() == number && !field.is_list() && !field.supports_presence()
        };
        message.fields().map(|field| field.kind()).eq(kinds.iter().cloned())
            && message.fields().zip(1..).all(is_plain)
    };
    let is_protobufs_own = message.parent_file().name().starts_with("google/protobuf/");
    match message.full_name() {
        "google.protobuf.Timestamp" if has(&[Kind::Int64, Kind::Int32]) => Role::Timestamp,
        "google.type.Date" if has(&[const { Kind::Int32 }; 3]) => Role::Date,
        "google.type.TimeOfDay" if has(&[const { Kind::Int32 }; 4]) => Role::TimeOfDay,
        "confluent.type.Decimal" if has(&[Kind::Bytes, Kind::Uint32, Kind::Int32]) => USUAL_DECIMAL,
        _ if !is_protobufs_own => Role::Plain,
        _ if message.parent_file().name().ends_with("/struct.proto") => Role::Json,
        _ if message.parent_file().name().ends_with("/wrappers.proto") => Role::Wrapper,
        _ => Role::Plain,
    }
}

/// One of the `params` in a field's `confluent.field_meta` option.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<i32> {
    let meta = field.parent_pool().get_extension_by_name("confluent.field_meta")?;
    let options = field.options();
    let meta = options.extensions().find(|(own, _)| *own == meta)?.1.as_message()?;
    let params = meta.get_field_by_name("params")?;
    params.as_map()?.get(&MapKey::String(name.into()))?.as_str()?.parse().ok()
}

/// As JSON, if the field declares one.
fn default_of(field: &FieldDescriptor) -> Option<String> {
    field.field_descriptor_proto().default_value.as_ref()?;
    let text = |text: String| serde_json::Value::String(text).to_string();
    Some(match (field.default_value(), field.kind()) {
        (Value::String(own), _) => text(own),
        (Value::Bytes(bytes), _) => text(bytes.iter().copied().map(char::from).collect()),
        (Value::EnumNumber(number), Kind::Enum(all)) => text(all.get_value(number)?.name().into()),
        (Value::F32(number), _) if !number.is_finite() => text(number.to_string()),
        (Value::F64(number), _) if !number.is_finite() => text(number.to_string()),
        (plain, _) => plain.to_string(),
    })
}

impl Builder {
    fn message(&mut self, message: MessageDescriptor) -> NodeId {
        let (name, role) = (message.full_name().to_owned(), role_of(&message));
        self.named_node(name, |builder| builder.unfinished(message, role))
    }

    fn unfinished(&mut self, message: MessageDescriptor, role: Role) -> NodeId {
        let id = self.shape.add(Node::Null);
        self.waiting.push((id, message, role));
        id
    }

    fn named_node(&mut self, name: String, make: impl FnOnce(&mut Builder) -> NodeId) -> NodeId {
        let id = self.named.get(&name).copied().unwrap_or_else(|| make(self));
        *self.named.entry(name).or_insert(id)
    }

    fn field(&mut self, field: &FieldDescriptor) -> Field {
        let node = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let (key, value) = (entry.map_entry_key_field(), entry.map_entry_value_field());
                let node = Node::Map(self.single(&key), self.single(&value));
                self.shape.add(node)
            }
            _ if field.is_list() => {
                let item = self.single(field);
                self.shape.add(Node::List(item))
            }
            _ => self.single(field),
        };
        let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic());
        Field {
            name: field.name().to_owned(),
            aliases: vec![field.json_name().to_owned()],
            node,
            default: default_of(field).filter(|_| oneof.is_none()),
            number: field.number(),
            has_presence: field.supports_presence(),
            oneof: oneof.and_then(|oneof| oneof.path().last().map(|at| *at as u32)),
        }
    }

    /// The node of one of a field's values.
    fn single(&mut self, field: &FieldDescriptor) -> NodeId {
        let primitive = match field.kind() {
            Kind::Message(message) => {
                return match (role_of(&message), parameter(field, "scale")) {
                    (Role::Decimal { precision, .. }, Some(scale)) => {
                        let precision =
                            parameter(field, "precision").map_or(precision, i32::unsigned_abs);
                        self.unfinished(message, Role::Decimal { precision, scale })
                    }
                    _ => self.message(message),
                };
            }
            Kind::Enum(all) if all.full_name() == "google.protobuf.NullValue" => {
                return self.shape.add(Node::Null);
            }
            Kind::Enum(all) => {
                return self.named_node(all.full_name().to_owned(), |builder| {
                    // Of several names for one number, the first stands.
                    let values = all.enum_descriptor_proto().value.iter().rev();
                    let names = values.map(|one| (one.number(), one.name().to_owned())).collect();
                    let symbols = Symbols { names, has_default: true };
                    builder.shape.add_scalar(Primitive::Int32, Meaning::Enum(symbols.into()))
                });
            }
            Kind::Double => Primitive::Double,
            Kind::Float => Primitive::Float,
            Kind::Int32 => Primitive::Int32,
            Kind::Int64 => Primitive::Int64,
            Kind::Uint32 => Primitive::UInt32,
            Kind::Uint64 => Primitive::UInt64,
            Kind::Sint32 => Primitive::ZigZag32,
            Kind::Sint64 => Primitive::ZigZag64,
            Kind::Fixed32 => Primitive::Fixed32,
            Kind::Fixed64 => Primitive::Fixed64,
            Kind::Sfixed32 => Primitive::SignedFixed32,
            Kind::Sfixed64 => Primitive::SignedFixed64,
            Kind::Bool => Primitive::Boolean,
            Kind::String => Primitive::Text,
            Kind::Bytes => Primitive::Bytes,
        };
        self.shape.add_scalar(primitive, Meaning::Plain)
    }
}
