//! The settings that clients expect a broker to have, with what is true of Stoa. None can be changed.
//!
//! The sizes of a request and of a fetch are upper bounds. A small `--memory` lowers them.

use stoa_engine::catalog::{Definition, TopicSettings, ValueKind};

const INT: ValueKind = ValueKind::Int { min: 0, max: i32::MAX };

const FIXED: [(&str, &str, ValueKind); 18] = [
    ("default.replication.factor", "1", INT),
    ("delete.topic.enable", "true", ValueKind::Boolean),
    ("fetch.max.bytes", "8388608", INT),
    ("group.consumer.session.timeout.ms", "45000", INT),
    ("group.max.session.timeout.ms", "1800000", INT),
    ("group.min.session.timeout.ms", "6000", INT),
    ("log.cleaner.enable", "true", ValueKind::Boolean),
    ("log.flush.interval.messages", "1", ValueKind::Long { min: 1 }),
    ("log.retention.hours", "168", INT),
    ("log.retention.minutes", "10080", INT),
    ("offset.metadata.max.bytes", "4096", INT),
    ("offsets.topic.replication.factor", "1", INT),
    ("replica.fetch.max.bytes", "67108864", INT),
    ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", ValueKind::List(&[])),
    ("socket.request.max.bytes", "104857600", INT),
    ("transaction.max.timeout.ms", "86400000", INT),
    ("transaction.state.log.min.isr", "1", INT),
    ("transaction.state.log.replication.factor", "1", INT),
];

/// Each is the default of a topic's setting.
const OF_TOPICS: [(&str, &str); 14] = [
    ("compression.type", "compression.type"),
    ("log.cleaner.delete.retention.ms", "delete.retention.ms"),
    ("log.cleaner.max.compaction.lag.ms", "max.compaction.lag.ms"),
    ("log.cleaner.min.compaction.lag.ms", "min.compaction.lag.ms"),
    ("log.cleanup.policy", "cleanup.policy"),
    ("log.message.timestamp.after.max.ms", "message.timestamp.after.max.ms"),
    ("log.message.timestamp.before.max.ms", "message.timestamp.before.max.ms"),
    ("log.message.timestamp.type", "message.timestamp.type"),
    ("log.retention.bytes", "retention.bytes"),
    ("log.retention.ms", "retention.ms"),
    ("log.segment.bytes", "segment.bytes"),
    ("message.max.bytes", "max.message.bytes"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("unclean.leader.election.enable", "unclean.leader.election.enable"),
];

/// Their values are the defaults.
pub(super) fn read_only() -> Vec<Definition> {
    let defaults = TopicSettings::default();
    let of_topics = OF_TOPICS.iter().map(|(name, own)| {
        let (definition, _) =
            defaults.all().find(|(definition, _)| definition.name == *own).expect("a topic has it");
        Definition { name, ..*definition }
    });
    FIXED
        .map(|(name, value, kind)| Definition { name, default: Some(value), kind })
        .into_iter()
        .chain(of_topics)
        .collect()
}
