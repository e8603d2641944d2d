//! What is known of files, row groups, pages and blocks, so that a filter can pass over them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, TimestampMillisecondArray, UInt64Array};
use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use stoa_format::{FieldId, Footer, Summary, field};

/// A query's filter.
pub trait Prune: Send + Sync {
    /// The table's columns that the filter looks at.
    fn fields(&self) -> &[FieldRef];
    /// For each zone, whether it may hold a row that passes.
    fn keep(&self, zones: &Zones) -> Vec<bool>;
    /// For a topic or a keyed table, if only the rows that have one of these keys can pass.
    fn keys(&self) -> Option<&[Vec<u8>]> {
        None
    }
}

/// Several sets of rows. Each array has one entry for each of them.
#[derive(Debug)]
pub struct Zones {
    pub rows: UInt64Array,
    /// Nothing is known of a column that is not here.
    pub columns: Vec<ZoneColumn>,
}

#[derive(Debug)]
pub struct ZoneColumn {
    pub name: String,
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: Option<UInt64Array>,
}

pub(super) fn keep_summaries(prune: Option<&dyn Prune>, summaries: &[Summary]) -> Vec<bool> {
    let Some(prune) = prune.filter(|_| !summaries.is_empty()) else {
        return vec![true; summaries.len()];
    };
    let bound = |field: &Field, high: bool| -> Option<ArrayRef> {
        fn pick<T>(range: (T, T), high: bool) -> T {
            if high { range.1 } else { range.0 }
        }
        let all = summaries.iter();
        Some(match FieldId::of(field)? {
            field::PARTITION => {
                Arc::new(Int32Array::from_iter_values(all.map(|of| pick(of.partitions, high).0)))
            }
            field::OFFSET => {
                Arc::new(Int64Array::from_iter_values(all.map(|of| pick(of.offsets, high).0)))
            }
            field::TIME => {
                let times = TimestampMillisecondArray::from_iter_values(
                    all.map(|of| pick(of.broker_ms, high)),
                );
                Arc::new(times.with_data_type(field.data_type().clone()))
            }
            _ => return None,
        })
    };
    let column = |field: &FieldRef| {
        Some(ZoneColumn {
            name: field.name().clone(),
            min: bound(field, false)?,
            max: bound(field, true)?,
            nulls: None,
        })
    };
    let rows = summaries.iter().map(|summary| summary.rows).collect::<Vec<_>>().into();
    prune.keep(&Zones { rows, columns: prune.fields().iter().filter_map(column).collect() })
}

/// The statistics of a column, if the file has it and they can be trusted.
fn statistics<'a>(footer: &'a Footer, field: &Field) -> Option<StatisticsConverter<'a>> {
    // Parquet leaves NaN out of a float's range, and SQL orders it above every number.
    if field.data_type().is_nested()
        || matches!(field.data_type(), DataType::Float32 | DataType::Float64)
    {
        return None;
    }
    let schema = footer.parquet.schema();
    StatisticsConverter::try_new(
        schema.field(footer.position_of(field)?).name(),
        schema,
        footer.parquet.parquet_schema(),
    )
    .ok()
}

pub(super) fn keep_row_groups(prune: Option<&dyn Prune>, footer: &Footer) -> Vec<bool> {
    let groups = footer.parquet.metadata().row_groups();
    let Some(prune) = prune else { return vec![true; groups.len()] };
    let column = |field: &FieldRef| {
        let statistics = statistics(footer, field)?;
        let min = footer.bounds(statistics.row_group_mins(groups).ok()?, field, false)?;
        let max = footer.bounds(statistics.row_group_maxes(groups).ok()?, field, true)?;
        Some(ZoneColumn {
            name: field.name().clone(),
            min,
            max,
            nulls: statistics.row_group_null_counts(groups).ok(),
        })
    };
    let rows = groups.iter().map(|group| group.num_rows() as u64).collect::<Vec<_>>().into();
    prune.keep(&Zones { rows, columns: prune.fields().iter().filter_map(column).collect() })
}

/// The rows of a row group, counted in it, whose pages of `field` the filter rules out.
pub(super) fn ruled_out_pages(
    prune: &dyn Prune,
    footer: &Footer,
    group: usize,
    field: &Field,
) -> Option<Vec<Range<usize>>> {
    let (statistics, metadata, group) =
        (statistics(footer, field)?, footer.parquet.metadata(), [group]);
    let index = &**metadata.page_index()?;
    let rows = statistics.data_page_row_counts(index, metadata.row_groups(), &group).ok()??;
    let min = footer.bounds(statistics.data_page_mins(index, &group).ok()?, field, false)?;
    let max = footer.bounds(statistics.data_page_maxes(index, &group).ok()?, field, true)?;
    if min.len() != rows.len() {
        return None;
    }
    let nulls = statistics.data_page_null_counts(index, &group).ok();
    let zones =
        Zones { rows, columns: vec![ZoneColumn { name: field.name().clone(), min, max, nulls }] };
    let pages = zones.rows.values().iter().scan(0, |end, rows| {
        *end += *rows as usize;
        Some(*end - *rows as usize..*end)
    });
    Some(pages.zip(prune.keep(&zones)).filter(|(_, keep)| !keep).map(|(page, _)| page).collect())
}
