// The driver of franz-go.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"stoa/tests/driver"
)

func main() { driver.Main(produce, consume, admin) }

func connect(job driver.Job, options ...kgo.Opt) *kgo.Client {
	if user := job.Settings["sasl.username"]; user != "" {
		password, roots := job.Settings["sasl.password"], x509.NewCertPool()
		roots.AppendCertsFromPEM(driver.Must(os.ReadFile(job.Settings["ssl.ca.location"])))
		mechanisms := map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
			"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
			"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		}
		login := kgo.SASL(mechanisms[job.Settings["sasl.mechanism"]])
		options = append(options, login, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	return driver.Must(kgo.NewClient(append(options, kgo.SeedBrokers(job.Bootstrap))...))
}

func produce(job driver.Job) {
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}
	transactional := job.TransactionalID != ""
	if transactional {
		options = append(options, kgo.TransactionalID(job.TransactionalID))
	}
	client := connect(job, options...)
	defer client.Close()
	driver.EachLine(func(round driver.Round) {
		var records []*kgo.Record
		for _, each := range round.Records {
			record := kgo.KeySliceRecord(driver.Bytes(each.Key), driver.Bytes(each.Value))
			record.Topic, record.Partition = job.Topic, each.Partition
			for _, header := range each.Headers {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
			}
			records = append(records, record)
		}
		if transactional {
			driver.Check(client.BeginTransaction())
		}
		driver.Check(client.ProduceSync(context.Background(), records...).FirstErr())
		if transactional {
			driver.Check(client.EndTransaction(context.Background(), kgo.TransactionEndTry(round.Commit)))
		}
		driver.Emit("produced", "count", len(records))
	})
}

func consume(job driver.Job) {
	reporter := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			driver.Emit(event, "partitions", changed[job.Topic])
		}
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(job.Group),
		kgo.ConsumeTopics(job.Topic),
		kgo.OnPartitionsAssigned(reporter("assigned")),
		kgo.OnPartitionsLost(reporter("revoked")),
		// Setting this callback replaces the default one, which commits.
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
			if err := client.CommitUncommittedOffsets(ctx); err != nil {
				log.Print(err)
			}
			reporter("revoked")(ctx, client, revoked)
		}),
	}
	if job.ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := connect(job, options...)
	defer client.Close()
	for ctx := driver.UntilEndOfInput(); ; {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) {
			// The client rejoins by itself after a session that ended with an error.
			if _, ended := errors.AsType[*kgo.ErrGroupSession](err); !ended {
				log.Panic(err)
			}
			log.Print(err)
		})
		fetches.EachRecord(func(record *kgo.Record) {
			headers := [][2]string{}
			for _, header := range record.Headers {
				headers = append(headers, [2]string{header.Key, string(header.Value)})
			}
			driver.EmitRecord(record.Partition, record.Offset, record.Key, record.Value, headers)
		})
	}
}
