//! The shape of the values that a JSON Schema allows, as far as columns can use it.

use std::collections::{HashMap, HashSet};

use stoa_format::TimeUnit;

use crate::json_schema::documents::{JsonSchema, Part};
use crate::shape::{
    Encoding, Field, MAX_DEPTH, Meaning, Name, Node, NodeId, Primitive, Record, Role, Shape,
};

struct Builder<'a> {
    schema: &'a JsonSchema,
    orders: HashMap<usize, &'a [String]>,
    shape: Shape,
    /// By the addresses of their parts.
    known: HashMap<usize, NodeId>,
}

impl JsonSchema {
    pub(crate) fn shape(&self) -> Shape {
        let shape = Shape::new(Encoding::Json);
        let mut builder =
            Builder { schema: self, orders: self.orders(), shape, known: HashMap::new() };
        let root = builder.node(self.root(), 0);
        builder.shape.finish(root)
    }
}

impl<'a> Builder<'a> {
    fn node(&mut self, part: Part<'a>, depth: usize) -> NodeId {
        let part = self.schema.resolved(part);
        if let Some(known) = self.known.get(&part.address()) {
            return *known;
        }
        let id = self.shape.add(Node::Json);
        if depth > MAX_DEPTH {
            return id;
        }
        self.known.insert(part.address(), id);
        // Its columns must hold what any of these has.
        let others = part.alternatives().into_iter().chain(part.list("allOf")).flatten();
        let others: Vec<_> = others.filter(|other| self.says_a_type(*other)).collect();
        let implied = part.get("properties").map(|_| vec!["object"]);
        let mut branches = Vec::new();
        for kind in part.types().or(implied).unwrap_or_default() {
            let is_told_by_others =
                matches!(kind, "object" | "array" | "string") && !others.is_empty();
            if !is_told_by_others || part.get("properties").or(part.get("items")).is_some() {
                branches.push(self.of_type(kind, part, depth));
            }
        }
        branches.extend(others.into_iter().map(|other| self.node(other, depth + 1)));
        if !branches.is_empty() {
            self.shape.set(id, Node::Union(branches));
        }
        id
    }

    /// A branch may only say which properties are required, for example.
    fn says_a_type(&self, part: Part<'a>) -> bool {
        let keywords = ["type", "properties", "enum", "const", "oneOf", "anyOf", "allOf"];
        keywords.iter().any(|keyword| self.schema.resolved(part).get(keyword).is_some())
    }

    fn of_type(&mut self, kind: &str, part: Part<'a>, depth: usize) -> NodeId {
        let (primitive, meaning) = match (kind, part.value["format"].as_str()) {
            ("null", _) => return self.shape.add(Node::Null),
            ("object", _) => return self.object(part, depth),
            ("array", _) => {
                let items = part.get("items").filter(|_| part.get("prefixItems").is_none());
                let items = self.node(items.unwrap_or(Part::ANYTHING), depth + 1);
                return self.shape.add(Node::List(items));
            }
            ("boolean", _) => (Primitive::Boolean, Meaning::Plain),
            ("integer", _) => (Primitive::Int64, Meaning::Plain),
            ("number", _) => (Primitive::Double, Meaning::Plain),
            (_, Some("date-time")) => (Primitive::Text, Meaning::Timestamp(TimeUnit::Nanoseconds)),
            (_, Some("date")) => (Primitive::Text, Meaning::Date),
            _ => (Primitive::Text, Meaning::Plain),
        };
        self.shape.add_scalar(primitive, meaning)
    }

    fn object(&mut self, part: Part<'a>, depth: usize) -> NodeId {
        let node = match (part.get("properties"), part.get("additionalProperties")) {
            (Some(properties), _) if part.members("properties").next().is_some() => {
                let (mut fields, mut seen) = (Vec::new(), HashSet::new());
                for name in self.orders.get(&properties.address()).copied().unwrap_or_default() {
                    if let Some(inner) = properties.get(name).filter(|_| seen.insert(name)) {
                        let node = self.node(inner, depth + 1);
                        fields.push(Field { name: name.clone(), node, ..Field::default() });
                    }
                }
                Node::Record(Record::new(Name::default(), Role::Plain, fields).into())
            }
            (_, Some(values)) if values.value.is_object() => {
                let keys = self.shape.add_scalar(Primitive::Text, Meaning::Plain);
                Node::Map(keys, self.node(values, depth + 1))
            }
            _ => Node::Json,
        };
        self.shape.add(node)
    }
}
