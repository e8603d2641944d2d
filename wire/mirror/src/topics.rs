//! Follows which topics the source has, with their partitions and their settings.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use stoa_engine::catalog::{Catalog, TopicSettings};
use stoa_engine::clock::Clock;
use stoa_engine::ids::ViewId;
use stoa_engine::mirror::{Mirror, SourceTopic};

use crate::client::source::{Cluster, Source, check, topic_name};
use crate::error::Result;
use crate::link::Link;
use crate::report::{Findings, Problem};

pub(crate) const NONE_MATCHES: &str = "No topic matches. --topics is a regular expression for a whole name, such as 'orders|pay.*', and the mirror's user needs `describe` on the topics";

const TOPIC: i8 = 2;
/// As the source of a setting's value.
const THE_TOPIC: i8 = 1;
const TOPICS_IN_A_REQUEST: usize = 500;

#[derive(Default)]
pub(crate) struct Described {
    pub(crate) topics: BTreeMap<String, SourceTopic>,
    pub(crate) findings: Findings,
}

/// Reads the settings of some of the cluster's topics.
pub(crate) async fn describe(
    source: &mut Source,
    cluster: &Cluster,
    names: &[&str],
) -> Result<Described> {
    let (mut described, mut unknown) = (Described::default(), BTreeSet::new());
    for names in names.chunks(TOPICS_IN_A_REQUEST) {
        let resources = names.iter().map(|name| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(topic_name(name).0)
                .with_configuration_keys(None)
        });
        for found in source
            .call_any(&DescribeConfigsRequest::default().with_resources(resources.collect()))
            .await?
            .results
        {
            let name = found.resource_name.as_str();
            let Some(topic) = cluster.topics.get(name).filter(|_| names.contains(&name)) else {
                continue;
            };
            if let Err(error) = check(found.error_code, || "describe its settings".into()) {
                described.findings.problems.push(Problem::of_topic(name, error));
                continue;
            }
            let settings = found.configs.iter().filter_map(|setting| {
                let is_own = setting.config_source == THE_TOPIC;
                let copied =
                    TopicSettings::to_copy(&setting.name, setting.value.as_deref()?, is_own);
                unknown.extend((is_own && copied.is_none()).then(|| setting.name.to_string()));
                copied
            });
            let topic = SourceTopic {
                id: topic.id,
                partitions: topic.leaders.len() as i32,
                settings: settings.collect(),
            };
            described.topics.insert(name.to_owned(), topic);
        }
    }
    if !unknown.is_empty() {
        described.findings.notes.push(format!(
            "These settings of the source's topics mean nothing here, and are left out: {unknown:?}"
        ));
    }
    Ok(described)
}

impl Described {
    /// Makes and changes topics. Returns what stands in the way of any.
    pub(crate) fn apply(
        &self,
        catalog: &mut Catalog,
        view: ViewId,
        mirror: &Mirror,
        clock: &dyn Clock,
    ) -> Findings {
        let mut findings = self.findings.clone();
        for (name, topic) in &self.topics {
            if let Err(error) = catalog.follow_topic(view, mirror, name, topic, clock) {
                findings.problems.push(Problem::of_topic(name, error));
            }
        }
        findings
    }
}

/// Whether a topic has come, been made again or grown since the mirror last followed it.
pub(crate) fn has_news(link: &Link, cluster: &Cluster) -> Result<bool> {
    let view = link.view()?;
    Ok(cluster.topics.iter().filter(|(name, _)| link.route.takes(name)).any(|(name, found)| {
        let known = view.topic(name).ok().and_then(|topic| topic.mirrored());
        known.is_none_or(|known| {
            known.stopped.is_none()
                && (known.source.id, known.source.partitions as usize)
                    != (found.id, found.leaders.len())
        })
    }))
}

pub(crate) async fn follow(
    link: &Link,
    source: &mut Source,
    cluster: &Cluster,
) -> Result<Findings> {
    let names = Vec::from_iter(
        cluster.topics.keys().map(String::as_str).filter(|name| link.route.takes(name)),
    );
    let described = describe(source, cluster, &names).await?;
    let mut findings = link
        .change(move |catalog, view, mirror, clock| {
            Ok(described.apply(catalog, view, mirror, clock))
        })
        .await?;
    findings.notes.extend(names.is_empty().then(|| NONE_MATCHES.to_owned()));
    for topic in
        link.topics()?.iter().filter(|topic| !cluster.topics.contains_key(&topic.name.table))
    {
        let cause = "the source no longer lists it. If it has been deleted there, delete it here too, or keep it with `promote --force`";
        findings.problems.push(Problem::of_topic(&topic.name.table, cause));
    }
    Ok(findings)
}
