//! Apache Kafka: fetched from Maven Central, and run as a broker or as one of its own tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::maven;
use crate::client::Topic;
use crate::machine::output;

/// What `kafka-server-start.sh` gives the JVM.
const BROKER_JVM_OPTIONS: [&str; 7] = [
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
];

/// Any 16 bytes in Base64.
const CLUSTER_ID: &str = "c3RvYS1jb21wYXJpc29ucw";

/// The jars of one release.
#[derive(Clone, Debug)]
pub struct Kafka {
    jars: PathBuf,
}

impl Kafka {
    /// Downloads the release into `cache`, unless it is there already.
    pub fn fetch(cache: &Path, version: &str) -> Result<Kafka> {
        Ok(Kafka { jars: maven::jars(cache, include_str!("kafka-pom.xml"), version)? })
    }

    fn java(&self, options: &[&str], class: &str) -> Command {
        let mut java = Command::new("java");
        java.args(options).args(["-Duser.language=en", "-cp"]).arg(self.jars.join("*")).arg(class);
        java
    }

    /// Formats `data` for a broker on `port`, with its controller on the next, and returns the
    /// command that starts it.
    pub(super) fn serve(&self, data: &Path, port: u16, flush: bool) -> Result<Command> {
        let controller = port + 1;
        let mut settings = format!(
            "{}log.dirs={}\n\
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}\n\
             controller.quorum.voters=1@127.0.0.1:{controller}\n",
            include_str!("kafka.properties"),
            data.display(),
        );
        if flush {
            settings += "log.flush.interval.messages=1\n";
        }
        let file = data.with_extension("properties");
        fs::write(&file, settings)?;
        let mut format = self.java(&[], "kafka.tools.StorageTool");
        output(format.args(["format", "--cluster-id", CLUSTER_ID, "--config"]).arg(&file))?;
        let mut command = self.java(&BROKER_JVM_OPTIONS, "kafka.Kafka");
        command.arg(file);
        Ok(command)
    }

    fn tool(&self, name: &str, address: &str, topic: &Topic, events: u64) -> Command {
        let mut tool = self.java(&["-Xmx512M"], &format!("org.apache.kafka.tools.{name}"));
        tool.args([
            "--bootstrap-server",
            address,
            "--topic",
            &topic.name,
            "--num-records",
            &events.to_string(),
        ]);
        tool
    }

    /// Runs `ProducerPerformance` with the client's defaults, and returns its events a second.
    pub fn producer_performance(
        &self,
        address: &str,
        topic: &Topic,
        events: u64,
        event_bytes: usize,
    ) -> Result<f64> {
        let mut tool = self.tool("ProducerPerformance", address, topic, events);
        let printed =
            output(tool.args(["--throughput", "-1", "--record-size", &event_bytes.to_string()]))?;
        let (sent, rate) =
            producer_summary(&printed).with_context(|| format!("no summary in {printed:?}"))?;
        ensure!(sent == events, "ProducerPerformance sent {sent} events of {events}");
        Ok(rate)
    }

    /// Runs `ConsumerPerformance`, and returns its events a second once it had joined its group.
    pub fn consumer_performance(&self, address: &str, topic: &Topic, events: u64) -> Result<f64> {
        let printed = output(&mut self.tool("ConsumerPerformance", address, topic, events))?;
        let column = |name| {
            consumer_column(&printed, name).with_context(|| format!("no {name} in {printed:?}"))
        };
        let read = column("data.consumed.in.nMsg")?;
        ensure!(read >= events as f64, "ConsumerPerformance read {read} events of {events}");
        column("fetch.nMsg.sec")
    }
}

/// The count and the rate in the last line of the form "9 records sent, 4.5 records/sec (…".
fn producer_summary(printed: &str) -> Option<(u64, f64)> {
    let (sent, rest) = printed.lines().rev().find_map(|line| line.split_once(" records sent, "))?;
    Some((sent.parse().ok()?, rest.split_once(' ')?.0.parse().ok()?))
}

fn consumer_column(printed: &str, name: &str) -> Option<f64> {
    let index =
        printed.lines().find_map(|line| line.split(", ").position(|column| column == name))?;
    printed.lines().last()?.split(", ").nth(index)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_producers_summary_wins_over_its_progress_lines() {
        let printed = "40 records sent, 8.0 records/sec (0.01 MB/sec), 3.0 ms avg latency\n\
                       100 records sent, 12.5 records/sec (0.01 MB/sec), 2.0 ms avg latency, 1 ms 50th\n";
        assert_eq!(producer_summary(printed), Some((100, 12.5)));
    }

    #[test]
    fn the_consumers_columns_are_found_by_name() {
        let printed = "start.time, nMsg.sec, fetch.nMsg.sec\n2026-01-01 10:00:00:000, 10.0, 25.5\n";
        assert_eq!(consumer_column(printed, "fetch.nMsg.sec"), Some(25.5));
        assert_eq!(consumer_column(printed, "MB.sec"), None);
    }
}
