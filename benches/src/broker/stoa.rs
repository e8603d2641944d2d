//! Stoa, driven as a user drives it: through its command line and its REST API.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::client::Topic;
use crate::machine::output;

/// Builds the release binary of the workspace that this crate belongs to, and returns its path.
pub fn build_stoa() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--release", "--package", "stoa", "--bin", "stoa"])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    let messages = cargo.output().context("cannot run cargo")?;
    ensure!(messages.status.success(), "cannot build Stoa");
    let messages = serde_json::Deserializer::from_slice(&messages.stdout).into_iter::<Value>();
    let binaries = messages
        .map_while(Result::ok)
        .filter_map(|message| message["executable"].as_str().map(Into::into));
    binaries.last().context("cargo built no binary")
}

/// One Stoa server, seen from its HTTP port.
#[derive(Clone, Debug)]
pub struct Stoa {
    binary: PathBuf,
    http: String,
}

impl Stoa {
    pub(super) fn new(binary: &Path, http_port: u16) -> Stoa {
        Stoa { binary: binary.to_owned(), http: format!("127.0.0.1:{http_port}") }
    }

    pub(super) fn serve(&self, data: &Path, address: &str, shards: u16) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(["serve", "--data-dir"]).arg(data);
        command.args(["--listen", address, "--http", &self.http, "--shards", &shards.to_string()]);
        command
    }

    fn agent() -> ureq::Agent {
        // A proxy from the environment has no business between two local processes.
        ureq::Agent::config_builder().proxy(None).build().new_agent()
    }

    fn get(&self, path: &str) -> Result<ureq::Body> {
        Ok(Self::agent().get(format!("http://{}{path}", self.http)).call()?.into_body())
    }

    /// The sum of a metric's samples. `name` is without its prefix.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let (page, start) = (self.get("/metrics")?.read_to_string()?, format!("stoa_{name}{{"));
        let samples = page.lines().filter(|line| line.starts_with(&start));
        Ok(samples.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok()).sum())
    }

    /// A query's rows, one JSON object on each line.
    pub fn query(&self, text: &str) -> Result<String> {
        let request = Self::agent().post(format!("http://{}/api/v1/sql", self.http));
        Ok(request
            .send_json(json!({"query": text, "format": "json"}))?
            .into_body()
            .read_to_string()?)
    }

    /// Counts a table's rows with a query.
    pub fn count(&self, table: &str) -> Result<u64> {
        let answer: Value =
            serde_json::from_str(&self.query(&format!("SELECT count(*) AS n FROM {table}"))?)?;
        answer["n"].as_u64().context("the query gave no count")
    }

    pub(super) fn is_ready(&self) -> bool {
        self.get("/ready").is_ok()
    }

    /// Runs a `stoa` command against the server, and returns what it prints.
    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        output(
            Command::new(&self.binary)
                .args(arguments)
                .args(["--url", &format!("http://{}", self.http)]),
        )
    }

    /// Seals and compacts all that the topic holds, and returns when that is done.
    pub fn maintain(&self, topic: &Topic) -> Result<()> {
        let name = topic.name.as_str();
        self.run(&["topic", "maintain", name])?;
        let description: Value = self.get(&format!("/api/v1/topics/{name}"))?.read_json()?;
        let unsealed_bytes = &description["unsealed_bytes"];
        ensure!(
            unsealed_bytes == 0,
            "after maintenance, {name} has unsealed_bytes = {unsealed_bytes}"
        );
        Ok(())
    }

    /// Runs a query that has to read every value of a topic of JSON events.
    pub fn scan(&self, topic: &Topic) -> Result<()> {
        let name = topic.name.as_str();
        let query = format!(
            "SELECT count(*) FROM kafka_topics.{name} WHERE CAST(value AS VARCHAR) LIKE '%checkout%'"
        );
        self.run(&["sql", &query]).map(drop)
    }
}
