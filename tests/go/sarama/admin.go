package main

import (
	"log"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"stoa/tests/driver"
)

func admin(job driver.Job) {
	client := driver.Must(sarama.NewClusterAdmin([]string{job.Bootstrap}, sarama.NewConfig()))
	driver.EachLine(func(step driver.Step) { driver.Emit("done", "result", perform(client, step)) })
	driver.Check(client.Close())
}

func perform(client sarama.ClusterAdmin, step driver.Step) any {
	name := step.Name
	switch step.Do {
	case "create_topic":
		detail := sarama.TopicDetail{NumPartitions: step.Partitions, ReplicationFactor: 1}
		driver.Check(client.CreateTopic(name, &detail, false))
	case "delete_topic":
		driver.Check(client.DeleteTopic(name))
	case "list_topics":
		return slices.AppendSeq([]string{}, maps.Keys(driver.Must(client.ListTopics())))
	case "count_partitions":
		return len(driver.Must(client.DescribeTopics([]string{name}))[0].Partitions)
	case "set_config":
		change := map[string]sarama.IncrementalAlterConfigsEntry{
			step.Key: {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &step.Value},
		}
		driver.Check(client.IncrementalAlterConfig(sarama.TopicResource, name, change, false))
	case "get_config":
		resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: name, ConfigNames: []string{step.Key}}
		return driver.Must(client.DescribeConfig(resource))[0].Value
	case "list_groups":
		return slices.AppendSeq([]string{}, maps.Keys(driver.Must(client.ListConsumerGroups())))
	case "count_members":
		return len(driver.Must(client.DescribeConsumerGroups([]string{name}))[0].Members)
	case "group_offsets":
		offsets := map[int32]int64{}
		for partition, committed := range driver.Must(client.ListConsumerGroupOffsets(name, nil)).Blocks[step.Topic] {
			offsets[partition] = committed.Offset
		}
		return offsets
	case "delete_group":
		driver.Check(client.DeleteConsumerGroup(name))
	default:
		log.Panicf("unknown step %q", step.Do)
	}
	return nil
}
