//! Which column each field of a writer's record goes to. That is worked out once, and not for each event.

use stoa_schemas::{Encoding, Field, NodeId, Record, Role, Shape};

use crate::tape::{MAX_STEPS, Tape, Writer};
use crate::typed_json;

#[derive(Debug)]
pub(crate) struct Plan {
    /// The writer's serial number, and the record.
    pub(crate) key: (u64, NodeId),
    /// For a record that has since become one of several in a union, and so goes under its name.
    pub(crate) whole: Option<Route>,
    /// One for each of the record's fields.
    pub(crate) fields: Vec<Route>,
    /// The columns that the record has no field for, each with the reader's default if there is one.
    pub(crate) absent: Vec<(usize, Option<Tape>)>,
}

/// Where a value goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) column: Option<usize>,
    /// Where the reader's schema has it.
    pub(crate) reader: Option<NodeId>,
}

/// The columns of one object.
pub(crate) trait Columns {
    fn names(&self) -> impl ExactSizeIterator<Item = &str>;
    fn position(&self, name: &str) -> Option<usize>;
    fn position_by_earlier_name(&self, name: &str) -> Option<usize>;
    fn position_ignoring_case(&self, name: &str) -> Option<usize>;
}

/// The ways in which a field finds its column. Every field tries one before any tries the next.
#[derive(Clone, Copy)]
enum Naming {
    Newest,
    Own,
    Alias,
    ColumnsEarlier,
    AnyCase,
}

impl Naming {
    const BEST_FIRST: [Naming; 5] =
        [Naming::Newest, Naming::Own, Naming::Alias, Naming::ColumnsEarlier, Naming::AnyCase];

    fn find(
        self,
        field: &Field,
        successor: Option<&Field>,
        columns: &impl Columns,
    ) -> Option<usize> {
        match self {
            Naming::Newest => columns.position(&successor?.name),
            Naming::Own => columns.position(&field.name),
            Naming::Alias => field.aliases.iter().find_map(|alias| columns.position(alias)),
            Naming::ColumnsEarlier => columns.position_by_earlier_name(&field.name),
            Naming::AnyCase => columns.position_ignoring_case(&field.name),
        }
    }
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
        let branch = shape.zip(reader_node).and_then(|(shape, id)| shape.choice_at(id, record));
        let reader_node = branch.map(|branch| branch.node).or(reader_node);
        let reader = shape.zip(reader_node).and_then(|(shape, id)| shape.successor_at(id, record));

        let (mut fields, mut is_taken) = (
            vec![Route { column: None, reader: None }; record.fields.len()],
            vec![false; columns.names().len()],
        );
        let successors =
            Vec::from_iter(record.fields.iter().map(|field| reader?.successor_of(field, record)));
        for naming in Naming::BEST_FIRST {
            for ((route, field), successor) in
                fields.iter_mut().zip(&record.fields).zip(&successors)
            {
                route.reader = successor.map(|successor| successor.node);
                if route.column.is_none()
                    && let Some(column) = naming.find(field, *successor, columns)
                    && !is_taken[column]
                {
                    (route.column, is_taken[column]) = (Some(column), true);
                }
            }
        }

        // Protobuf cannot tell a default from a field that its writer did not know, but a column can.
        let defaults = shape.zip(reader).filter(|(shape, _)| shape.encoding == Encoding::Avro);
        let (mut absent, mut steps_left) = (Vec::new(), MAX_STEPS);
        // A union's other branches are not missing.
        for (at, name) in columns.names().enumerate().filter(|_| record.role != Role::Choice) {
            if !is_taken[at] {
                absent.push((at, defaults.and_then(|of| default_of(of, name, &mut steps_left))));
            }
        }
        // A table that has columns for the record's own fields goes on getting them.
        let whole = branch
            .filter(|_| !is_taken.contains(&true))
            .map(|branch| Route { column: columns.position(&branch.name), reader: reader_node });
        Plan { key: (writer.serial, id), whole, fields, absent }
    }
}

fn default_of(
    (shape, record): (&Shape, &Record),
    name: &str,
    steps_left: &mut usize,
) -> Option<Tape> {
    let (field, mut tape) = (&record.fields[record.position(name)?], Tape::default());
    let default = field.default.as_ref()?;
    let steps = shape.most_steps(1, default.len()).min(*steps_left);
    tape.begin(steps);
    let scanned = typed_json::scan_default(&mut tape, (shape, field.node), default, 0);
    *steps_left -= steps - tape.steps_left();
    scanned.ok().map(|()| tape)
}
