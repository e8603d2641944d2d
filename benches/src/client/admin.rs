//! Creating and deleting a topic, and groups for it.

use anyhow::{Context, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, OffsetCommitRequest,
    TopicName,
};

use super::{Connection, End, Topic, block_on, call, check};
use crate::wait::{PATIENCE, wait_for};

const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

/// Kafka's controller refuses to make 10,000 partitions at once, but it will add this many at a time.
const PARTITIONS_PER_STEP: i32 = 5_000;

impl Topic {
    /// Creates a topic, and waits until every partition's leader answers for it.
    pub fn create(
        bootstrap: &str,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<Topic> {
        let topic_name = TopicName(name.to_owned().into());
        let created = match create(bootstrap, &topic_name, partitions, settings) {
            Err(error)
                if partitions > PARTITIONS_PER_STEP
                    && error.downcast_ref() == Some(&ResponseError::PolicyViolation) =>
            {
                create_in_steps(bootstrap, &topic_name, partitions, settings)
            }
            created => created,
        };
        created.with_context(|| format!("cannot create the topic {name}"))?;
        Topic::wait_for_leaders(bootstrap, name, partitions as usize)
    }

    pub(crate) fn wait_for_leaders(
        bootstrap: &str,
        name: &str,
        partitions: usize,
    ) -> Result<Topic> {
        wait_for("the topic's leaders", || {
            match Topic::find(bootstrap, name)
                .and_then(|topic| topic.offsets(End::Latest).map(|_| topic))
            {
                Ok(topic) => Ok((topic.partition_count() >= partitions).then_some(topic)),
                Err(error) if error.downcast_ref().is_some_and(ResponseError::is_retriable) => {
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        })
    }

    /// Makes groups by committing an offset for each. The cluster must have one broker.
    pub fn commit_for_groups(&self, count: u64) -> Result<()> {
        let topic = OffsetCommitRequestTopic::default()
            .with_name(self.name.clone())
            .with_partitions(vec![Default::default()]);
        let mut request = OffsetCommitRequest::default().with_topics(vec![topic]);
        block_on(async {
            let mut connection = Connection::open(&self.bootstrap).await?;
            for group in 0..count {
                request.group_id.0 = group.to_string().into();
                check(connection.call(&request).await?.topics[0].partitions[0].error_code, None)?;
            }
            Ok(())
        })
    }

    pub fn delete(self) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![self.name])
            .with_timeout_ms(TIMEOUT_MS);
        let response = call(&self.bootstrap, &request)?;
        response.responses.iter().try_for_each(|topic| check(topic.error_code, None))
    }
}

fn create(
    bootstrap: &str,
    name: &TopicName,
    partitions: i32,
    settings: &[(&str, &str)],
) -> Result<()> {
    let settings = settings.iter().map(|&(key, value)| {
        CreatableTopicConfig::default()
            .with_name(key.to_owned().into())
            .with_value(Some(value.to_owned().into()))
    });
    let topic = CreatableTopic::default()
        .with_name(name.clone())
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(settings.collect());
    let request =
        CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
    let response = call(bootstrap, &request)?;
    response
        .topics
        .iter()
        .try_for_each(|topic| check(topic.error_code, topic.error_message.as_deref()))
}

fn create_in_steps(
    bootstrap: &str,
    name: &TopicName,
    partitions: i32,
    settings: &[(&str, &str)],
) -> Result<()> {
    let mut count = PARTITIONS_PER_STEP;
    create(bootstrap, name, count, settings)?;
    while count < partitions {
        count = partitions.min(count + PARTITIONS_PER_STEP);
        let topic = CreatePartitionsTopic::default()
            .with_name(name.clone())
            .with_count(count)
            .with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        for topic in call(bootstrap, &request)?.results {
            check(topic.error_code, topic.error_message.as_deref())?;
        }
    }
    Ok(())
}
