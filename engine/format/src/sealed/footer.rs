//! Opens a sealed file, and reads any of its rows and columns.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::file::metadata::PageIndexPolicy;
use stoa_io::{Access, At, Disk, File, StorageError};

use crate::data_file::SealedFile;
use crate::encoding::decode;
use crate::ids::FieldId;
use crate::sealed::checked::{Checked, FileTail, Source};
use crate::sealed::contained::contain;
use crate::sealed::iceberg_types::{self, rest_id};
use crate::sealed::{MAGIC, RANGE_BYTES, SealedDirectory};
use crate::segment::columns::AbsentColumns;
use crate::widening::{former_columns, widened};
use crate::{crc, format1};

/// What a sealed file's tail holds.
#[derive(Debug)]
pub struct Footer {
    disk: Arc<dyn Disk>,
    pub(crate) path: Arc<Path>,
    pub file: SealedFile,
    pub directory: Arc<SealedDirectory>,
    /// The events in each slab, uncompressed.
    pub slab_bytes: Vec<usize>,
    pub parquet: ArrowReaderMetadata,
    /// The same with some columns as views, as the first reader that wanted any had them.
    with_views: OnceLock<(Vec<usize>, ArrowReaderMetadata)>,
}

pub(crate) fn read_tail(
    opened: &dyn File,
    path: &Path,
    file: SealedFile,
) -> Result<Bytes, StorageError> {
    let length = opened.length().at(path)?;
    if length != file.length || file.tail_position > length {
        return Err(StorageError::damaged(
            path,
            format!("it has {length} bytes, not {}", file.length),
        ));
    }
    let bytes = opened.read(file.tail_position, (length - file.tail_position) as usize).at(path)?;
    if crc::of(&bytes) != file.tail_checksum {
        return Err(StorageError::damaged(path, "its footer does not verify"));
    }
    Ok(bytes)
}

impl Footer {
    /// Whether a tail begins where `file` says. It reads only a few bytes.
    pub fn is_at(disk: &dyn Disk, path: &Path, file: SealedFile) -> Result<bool, StorageError> {
        let opened = disk.open(path, Access::Cached).at(path)?;
        Ok(opened.length().at(path)? == file.length
            && file.tail_position < file.length.saturating_sub(MAGIC.len() as u64)
            && opened.read(file.tail_position, MAGIC.len()).at(path)? == MAGIC[..])
    }

