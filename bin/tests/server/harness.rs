//! A server in a temporary directory, on ports that the kernel picks.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const STOA: &str = env!("CARGO_BIN_EXE_stoa");

pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) directory: PathBuf,
    /// One for each shard.
    pub(crate) brokers: Vec<String>,
    pub(crate) url: String,
    options: Vec<String>,
    _temporary: Option<TempDir>,
}

pub(crate) fn serve(directory: &std::path::Path) -> Command {
    let mut command = Command::new(STOA);
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data-dir"])
        .arg(directory);
    command
}

impl Server {
    pub(crate) fn start() -> Server {
        Server::with(&["--shards", "1"])
    }

    pub(crate) fn with(options: &[&str]) -> Server {
        let temporary = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Server::spawn(
            temporary.path().to_owned(),
            options.iter().map(|option| option.to_string()).collect(),
            Some(temporary),
        )
    }

    fn spawn(directory: PathBuf, options: Vec<String>, temporary: Option<TempDir>) -> Server {
        let mut process = serve(&directory).args(&options).stdout(Stdio::piped()).spawn().unwrap();
        let lines: Vec<_> = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .take(4)
            .map(Result::unwrap)
            .collect();
        let value = |line: usize| lines[line].split_whitespace().nth(1).unwrap().to_owned();
        let brokers = value(1).split(',').map(str::to_owned).collect();
        Server { process, directory, brokers, url: value(2), options, _temporary: temporary }
    }

    /// `kill -9`, and a start on the same directory.
    pub(crate) fn crash(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        *self = Server::spawn(self.directory.clone(), self.options.clone(), self._temporary.take());
    }

    pub(crate) fn output(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut command = Command::new(STOA);
        command
            .args(arguments)
            .env("STOA_URL", &self.url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        // A command that fails may not read its input.
        let _ = process.stdin.take().unwrap().write_all(input);
        process.wait_with_output().unwrap()
    }

    pub(crate) fn pipe(&self, arguments: &[&str], input: &str) -> String {
        let output = self.output(arguments, input.as_bytes());
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command whose arguments have no spaces.
    pub(crate) fn run(&self, line: &str) -> String {
        self.pipe(&line.split(' ').collect::<Vec<_>>(), "")
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --format json"))).unwrap()
    }

    /// The one line that a failing command prints.
    pub(crate) fn failure(&self, arguments: &[&str]) -> String {
        let output = self.output(arguments, b"");
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.lines().count() == 1,
            "{arguments:?}: {message}"
        );
        message
    }

    /// The rows as CSV, without the header.
    pub(crate) fn sql(&self, query: &str) -> Vec<String> {
        self.pipe(&["sql", query, "--format", "csv"], "")
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
