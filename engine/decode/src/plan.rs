//! Which column each field of a writer's record goes to. That is worked out once, and not for each event.

use stoa_schemas::{Encoding, NodeId, Record};

use crate::tape::{MAX_STEPS, Tape, Writer};
use crate::typed_json;

#[derive(Debug)]
pub(crate) struct Plan {
    /// The writer's serial number, and the record.
    pub(crate) key: (u64, NodeId),
    /// For each of the record's fields: its column if it has one, and where the reader's schema has it.
    pub(crate) fields: Vec<(Option<usize>, Option<NodeId>)>,
    /// The columns that the record has no field for, each with the reader's default if there is one.
    pub(crate) absent: Vec<(usize, Option<Tape>)>,
}

/// The columns of one object.
pub(crate) trait Columns {
    fn names(&self) -> impl ExactSizeIterator<Item = &str>;
    fn position(&self, name: &str) -> Option<usize>;
    fn position_ignoring_case(&self, name: &str) -> Option<usize>;
}

impl Plan {
    /// `reader_node` is where the reader's schema has the record.
    pub(crate) fn new(
        writer: Writer<'_>,
        (id, record): (NodeId, &Record),
        reader_node: Option<NodeId>,
        columns: &impl Columns,
    ) -> Plan {
        let shape = writer.reader.filter(|reader| reader.encoding == writer.shape.encoding);
        let reader = shape.zip(reader_node).and_then(|(shape, id)| shape.successor_at(id, record));
        let successors =
            Vec::from_iter(record.fields.iter().map(|field| reader?.successor_of(field, record)));
        // A field goes by its newest name, or else by its own, by one of its earlier ones, or by its own in any case.
        let choices: [&dyn Fn(usize) -> Option<usize>; 4] = [
            &|at| columns.position(&successors[at]?.name),
            &|at| columns.position(&record.fields[at].name),
            &|at| record.fields[at].aliases.iter().find_map(|alias| columns.position(alias)),
            &|at| columns.position_ignoring_case(&record.fields[at].name),
        ];
        let mut fields = Vec::from_iter(
            successors.iter().map(|successor| (None, successor.map(|field| field.node))),
        );
        let mut is_taken = vec![false; columns.names().len()];
        for choose in choices {
            for (at, (column, _)) in
                fields.iter_mut().enumerate().filter(|(_, (column, _))| column.is_none())
            {
                *column =
                    choose(at).filter(|column| !std::mem::replace(&mut is_taken[*column], true));
            }
        }
        // Protobuf cannot tell a default from a field that its writer did not know, but a column can.
        let default = |name: &str| {
            let (shape, reader) =
                shape.zip(reader).filter(|(shape, _)| shape.encoding == Encoding::Avro)?;
            let (field, mut tape) = (&reader.fields[reader.position(name)?], Tape::default());
            tape.begin(shape.most_steps(1, field.default.as_ref()?.len()).min(MAX_STEPS));
            typed_json::scan_default(&mut tape, (shape, field.node), field.default.as_ref()?, 0)
                .ok()
                .map(|()| tape)
        };
        let absent = columns.names().enumerate().filter(|(at, _)| !is_taken[*at]);
        Plan {
            key: (writer.serial, id),
            fields,
            absent: absent.map(|(at, name)| (at, default(name))).collect(),
        }
    }
}