    pub fn load(
        disk: Arc<dyn Disk>,
        path: PathBuf,
        file: SealedFile,
    ) -> Result<Footer, StorageError> {
        let opened = disk.open(&path, Access::Direct).at(&path)?;
        let bytes = read_tail(&*opened, &path, file)?;
        let Some((version, rest)) =
            bytes.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk())
        else {
            return Err(StorageError::damaged(&path, "it has no directory"));
        };
        let version = u32::from_le_bytes(*version);
        StorageError::check_version(&path, version)?;
        let directory: Option<SealedDirectory> = match version {
            1 => format1::sealed_directory(rest).and_then(|upgraded| decode(&upgraded)),
            _ => decode(rest),
        };
        let directory =
            directory.ok_or_else(|| StorageError::damaged(&path, "its directory is malformed"))?;
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
        let parquet = contain(&path, || {
            ArrowReaderMetadata::load(&FileTail { position: file.tail_position, bytes }, options)
        })?;
        let groups: Vec<_> =
            parquet.metadata().row_groups().iter().map(|group| group.num_rows()).collect();
        if !directory.fits(&groups) {
            return Err(StorageError::damaged(&path, "its directory and its rows disagree"));
        }
        let slabs = directory.extents.chunk_by(|one, next| one.slab == next.slab);
        let slab_bytes =
            slabs.map(|slab| slab.iter().map(|at| at.extent.event_bytes as usize).sum()).collect();
        Ok(Footer {
            disk,
            path: path.into(),
            file,
            directory: Arc::new(directory),
            slab_bytes,
            parquet,
            with_views: OnceLock::new(),
        })
    }

    /// Checks every byte before the tail, past the page cache.
    pub fn verify(&self) -> Result<(), StorageError> {
        const STEP_BYTES: usize = 64 * RANGE_BYTES;
        let (checked, end) = (self.open(Access::Direct)?, self.file.tail_position);
        for position in (0..end).step_by(STEP_BYTES) {
            checked.read(position, STEP_BYTES.min((end - position) as usize))?;
        }
        Ok(())
    }

    /// No row is larger.
    pub fn largest_slab_bytes(&self) -> usize {
        self.slab_bytes.iter().copied().max().unwrap_or(0)
    }

    pub fn size_bytes(&self) -> usize {
        let SealedDirectory { extents, slab_ends, checksums } = &*self.directory;
        size_of_val(&extents[..])
            + 16 * slab_ends.len()
            + 4 * checksums.len()
            + self.parquet.metadata().memory_size()
    }

    pub(super) fn open(&self, access: Access) -> Result<Checked, StorageError> {
        Ok(self.checked(Source::File(self.open_file(access)?)))
    }

    pub fn open_file(&self, access: Access) -> Result<Arc<dyn File>, StorageError> {
        self.disk.open(&self.path, access).at(&self.path)
    }

    pub(crate) fn checked(&self, source: Source) -> Checked {
        Checked {
            path: self.path.clone(),
            directory: self.directory.clone(),
            length: self.file.tail_position,
            source,
            direct: None,
            failure: Arc::default(),
        }
    }

    /// Where the pages are that hold `rows` of the columns at these positions. The rows are in one row group.
    pub(super) fn pages(&self, columns: &[usize], rows: Range<usize>) -> Vec<Range<u64>> {
        let (metadata, schema) = (self.parquet.metadata(), self.parquet.parquet_schema());
        let rests = columns.iter().filter_map(|column| self.rests_of(*column));
        let columns = Vec::from_iter(columns.iter().copied().chain(rests));
        let Some((number, group)) =
            self.row_groups().enumerate().find(|(_, group)| group.contains(&rows.start))
        else {
            return Vec::new();
        };
        let (rows, mut pages) =
            ((rows.start - group.start) as i64..(rows.end - group.start) as i64, Vec::new());
        let range = |start: i64, length: i64| {
            start.max(0) as u64..start.saturating_add(length).max(start).max(0) as u64
        };
        for leaf in (0..schema.num_columns())
            .filter(|leaf| columns.contains(&schema.get_column_root_idx(*leaf)))
        {
            let Some(chunk) = metadata.row_group(number).columns().get(leaf) else { continue };
            let dictionary = chunk.dictionary_page_offset();
            let Some(index) =
                metadata.page_index().and_then(|index| index.offset_index(number, leaf))
            else {
                pages.push(range(
                    dictionary.unwrap_or(chunk.data_page_offset()),
                    chunk.compressed_size(),
                ));
                continue;
            };
            let all = index.page_locations();
            pages.extend(
                dictionary
                    .map(|start| range(start, chunk.data_page_offset().saturating_sub(start))),
            );
            let first =
                all.partition_point(|page| page.first_row_index <= rows.start).saturating_sub(1);
            let own = all[first..].iter().take_while(|page| page.first_row_index < rows.end);
            pages.extend(own.map(|page| range(page.offset, page.compressed_page_size.into())));
        }
        pages
    }

    /// Where the file has a table's column. It lacks those that were added or widened after it was written.
    pub fn position_of(&self, field: &Field) -> Option<usize> {
        let id = FieldId::of(field);
        self.parquet.schema().fields().iter().position(|stored| FieldId::of(stored) == id)
    }

    /// Where the file has the rests of the column at that position, if it is in Iceberg's types.
    fn rests_of(&self, position: usize) -> Option<usize> {
        let schema =
            Some(self.parquet.schema()).filter(|schema| iceberg_types::is_marked(schema))?;
        let id = rest_id(FieldId::of(schema.fields().get(position)?)?);
        schema.fields().iter().rposition(|stored| FieldId::of(stored) == Some(id))
    }

    /// Turns the least or the greatest values that the file's statistics have of a column into bounds of its type.
    pub fn bounds(&self, stored: ArrayRef, field: &Field, are_greatest: bool) -> Option<ArrayRef> {
        let is_text = matches!(stored.data_type(), DataType::Utf8 | DataType::Binary);
        match iceberg_types::is_marked(self.parquet.schema()) && !is_text {
            true => iceberg_types::bounds(&stored, field.data_type(), are_greatest).ok(),
            false => Some(stored),
        }
    }

    /// Each row group's rows, counted in the file.
    pub fn row_groups(&self) -> impl Iterator<Item = Range<usize>> {
        self.parquet.metadata().row_groups().iter().scan(0, |end, group| {
            *end += group.num_rows() as usize;
            Some(*end - group.num_rows() as usize..*end)
        })
    }

    /// Reads the columns in `schema` of `rows`, which are in order and in one row group.
    pub fn read(
        self: &Arc<Self>,
        schema: &SchemaRef,
        rows: &[Range<usize>],
        batch_rows: usize,
    ) -> Result<Rows, StorageError> {
        let mut checked = self.open(Access::Cached)?;
        // Whoever wants all the rows at once keeps them, in a cache of its own or in a new file.
        if rows.len() == 1 && rows[0].len() == batch_rows {
            checked.direct = Some(self.open_file(Access::Direct)?);
        }
        self.read_from(checked, schema, rows, batch_rows)
    }

    fn read_from(
        self: &Arc<Self>,
        checked: Checked,
        schema: &SchemaRef,
        rows: &[Range<usize>],
        batch_rows: usize,
    ) -> Result<Rows, StorageError> {
        let first = rows.first().map_or(0, |range| range.start);
        let group = self.row_groups().enumerate().find(|(_, group)| group.contains(&first));
        let (number, group) =
            group.ok_or_else(|| StorageError::damaged(&self.path, "a row lies outside it"))?;
        let inside = rows.iter().map(|range| range.start - group.start..range.end - group.start);

        let ids: Vec<_> = self.parquet.schema().fields().iter().map(|at| FieldId::of(at)).collect();
        let position = |wanted| ids.iter().position(|id| *id == wanted);
        let is_for_iceberg = iceberg_types::is_marked(self.parquet.schema());
        let find = |field: &Field| {
            let own = position(FieldId::of(field)).map(|at| (at, field.data_type().clone()));
            let former = || {
                let mut all = former_columns(field).into_iter();
                all.find_map(|(id, kind)| Some((position(Some(id))?, kind.data_type())))
            };
            let (values, kind) = own.or_else(former)?;
            Some(Stored {
                values,
                rests: self.rests_of(values),
                joined: is_for_iceberg.then_some(kind),
            })
        };
        let mut columns: Vec<_> = schema.fields().iter().map(|field| find(field)).collect();
        let all = columns.iter().flatten().flat_map(|own| [Some(own.values), own.rests]);
        let mut roots: Vec<_> = all.flatten().collect();
        roots.sort_unstable();
        roots.dedup();
        for own in columns.iter_mut().flatten() {
            let place = |root| roots.partition_point(|other| *other < root);
            (own.values, own.rests) = (place(own.values), own.rests.map(place));
        }
        let failure = checked.failure.clone();
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(checked, self.typed_as(schema)?)
                .with_projection(ProjectionMask::roots(self.parquet.parquet_schema(), roots))
                .with_row_groups(vec![number])
                .with_row_selection(RowSelection::from_consecutive_ranges(inside, group.len()))
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(batch_rows);
        let reader = contain(&self.path, || reader.build())?;
        Ok(Rows {
            footer: self.clone(),
            reader,
            schema: schema.clone(),
            columns,
            failure,
            has_failed: false,
        })
    }

    /// A reader may ask for a column of strings or bytes as views, which need no copy of them.
    fn typed_as(&self, wanted: &SchemaRef) -> Result<ArrowReaderMetadata, StorageError> {
        let views = wanted
            .fields()
            .iter()
            .filter(|field| matches!(field.data_type(), DataType::Utf8View | DataType::BinaryView));
        let views: Vec<_> =
            views.filter_map(|field| Some((self.position_of(field)?, field.data_type()))).collect();
        let positions: Vec<_> = views.iter().map(|(at, _)| *at).collect();
        if positions.is_empty() {
            return Ok(self.parquet.clone());
        }
        if let Some((_, typed)) = self.with_views.get().filter(|(own, _)| *own == positions) {
            return Ok(typed.clone());
        }
        let mut fields = self.parquet.schema().fields().to_vec();
        views
            .into_iter()
            .for_each(|(at, kind)| Arc::make_mut(&mut fields[at]).set_data_type(kind.clone()));
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let typed = ArrowReaderMetadata::try_new(self.parquet.metadata().clone(), options)
            .map_err(|error| StorageError::damaged(&self.path, error))?;
        self.with_views.get_or_init(|| (positions, typed.clone()));
        Ok(typed)
    }

    pub fn read_slab(
        self: &Arc<Self>,
        schema: &SchemaRef,
        slab: u32,
    ) -> Result<RecordBatch, StorageError> {
        let rows = self.directory.slab_rows(slab);
        self.only_batch(self.read(schema, std::slice::from_ref(&rows), rows.len())?, rows.len())
    }

    /// The same from bytes that have been read already, each with its position.
    pub(super) fn decode_slab(
        self: &Arc<Self>,
        schema: &SchemaRef,
        slab: u32,
        read: Vec<(u64, Bytes)>,
    ) -> Result<RecordBatch, StorageError> {
        let (rows, checked) =
            (self.directory.slab_rows(slab), self.checked(Source::Memory(read.into())));
        self.only_batch(
            self.read_from(checked, schema, std::slice::from_ref(&rows), rows.len())?,
            rows.len(),
        )
    }

    fn only_batch(&self, mut batches: Rows, rows: usize) -> Result<RecordBatch, StorageError> {
        let batch = batches.next().transpose()?;
        let whole = batch.filter(|batch| batch.num_rows() == rows);
        whole
            .ok_or_else(|| StorageError::damaged(&self.path, "its directory and its rows disagree"))
    }
}

