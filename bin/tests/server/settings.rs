//! Flags, variables, the settings file and the log.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{STOA, Server};

fn file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    file
}

/// What the server logs until it is ready, or until it fails.
fn log(text: &str, variables: &[(&str, &str)]) -> String {
    let (file, directory) = (file(text), tempfile::tempdir().unwrap());
    let mut command = Command::new(STOA);
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--config"])
        .arg(file.path())
        .current_dir(&directory);
    command.env("STOA_HTTP", "127.0.0.1:0").envs(variables.iter().copied());
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(process.stdout.take().unwrap()).lines().next();
    process.kill().unwrap();
    String::from_utf8(process.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn a_file_gives_what_the_flags_do_not() {
    let file = file(
        "\u{feff}shards = 2\r\nmemory = '512 MiB'\r\nquery_timeout = '1m 30s'\r\nrequire-auth = false\r\nlisten = ['ignored:1']\r\n\
         [set]\r\nnum.partitions = 3\r\n'min.retention.ms' = '90m'\r\nmax.groups = 5\r\n",
    );
    let server =
        Server::with(&["--config", file.path().to_str().unwrap(), "--set", "max.groups=6"]);
    let settings = &server.json("view describe default")["settings"];
    assert_eq!(
        ["num.partitions", "min.retention.ms", "max.groups"].map(|name| &settings[name]),
        ["3", "5400000", "6"]
    );
    assert_eq!(server.brokers.len(), 2);
}

#[test]
fn a_mistake_is_refused_with_its_remedy() {
    for (text, advice) in [
        ("datadir = 'x'", "did you mean \"data-dir\""),
        ("require-auth = 'no'", "true or false"),
        ("memory = 'lots'", "--memory"),
        ("replay-size = '10 gigs'", "like 512MiB"),
        ("query-timeout = 0", "like 30s"),
        ("data-dir = 'a'\ndata_dir = 'b'", "given twice"),
        ("shards = 1\nshards 2", "line 2"),
        ("[set]\nnum.partition = 1", "num.partitions"),
        ("tls-cert = 'a.pem'", "go together"),
    ] {
        let log = log(text, &[]);
        assert!(log.lines().last().is_some_and(|line| line.contains(advice)), "{text}: {log}");
    }
    assert!(log("", &[("STOA_REQUIRE_AUHT", "1")]).contains("did you mean STOA_REQUIRE_AUTH"));
}

#[test]
fn a_variable_overrides_the_file_and_logs_can_be_json() {
    let log = log(
        "log-format = 'text'",
        &[("STOA_LOG_FORMAT", "json"), ("STOA_REQUIRE_AUTH", "yes"), ("STOA_PORT", "tcp://a:1")],
    );
    let last: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert!(last["level"] == "WARN" && last["message"].as_str().unwrap().contains("no admin yet"));
}

#[test]
fn listening_beyond_loopback_without_a_login_gives_a_warning() {
    let warns = |text| log(text, &[]).contains("NO AUTHENTICATION");
    let cases = ["s3 = '0.0.0.0:0'", "s3 = '127.0.0.1:0'", "s3 = '0.0.0.0:0'\nrequire-auth = true"];
    assert_eq!(cases.map(warns), [true, false, false]);
}

#[test]
fn a_flag_without_effect_is_warned_of_and_the_help_has_only_the_servers_own() {
    assert!(log("linger = '5ms'", &[]).contains("--linger has no effect"));
    assert!(!log("", &[]).contains("no effect"));
    let help = Command::new(STOA).args(["serve", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(help.contains("With a bucket:") && !help.contains("--url"), "{help}");
}
