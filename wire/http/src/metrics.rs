//! `/metrics`, in Prometheus's text format. The server's admins see every view, and others their own.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::http::header;
use axum::response::IntoResponse;
use stoa_engine::access::Operation;
use stoa_engine::catalog::View;
use stoa_engine::host::Engine;
use stoa_engine::ids::ShardId;
use stoa_engine::metrics::{Latencies, SealingMetrics, ShardMetrics, TableMetrics};

use crate::api::{ApiError, Scope};

const BUCKETS_US: [u64; 15] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    5_000_000, 30_000_000,
];

const LAG_TIME: Duration = Duration::from_secs(4);

/// A name, a type, a description, and how to read the figure.
type Family<T> = (&'static str, &'static str, &'static str, fn(&T) -> u64);

const OF_TABLES: [Family<TableMetrics>; 6] = [
    ("written_rows_total", "counter", "Events or rows accepted.", |table| table.written_rows),
    ("written_bytes_total", "counter", "Bytes accepted, uncompressed.", |table| {
        table.written_bytes
    }),
    ("fetched_bytes_total", "counter", "Bytes sent to Kafka consumers.", |table| {
        table.fetched_bytes
    }),
    ("expansion_errors_total", "counter", "Events whose expanded row has an _error.", |table| {
        table.expansion_errors
    }),
    ("sealed_bytes", "gauge", "The size of live sealed files.", |table| table.sealed_bytes),
    ("unsealed_bytes", "gauge", "Rows not yet sealed, uncompressed.", |table| table.unsealed_bytes),
];

const OF_SHARDS: [Family<ShardMetrics>; 3] = [
    ("shard_available", "gauge", "1 if the shard can commit.", |shard| shard.available.into()),
    ("sealing_backlog_segments", "gauge", "Closed segments that wait to be sealed.", |shard| {
        shard.unsealed_segments as u64
    }),
    ("damaged_files", "gauge", "Sealed files in which damage was found.", |shard| {
        shard.damaged_files as u64
    }),
];

const OF_WINDOW: [Family<SealingMetrics>; 3] = [
    ("replay_window_bytes", "gauge", "Segments that are kept after they were sealed.", |shard| {
        shard.window_bytes
    }),
    ("replay_hit_bytes_total", "counter", "Sealed events sent from the replay window.", |shard| {
        shard.replayed_bytes
    }),
    ("replay_miss_bytes_total", "counter", "Sealed events sent from Parquet.", |shard| {
        shard.rebuilt_bytes
    }),
];

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn begin(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Page {
        self.family = name;
        let _ = writeln!(self.text, "# HELP stoa_{name} {help}\n# TYPE stoa_{name} {kind}");
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.line("", labels, value);
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "stoa_{}{suffix}{labels} {value}", self.family);
    }

    fn histogram(&mut self, labels: &[(&str, &str)], latencies: &Latencies) {
        let seconds = |duration_us: u64| duration_us as f64 / 1e6;
        let bounded = BUCKETS_US
            .map(|bound_us| (seconds(bound_us).to_string(), latencies.count_up_to(bound_us)));
        for (bound, count) in bounded.into_iter().chain([("+Inf".into(), latencies.count())]) {
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, seconds(latencies.total_us));
        self.line("_count", labels, latencies.count());
    }
}

pub(crate) async fn scrape(scope: Scope) -> Result<impl IntoResponse, ApiError> {
    let sees_all = scope.check_server_admin().is_ok();
    if !sees_all {
        scope.rights().check_cluster(Operation::Describe)?;
    }
    let (engine, mut page) = (&scope.server.engine, Page::default());
    let ((shards, tables), catalog) = (engine.metrics().await?, engine.catalog());
    let shown = |view| catalog.view(view).ok().filter(|_| sees_all || view == scope.view().id);

    for (name, kind, help, read) in OF_TABLES {
        page.begin(name, kind, help);
        for (view, table) in catalog
            .tables()
            .filter(|table| !table.is_draft())
            .filter_map(|table| Some((shown(table.view)?, table)))
        {
            let labels = [
                ("view", &*view.name),
                ("schema", &table.name.schema),
                ("table", &table.name.table),
            ];
            page.sample(&labels, tables.get(&table.id).map_or(0, read));
        }
    }
    page.begin("group_lag", "gauge", "Offsets between a group's commits and the ends of a topic.");
    // They take other nodes' answers, and the other figures must not wait for a node that is down.
    let lags = tokio::time::timeout(LAG_TIME, engine.own_lags()).await;
    for (group, topics) in lags.ok().and_then(Result::ok).unwrap_or_default() {
        for (topic, lag) in topics {
            if let (Some(view), Some(topic)) = (shown(group.view), catalog.table(topic)) {
                page.sample(
                    &[("view", &view.name), ("group", &group.name), ("topic", &topic.name.table)],
                    lag,
                );
            }
        }
    }
    let views = Vec::from_iter(catalog.views().filter_map(|view| shown(view.id)));
    page.begin(
        "throttled_seconds_total",
        "counter",
        "How long clients were told to wait for their quotas.",
    );
    for view in &views {
        page.sample(&[("view", &view.name)], engine.throttled_time(view).as_secs_f64());
    }
    if engine.runs_mirrors() {
        let _ = tokio::time::timeout(LAG_TIME, describe_mirrors(&mut page, engine, &views)).await;
    }
    if sees_all || scope.is_in_default_view() {
        describe_shards(&mut page, &shards);
        describe_sealing(&mut page, &engine.sealing_metrics().await?);
        describe_bucket(&mut page, engine);
        describe_process(&mut page, &scope);
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text))
}

