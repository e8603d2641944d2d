//! The server's settings. Each is a flag, a `STOA_` variable and a key of the `--config` file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use stoa_engine::host::IoMode;
use tracing::Level;
use ureq::http::Uri;

use crate::commands::key_value;

#[derive(Args)]
pub(crate) struct Options {
    /// A TOML file whose keys are these flags. Flags and variables override it
    #[arg(long, env = "STOA_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Where the data is kept
    #[arg(
        long,
        help_heading = "Storage",
        env = "STOA_DATA_DIR",
        value_name = "DIR",
        default_value = "./stoa-data"
    )]
    pub(super) data_dir: PathBuf,
    /// How many threads serve partitions. Fixed when the data directory is made [default: one for each core, up to 8; 8 in a cluster]
    #[arg(long, help_heading = "Storage", env = "STOA_SHARDS", value_name = "N")]
    pub(super) shards: Option<u16>,
    /// Such as 512MiB. The server stays within this plus 128MiB [default: 1GiB for each shard, or less to fit the machine]
    #[arg(long, help_heading = "Storage", env = "STOA_MEMORY", value_name = "SIZE", value_parser = size)]
    pub(super) memory: Option<ByteSize>,
    /// How much of the disk keeps segments after they are sealed, for consumers that are behind. 0 keeps none [default: a tenth of the disk, up to 10GiB]
    #[arg(long, help_heading = "Storage", env = "STOA_REPLAY_SIZE", value_name = "SIZE", value_parser = size)]
    pub(super) replay_size: Option<ByteSize>,
    /// How commits reach the disk
    #[arg(long, help_heading = "Storage", env = "STOA_IO", value_enum, ignore_case = true, default_value_t = Io::Auto)]
    pub(super) io: Io,
    /// For Kafka clients. Shard n listens on this port plus n. Give it again for a second listener
    #[arg(
        long,
        help_heading = "Kafka",
        env = "STOA_LISTEN",
        value_name = "HOST:PORT",
        value_delimiter = ',',
        default_value = "127.0.0.1:9092"
    )]
    pub(super) listen: Vec<String>,
    /// Where Kafka clients are told to connect, once for each --listen. {shard} in the host stands for the shard's number
    #[arg(
        long,
        help_heading = "Kafka",
        env = "STOA_ADVERTISE",
        value_name = "HOST[:PORT]",
        value_delimiter = ','
    )]
    pub(super) advertise: Vec<String>,
    /// Has the default view behave as Kafka ships: topics are made on demand with one partition, can grow, and can have any retention
    #[arg(long, help_heading = "Kafka", env = "STOA_KAFKA_DEFAULTS", value_parser = BoolishValueParser::new())]
    pub(super) kafka_defaults: bool,
    /// Changes a setting of the default view, which keeps it
    #[arg(long, help_heading = "Kafka", env = "STOA_SET", value_name = "VIEW_SETTING=VALUE", value_delimiter = ',', value_parser = key_value)]
    pub(super) set: Vec<(String, String)>,
    /// For Flight SQL, the REST API, metrics, the console and the other stoa commands
    #[arg(
        long,
        help_heading = "Other ports",
        env = "STOA_HTTP",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9080"
    )]
    pub(super) http: String,
    /// A public DNS name of this server. Needed only with neither TLS nor --require-auth
    #[arg(
        long,
        help_heading = "Other ports",
        env = "STOA_HTTP_HOST",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub(super) http_host: Vec<String>,
    /// Speaks PostgreSQL's protocol here, with each view as a database
    #[arg(long, help_heading = "Other ports", env = "STOA_POSTGRES", value_name = "HOST:PORT")]
    pub(super) postgres: Option<String>,
    /// Serves each view's sealed files as a read-only S3 bucket
    #[arg(long, help_heading = "Other ports", env = "STOA_S3", value_name = "HOST:PORT")]
    pub(super) s3: Option<String>,
    /// Where Iceberg's readers reach --s3, behind a proxy or a mapped port
    #[arg(long, help_heading = "Other ports", env = "STOA_S3_ADVERTISE", value_name = "URL", value_parser = http_url)]
    pub(super) s3_advertise: Option<Uri>,
    /// Stops a query that runs for longer. A bare number is seconds
    #[arg(long, help_heading = "Queries", env = "STOA_QUERY_TIMEOUT", value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub(super) query_timeout: Duration,
    /// Where queries put what does not fit in memory [default: spill, in the data directory]
    #[arg(long, help_heading = "Queries", env = "STOA_SPILL_DIR", value_name = "DIR")]
    pub(super) spill_dir: Option<PathBuf>,
    /// How much all queries together may put there [default: a quarter of its disk]
    #[arg(long, help_heading = "Queries", env = "STOA_SPILL_SIZE", value_name = "SIZE", value_parser = size)]
    pub(super) spill_size: Option<ByteSize>,
    /// Copies everything to this bucket in the background, for `stoa restore`
    #[arg(
        long,
        help_heading = "With a bucket",
        env = "STOA_REPLICATE_TO",
        value_name = "s3://BUCKET/PREFIX"
    )]
    pub(super) replicate_to: Option<String>,
    /// Makes this server a node of the cluster in this bucket. --data-dir is then only a cache
    #[arg(
        long,
        help_heading = "With a bucket",
        env = "STOA_CLUSTER",
        value_name = "s3://BUCKET/PREFIX"
    )]
    pub(super) cluster: Option<String>,
    /// With a bucket, how much of the sealed files stays on this disk [default: all of them with a replica, 10GiB in a cluster]
    #[arg(long, help_heading = "With a bucket", env = "STOA_LOCAL_SIZE", value_name = "SIZE", value_parser = size)]
    pub(super) local_size: Option<ByteSize>,
    /// In a cluster, the least time between two commits of a shard. Each costs a request [default: 25ms]
    #[arg(long, help_heading = "With a bucket", env = "STOA_LINGER", value_name = "DURATION", value_parser = linger)]
    pub(super) linger: Option<Duration>,
    /// Every client must log in, and may do only what an ACL allows
    #[arg(long, help_heading = "Security", env = "STOA_REQUIRE_AUTH", value_parser = BoolishValueParser::new())]
    pub(super) require_auth: bool,
    /// A PEM certificate chain, for TLS on every port. SIGHUP reads it again
    #[arg(long, help_heading = "Security", env = "STOA_TLS_CERT", value_name = "FILE")]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, help_heading = "Security", env = "STOA_TLS_KEY", value_name = "FILE")]
    pub(super) tls_key: Option<PathBuf>,
    /// PEM certificates of authorities. A Kafka client with a certificate from one is the user that its common name names
    #[arg(long, help_heading = "Security", env = "STOA_TLS_CLIENT_CA", value_name = "FILE")]
    pub(super) tls_client_ca: Option<PathBuf>,
    /// Logs go to standard error
    #[arg(long, help_heading = "Logs", env = "STOA_LOG_FORMAT", value_enum, ignore_case = true, default_value_t = LogFormat::Text)]
    pub(super) log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(
        long,
        help_heading = "Logs",
        env = "STOA_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    pub(super) log_level: Level,
}

