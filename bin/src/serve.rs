//! `stoa serve`: wires the engine to its ports, and stops it cleanly.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stoa_engine::catalog::{DEFAULT_VIEW, SettingChange};
use stoa_engine::host::{Config, Engine, IoMode, Running};
use stoa_kafka::Listener;
use stoa_sql::{QueryThreads, Sql};
use tokio::signal::unix::{SignalKind, signal};

use crate::addresses;
use crate::commands::key_value;

#[derive(Args)]
pub(crate) struct Options {
    /// Where the data is kept
    #[arg(long, value_name = "DIR", default_value = "./stoa-data")]
    data_dir: PathBuf,
    /// For Kafka clients. Shard n listens on this port plus n
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    listen: String,
    /// Where Kafka clients are told to connect, if that is not --listen. {shard} in the host stands for the shard's number
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// Fixed when the data directory is made [default: one for each core, up to 8]
    #[arg(long, value_name = "N")]
    shards: Option<u16>,
    /// For Flight SQL, the REST API and the other stoa commands
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9080")]
    http: String,
    /// The most that the server uses under load, such as 512MiB [default: 1GiB for each shard]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// How commits reach the disk
    #[arg(long, value_enum, default_value_t = Io::Auto)]
    io: Io,
    /// Changes a setting of the default view, which keeps it
    #[arg(long, value_name = "VIEW_SETTING=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,
    /// Stops a query that runs for longer
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    query_timeout: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Io {
    /// io_uring where the kernel allows it, and plain system calls elsewhere
    Auto,
    /// io_uring, or an error
    Uring,
    /// Plain system calls on a helper thread
    Sync,
}

pub(crate) fn run(options: Options) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    abort_on_engine_panic();
    // Each client takes a descriptor. Where this is refused, the lower limit stands.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("stoa-http")
        .enable_all()
        .build()?;
    let (mut terminate, mut interrupt) = runtime.block_on(async {
        anyhow::Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    })?;
    let running = Running::start(Config {
        directory: options.data_dir.clone(),
        shards: options.shards,
        memory_bytes: options.memory.map(|size| size.as_u64() as usize),
        io: match options.io {
            Io::Auto => IoMode::Auto,
            Io::Uring => IoMode::Uring,
            Io::Sync => IoMode::Sync,
        },
        disk: None,
    })?;
    let (engine, query_threads) = (running.engine(), QueryThreads::start()?);
    let sql =
        Sql::new(engine.clone(), &query_threads, Duration::from_secs(options.query_timeout.into()));
    let outcome = runtime.block_on(async {
        let http = open_ports(engine, &options).await?;
        tokio::select! {
            served = tokio::spawn(stoa_http::serve(http, engine.clone(), sql)) => Ok(served??),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    drop((query_threads, running));
    outcome
}

/// Starts Kafka's listeners, prints the addresses, and returns the socket for HTTP.
async fn open_ports(engine: &Engine, options: &Options) -> Result<TcpListener> {
    let view = engine.catalog().view_named(DEFAULT_VIEW)?.id;
    if !options.set.is_empty() {
        let change: SettingChange = options.set.iter().cloned().collect();
        engine
            .change_catalog(move |catalog, _| catalog.configure_view(view, &change))
            .await
            .context("--set")?;
    }
    let http = addresses::listen(&options.http, 0).context("--http")?;
    let mut sockets = Vec::new();
    for shard in 0..engine.shards().len() as u16 {
        let socket = addresses::listen(&options.listen, shard)
            .with_context(|| format!("--listen, for shard {shard}"))?;
        let address = addresses::advertised(
            &options.listen,
            options.advertise.as_deref(),
            shard,
            socket.local_addr()?,
        )
        .context("--advertise")?;
        sockets.push((socket, address));
    }
    if [&http, &sockets[0].0]
        .iter()
        .any(|socket| socket.local_addr().is_ok_and(|address| !address.ip().is_loopback()))
    {
        tracing::warn!(
            "listening beyond loopback with no authentication: whoever reaches these ports can read and delete everything"
        );
    }
    let kafka =
        sockets.iter().map(|(_, address)| address.to_string()).collect::<Vec<_>>().join(",");
    Listener { view, sockets }.start(engine).await?;
    // A server goes on even if nobody reads what it prints.
    let _ = writeln!(
        std::io::stdout(),
        "Stoa is ready\n  Kafka  {kafka}\n  HTTP   http://{}\n  Data   {}",
        http.local_addr()?,
        engine.directory().display()
    );
    Ok(http)
}

/// A panic in the engine is a broken invariant. Going on could commit a state that is half changed,
/// and a restart is always safe. A query or an HTTP request that panics only fails.
fn abort_on_engine_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !matches!(std::thread::current().name(), Some("stoa-query" | "stoa-http")) {
            std::process::abort();
        }
    }));
}
