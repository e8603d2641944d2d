// Takes franz-go's schema registry client through a subject's life: registry BOOTSTRAP URL TOPIC.
// It fails unless every answer is as expected.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"stoa/tests/driver"
)

var ctx = context.Background()

func expect(what string, found, wanted any) {
	if !reflect.DeepEqual(found, wanted) {
		log.Panicf("%s: %v, and not %v", what, found, wanted)
	}
}

func record(fields string) sr.Schema {
	return sr.Schema{Schema: `{"type": "record", "name": "Order", "fields": [` + fields + `]}`}
}

// encode writes Avro, whose numbers and lengths are as those of Go's own varints.
func encode(id int, number int64, notes ...string) []byte {
	value := binary.AppendVarint(driver.Must(new(sr.ConfluentHeader).AppendEncode(nil, id, nil)), number)
	for _, note := range notes {
		value = append(binary.AppendVarint(value, int64(len(note))), note...)
	}
	return value
}

func main() {
	topic, subject := os.Args[3], os.Args[3]+"-value"
	registry := driver.Must(sr.NewClient(sr.URLs(os.Args[2])))
	client := driver.Must(kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics(topic)))
	defer client.Close()
	produce := func(value []byte) { driver.Check(client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr()) }

	first := driver.Must(registry.CreateSchema(ctx, subject, record(`{"name": "id", "type": "int"}`)))
	produce(encode(first.ID, 1))
	wider := record(`{"name": "id", "type": "long"}, {"name": "note", "type": "string", "default": "none"}`)
	checkBothWays(registry, subject, wider)
	second := driver.Must(registry.CreateSchema(ctx, subject, wider))
	produce(encode(second.ID, 1<<40, "new"))
	produce(encode(first.ID, 3))

	var hasNotes []bool
	for len(hasNotes) < 3 {
		for _, event := range client.PollFetches(ctx).Records() {
			id, _, err := new(sr.ConfluentHeader).DecodeID(event.Value)
			driver.Check(err)
			hasNotes = append(hasNotes, strings.Contains(driver.Must(registry.SchemaByID(ctx, id)).Schema, "note"))
		}
	}
	expect("the events' schemas", hasNotes, []bool{false, true, false})
	expect("the look-up", driver.Must(registry.LookupSchema(ctx, subject, wider)).Version, 2)
	expect("all schemas", len(driver.Must(registry.AllSchemas(ctx))), 2)
	expect("the mode", registry.Mode(ctx)[0].Mode, sr.ModeReadWrite)
	checkReferences(registry)
}

// checkBothWays takes a schema that reads the latest one's events, and whose own that one cannot read.
func checkBothWays(registry *sr.Client, subject string, wider sr.Schema) {
	set := func(level sr.CompatibilityLevel) {
		driver.Check(registry.SetCompatibility(ctx, sr.SetCompatibility{Level: level}, subject)[0].Err)
		expect("the level", registry.Compatibility(ctx, subject)[0].Level, level)
	}
	set(sr.CompatForward)
	_, err := registry.CreateSchema(ctx, subject, wider)
	var refusal *sr.ResponseError
	expect("the refusal", errors.As(err, &refusal) && strings.Contains(refusal.Message, "`id`"), true)
	set(sr.CompatBackwardTransitive)
	expect("the check", driver.Must(registry.CheckCompatibility(ctx, subject, -1, wider)).Is, true)
}

func checkReferences(registry *sr.Client) {
	money := sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Money { int64 cents = 1; }`}
	driver.Must(registry.CreateSchema(ctx, "money", money))
	bill := sr.Schema{
		Type:       sr.TypeProtobuf,
		Schema:     `syntax = "proto3"; import "money.proto"; message Bill { Money total = 1; }`,
		References: []sr.SchemaReference{{Name: "money.proto", Subject: "money", Version: 1}},
	}
	driver.Must(registry.CreateSchema(ctx, "bill", bill))
	expect("what refers to it", driver.Must(registry.SchemaReferences(ctx, "money", 1))[0].Schema, bill)
	for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
		expect("the deleted versions", driver.Must(registry.DeleteSubject(ctx, "bill", how)), []int{1})
	}
}
