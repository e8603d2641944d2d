//! The commands' way to the server: its REST API, and its schema registry.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use ureq::http::request::Builder;
use ureq::http::{Method, Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{AsSendBody, Body, SendBody};

#[derive(Args)]
#[command(next_help_heading = "Finding the server")]
pub(crate) struct Options {
    /// The server's HTTP address
    #[arg(
        long,
        global = true,
        env = "STOA_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:9080"
    )]
    url: String,
    /// The view to work in
    #[arg(long, global = true, env = "STOA_VIEW", value_name = "NAME", default_value = "default")]
    view: String,
    /// Who to log in as. The password comes from STOA_PASSWORD, or is asked for
    #[arg(long, global = true, env = "STOA_USER", value_name = "NAME")]
    user: Option<String>,
    /// PEM certificates to trust for https, in place of the system's
    #[arg(long, global = true, env = "STOA_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

impl Options {
    /// Keeps them out of the help of a command that talks to no server.
    pub(crate) fn hide_in(command: clap::Command) -> clap::Command {
        let flags = Options::augment_args(clap::Command::new("stoa"));
        command.args(flags.get_arguments().map(|flag| flag.clone().hide(true)))
    }

    /// For a command that talks to no server. The flags are global, so it has them too.
    pub(crate) fn check_unused(matches: &ArgMatches) -> Result<()> {
        let flags = Options::augment_args(clap::Command::new("stoa"));
        for flag in flags.get_arguments() {
            ensure!(
                matches.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine),
                "--{} is only for the commands that talk to a server",
                flag.get_long().unwrap_or_default()
            );
        }
        Ok(())
    }
}

pub(crate) struct Client {
    agent: ureq::Agent,
    url: String,
    view: String,
    authorization: Option<String>,
}

fn password_of(user: &str) -> Result<String> {
    std::env::var("STOA_PASSWORD").or_else(|_| {
        rpassword::prompt_password(format!("Password for {user}: "))
            .map_err(|_| anyhow!("give the password of {user:?} in STOA_PASSWORD"))
    })
}

fn trusted(path: &Path) -> Result<RootCerts> {
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&std::fs::read(path)?) {
        if let PemItem::Certificate(certificate) = item? {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(certificates.into())
}

fn advice(error: &ureq::Error) -> &'static str {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    match error {
        _ if error.to_string().contains("certificate") => {
            "check the host's name, and give its certificate with --ca-cert"
        }
        ureq::Error::Protocol(_) => "if it has TLS, begin --url with https://",
        ureq::Error::Io(cause) if cause.kind() == InvalidData => {
            "if it has no TLS, begin --url with http://"
        }
        ureq::Error::Io(cause) if matches!(cause.kind(), ConnectionReset | UnexpectedEof) => {
            "it may have stopped, or this may be its Kafka port and not its HTTP port"
        }
        ureq::Error::Io(cause) if cause.kind() == BrokenPipe => {
            "it stopped reading the request, which may be too large for its --memory"
        }
        _ => "start one, or give --url",
    }
}

impl Client {
    pub(crate) fn new(Options { url, view, user, ca_cert }: Options) -> Result<Client> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", &url));
        // A password is taken out of the address, which messages quote.
        let (in_url, address) =
            rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        let in_url = in_url.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned());
        let login = match user.or(in_url) {
            Some(user) if !user.contains(':') => Some(format!("{user}:{}", password_of(&user)?)),
            pair => pair,
        };
        let roots = ca_cert
            .map(|path| trusted(&path).with_context(|| format!("--ca-cert {}", path.display())));
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(crate::serve::cryptography().into())
            .root_certs(roots.transpose()?.unwrap_or(RootCerts::PlatformVerifier));
        // A proxy that is set for the internet is rarely the way to one's own broker.
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .tls_config(tls.build());
        Ok(Client {
            agent: config.build().into(),
            url: format!("{scheme}://{}", address.trim_end_matches('/')),
            view,
            authorization: login.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair))),
        })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// For the REST API.
    fn request(&self, method: Method, path: &[&str], options: &[(&str, String)]) -> Builder {
        let options = [&[("view", self.view.clone())], options].concat();
        self.request_to(method, &[&["api", "v1"], path].concat(), &options)
    }

    /// Each part of `path` is escaped.
    fn request_to(&self, method: Method, path: &[&str], options: &[(&str, String)]) -> Builder {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let escape = |part: &str| utf8_percent_encode(part, ESCAPED).to_string();
        let path: Vec<_> = path.iter().map(|part| escape(part)).collect();
        let options: Vec<_> =
            options.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
        let request = Request::builder().method(method).uri(format!(
            "{}/{}?{}",
            self.url,
            path.join("/"),
            options.join("&")
        ));
        self.authorization
            .iter()
            .fold(request, |request, value| request.header("authorization", value))
    }

    /// A successful answer.
    pub(crate) fn send(
        &self,
        method: Method,
        path: &[&str],
        body: &Value,
    ) -> Result<Response<Body>> {
        self.send_with(self.request(method, path, &[]), body)
    }

    fn send_with(&self, request: Builder, body: &Value) -> Result<Response<Body>> {
        match body {
            Value::Null => self.run(request.body(())),
            _ => {
                self.run(request.header("content-type", "application/json").body(body.to_string()))
            }
        }
    }

    /// Calls the view's schema registry.
    pub(crate) fn registry(
        &self,
        method: Method,
        path: &[&str],
        options: &[(&str, String)],
        body: &Value,
    ) -> Result<Value> {
        let request =
            self.request_to(method, &[&["views", &self.view, "registry"], path].concat(), options);
        self.json(self.send_with(request, body)?)
    }

    /// The server may refuse before the file is sent.
    pub(crate) fn upload(
        &self,
        path: &[&str],
        options: &[(&str, String)],
        file: &mut dyn Read,
    ) -> Result<Value> {
        let request = self
            .request(Method::POST, path, options)
            .header("content-type", "application/octet-stream")
            .header("expect", "100-continue");
        self.json(self.run(request.body(SendBody::from_reader(file)))?)
    }

    fn run(
        &self,
        request: Result<Request<impl AsSendBody>, ureq::http::Error>,
    ) -> Result<Response<Body>> {
        let response = request.map(|request| self.agent.run(request));
        let response =
            response.with_context(|| format!("{:?} is not a server's address", self.url))?;
        let response = response.map_err(|error| {
            anyhow!("cannot reach a Stoa server at {} ({error}); {}", self.url, advice(&error))
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = (response.status(), response.into_body().into_reader());
        let advice =
            if status == 401 && self.authorization.is_none() { " (see --user)" } else { "" };
        let answer: Value =
            serde_json::from_reader(std::io::BufReader::new(body)).unwrap_or_default();
        Err(answer["error"].as_str().or(answer["message"].as_str()).map_or_else(
            || anyhow!("{} answered {status}", self.url),
            |message| anyhow!("{message}{advice}"),
        ))
    }

    pub(crate) fn call(&self, method: Method, path: &[&str], body: &Value) -> Result<Value> {
        self.json(self.send(method, path, body)?)
    }

    fn json(&self, response: Response<Body>) -> Result<Value> {
        let answer =
            serde_json::from_reader(std::io::BufReader::new(response.into_body().into_reader()));
        answer.with_context(|| format!("{} did not answer as Stoa does", self.url))
    }

    pub(crate) fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, path, &Value::Null)
    }

    pub(crate) fn delete(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::DELETE, path, &Value::Null)
    }
}
