//! The files that are kept for exports, through crashes and a full disk, and the rows that an export hides.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use stoa_catalog::{Keying, Table};
use stoa_format::{ColumnType, Declared, FileRole};
use stoa_io::{HOUR_MS, SECOND_MS, Space};
use stoa_storage::{Effort, Export, ExportCut, JobTarget, SEALED_SUFFIX};

use crate::bench::{Bench, VIEW};

fn serve_iceberg(bench: &Bench, setting: &str) {
    let change = [("iceberg.enable", setting)].into_iter().collect();
    bench.change(|catalog, _| catalog.configure_view(VIEW, &change)).unwrap();
}

fn export(bench: &Bench, table: &Arc<Table>, cut: Option<ExportCut>) -> Export {
    let part = bench.shard().export(table, HOUR_MS);
    bench.settle();
    Export::of(&[part.into()], cut, 0).unwrap()
}

/// A column of the rows that a reader of the export gets.
fn read(bench: &Bench, export: &Export, column: &str) -> Vec<i64> {
    let (store, mut all) = (bench.maintainer.context.store.clone(), Vec::new());
    for file in &export.files {
        let footer =
            store.verify_sealed(file.address().file(export.table.id, FileRole::Rows)).unwrap();
        let hidden = if file.may_hide_rows() {
            export.hidden_positions(&footer).unwrap()
        } else {
            Vec::new()
        };
        let rows = footer.read_slab(export.table.schema(), 0).unwrap();
        let rows = (0..).zip(rows[column].as_primitive::<Int64Type>().values());
        all.extend(
            rows.filter(|(position, _)| !hidden.contains(position)).map(|(_, value)| *value),
        );
    }
    all
}

/// The topic's one file has been replaced since the export.
fn with_held_file() -> (Bench, Export) {
    let bench = Bench::new();
    serve_iceberg(&bench, "true");
    bench.create("t", 1, &[("cleanup.policy", "compact")]);
    bench.produce("t", &[("a", Some("1")), ("b", Some("1"))]);
    bench.maintain("t");
    let export = export(&bench, &bench.topic("t"), None);
    for _ in 0..3 {
        bench.produce("t", &[("a", Some("2")), ("b", Some("2"))]);
        bench.maintain("t");
    }
    (bench, export)
}

fn files_after(bench: &Bench, time_ms: i64) -> usize {
    bench.advance(time_ms);
    bench.settle();
    bench.files(SEALED_SUFFIX).len()
}

#[test]
fn only_an_exported_file_is_kept_and_until_its_time_whatever_crashes() {
    let (mut bench, export) = with_held_file();
    for _ in 0..2 {
        bench.disk.cut_power();
        bench.restart().unwrap();
        assert_eq!(files_after(&bench, HOUR_MS / 3), 2);
        assert_eq!(read(&bench, &export, "_offset"), [0, 1]);
    }
    assert_eq!(files_after(&bench, HOUR_MS / 3), 1);
    assert_eq!(bench.offsets("t"), [6, 7]);
}

fn nearly_fill(bench: &Bench) {
    let Space { total_bytes, free_bytes } = bench.maintainer.context.store.space().unwrap();
    bench.disk.set_capacity((total_bytes - free_bytes) * 13 / 10);
}

#[test]
fn a_full_disk_or_turning_iceberg_off_ends_a_hold_early() {
    let causes: [fn(&Bench); 2] = [nearly_fill, |bench| serve_iceberg(bench, "false")];
    for cause in causes {
        let (bench, _) = with_held_file();
        assert_eq!(files_after(&bench, SECOND_MS), 2);
        cause(&bench);
        assert_eq!(files_after(&bench, SECOND_MS), 1);
    }
}

#[test]
fn a_cut_has_none_of_the_changes_that_are_sealed_and_resolved_after_it() {
    let bench = Bench::new();
    serve_iceberg(&bench, "true");
    bench.create("t", 1, &[]);
    bench.create_keyed(("t", "k"), Keying::Upsert, &[Declared::new("n", ColumnType::Int64)]);
    let (table, number) = (bench.table("k"), |n: i64| format!(r#"{{"n": {n}}}"#));
    bench
        .produce("t", &[("a", Some(&number(1))), ("b", Some(&number(2))), ("c", Some(&number(3)))]);
    bench.maintainer.resolve(table.id, Effort::Thorough).unwrap();
    bench.produce("t", &[("a", Some(&number(4))), ("c", None)]);
    let part = bench.shard().snapshot(&table);
    let cut = ExportCut::of(vec![part.into()], 1 << 20).unwrap();

    bench.produce("t", &[("a", Some(&number(5))), ("b", None), ("d", Some(&number(6)))]);
    bench.maintainer.resolve(table.id, Effort::Thorough).unwrap();
    bench.shard().want_sealed(table.id);
    bench.settle();
    bench.seal_due();
    let unsealed = bench.shard().backlog().files;
    assert_eq!(Vec::from_iter(unsealed.iter().map(|file| file.table)), [bench.topic("t").id]);
    assert_eq!(read(&bench, &export(&bench, &table, cut), "n"), [2, 4]);
}
