//! Finds what an earlier schema wrote in a later one, which may have renamed it.

use crate::shape::{Encoding, Field, MAX_DEPTH, Node, NodeId, Record, Role, Scalar, Shape};

impl Record {
    /// The field that reads what `written` wrote, even if it has another name by now. Protobuf's
    /// fields go by their numbers, and Avro's by their aliases.
    pub fn successor_of(&self, written: &Field, writer: &Record) -> Option<&Field> {
        let position = match written.number {
            1.. => self.position_of_number(written.number),
            0 => self.position(&written.name).or_else(|| {
                let is_renamed = |field: &Field| {
                    field.aliases.contains(&written.name) && writer.position(&field.name).is_none()
                };
                self.fields.iter().position(is_renamed)
            }),
        };
        position.map(|position| &self.fields[position])
    }

    fn succeeds(&self, writer: &Record) -> bool {
        self.name.short() == writer.name.short() || self.name.aliases.contains(&writer.name.full)
    }
}

impl Shape {
    /// What a node is or holds, inside any unions, lists and maps.
    fn leaves_in(&self, mut id: NodeId) -> Vec<&Node> {
        let mut leaves = Vec::new();
        for _ in 0..MAX_DEPTH {
            let mut inner = None;
            for branch in self.branches(&id) {
                match self.node(*branch) {
                    Node::List(item) | Node::Map(_, item) => inner = Some(*item),
                    Node::Null => {}
                    leaf => leaves.push(leaf),
                }
            }
            let Some(inner) = inner else { break };
            id = inner;
        }
        leaves
    }

    fn records_in(&self, id: NodeId) -> Vec<&Record> {
        let records = self.leaves_in(id).into_iter();
        records
            .filter_map(|leaf| if let Node::Record(record) = leaf { Some(&**record) } else { None })
            .collect()
    }

    /// The plain type that a node is or holds, if it has no other besides null.
    pub fn only_scalar_in(&self, id: NodeId) -> Option<&Scalar> {
        if let [Node::Scalar(only)] = self.leaves_in(id)[..] { Some(only) } else { None }
    }

    /// This schema's version of the record `writer`, which it is expected to have at `id`.
    pub fn successor_at(&self, id: NodeId, writer: &Record) -> Option<&Record> {
        let fits = |own: &&Record| own.role == writer.role && own.succeeds(writer);
        self.records_in(id).into_iter().find(fits).or_else(|| {
            let is_protobuf = self.encoding == Encoding::Protobuf;
            self.record(self.message_named(Some(&writer.name.full)).ok().filter(|_| is_protobuf)?)
        })
    }

    /// The field under which this schema has `writer` at `id`, if it is one of several records there.
    pub fn choice_at(&self, id: NodeId, writer: &Record) -> Option<&Field> {
        let fits = |own: &&Record| own.role == Role::Choice && own.succeeds(writer);
        let choices = Vec::from_iter(self.records_in(id).into_iter().filter(fits));
        let exact = choices.iter().find(|own| own.name.full == writer.name.full);
        exact.or(choices.first()).filter(|_| writer.role == Role::Plain)?.fields.first()
    }

    /// What this schema calls the field that `earlier` has at `path`. Each comes with its root.
    pub fn renamed(&self, root: NodeId, earlier: (&Shape, NodeId), path: &[String]) -> Vec<String> {
        let mut at = Some((root, earlier.1)).filter(|_| self.encoding == earlier.0.encoding);
        let mut follow = |name: &String| {
            let (own, theirs) = at.take()?;
            let mut records = earlier.0.records_in(theirs).into_iter();
            let (writer, position) = records.find_map(|one| Some((one, one.position(name)?)))?;
            let written = &writer.fields[position];
            let field = self.successor_at(own, writer)?.successor_of(written, writer);
            let field = field.filter(|_| matches!(writer.role, Role::Plain | Role::Choice))?;
            at = Some((field.node, written.node));
            Some(field.name.clone())
        };
        path.iter().map(|name| follow(name).unwrap_or_else(|| name.clone())).collect()
    }
}
