//! Whether one Avro schema can read another's data, by the specification's rules of schema resolution.

use std::collections::HashSet;

use crate::avro::parse::word_for;
use crate::shape::{Meaning, Name, Node, NodeId, Primitive, Record, Role, Scalar, Shape};

/// Pairs of types that one comparison looks at.
const MAX_STEPS: usize = 2_000_000;
const MAX_PATH: usize = 1000;

struct Comparison<'a> {
    reader: &'a Shape,
    writer: &'a Shape,
    names: [&'a str; 2],
    seen: HashSet<(NodeId, NodeId)>,
    steps: usize,
    path: Vec<&'a str>,
    conflicts: Vec<String>,
}

pub(crate) fn conflicts(reader: &Shape, writer: &Shape, names: [&str; 2]) -> Vec<String> {
    let (seen, path, conflicts) = (HashSet::new(), Vec::new(), Vec::new());
    let mut comparison = Comparison { reader, writer, names, seen, steps: 0, path, conflicts };
    comparison.compare(reader.root, writer.root);
    comparison.conflicts
}

/// A union's branches as the schema has them, or else the node itself.
fn branches(shape: &Shape, id: NodeId) -> Vec<NodeId> {
    let unwrapped = |id: &NodeId| match shape.record(*id) {
        Some(Record { role: Role::Choice, fields, .. }) => fields[0].node,
        _ => *id,
    };
    shape.branches(&id).iter().map(unwrapped).collect()
}

fn describe(shape: &Shape, id: NodeId) -> String {
    let one = |id| match shape.node(id) {
        Node::Scalar(Scalar { primitive: Primitive::Fixed(size), name: Some(name), .. }) => {
            format!("the fixed {} of {size} bytes", name.full)
        }
        Node::Scalar(Scalar { name: Some(name), .. }) => format!("the enum {}", name.full),
        Node::Scalar(scalar) => word_for(scalar.primitive).into(),
        Node::Record(record) => format!("the record {}", record.name.full),
        Node::List(_) => "an array".into(),
        Node::Map(..) => "a map".into(),
        _ => "null".into(),
    };
    branches(shape, id).into_iter().take(10).map(one).collect::<Vec<_>>().join(" or ")
}

fn is_same_name(reader: &Name, writer: &Name) -> bool {
    reader.short() == writer.short() || reader.aliases.contains(&writer.full)
}

/// Whether the two are of one kind. What is inside them may still differ.
fn can_read(reader: &Node, writer: &Node) -> bool {
    use Primitive::{Bytes, Double, Float, Text, ZigZag32, ZigZag64};
    match (reader, writer) {
        (Node::Scalar(reader), Node::Scalar(writer)) => match (&reader.name, &writer.name) {
            (Some(own), Some(written)) => {
                reader.primitive == writer.primitive && is_same_name(own, written)
            }
            (None, None) => {
                reader.primitive == writer.primitive
                    || matches!(
                        (writer.primitive, reader.primitive),
                        (ZigZag32, ZigZag64)
                            | (ZigZag32 | ZigZag64, Float)
                            | (ZigZag32 | ZigZag64 | Float, Double)
                            | (Text, Bytes)
                            | (Bytes, Text)
                    )
            }
            _ => false,
        },
        (Node::Record(reader), Node::Record(writer)) => is_same_name(&reader.name, &writer.name),
        _ => std::mem::discriminant(reader) == std::mem::discriminant(writer),
    }
}

impl<'a> Comparison<'a> {
    fn report(&mut self, cause: String) {
        let place = match self.path.is_empty() {
            true => "the value".to_owned(),
            false => format!("field `{}`", self.path.join(".")),
        };
        self.conflicts.push(format!("{place} {cause}"));
    }

    fn compare(&mut self, reader: NodeId, writer: NodeId) {
        let ([own, other], options) = (self.names, branches(self.reader, reader));
        for written in branches(self.writer, writer) {
            self.steps += options.len();
            if self.steps > MAX_STEPS || self.path.len() > MAX_PATH {
                return self.conflicts.push("the schemas are too large to compare".into());
            }
            let fitting = || {
                options
                    .iter()
                    .filter(|id| can_read(self.reader.node(**id), self.writer.node(written)))
            };
            let full = |shape: &'a Shape, id| match shape.node(id) {
                Node::Record(record) => Some(&record.name.full),
                Node::Scalar(scalar) => scalar.name.as_ref().map(|name| &name.full),
                _ => None,
            };
            let exact = fitting().find(|id| full(self.reader, **id) == full(self.writer, written));
            match exact.or_else(|| fitting().next()).copied() {
                Some(found) if self.seen.insert((found, written)) => self.look_into(found, written),
                Some(_) => {}
                None => self.report(format!(
                    "can be {} in {other}, which {own} cannot read as {}",
                    describe(self.writer, written),
                    describe(self.reader, reader)
                )),
            }
        }
    }

    fn look_into(&mut self, reader: NodeId, writer: NodeId) {
        let [own, other] = self.names;
        match (self.reader.node(reader), self.writer.node(writer)) {
            (Node::List(reader), Node::List(writer))
            | (Node::Map(_, reader), Node::Map(_, writer)) => self.compare(*reader, *writer),
            (
                Node::Scalar(Scalar { meaning: Meaning::Enum(reader), .. }),
                Node::Scalar(Scalar { meaning: Meaning::Enum(writer), .. }),
            ) if !reader.has_default => {
                let known: HashSet<_> = reader.names.values().collect();
                if let Some(symbol) = writer.names.values().find(|name| !known.contains(name)) {
                    self.report(format!(
                        "can be {symbol} in {other}, and the enum of {own} has neither that symbol nor a default"
                    ));
                }
            }
            (Node::Record(reader), Node::Record(writer)) => {
                for field in &reader.fields {
                    self.path.push(&field.name);
                    let mut names = [&field.name].into_iter().chain(&field.aliases);
                    match names.find_map(|name| writer.position(name)) {
                        Some(at) => self.compare(field.node, writer.fields[at].node),
                        None if field.default.is_some() => {}
                        None => {
                            self.report(format!("has no default in {own}, and {other} lacks it"))
                        }
                    }
                    self.path.pop();
                }
            }
            _ => {}
        }
    }
}
