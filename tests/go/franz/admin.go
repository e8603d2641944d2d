package main

import (
	"context"
	"log"

	"github.com/twmb/franz-go/pkg/kadm"

	"stoa/tests/driver"
)

func admin(job driver.Job) {
	driver.EachLine(func(step driver.Step) {
		// A client for each step, because one caches metadata for seconds.
		client := kadm.NewClient(connect(job))
		defer client.Close()
		driver.Emit("done", "result", perform(context.Background(), client, step))
	})
}

func perform(ctx context.Context, client *kadm.Client, step driver.Step) any {
	name := step.Name
	switch step.Do {
	case "create_topic":
		driver.Must(client.CreateTopic(ctx, step.Partitions, 1, nil, name))
	case "delete_topic":
		driver.Must(client.DeleteTopic(ctx, name))
	case "list_topics":
		return driver.Must(client.ListTopics(ctx)).Names()
	case "count_partitions":
		return len(driver.Must(client.ListTopics(ctx, name))[name].Partitions)
	case "set_config":
		change := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: step.Key, Value: &step.Value}}
		driver.Check(driver.Must(client.AlterTopicConfigs(ctx, change, name))[0].Err)
	case "get_config":
		for _, config := range driver.Must(client.DescribeTopicConfigs(ctx, name))[0].Configs {
			if config.Key == step.Key {
				return config.Value
			}
		}
	case "list_groups":
		return driver.Must(client.ListGroups(ctx)).Groups()
	case "count_members":
		group := driver.Must(client.DescribeGroups(ctx, name))[name]
		driver.Check(group.Err)
		return len(group.Members)
	case "group_offsets":
		offsets := map[int32]int64{}
		for partition, committed := range driver.Must(client.FetchOffsets(ctx, name))[step.Topic] {
			offsets[partition] = committed.At
		}
		return offsets
	case "delete_group":
		driver.Must(client.DeleteGroup(ctx, name))
	default:
		log.Panicf("unknown step %q", step.Do)
	}
	return nil
}
