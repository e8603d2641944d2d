//! Runs the real binary on a directory that a real engine wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use stoa_engine::batch::{Batch, BatchBuilder, Event};
use stoa_engine::catalog::SettingChange;
use stoa_engine::host::{Config, Running};
use stoa_engine::ids::{Offset, PartitionId, ShardId, ViewId};
use tempfile::TempDir;

const TOOLS: &str = env!("CARGO_BIN_EXE_stoa-tools");
const EVENTS: i64 = 3000;

fn start(directory: &Path) -> Result<Running, stoa_engine::error::StorageError> {
    Running::start(Config { directory: directory.to_owned(), shards: Some(1), ..Config::default() })
}

/// The topic `t`, with sealed events in partition 0 and as many unsealed ones in partition 1.
fn populated() -> TempDir {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let running = start(directory.path()).unwrap();
    let engine = running.engine();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let topic = engine.change_catalog(|catalog, clock| {
            catalog.create_topic(ViewId(0), "t", Some(2), &SettingChange::default(), clock)
        });
        let topic = topic.await.unwrap();
        for partition in [0, 1].map(PartitionId) {
            engine.maintain(topic.id).await.unwrap();
            let mut builder = BatchBuilder::default();
            for offset in 0..EVENTS {
                let value = format!("value {offset} of {partition}");
                builder.push(
                    Event {
                        offset: Offset(offset),
                        timestamp_ms: 5,
                        key: Some(b"\xff\x1b[2J"),
                        value: Some(value.as_bytes()),
                    },
                    std::iter::empty(),
                );
            }
            let (topic, bytes) = (topic.clone(), builder.finish());
            let append = engine.shard(ShardId(0)).commit(move |shard| {
                shard.append(
                    &topic,
                    partition,
                    &Batch::produced(&bytes).unwrap(),
                    &mut shard.begin_request(),
                )
            });
            append.await.unwrap().unwrap();
        }
    });
    directory
}

/// The newest. An older segment may be in the replay window, which is only a cache.
fn file(directory: &TempDir, extension: &str) -> PathBuf {
    let files = fs::read_dir(directory.path().join("shard-000"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|own| own == extension)).max().unwrap()
}

/// Whether it succeeded, and all that it printed. It must not panic.
fn run(command: &str, path: &Path, options: &str) -> (bool, String) {
    let output = Command::new(TOOLS)
        .arg(command)
        .arg(path)
        .args(options.split_whitespace())
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{text}");
    (output.status.success(), text)
}

fn shows(command: &str, path: &Path, options: &str, parts: &[&str]) -> bool {
    let (succeeded, text) = run(command, path, options);
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    succeeded
}

#[test]
fn inspect_shows_a_directory_a_manifest_and_each_kind_of_file() {
    let directory = populated();
    assert!(shows("inspect", directory.path(), "", &["kafka_topics.t", "6000", "0 to 2999"]));
    assert!(shows(
        "inspect",
        &directory.path().join("shard-000"),
        "",
        &[".parquet", ".segment", "3000"]
    ));
    assert!(shows(
        "inspect",
        &file(&directory, "segment"),
        "",
        &["Manifest slot 1: commit", "value", "0 to 2999"]
    ));
    assert!(shows("inspect", &file(&directory, "parquet"), "", &["timestamp_broker", "0 to 2999"]));
}

#[test]
fn dump_selects_events_and_is_safe_for_binary_data_and_closed_pipes() {
    let directory = populated();
    let (_, lines) = run(
        "dump",
        directory.path(),
        "--topic t --from-offset 7 --to-offset 8 --since 2020-01-01 --format json",
    );
    let events: Vec<serde_json::Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().map(|event| &event["value"]).eq([
        "value 7 of 0",
        "value 8 of 0",
        "value 7 of 1",
        "value 8 of 1"
    ]));
    assert_eq!(events[0]["key"]["base64"], "/xtbMko=");
    assert_eq!(run("dump", directory.path(), "--topic t --until 2020-01-01 --format json").1, "");
    assert!(shows(
        "dump",
        directory.path(),
        "--topic t --partition 1 --limit 1",
        &[r"\xff\u{1b}[2J", "value 0 of 1"]
    ));

    let mut process = Command::new(TOOLS)
        .arg("dump")
        .arg(directory.path())
        .args(["--topic", "t"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(process.stdout.take());
    assert!(process.wait().unwrap().success());
}

#[test]
fn export_writes_sealed_and_unsealed_rows_and_overwrites_nothing() {
    let directory = populated();
    let output = directory.path().join("t.parquet");
    let options = format!("--table kafka_topics.t --output {}", output.display());
    assert!(shows("export", directory.path(), &options, &["6000 rows"]));
    assert!(!shows("export", directory.path(), &options, &["cannot create"]));
    let batches = ParquetRecordBatchReaderBuilder::try_new(fs::File::open(output).unwrap())
        .unwrap()
        .build()
        .unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows() as i64).sum::<i64>(), 2 * EVENTS);
}

#[test]
fn verify_names_damage_and_repair_sets_it_aside_only_when_told_to() {
    for (extension, position, lost) in
        [("parquet", 100, "partition 0 offsets 0 to 2999"), ("segment", 40_000, "does not verify")]
    {
        let directory = populated();
        assert!(shows("verify", directory.path(), "", &["is sound"]));
        let (path, mut bytes) =
            (file(&directory, extension), fs::read(file(&directory, extension)).unwrap());
        bytes[position] ^= 1;
        fs::write(&path, &bytes).unwrap();
        assert!(shows("repair", directory.path(), "", &[lost, "Nothing was changed"]));
        assert!(!shows("verify", directory.path(), "", &[&path.to_string_lossy(), lost]));

        assert!(shows("repair", directory.path(), "--apply", &["Repaired"]));
        assert!(
            fs::read(directory.path().join("shard-000/set-aside").join(path.file_name().unwrap()))
                .unwrap()
                == bytes
        );
        assert_eq!(
            run("dump", directory.path(), "--topic t --format json").1.lines().count() as i64,
            EVENTS
        );
        let _running = start(directory.path()).unwrap();
        assert!(!shows("repair", directory.path(), "--apply", &["another Stoa process"]));
    }
}

#[test]
fn a_truncated_or_foreign_file_gets_a_message_from_every_command() {
    let directory = populated();
    let export = format!("--table t --output {}", directory.path().join("out").display());
    for path in
        [file(&directory, "parquet"), file(&directory, "segment"), directory.path().join("catalog")]
    {
        let sound = fs::read(&path).unwrap();
        for spoiled in [
            &sound[..0],
            &sound[..10],
            &sound[..sound.len().min(20_000) / 2],
            &b"foreign ".repeat(4000),
        ] {
            fs::write(&path, spoiled).unwrap();
            assert!(
                !run("verify", directory.path(), "").0,
                "{} of {} bytes",
                path.display(),
                spoiled.len()
            );
            for (command, target, options) in [
                ("inspect", &*path, ""),
                ("dump", directory.path(), "--topic t"),
                ("export", directory.path(), &export),
                ("repair", directory.path(), ""),
            ] {
                assert!(!run(command, target, options).1.is_empty());
            }
        }
        fs::write(&path, sound).unwrap();
    }
    assert!(!shows(
        "verify",
        &directory.path().join("shard-000"),
        "",
        &["not a Stoa data directory"]
    ));
}
