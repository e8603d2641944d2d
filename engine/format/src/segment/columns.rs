//! Arrow arrays as buffers in a block, and back without copying.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, BufferSpec, RecordBatch, StructArray, layout, make_array,
    new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stoa_io::AlignedBuffer;

use crate::ids::FieldId;
use crate::segment::block::ALIGNMENT;

/// A range of a block's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    #[serde(rename = "s")]
    pub(super) start: u32,
    #[serde(rename = "l")]
    pub length: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

/// One array, without its children. No supported type has more than two buffers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Node {
    #[serde(rename = "r")]
    pub(super) rows: u32,
    /// Empty if no row is null.
    #[serde(rename = "v")]
    pub(super) validity: Span,
    #[serde(rename = "b")]
    pub(super) buffers: [Span; 2],
}

/// A column's arrays, each before its children. A column that holds nothing is not stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StoredColumn {
    #[serde(rename = "f")]
    pub(super) field: FieldId,
    #[serde(rename = "n")]
    pub(super) nodes: Vec<Node>,
}

/// The body of a block, while it is written at the end of a buffer.
pub(super) struct Body<'a> {
    pub(super) buffer: &'a mut AlignedBuffer,
    pub(super) start: usize,
}

impl Body<'_> {
    #[inline]
    pub(super) fn length(&self) -> usize {
        self.buffer.len() - self.start
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Span {
        self.buffer.pad_to(ALIGNMENT);
        let span = Span { start: self.length() as u32, length: bytes.len() as u32 };
        self.buffer.extend(bytes);
        span
    }

    /// The fields of `columns` carry their IDs.
    pub(super) fn put_columns(&mut self, columns: &RecordBatch) -> Vec<StoredColumn> {
        let arrays = columns.schema_ref().fields().iter().zip(columns.columns());
        arrays.filter_map(|(field, array)| self.put_column(FieldId::of(field)?, array)).collect()
    }

    fn put_column(&mut self, field: FieldId, array: &dyn Array) -> Option<StoredColumn> {
        (array.null_count() < array.len()).then(|| {
            let mut nodes = Vec::new();
            self.put_array(&array.to_data(), &mut nodes);
            StoredColumn { field, nodes }
        })
    }

    fn put_array(&mut self, data: &ArrayData, nodes: &mut Vec<Node>) {
        let mut node = Node { rows: data.len() as u32, ..Node::default() };
        if let Some(nulls) = data.nulls().filter(|nulls| nulls.null_count() > 0) {
            node.validity = self.put(&nulls.inner().sliced());
        }
        for (span, buffer) in node.buffers.iter_mut().zip(data.buffers()) {
            // Of the supported types, only booleans carry an offset out of `to_data`.
            *span = match data.data_type() {
                DataType::Boolean => self.put(&buffer.bit_slice(data.offset(), data.len())),
                _ => self.put(buffer),
            };
        }
        nodes.push(node);
        data.child_data().iter().for_each(|child| self.put_array(child, nodes));
    }
}

impl StoredColumn {
    /// `data` has the bytes of strings, and `body` all else. They may be the same.
    pub(super) fn decode(
        &self,
        [body, data]: [&Bytes; 2],
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let [body, data] = [body, data].map(|bytes| Buffer::from(bytes.clone()));
        decode_array([&body, &data], data_type, &mut self.nodes.iter()).map(make_array)
    }

    pub(super) fn size_bytes(&self) -> u64 {
        let spans =
            self.nodes.iter().flat_map(|node| [node.validity, node.buffers[0], node.buffers[1]]);
        spans.map(|span| u64::from(span.length)).sum()
    }
}

fn decode_array<'a>(
    [body, data]: [&Buffer; 2],
    data_type: &DataType,
    nodes: &mut impl Iterator<Item = &'a Node>,
) -> Result<ArrayData, ArrowError> {
    let misfit = || ArrowError::InvalidArgumentError("a column does not fit its block".into());
    let slice = |body: &Buffer, span: Span| {
        let inside = span.range().end <= body.len();
        inside
            .then(|| body.slice_with_length(span.start as usize, span.length as usize))
            .ok_or_else(misfit)
    };
    let node = nodes.next().ok_or_else(misfit)?;
    let mut builder =
        ArrayData::builder(data_type.clone()).len(node.rows as usize).align_buffers(true);
    if node.validity.length > 0 {
        if (node.validity.length as usize) < (node.rows as usize).div_ceil(8) {
            return Err(misfit());
        }
        builder = builder.null_bit_buffer(Some(slice(body, node.validity)?));
    }
    for ((spec, span), within) in
        layout(data_type).buffers.iter().zip(node.buffers).zip([body, data])
    {
        if matches!(spec, BufferSpec::FixedWidth { byte_width, .. } if !(span.length as usize).is_multiple_of(*byte_width))
        {
            return Err(misfit());
        }
        builder = builder.add_buffer(slice(within, span)?);
    }
    let children = match data_type {
        DataType::List(child) | DataType::Map(child, _) => std::slice::from_ref(child),
        DataType::Struct(fields) => fields,
        _ => &[],
    };
    for child in children {
        builder = builder.add_child_data(decode_array([body, data], child.data_type(), nodes)?);
    }
    builder.build()
}

/// What the columns that are not stored read as. Those of one type share their memory, so that a
/// wide table costs what its rows hold.
pub(crate) struct AbsentColumns {
    rows: usize,
    made: Vec<ArrayRef>,
}

impl AbsentColumns {
    pub(crate) fn new(rows: usize) -> AbsentColumns {
        AbsentColumns { rows, made: Vec::new() }
    }

    /// Nulls, or empty lists where the column cannot be null.
    pub(crate) fn column(&mut self, field: &Field) -> ArrayRef {
        let nulls = self.nulls(field.data_type());
        if field.is_nullable() {
            return nulls;
        }
        let lists = nulls.to_data().into_builder().nulls(None).build();
        make_array(lists.expect("zeros are valid offsets"))
    }

    fn nulls(&mut self, data_type: &DataType) -> ArrayRef {
        if let DataType::Struct(fields) = data_type {
            let children = fields.iter().map(|field| self.nulls(field.data_type())).collect();
            let nulls = Some(NullBuffer::new_null(self.rows));
            return Arc::new(StructArray::new(fields.clone(), children, nulls));
        }
        self.made
            .iter()
            .find(|array| array.data_type() == data_type)
            .cloned()
            .unwrap_or_else(|| self.made.push_mut(new_null_array(data_type, self.rows)).clone())
    }
}
