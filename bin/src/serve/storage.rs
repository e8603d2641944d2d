//! Chooses where the data is kept, and makes a node known to its cluster.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stoa_bucket::S3Bucket;
use stoa_engine::bucket::Bucket;
use stoa_engine::host::{ClusterConfig, Engine, Storage};
use stoa_http::NodeClient;

use super::{Options, addresses, cryptography};

/// A replaced file outlasts any query that began before, but not the day in which it must be gone.
const MAX_KEPT: Duration = Duration::from_secs(12 * 3600);
const KEPT_BEYOND_A_QUERY: Duration = Duration::from_secs(10);
const DEFAULT_LINGER: Duration = Duration::from_millis(25);
/// A node calls itself ready even if some other node's shards take longer than this.
const SETTLING_TIME: Duration = Duration::from_secs(20);

pub(crate) fn bucket(url: &str) -> Result<Arc<dyn Bucket>> {
    // It fails only if it has been done.
    let _ = cryptography().install_default();
    Ok(S3Bucket::open(url)?)
}

pub(super) fn choose(options: &Options) -> Result<Storage> {
    Ok(match (&options.replicate_to, &options.cluster) {
        (Some(_), Some(_)) => bail!(
            "give --replicate-to or --cluster, not both: a cluster's data is in its bucket already"
        ),
        (Some(url), None) => Storage::Replicated(bucket(url).context("--replicate-to")?),
        (None, Some(url)) => Storage::Cluster(ClusterConfig {
            bucket: bucket(url).context("--cluster")?,
            peers: Arc::new(NodeClient::new()?),
            linger: options.linger.unwrap_or(DEFAULT_LINGER),
            keep_replaced: MAX_KEPT.min(options.query_timeout + KEPT_BEYOND_A_QUERY),
        }),
        (None, None) => {
            ensure!(
                options.local_size.is_none(),
                "--local-size needs a bucket for the rest: give --replicate-to or --cluster"
            );
            Storage::Local
        }
    })
}

/// The host under which other machines know this one, if `--advertise` gives it.
pub(super) fn own_host(options: &Options) -> Option<String> {
    let (host, _) = addresses::split(options.advertise.first()?).ok()?;
    (!host.contains(addresses::SHARD_MARK)).then(|| host.to_owned())
}

/// Returns once the node has its lease, and the cluster serves its shards.
pub(super) async fn join(
    engine: &Engine,
    options: &Options,
    scheme: &str,
    http: SocketAddr,
) -> Result<()> {
    let host =
        own_host(options).filter(|_| http.ip().is_unspecified()).map(|host| format!("[{host}]"));
    engine.join(format!(
        "{scheme}://{}",
        addresses::advertised(&options.http, host.as_deref(), 0, http)?
    ));
    let began = tokio::time::Instant::now();
    let is_settling = || {
        began.elapsed() < SETTLING_TIME
            && engine.cluster_status().is_some_and(|status| !status.unserved.is_empty())
    };
    while !engine.is_ready() || is_settling() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
