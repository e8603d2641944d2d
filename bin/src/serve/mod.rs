//! `stoa serve`: wires the engine to its ports, and stops it cleanly.

mod addresses;
mod config;
mod options;
mod ports;
mod storage;
mod tls;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stoa_engine::catalog::{DEFAULT_VIEW, SettingChange};
use stoa_engine::host::{self, Config, Engine, Running};
use stoa_http::{Access, GatewayAddress, KafkaPorts, Server};
use stoa_kafka::Kafka;
use stoa_postgres::Postgres;
use stoa_sql::{Sql, SqlOptions};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

pub(crate) use addresses::endpoints;
pub(crate) use config::check_variables;
use options::LogFormat;
pub(crate) use options::Options;
use ports::Ports;
pub(crate) use storage::bucket;
use tls::Certificate;
pub(crate) use tls::cryptography;

const KAFKA_DEFAULTS: [(&str, &str); 4] = [
    ("auto.create.topics.enable", "true"),
    ("create.partitions.enable", "true"),
    ("min.retention.ms", "0"),
    ("num.partitions", "1"),
];

/// `given` are the flags and variables from which `options` came.
pub(crate) fn run(options: Options, given: &ArgMatches) -> Result<()> {
    let options = config::complete(options, given)?;
    if options.s3_advertise.is_some() && options.s3.is_none() {
        bail!("--s3-advertise needs --s3");
    }
    let certificate = match (&options.tls_cert, &options.tls_key) {
        (Some(chain), Some(key)) => {
            Some(Certificate::load(chain, key, options.tls_client_ca.as_deref())?)
        }
        (None, None) if options.tls_client_ca.is_some() => {
            bail!("--tls-client-ca needs --tls-cert and --tls-key")
        }
        (None, None) => None,
        _ => bail!("--tls-cert and --tls-key go together"),
    };
    start_logs(&options);
    check_variables()?;
    options.warn_of_idle_flags();
    abort_on_engine_panic();
    // For mirrors. It fails only if it has been done.
    let _ = cryptography().install_default();
    // Each client takes a descriptor. Where this is refused, the lower limit stands.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("stoa-http")
        .enable_all()
        .build()?;
    let signals = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
    let [terminate, interrupt, hangup] = runtime.block_on(async { signals.map(signal) });
    let (mut terminate, mut interrupt) = (terminate?, interrupt?);
    // With a handler, a write past `ulimit -f` fails like any other, and does not kill the process.
    let _too_large = runtime
        .block_on(async { signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())) })?;
    runtime.spawn(renew(certificate.clone(), hangup?));
    let mut more = host::Options::default();
    more.replay_bytes = options.replay_size.map(|size| size.as_u64());
    let config = Config {
        directory: options.data_dir.clone(),
        shards: options.shards,
        memory_bytes: options.memory.map(|size| size.as_u64() as usize),
        io: options.io.into(),
        disk: None,
        storage: storage::choose(&options)?,
        local_bytes: options.local_size.map(|size| size.as_u64()),
    };
    let running = Running::start_with(config, &more)?;
    crate::ALLOCATOR.keep_within(running.engine().memory_bytes());
    let (engine, mut limits) = (running.engine(), SqlOptions::default());
    limits.timeout = options.query_timeout;
    limits.worker = Some(crate::worker::command);
    (limits.spill_directory, limits.spill_bytes) =
        (options.spill_dir.clone(), options.spill_size.map(|size| size.as_u64()));
    let sql = Sql::start(engine.clone(), runtime.handle().clone(), limits);
    let outcome = runtime.block_on(async {
        let serving = async {
            let mut servers = open_ports(engine, sql, &options, certificate).await?;
            Ok(servers.join_next().await.expect("there is an HTTP port")??)
        };
        tokio::select! {
            served = serving => served,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    drop(running);
    outcome
}

fn start_logs(options: &Options) {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    // Libraries may log whole requests, with their credentials.
    let ours = Targets::new().with_default(LevelFilter::OFF).with_target("stoa", options.log_level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let logs = tracing_subscriber::registry().with(ours);
    match options.log_format {
        LogFormat::Text => logs.with(lines).init(),
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
    }
}

async fn renew(certificate: Option<Arc<Certificate>>, mut hangups: Signal) {
    while let (Some(()), Some(certificate)) = (hangups.recv().await, &certificate) {
        match certificate.reload() {
            Ok(()) => tracing::info!("read the certificate again"),
            Err(error) => tracing::error!(error = format!("{error:#}"), "kept the old certificate"),
        }
    }
}

/// Opens every port and prints the addresses. The tasks serve HTTP, S3 and PostgreSQL's protocol.
async fn open_ports(
    engine: &Engine,
    sql: Sql,
    options: &Options,
    certificate: Option<Arc<Certificate>>,
) -> Result<JoinSet<io::Result<()>>> {
    let (default, login_required) =
        (engine.catalog().view_named(DEFAULT_VIEW)?.clone(), options.require_auth);
    let as_kafka = KAFKA_DEFAULTS
        .iter()
        .filter(|_| options.kafka_defaults)
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    let (view, change): (_, SettingChange) =
        (default.id, as_kafka.chain(options.set.iter().cloned()).collect());
    if !change.values.is_empty() {
        engine
            .change_catalog(move |catalog, _| catalog.configure_view(view, &change))
            .await
            .context("--set")?;
    }
    let acceptor =
        |protocols| certificate.as_ref().map(|certificate| certificate.acceptor(protocols));
    let kafka = Kafka::new(
        engine.clone(),
        certificate.as_ref().map(Certificate::acceptor_for_kafka),
        login_required,
    );
    let ports = Arc::new(Ports::new(
        engine.clone(),
        kafka,
        endpoints(&options.listen, &options.advertise)?,
        options.cluster.as_ref().and_then(|_| storage::own_host(options)),
        login_required,
    ));
    let (mut catalogs, mut followed) = (engine.watch_catalog(), Default::default());
    let catalog = catalogs.borrow_and_update().clone();
    ports.follow_changes(&mut followed, &catalog).await;
    ports.follow(view).await?;
    let http = ports.bind(view, &options.http, 0).context("--http")?;
    let optional = |address: &Option<String>, flag| {
        address.as_ref().map(|address| ports.bind(view, address, 0).context(flag)).transpose()
    };
    let (s3, postgres) =
        (optional(&options.s3, "--s3")?, optional(&options.postgres, "--postgres")?);

    let scheme = if certificate.is_some() { "https" } else { "http" };
    let mut lines = vec![
        "Stoa is ready".to_owned(),
        format!("  Kafka  {}", ports.addresses(view).join(" and ")),
        format!("  HTTP   {scheme}://{}", http.local_addr()?),
        format!("  Data   {}", engine.directory().display()),
    ];
    lines.extend(
        options.replicate_to.iter().chain(&options.cluster).map(|url| format!("  Bucket {url}")),
    );
    let http_address = http.local_addr()?;
    let names = options
        .advertise
        .iter()
        .chain([&options.http])
        .chain(&options.s3)
        .chain(&options.http_host);
    let hosts = names.filter_map(|text| Some(addresses::split(text).ok()?.0));
    let hosts = hosts
        .chain(options.s3_advertise.as_ref().and_then(|url| url.host()))
        .map(str::to_owned)
        .collect();
    let access = Access { tls: acceptor(&["h2", "http/1.1"]), login_required, hosts };
    let (mut server, mut servers) =
        (Server::new(engine.clone(), sql.clone(), ports.clone(), access), JoinSet::new());
    if let Some(socket) = postgres {
        lines.push(format!("  SQL    postgresql://{}/{DEFAULT_VIEW}", socket.local_addr()?));
        let port = Postgres::new(engine.clone(), sql, acceptor(&["postgresql"]), login_required);
        servers.spawn(port.clone().serve(socket));
        server.report("postgres", move || port.traffic());
    }
    if let Some(s3) = s3 {
        lines.push(format!("  S3     {scheme}://{}", s3.local_addr()?));
        server.offer_iceberg(match &options.s3_advertise {
            Some(url) => GatewayAddress::Url(url.to_string().trim_end_matches('/').to_owned()),
            None => GatewayAddress::Bound(s3.local_addr()?),
        });
        servers.spawn(server.clone().serve_s3(s3));
    }
    servers.spawn(server.serve_http(http));
    tokio::spawn(stoa_mirror::run_mirrors(engine.clone()));
    if options.cluster.is_some() {
        tokio::spawn(async move {
            while catalogs.changed().await.is_ok() {
                let catalog = catalogs.borrow_and_update().clone();
                ports.follow_changes(&mut followed, &catalog).await;
            }
        });
        storage::join(engine, options, scheme, http_address).await?;
    }
    if login_required && !default.has_admin() {
        tracing::warn!(
            "there is no admin yet; run `stoa user create NAME --admin` on this machine"
        );
    }
    // A server goes on even if nobody reads what it prints.
    let _ = writeln!(io::stdout(), "{}", lines.join("\n"));
    Ok(servers)
}

/// A panic in the engine is a broken invariant. Going on could commit a state that is half changed,
/// and a restart is always safe. An HTTP request that panics only fails.
fn abort_on_engine_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        let only_fails = std::thread::current().name() == Some("stoa-http");
        if !only_fails && !stoa_engine::read::panic_is_contained() {
            std::process::abort();
        }
    }));
}
