//! The commands' way to the server: its REST API.

use std::io::Read;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Request};

#[derive(Args)]
#[command(next_help_heading = "Finding the server")]
pub(crate) struct Options {
    /// The server's HTTP address
    #[arg(long, global = true, env = "STOA_URL", default_value = "http://127.0.0.1:9080")]
    url: String,
    /// The view to work in
    #[arg(long, global = true, value_name = "NAME", default_value = "default")]
    view: String,
}

pub(crate) struct Client {
    agent: ureq::Agent,
    url: String,
    view: String,
}

impl Client {
    pub(crate) fn new(Options { url, view }: Options) -> Client {
        let url = if url.contains("://") { url } else { format!("http://{url}") };
        // A proxy that is set for the internet is rarely the way to one's own broker.
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Client { agent, url: url.trim_end_matches('/').to_owned(), view }
    }

    /// The body of a successful answer. Each part of `path` is escaped.
    pub(crate) fn stream(
        &self,
        method: Method,
        path: &[&str],
        body: &Value,
    ) -> Result<impl Read + use<>> {
        let escape = |part: &str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
        let path: Vec<_> = path.iter().map(|part| escape(part)).collect();
        let request = Request::builder().method(method).uri(format!(
            "{}/api/v1/{}?view={}",
            self.url,
            path.join("/"),
            escape(&self.view)
        ));
        let response = match body {
            Value::Null => request.body(()).map(|request| self.agent.run(request)),
            _ => request
                .header("content-type", "application/json")
                .body(body.to_string())
                .map(|request| self.agent.run(request)),
        };
        let response =
            response.with_context(|| format!("{:?} is not a server's address", self.url))?;
        let response = response.map_err(|error| {
            anyhow!(
                "cannot reach a Stoa server at {} ({error}); start one, or give --url",
                self.url
            )
        })?;
        let (status, body) = (response.status(), response.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        let answer: Value =
            serde_json::from_reader(std::io::BufReader::new(body)).unwrap_or_default();
        Err(answer["error"].as_str().map_or_else(
            || anyhow!("{} answered {status}", self.url),
            |message| anyhow!("{message}"),
        ))
    }

    pub(crate) fn call(&self, method: Method, path: &[&str], body: &Value) -> Result<Value> {
        let answer =
            serde_json::from_reader(std::io::BufReader::new(self.stream(method, path, body)?));
        answer.with_context(|| format!("{} did not answer as Stoa does", self.url))
    }

    pub(crate) fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, path, &Value::Null)
    }

    pub(crate) fn delete(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::DELETE, path, &Value::Null)
    }
}
