//! What an operator, or the disk, does to the directory of a real server.

use std::fs;

use crate::harness::{Server, eventually};
use crate::raw::{Raw, batch, produce_request};

#[test]
fn a_deletion_is_reported_served_and_stored_alike_whichever_file_cannot_be_written() {
    for (obstacle, is_deleted) in [("catalog.draft", false), ("catalog.copy.draft", true)] {
        let mut server = Server::start();
        let mut client = Raw::with_topic(&server, "--partitions 1");
        fs::create_dir(server.directory.join(obstacle)).unwrap();
        assert_eq!(server.output(&["topic", "delete", "t"], b"").status.success(), is_deleted);
        assert_eq!(client.produce(0, &batch("later")).0 == 0, !is_deleted);
        server.crash();
        match is_deleted {
            true => assert!(server.failure(&["consume", "t"]).contains("no topic")),
            false => assert_eq!(server.run("consume t"), "later\n"),
        }
    }
}

#[test]
fn the_copy_serves_when_the_catalog_is_damaged_or_gone_and_the_catalog_is_written_again() {
    let mut server = Server::start();
    Raw::with_topic(&server, "--partitions 1").produce(0, &batch("kept"));
    let path = server.directory.join("catalog");
    let sound = fs::read(&path).unwrap();
    let mut newer_version = sound.clone();
    newer_version[8] ^= 2;
    for damaged in [Some(newer_version), None] {
        damaged.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        server.crash();
        assert_eq!(server.run("consume t"), "kept\n");
        assert_eq!(fs::read(&path).unwrap(), sound);
    }
}

#[test]
fn the_server_locks_a_regular_file_as_well_as_its_directory() {
    let server = Server::start();
    for path in [server.directory.clone(), server.directory.join("lock")] {
        assert!(fs::File::open(path).unwrap().try_lock().is_err());
    }
}

#[test]
fn dropping_a_column_during_a_backfill_harms_nothing() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 2000");
    let event = batch(r#"{"a": 1, "b": 2}"#);
    let batches: Vec<_> = (0..2000).map(|partition| (partition, &event[..])).collect();
    client.call(9, &produce_request(&batches));
    let columns = ["--columns", "a INT, b INT", "--backfill", "--no-wait"];
    server.pipe(&[&["expansion", "create", "t", "--into", "e"], &columns[..]].concat(), "");
    server.run("expansion drop-columns t b");
    eventually(|| server.sql("SELECT count(*), sum(a) FROM e") == ["2000,2000"]);
}

#[test]
fn text_that_would_overflow_a_parser_is_refused() {
    let server = Server::start();
    server.run("topic create t --partitions 1");
    for time in ["18446744073709551615s 1000ms", "1844674407 3709551615s1000ms"] {
        let refusal = server.failure(&["topic", "set", "t", &format!("retention.ms={time}")]);
        assert!(refusal.contains("retention.ms"), "{refusal}");
    }
    let nest = |inner, _| format!("STRUCT<a {inner}, b INT>{}", "[]".repeat(1000));
    let columns = format!("c {}", (0..40).fold("INT".to_owned(), nest));
    let refusal =
        server.failure(&["expansion", "create", "t", "--into", "e", "--columns", &columns]);
    assert!(refusal.contains("too deep"), "{refusal}");
}