/// Where a column is in what the reader yields.
struct Stored {
    values: usize,
    rests: Option<usize>,
    /// If the file is in Iceberg's types: the type that the column had when it was written.
    joined: Option<DataType>,
}

pub struct Rows {
    footer: Arc<Footer>,
    reader: ParquetRecordBatchReader,
    schema: SchemaRef,
    /// For each of the schema's columns that the file has.
    columns: Vec<Option<Stored>>,
    failure: Arc<OnceLock<StorageError>>,
    has_failed: bool,
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, StorageError>;

    fn next(&mut self) -> Option<Self::Item> {
        // The error has been given, and the reader may be in any state.
        if self.has_failed {
            return None;
        }
        let batch = contain(&self.footer.path.clone(), || self.decode());
        self.has_failed = batch.is_err();
        batch.map_err(|error| self.failure.get().cloned().unwrap_or(error)).transpose()
    }
}

impl Rows {
    fn decode(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let Some(read) = self.reader.next().transpose()? else { return Ok(None) };
        let mut absent = AbsentColumns::new(read.num_rows());
        let arrays =
            self.schema.fields().iter().zip(&self.columns).map(
                |(field, position)| match position {
                    Some(Stored { values, joined: None, .. }) => {
                        widened(read.column(*values), field)
                    }
                    Some(Stored { values, rests, joined: Some(kind) }) => {
                        let rests = rests.map(|rests| read.column(rests));
                        widened(&iceberg_types::join(read.column(*values), rests, kind)?, field)
                    }
                    None => Ok(absent.column(field)),
                },
            );
        let options = RecordBatchOptions::new().with_row_count(Some(read.num_rows()));
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays.collect::<Result<_, _>>()?,
            &options,
        )
        .map(Some)
    }
}
