//! The rows of one block of an expansion's table, as they are built.
//!
//! Invariant: every part of an event gives exactly one row. What cannot be read is null there, with the
//! cause in `_error` and the bytes in `_value`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, BinaryBuilder, Int32Array, Int64Array, RecordBatch, TimestampMillisecondArray,
};
use arrow::datatypes::{FieldRef, Schema};
use foldhash::HashMap;
use stoa_catalog::{EventPart, Expansion, Table, provenance};
use stoa_schemas::{Node, Shape};

use crate::column::{self, Object};
use crate::event::Origin;
use crate::parts::Datum;
use crate::plan::Columns;
use crate::report::{self, Report, ReportPath};
use crate::sides::Side;
use crate::tape::{Taped, Token, Writer};

/// Rows are taken out as a block once they hold about this much.
const BLOCK_BYTES: usize = 1 << 20;
/// The most values in a block, null or not. One row can bring every column into use.
const BLOCK_CELLS: usize = 1 << 20;
/// What a row's origin and its report take at least.
const ROW_BYTES: usize = 40;
/// The most that a row's lists, maps and report take, besides the text that its event holds.
pub const MAX_ADDED_BYTES: usize = 17 * report::MAX_ITEM_CELLS + (2 << 20);

/// Kafka Connect's structs are maps on a tape too.
fn is_of_maps(Writer { shape, root, .. }: Writer<'_>) -> bool {
    let id = if let Node::List(item) = shape.node(root) { item } else { &root };
    shape.branches(id).iter().any(|branch| matches!(shape.node(*branch), Node::Map(..)))
}

#[derive(Debug)]
pub(crate) struct Block {
    /// The columns that every expansion has.
    provenance: [FieldRef; 7],
    index: Option<(FieldRef, Vec<i32>)>,
    /// An object reads a field only once. So a column for a field that another has too, or has around it,
    /// is in a later one.
    passes: Vec<Object>,
    pub(crate) sides: Vec<Side>,
    pub(crate) report: Report,
    origins: Vec<Origin>,
    /// It lacks the nulls after the last row that has one.
    values: BinaryBuilder,
    copy_source: bool,
    /// What the rows hold besides one value in each column that is in use.
    varying_bytes: usize,
    /// The values in a row with every column, and in the widest item of any list or map.
    row_cells: usize,
    item_cells: usize,
}

impl Block {
    /// `rule` and `target` must be of one catalog.
    pub(crate) fn new(rule: &Expansion, target: &Table) -> Block {
        let all = || target.columns().iter().zip(target.schema().fields());
        let field = |name| {
            all().find(|(column, _)| column.name == name).expect("the catalog added it").1.clone()
        };
        use provenance::{ERROR, EXCESS, INDEX, MISSING, OFFSET, PARTITION, TIMESTAMP, VALUE};
        let mut block = Block {
            provenance: [PARTITION, OFFSET, TIMESTAMP, MISSING, EXCESS, ERROR, VALUE].map(field),
            index: target.filling().options.explodes.then(|| (field(INDEX), Vec::new())),
            passes: vec![Object::new(false)],
            sides: Vec::new(),
            report: Report::default(),
            origins: Vec::new(),
            values: BinaryBuilder::new(),
            copy_source: rule.copy_source,
            varying_bytes: 0,
            row_cells: 1,
            item_cells: 0,
        };
        let by_id: HashMap<_, _> = all().map(|found| (found.0.id, found)).collect();
        let (mut readers, mut met, mut sides) =
            (HashMap::<_, usize>::default(), HashMap::default(), HashMap::default());
        let part_of = |column| target.filling().rule(column).part;
        rule.mappings
            .iter()
            .for_each(|one| *readers.entry((part_of(one.column), &one.path[..])).or_default() += 1);
        for mapping in &rule.mappings {
            let ((column, field), own, path) =
                (by_id[&mapping.column], target.filling().rule(mapping.column), &mapping.path[..]);
            let around: usize =
                (0..path.len()).filter_map(|end| readers.get(&(own.part, &path[..end]))).sum();
            let same = met.entry((own.part, path)).and_modify(|count| *count += 1).or_insert(0);
            let pass = around + *same;
            let (name, header, inner) = match own.part {
                EventPart::Value => {
                    block
                        .passes
                        .resize_with(block.passes.len().max(pass + 1), || Object::new(true));
                    block.passes[pass].add(path, &column.kind, own, Some(field));
                    (None, String::new(), path)
                }
                EventPart::Key => (Some("$key".to_owned()), String::new(), path),
                EventPart::Header => {
                    (Some(format!("$header.{}", path.concat())), path.concat(), &[][..])
                }
                EventPart::Timestamp => (Some("$timestamp".to_owned()), String::new(), &[][..]),
            };
            if let Some(name) = name {
                let at = *sides.entry((name.clone(), pass)).or_insert_with(|| {
                    block.sides.push(Side { part: own.part, header, object: Object::new(true) });
                    block.sides.len() - 1
                });
                block.sides[at].object.add(
                    &[&[name], inner].concat(),
                    &column.kind,
                    own,
                    Some(field),
                );
            }
            block.row_cells += column::cells(&column.kind);
            block.item_cells = column::item_cells(&column.kind).max(block.item_cells);
        }
        for (path, name) in &target.filling().earlier_names {
            block.passes.iter_mut().for_each(|object| object.add_earlier_name(path, name));
        }
        block
    }

