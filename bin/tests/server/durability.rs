use std::collections::BTreeMap;
use std::sync::Mutex;

use kafka_protocol::messages::ProduceRequest;
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Server, eventually, serve};
use crate::raw::{Raw, batch, produce_request};

#[test]
fn kill_9_under_load_loses_nothing_acknowledged_and_splits_no_request() {
    // Little memory means small segments, so rolling and sealing are killed too.
    let mut server = Server::with(&["--shards", "1", "--memory", "64MiB"]);
    server.run("topic create t --partitions 2");
    server.pipe(&["expansion", "create", "t", "--into", "e", "--columns", "id BIGINT"], "");
    let acknowledged = Mutex::new(BTreeMap::new());
    for round in 0..5 {
        let (address, acknowledged) = (server.brokers[0].clone(), &acknowledged);
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let mut client = Raw::connect(&address);
                scope.spawn(move || {
                    for id in (round * 4 + writer) * 1_000_000i64.. {
                        let event = batch(&format!(
                            r#"{{"id": {id}, "padding": "{}"}}"#,
                            "x".repeat(10_000)
                        ));
                        let sent = client.send(9, &produce_request(&[(0, &event), (1, &event)]));
                        let Ok(answer) = sent.and_then(|()| client.receive::<ProduceRequest>(9))
                        else {
                            return;
                        };
                        let offset = answer.responses[0].partition_responses[0].base_offset;
                        assert_eq!(
                            acknowledged.lock().unwrap().insert(offset, id),
                            None,
                            "offset {offset} was given out twice"
                        );
                    }
                });
            }
            let enough = acknowledged.lock().unwrap().len() + 300 + 77 * round as usize;
            eventually(|| acknowledged.lock().unwrap().len() >= enough);
            server.crash();
        });
    }
    let events = |partition| {
        server.sql(&format!("SELECT _offset, json_get(value, 'id') FROM kafka_topics.t WHERE _partition = {partition} ORDER BY 1"))
    };
    let stored = events(0);
    assert_eq!(stored, events(1), "a request was split");
    assert_eq!(
        stored,
        server.sql("SELECT _offset, id FROM e WHERE _partition = 0 ORDER BY 1"),
        "each event is expanded once"
    );
    for (offset, id) in acknowledged.into_inner().unwrap() {
        assert_eq!(stored[offset as usize], format!("{offset},{id}"));
    }
}

#[test]
fn a_second_server_is_kept_out_and_sigterm_stops_the_first_cleanly() {
    let mut server = Server::start();
    let refusal = |options: &[&str]| {
        String::from_utf8(serve(&server.directory).args(options).output().unwrap().stderr).unwrap()
    };
    assert!(refusal(&[]).contains("another Stoa process is using this data directory"));
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert!(server.process.wait().unwrap().success());
    assert!(refusal(&["--shards", "2"]).contains("use --shards 1"));
    assert!(refusal(&["--memory", "1MB"]).contains("64MiB or more"));
    assert!(refusal(&["--set", "max.group=1"]).contains("the nearest is max.groups"));
}

#[test]
fn retention_and_compaction_run_by_themselves() {
    let server = Server::with(&[
        "--shards",
        "2",
        "--set",
        "maintenance.interval.ms=20",
        "--set",
        "min.retention.ms=0",
    ]);
    server.run("topic create expiring --partitions 1 --set retention.ms=1");
    server.run("topic create compacted --partitions 1 --set cleanup.policy=compact --set max.compaction.lag.ms=1");
    for topic in ["expiring", "compacted"] {
        server.pipe(&["produce", topic, "--key-separator", ":"], "k:1\nk:2\nk:3\n");
        eventually(|| server.run(&format!("consume {topic}")) == "3\n");
    }
}