impl Options {
    /// They are not refused, so that one file can serve several kinds of server.
    pub(super) fn warn_of_idle_flags(&self) {
        let (in_cluster, has_tls) = (self.cluster.is_some(), self.tls_cert.is_some());
        let idle = [
            (self.linger.is_some() && !in_cluster, "--linger has no effect without --cluster"),
            (
                self.replay_size.is_some() && in_cluster,
                "--replay-size has no effect with --cluster",
            ),
            (!self.http_host.is_empty() && has_tls, "--http-host has no effect with TLS"),
        ];
        idle.iter()
            .filter(|(is_idle, _)| *is_idle)
            .for_each(|(_, message)| tracing::warn!("{message}"));
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Io {
    /// io_uring where the kernel allows it, and plain system calls elsewhere
    Auto,
    /// io_uring, or an error
    Uring,
    /// Plain system calls on a helper thread
    Sync,
}

impl From<Io> for IoMode {
    fn from(io: Io) -> IoMode {
        match io {
            Io::Auto => IoMode::Auto,
            Io::Uring => IoMode::Uring,
            Io::Sync => IoMode::Sync,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

fn duration(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let read = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let sensible =
        read.ok().filter(|duration| (Duration::from_millis(1)..=YEAR).contains(duration));
    sensible.ok_or_else(|| anyhow!("write it like 30s, 5m or 6h, from 1ms to a year"))
}

fn size(text: &str) -> Result<ByteSize> {
    let size = text.parse().ok();
    size.ok_or_else(|| anyhow!("write it like 512MiB or 10GB, or as a number of bytes"))
}

fn linger(text: &str) -> Result<Duration> {
    let sensible =
        humantime::parse_duration(text).ok().filter(|linger| *linger <= Duration::from_secs(1));
    sensible.ok_or_else(|| anyhow!("write it like 25ms, from 0ms to 1s"))
}

fn http_url(text: &str) -> Result<Uri, &'static str> {
    let is_plain = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.path() == "/"
            && url.query().is_none()
    };
    text.parse()
        .ok()
        .filter(is_plain)
        .ok_or("give it as http://HOST:PORT or https://HOST:PORT, with no path")
}