    /// The most work that `rows` events of `bytes` together can be, in about nanoseconds, if decoding them
    /// takes `steps`. Their rows take no more bytes than that.
    pub(crate) fn most_work(&self, rows: usize, bytes: usize, steps: usize) -> usize {
        // An item takes three bytes of JSON, and each of its fields can be missing.
        let of_row = ROW_BYTES + 8 * self.row_cells + 48 * self.row_cells.min(report::MAX_NAMES);
        let of_pass = bytes
            .saturating_mul(4 + 16 * self.item_cells)
            .saturating_add(steps.saturating_mul(4 + 8 * self.item_cells));
        rows.saturating_mul(of_row)
            .saturating_add(of_pass.saturating_mul(self.passes.len() + self.sides.len()))
    }

    /// Gives the open row the columns that come from the value.
    #[inline(always)]
    pub(crate) fn push_value(&mut self, datum: Datum<'_>) {
        let (root, report) = (&ReportPath::ROOT, &mut self.report);
        let cause = match datum {
            Datum::Json(json @ [b'{', ..]) => {
                return self
                    .passes
                    .iter_mut()
                    .for_each(|object| object.push_json(json, root, report));
            }
            Datum::Taped(value) => return self.push_taped(value),
            Datum::Json([]) => "it is empty",
            Datum::Json([b'[', ..]) if self.index.is_none() => {
                "it is an array; --explode gives a row for each of its objects"
            }
            Datum::Json(bytes)
                if str::from_utf8(bytes).is_err() || bytes.iter().any(|byte| *byte < b'\t') =>
            {
                "it is not a JSON object, and names no schema; --unframed reads Avro or Protobuf that names none"
            }
            Datum::Json(_) => "it is not a JSON object",
            Datum::Bad(cause) => cause,
        };
        self.push_unreadable(cause);
    }

    /// The same, from the members of an object.
    pub(crate) fn push_members(&mut self, members: &[(Cow<'_, str>, Taped<'_>)]) {
        for object in &mut self.passes {
            object.push_members(members, &ReportPath::ROOT, &mut self.report);
        }
    }

    /// Gives the open row a null in every declared column, also in those that do not come from the value.
    pub(crate) fn push_nothing(&mut self) {
        let sides = self.sides.iter_mut().map(|side| &mut side.object);
        self.passes.iter_mut().chain(sides).for_each(|object| object.push_nulls(1));
    }

    pub(crate) fn push_unreadable(&mut self, cause: &str) {
        self.report.error(&ReportPath::ROOT, cause);
        self.passes.iter_mut().for_each(|object| object.push_nulls(1));
    }

    #[inline(always)]
    fn push_taped(&mut self, value: Taped<'_>) {
        let (root, report) = (&ReportPath::ROOT, &mut self.report);
        let has_only_column = || self.passes[0].position(Shape::ONLY_COLUMN).is_some();
        match value.token() {
            Token::Map(_) if has_only_column() && value.decoded.writer.is_some_and(is_of_maps) => {}
            Token::Record(..) | Token::Map(_) => {
                return self
                    .passes
                    .iter_mut()
                    .for_each(|object| _ = object.push_taped(value, root, report));
            }
            _ if has_only_column() => {}
            Token::List(_) if self.index.is_none() => {
                return self.push_unreadable(
                    "it is an array; --explode gives a row for each of its records",
                );
            }
            _ => {
                return self
                    .push_unreadable("it is not a record; a column named `value` would hold it");
            }
        }
        self.push_members(&[(Cow::from(Shape::ONLY_COLUMN), value)]);
    }

    /// `source` is for `_value`. The row holds `held_bytes` of its event.
    /// Returns whether it has an error.
    #[inline(always)]
    pub(crate) fn end_row(
        &mut self,
        origin: Origin,
        index: i32,
        held_bytes: usize,
        source: Cow<'_, [u8]>,
    ) -> bool {
        let (has_failed, reported_bytes) = self.report.end_row();
        let kept = (has_failed || self.copy_source).then_some(source);
        self.varying_bytes += held_bytes * self.passes.len()
            + kept.as_ref().map_or(0, |kept| kept.len())
            + reported_bytes;
        if let Some(kept) = kept {
            self.values.append_nulls(self.origins.len() - self.values.len());
            self.values.append_value(kept);
        }
        self.origins.push(origin);
        self.index.iter_mut().for_each(|(_, all)| all.push(index));
        has_failed
    }

    /// Roughly what the rows so far take. A column in which all of them are null takes nothing.
    #[inline(always)]
    pub(crate) fn size_bytes(&self) -> usize {
        self.varying_bytes + self.origins.len() * (ROW_BYTES + 8 * self.report.cells_in_use)
    }

    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.size_bytes() >= BLOCK_BYTES || self.origins.len() * self.row_cells >= BLOCK_CELLS
    }

    /// Takes the rows so far. A declared column that none of them has is left out.
    pub(crate) fn finish(&mut self) -> RecordBatch {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        let objects =
            self.passes.iter_mut().chain(self.sides.iter_mut().map(|side| &mut side.object));
        objects.for_each(|object| object.finish_columns(&mut fields, &mut columns));
        if let Some((field, all)) = &mut self.index {
            fields.push(field.clone());
            columns.push(Arc::new(Int32Array::from(std::mem::take(all))));
        }
        fields.extend(self.provenance.clone());
        let origins = || self.origins.iter();
        columns.push(Arc::new(Int32Array::from_iter_values(
            origins().map(|origin| origin.partition.0),
        )));
        columns
            .push(Arc::new(Int64Array::from_iter_values(origins().map(|origin| origin.offset.0))));
        let times =
            TimestampMillisecondArray::from_iter_values(origins().map(|origin| origin.broker_ms));
        columns.push(Arc::new(times.with_data_type(fields[columns.len()].data_type().clone())));
        columns.extend(self.report.finish());
        self.values.append_nulls(self.origins.len() - self.values.len());
        columns.push(Arc::new(self.values.finish()));
        self.origins.clear();
        self.varying_bytes = 0;
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
            .expect("every column got every row")
    }
}
