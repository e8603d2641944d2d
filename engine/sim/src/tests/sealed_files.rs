//! What a sealed file records for those who read it later.

use parquet::basic::ColumnOrder;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::Type;
use stoa_catalog::{ExpansionRequest, TableName};
use stoa_format::{Codec, ColumnType, Declared};
use stoa_io::{Access, Disk};

use crate::bench::{Bench, VIEW, batch};

#[test]
fn sealed_rows_remember_their_producers_codec_through_a_merge() {
    let (bench, value) = (Bench::new(), "x".repeat(20 << 10));
    bench.create("t", 1, &[]);
    let codecs = [Codec::Lz4, Codec::None, Codec::Zstd, Codec::Gzip, Codec::Snappy];
    for codec in codecs {
        bench.append("t", 0, &batch(codec, None, &[("k", Some(&value))])).unwrap();
        bench.maintain("t");
    }
    assert!(bench.files(".parquet").len() < codecs.len());
    let (shard, mut found) = (bench.shard(), Vec::new());
    for (_, file) in shard.state().data_files() {
        let footer = shard.context().store.footer(file.sealed().unwrap()).unwrap();
        found.extend(footer.directory.extents.iter().map(|sealed| sealed.codec));
    }
    assert_eq!(found, codecs);
}

/// The IDs of `field` and of those inside it. Parquet's own wrappers for repetition have none.
fn field_ids(field: &Type, ids: &mut Vec<i32>) {
    let info = field.get_basic_info();
    if info.repetition() != parquet::basic::Repetition::REPEATED {
        assert!(info.has_id(), "{} has no ID", info.name());
        ids.push(info.id());
    }
    let inside = if field.is_group() { field.get_fields() } else { &[] };
    inside.iter().for_each(|field| field_ids(field, ids));
}

#[test]
fn every_field_of_a_sealed_file_has_an_id_of_its_own_and_an_order_that_old_readers_know() {
    let bench = Bench::new();
    bench.create("t", 1, &[]);
    let list = |of| ColumnType::List(Box::new(of));
    let columns = vec![
        Declared::new("a", list(list(ColumnType::Int64))),
        Declared::new("b", list(ColumnType::String)),
        Declared::new("c", ColumnType::Float64),
    ];
    let request = ExpansionRequest {
        into: TableName::new("s", "e"),
        columns,
        delimiter: None,
        copy_source: false,
        backfill: false,
    };
    bench.change(|catalog, clock| catalog.create_expansion(VIEW, "t", &request, clock)).unwrap();
    bench.produce("t", &[("k", Some(r#"{"a": [[1]], "b": ["x"], "c": 0.5}"#))]);
    bench.maintain("t");
    assert_eq!(bench.files(".parquet").len(), 2);
    for path in bench.files(".parquet") {
        let file = bench.disk.open(&path, Access::Cached).unwrap();
        let bytes = file.read(0, file.length().unwrap() as usize).unwrap();
        let (metadata, mut ids) =
            (ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap(), Vec::new());
        let top = metadata.file_metadata().schema().get_fields();
        top.iter().for_each(|field| field_ids(field, &mut ids));
        assert!(ids.len() > top.len());
        let orders = metadata.file_metadata().column_orders().unwrap();
        assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
        assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), ids.len());
    }
}