async fn describe_mirrors(page: &mut Page, engine: &Engine, views: &[&Arc<View>]) {
    let mut all = Vec::new();
    for view in views {
        for mirror in view.mirrors().filter(|mirror| mirror.promoted.is_none()) {
            all.extend(
                stoa_mirror::status(engine, view, mirror, false)
                    .await
                    .map(|status| (&*view.name, status)),
            );
        }
    }
    let topics = || {
        all.iter().flat_map(|(view, mirror)| {
            mirror.topics.iter().map(move |topic| {
                ([("view", *view), ("mirror", &*mirror.name), ("topic", &*topic.name)], topic)
            })
        })
    };
    page.begin(
        "mirror_lag",
        "gauge",
        "Offsets that a mirror has still to copy, as of its last fetch.",
    );
    topics().for_each(|(labels, topic)| page.sample(&labels, topic.lag));
    page.begin(
        "mirror_stopped",
        "gauge",
        "1 if a topic is no longer copied, because its source's history has changed.",
    );
    topics().for_each(|(labels, topic)| page.sample(&labels, u8::from(topic.is_stopped())));
    page.begin("mirror_problems", "gauge", "What `stoa mirror show` lists as holding a mirror up.");
    for (view, mirror) in &all {
        page.sample(&[("view", view), ("mirror", &mirror.name)], mirror.problems.len());
    }
}

fn describe_shards(page: &mut Page, shards: &[(ShardId, ShardMetrics)]) {
    let numbered = || shards.iter().map(|(id, shard)| (id.to_string(), shard));
    for (name, kind, help, read) in OF_SHARDS {
        page.begin(name, kind, help);
        numbered().for_each(|(number, shard)| page.sample(&[("shard", &number)], read(shard)));
    }
    page.begin(
        "commit_seconds",
        "histogram",
        "From the start of a commit until its flush returns.",
    );
    numbered().for_each(|(number, shard)| page.histogram(&[("shard", &number)], &shard.commits));
}

fn describe_sealing(page: &mut Page, shards: &[(ShardId, SealingMetrics)]) {
    page.begin(
        "sealing_lag_seconds",
        "gauge",
        "The age of the oldest row that waits for the sealer.",
    );
    for (id, shard) in shards {
        page.sample(&[("shard", &id.to_string())], shard.lag_ms as f64 / 1e3);
    }
    for (name, kind, help, read) in OF_WINDOW {
        page.begin(name, kind, help);
        for (id, shard) in shards {
            page.sample(&[("shard", &id.to_string())], read(shard));
        }
    }
}

fn describe_bucket(page: &mut Page, engine: &Engine) {
    if let Some(replica) = engine.replica_status() {
        page.begin(
            "replica_lag_seconds",
            "gauge",
            "The age of the oldest commit that the replica lacks.",
        )
        .sample(&[], replica.lag_ms as f64 / 1000.0);
        page.begin("replica_stopped", "gauge", "1 if copying has stopped for good.")
            .sample(&[], u8::from(replica.stopped));
    }
    if let Some(cluster) = engine.cluster_status() {
        page.begin("cluster_nodes", "gauge", "The nodes in the roster.")
            .sample(&[], cluster.nodes.len());
        page.begin("cluster_unserved_shards", "gauge", "Shards on their way to a node.")
            .sample(&[], cluster.unserved.len());
        page.begin("cluster_lease", "gauge", "1 if this node has its lease.")
            .sample(&[], u8::from(engine.is_current()));
    }
    if let Some(usage) = engine.bucket_usage() {
        page.begin(
            "bucket_requests_total",
            "counter",
            "Requests to the bucket, without their retries.",
        );
        for (kind, count) in [
            ("read", usage.reads),
            ("write", usage.writes),
            ("list", usage.lists),
            ("delete", usage.deletes),
        ] {
            page.sample(&[("kind", kind)], count);
        }
        page.begin("bucket_failures_total", "counter", "Requests to the bucket that failed.")
            .sample(&[], usage.failures);
    }
}

fn describe_process(page: &mut Page, Scope { server, .. }: &Scope) {
    let mut protocols = vec![("kafka", server.kafka.traffic()), ("http", server.traffic().clone())];
    protocols.extend(server.other_ports.iter().map(|(protocol, traffic)| (*protocol, traffic())));
    page.begin("connections", "gauge", "Open connections.");
    for (protocol, traffic) in &protocols {
        page.sample(&[("protocol", protocol)], traffic.connections);
    }
    page.begin("failed_logins_total", "counter", "Logins that were refused.");
    for (protocol, traffic) in &protocols {
        page.sample(&[("protocol", protocol)], traffic.failed_logins);
    }
    page.begin("request_seconds", "histogram", "From a request's arrival until its answer begins.");
    for (protocol, traffic) in &protocols {
        for (kind, latencies) in &traffic.requests {
            page.histogram(&[("protocol", protocol), ("request", kind)], latencies);
        }
    }
    if let Some(space) = server.engine.disk_space() {
        page.begin("disk_bytes", "gauge", "The size of the data's file system.")
            .sample(&[], space.total_bytes);
        page.begin("disk_free_bytes", "gauge", "What is free of it.").sample(&[], space.free_bytes);
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    if let Some(resident_kib) = resident.and_then(|text| text.parse::<u64>().ok()) {
        page.begin("resident_memory_bytes", "gauge", "The memory in use.")
            .sample(&[], resident_kib << 10);
    }
}
