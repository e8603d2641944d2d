// The driver of sarama.
package main

import (
	"log"
	"os"
	"time"

	"github.com/IBM/sarama"

	"stoa/tests/driver"
)

func main() {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
	driver.Main(produce, consume, admin)
}

func produce(job driver.Job) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	transactional := job.TransactionalID != ""
	if transactional {
		config.Producer.Transaction.ID = job.TransactionalID
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	}
	producer := driver.Must(sarama.NewSyncProducer([]string{job.Bootstrap}, config))
	driver.EachLine(func(round driver.Round) {
		var messages []*sarama.ProducerMessage
		for _, record := range round.Records {
			messages = append(messages, message(job.Topic, record))
		}
		if transactional {
			driver.Check(producer.BeginTxn())
		}
		driver.Check(producer.SendMessages(messages))
		if transactional && round.Commit {
			driver.Check(producer.CommitTxn())
		} else if transactional {
			driver.Check(producer.AbortTxn())
		}
		driver.Emit("produced", "count", len(messages))
	})
	driver.Check(producer.Close())
}

func message(topic string, record driver.Record) *sarama.ProducerMessage {
	message := &sarama.ProducerMessage{
		Topic:     topic,
		Partition: record.Partition,
		Key:       sarama.ByteEncoder(driver.Bytes(record.Key)),
		Value:     sarama.ByteEncoder(driver.Bytes(record.Value)),
	}
	for _, header := range record.Headers {
		message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(header[0]), Value: []byte(header[1])})
	}
	return message
}

func consume(job driver.Job) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if job.ReadCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group := driver.Must(sarama.NewConsumerGroup([]string{job.Bootstrap}, job.Group, config))
	for ctx := driver.UntilEndOfInput(); ctx.Err() == nil; {
		// Consume returns at each rebalance, and while the broker is away.
		if err := group.Consume(ctx, []string{job.Topic}, reporter{job.Topic}); err != nil {
			log.Print(err)
			time.Sleep(250 * time.Millisecond)
		}
	}
	driver.Check(group.Close())
}

type reporter struct{ topic string }

func (r reporter) Setup(session sarama.ConsumerGroupSession) error {
	driver.Emit("assigned", "partitions", session.Claims()[r.topic])
	return nil
}

func (r reporter) Cleanup(session sarama.ConsumerGroupSession) error {
	driver.Emit("revoked", "partitions", session.Claims()[r.topic])
	return nil
}

func (reporter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		headers := [][2]string{}
		for _, header := range message.Headers {
			headers = append(headers, [2]string{string(header.Key), string(header.Value)})
		}
		session.MarkMessage(message, "")
		driver.EmitRecord(message.Partition, message.Offset, message.Key, message.Value, headers)
	}
	return nil
}
