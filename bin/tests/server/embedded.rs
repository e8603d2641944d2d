//! A program that runs queries in its own process, as the first release let it.

use std::net::Ipv4Addr;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use stoa_engine::access::Principal;
use stoa_engine::catalog::DEFAULT_VIEW;
use stoa_engine::host::{Config, IoMode, Running, Storage};
use stoa_sql::{QueryThreads, Sql};

#[test]
fn a_program_runs_sql_without_worker_processes() {
    let directory = tempfile::tempdir().unwrap();
    let running = Running::start(Config {
        directory: directory.path().into(),
        shards: Some(1),
        memory_bytes: None,
        io: IoMode::Auto,
        disk: None,
        storage: Storage::Local,
        local_bytes: None,
    });
    let (running, threads) = (running.unwrap(), QueryThreads::start().unwrap());
    let view = running.engine().catalog().view_named(DEFAULT_VIEW).unwrap().id;
    let principal = Principal::anonymous(view, Ipv4Addr::LOCALHOST.into(), false);
    let sql = Sql::new(running.engine().clone(), &threads, Duration::from_secs(300));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let number = |text| {
        let first = async { sql.execute(&principal, text).await?.try_next().await };
        runtime.block_on(first).unwrap().unwrap().column(0).as_primitive::<Int64Type>().value(0)
    };
    assert_eq!(number("CREATE TABLE t AS SELECT * FROM generate_series(1, 100)"), 100);
    assert_eq!(number("SELECT sum(value) FROM t"), 5050);
}
