use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
};
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, MetadataRequest};

use crate::harness::Server;
use crate::raw::{Raw, batch, text, topic};

fn creatable(partitions: i32) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(topic())
        .with_num_partitions(partitions)
        .with_replication_factor(3)
}

#[test]
fn each_fault_in_a_new_topic_has_its_code_and_its_advice() {
    let server = Server::start();
    let mut client = Raw::connect(&server.brokers[0]);
    let short_retention =
        CreatableTopicConfig::default().with_name(text("retention.ms")).with_value(Some(text("1")));
    let cases = [
        (creatable(20_001), 37, "1 to 20000"),
        (creatable(-1), 37, "num.partitions"),
        (creatable(1).with_replication_factor(0), 38, "positive"),
        (creatable(1).with_configs(vec![short_retention]), 40, "min.retention.ms"),
        (creatable(20_000), 0, ""),
        (creatable(1), 36, "exists"),
    ];
    for (topic, code, advice) in cases {
        let answer = client
            .call(7, &CreateTopicsRequest::default().with_topics(vec![topic]))
            .topics
            .remove(0);
        assert!(
            answer.error_code == code
                && answer.error_message.clone().unwrap_or_default().contains(advice),
            "{answer:?}"
        );
    }
    let more = CreatePartitionsRequest::default().with_topics(vec![
        CreatePartitionsTopic::default()
            .with_name(topic())
            .with_count(20_001)
            .with_assignments(None),
    ]);
    assert!(
        client.call(3, &more).results[0]
            .error_message
            .as_ref()
            .unwrap()
            .contains("create.partitions.enable")
    );
}

#[test]
fn a_topic_made_again_is_a_new_one_and_only_a_setting_makes_one_on_demand() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let named = MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic()))]));
    let first_id = client.call(12, &named).topics[0].topic_id;
    client.produce(0, &batch("old"));
    assert_eq!(
        client.call(5, &DeleteTopicsRequest::default().with_topic_names(vec![topic()])).responses
            [0]
        .error_code,
        0
    );
    assert_eq!(
        (client.call(12, &named).topics[0].error_code, client.produce(0, &batch("v"))),
        (3, (3, -1))
    );

    server.run("view set default auto.create.topics.enable=true num.partitions=2");
    let made = client.call(12, &named).topics.remove(0);
    assert_eq!(
        (made.partitions.len(), made.topic_id == first_id, client.produce(0, &batch("new"))),
        (2, false, (0, 0))
    );
}

#[test]
fn settings_of_topics_and_of_the_view_change_live_and_outlast_a_crash() {
    let mut server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let changes = [
        (2, "t", "cleanup.policy", 2, "compact", "delete,compact"),
        (4, "", "max.groups", 0, "5", "5"),
    ];
    for (kind, name, setting, operation, value, _) in changes {
        let config = AlterableConfig::default()
            .with_name(text(setting))
            .with_config_operation(operation)
            .with_value(Some(text(value)));
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configs(vec![config]);
        assert_eq!(
            client
                .call(1, &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]))
                .responses[0]
                .error_code,
            0
        );
    }
    server.crash();
    for (kind, name, setting, .., expected) in changes {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configuration_keys(Some(vec![text(setting)]));
        let answer = Raw::connect(&server.brokers[0])
            .call(4, &DescribeConfigsRequest::default().with_resources(vec![resource]));
        assert_eq!(answer.results[0].configs[0].value.as_deref(), Some(expected));
    }
}
