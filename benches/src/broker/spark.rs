//! Apache Spark from Maven Central, as the job that turns a Kafka topic into typed Parquet.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Process, free_ports, maven};
use crate::client::Topic;
use crate::json::JsonEvents;
use crate::machine;
use crate::wait::{PATIENCE, wait_for};

/// What `spark-submit` gives the JVM: a driver's heap, and the parts of the JDK that Spark reaches into.
const HEAP: &str = "-Xmx1g";
const OPENED: [&str; 8] = [
    "java.lang",
    "java.lang.invoke",
    "java.net",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "sun.nio.ch",
    "sun.util.calendar",
];

/// A running job. Its process and its files go when it is dropped.
#[derive(Debug)]
pub struct Spark {
    pub process: Process,
    port: u16,
    directory: TempDir,
}

impl Spark {
    /// Fetches `release` into `cache` if it is missing, and starts the job in a new directory under `parent`.
    pub fn start(
        (cache, release): (&Path, &str),
        (broker, topic): (&str, &Topic),
        cores: &[usize],
        parent: &Path,
    ) -> Result<Spark> {
        let jars = maven::jars(cache, include_str!("spark-pom.xml"), release)?;
        let (directory, port) = (tempfile::tempdir_in(parent)?, free_ports(1)?);
        let source = directory.path().join("Pipeline.java");
        fs::write(&source, include_str!("Pipeline.java"))?;
        let mut java = Command::new("java");
        java.arg(HEAP)
            .args(OPENED.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")))
            .arg("-cp")
            .args([jars.join("*"), source])
            .args([broker, &topic.name, JsonEvents::COLUMNS])
            .arg(directory.path())
            .arg(port.to_string());
        let process = Process::spawn(&java, cores, &directory.path().join("spark.log"))?;
        let mut spark = Spark { process, port, directory };
        wait_for("Spark to start", || {
            spark.process.check_running()?;
            Ok(spark.drain().ok())
        })?;
        Ok(spark)
    }

    fn call(&self, request: &str) -> Result<u64> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        writeln!(socket, "{request}")?;
        io::read_to_string(socket)?.trim().parse().context("the Spark job has failed")
    }

    /// Returns once all that Kafka has acknowledged is in Parquet.
    pub fn drain(&self) -> Result<()> {
        self.call("drain").map(drop)
    }

    /// Counts the rows in Parquet, with a query in the job's own session.
    pub fn count(&self) -> Result<u64> {
        self.call("count")
    }

    pub fn disk_bytes(&self) -> u64 {
        machine::disk_bytes(&self.directory.path().join("table"))
    }
}
