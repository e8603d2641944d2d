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
    /// Who the commands log in as.
    pub(crate) user: Option<&'static str>,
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

pub(crate) fn password(user: &str) -> String {
    format!("secret of: {user}")
}

impl Server {
    /// It requires a login, and the commands log in as the admin `root`.
    pub(crate) fn secured() -> Server {
        let mut server = Server::with(&["--shards", "1", "--require-auth"]);
        server.create_user("root --admin");
        server.user = Some("root");
        server
    }

    /// `line` is a name, and then flags.
    pub(crate) fn create_user(&self, line: &str) {
        let words: Vec<_> = ["user", "create"].into_iter().chain(line.split(' ')).collect();
        self.pipe(&words, &(password(words[2]) + "\r\n"));
    }

    /// The status and the text of the answer to a request like `GET /ready`.
    pub(crate) fn http(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let headers = headers.iter().chain(&[("content-type", "application/json")]);
        let request = headers.fold(request, |request, (name, value)| request.header(*name, *value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let response = match body {
            "" => config.new_agent().run(request.body(()).unwrap()),
            _ => config.new_agent().run(request.body(body).unwrap()),
        };
        let mut response = response.unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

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
        Server {
            process,
            directory,
            brokers,
            url: value(2),
            user: None,
            options,
            _temporary: temporary,
        }
    }

    /// `kill -9`, and a start on the same directory.
    pub(crate) fn crash(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        let user = self.user;
        *self = Server::spawn(self.directory.clone(), self.options.clone(), self._temporary.take());
        self.user = user;
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(STOA);
        command
            .args(arguments)
            .env("STOA_URL", &self.url)
            .envs(
                self.user.into_iter().flat_map(|user| {
                    [("STOA_USER", user.into()), ("STOA_PASSWORD", password(user))]
                }),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn output(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut process = self.command(arguments).spawn().unwrap();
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
