use std::net::{TcpListener, TcpStream};

use kafka_protocol::messages::MetadataRequest;

use crate::harness::{Server, eventually};
use crate::raw::{Raw, batch};

/// The first address of each of the view's listeners.
fn addresses(server: &Server, view: &str) -> Vec<String> {
    let all = server.json(&format!("view describe {view}"))["addresses"].clone();
    let first = |listener: &serde_json::Value| {
        listener.as_str().unwrap().split(',').next().unwrap().to_owned()
    };
    all.as_array().unwrap().iter().map(first).collect()
}

#[test]
fn two_views_see_nothing_of_each_other_before_and_after_a_crash() {
    let mut server = Server::start();
    server.run("view create other --listen 127.0.0.1:0");
    server.run("topic create t --partitions 1 --view other");
    assert_eq!(Raw::connect(&addresses(&server, "other")[0]).produce(0, &batch("theirs")), (0, 0));
    assert_eq!(Raw::connect(&server.brokers[0]).produce(0, &batch("lost")).0, 3);
    assert_eq!(Raw::with_topic(&server, "--partitions 1").produce(0, &batch("ours")), (0, 0));
    server.run("group reset g --topic t --to latest --view other");
    server.crash();
    assert_eq!(
        [server.run("consume t"), server.run("consume t --view other")],
        ["ours\n", "theirs\n"]
    );
    assert_eq!(Raw::connect(&addresses(&server, "other")[0]).produce(0, &batch("more")), (0, 1));
    assert_eq!(server.run("group list --json"), "[]\n");
    server.failure(&["sql", "SELECT * FROM other.kafka_topics.t"]);
    assert_eq!(
        server.sql("SELECT DISTINCT table_catalog FROM information_schema.tables"),
        ["default"]
    );
}

#[test]
fn a_deleted_view_loses_its_ports_its_data_and_its_groups() {
    let server = Server::start();
    server.run("view create other --listen 127.0.0.1:0 --set maintenance.interval.ms=100");
    server.run("view set default maintenance.interval.ms=100");
    let address = addresses(&server, "other").remove(0);
    server.run("topic create t --partitions 1 --view other");
    let mut client = Raw::connect(&address);
    client.produce(0, &batch("v"));
    server.run("group reset g --topic t --to latest --view other");
    server.run("topic maintain t --view other");
    server.run("view delete other");
    assert!(client.is_closed() && TcpStream::connect(&address).is_err());
    let files = || std::fs::read_dir(server.directory.join("shard-000")).unwrap();
    eventually(|| {
        files().all(|file| file.unwrap().path().extension().is_none_or(|kind| kind != "parquet"))
    });
    server.run(&format!("view create other --listen {address}"));
    assert_eq!(
        ["topic", "group"].map(|kind| server.run(&format!("{kind} list --json --view other"))),
        ["[]\n", "[]\n"]
    );
}

#[test]
fn each_listener_advertises_its_own_addresses() {
    let server = Server::with(&["--shards", "2"]);
    server.run("view create v --listen 127.0.0.1:0,127.0.0.1:0 --advertise localhost,b{shard}.example:9092");
    assert_eq!(server.json("view describe v")["addresses"][1], "b0.example:9092,b1.example:9092");
    let brokers =
        Raw::connect(&addresses(&server, "v")[0]).call(12, &MetadataRequest::default()).brokers;
    assert_eq!(brokers.iter().map(|broker| &*broker.host).collect::<Vec<_>>(), ["localhost"; 2]);
}

#[test]
fn a_port_that_is_taken_is_refused_and_changes_nothing() {
    let server = Server::start();
    let foreign = TcpListener::bind("127.0.0.1:0").unwrap();
    let message = server.failure(&["view", "create", "v", "--listen", &server.brokers[0]]);
    assert!(message.contains("overlaps the ports of view \"default\""), "{message}");
    server.run("view create v --listen 127.0.0.1:0");
    let message = server.failure(&[
        "view",
        "listen",
        "v",
        "--listen",
        &foreign.local_addr().unwrap().to_string(),
    ]);
    assert!(message.contains("cannot listen"), "{message}");
    assert!(TcpStream::connect(&addresses(&server, "v")[0]).is_ok());
}

#[test]
fn a_view_keeps_its_port_while_it_cannot_open_it() {
    let mut server = Server::start();
    let address = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap().to_string();
    server.run(&format!("view create one --listen {address}"));
    server.process.kill().and_then(|()| server.process.wait()).unwrap();
    let foreign = TcpListener::bind(&address).unwrap();
    server.crash();
    drop(foreign);
    assert!(addresses(&server, "one").is_empty());
    assert!(
        server.failure(&["view", "create", "two", "--listen", &address]).contains("view \"one\"")
    );
    server.run(&format!("view listen one --listen {address}"));
    assert_eq!(addresses(&server, "one"), [address]);
}

#[test]
fn a_views_admin_has_no_say_outside_it() {
    let mut server = Server::secured();
    server.run("view create v --listen 127.0.0.1:0");
    server.create_user("tenant --admin --view v");
    let address = addresses(&server, "v").remove(0);
    assert!(
        Raw::log_in(&address, "root").is_none()
            && Raw::log_in(&server.brokers[0], "tenant").is_none()
    );
    server.run("topic create private --partitions 1");
    assert!(server.failure(&["sql", "SHOW TABLES", "--view", "v"]).contains("a user of view"));

    server.user = Some("tenant");
    server.run("topic create t --partitions 1 --view v");
    assert_eq!(server.json("view list --view v").as_array().unwrap().len(), 1);
    for view in ["default", "missing"] {
        assert!(server.failure(&["topic", "list", "--view", view]).contains("password is wrong"));
    }
    for line in [
        "view delete v",
        "view set default max.groups=1",
        "view listen v --listen 127.0.0.1:0",
        "view create w --listen 127.0.0.1:0",
    ] {
        let words: Vec<_> = line.split(' ').chain(["--view", "v"]).collect();
        assert!(server.failure(&words).contains("only an admin"), "{line}");
    }
}
