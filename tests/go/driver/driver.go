// Package driver is the command line that the Go clients' drivers share.
// The commands are described in harness/driver.py.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
)

// Job is the argument of every command.
type Job struct {
	Bootstrap       string
	Topic           string
	Group           string
	Settings        map[string]string
	TransactionalID string `json:"transactional_id"`
	ReadCommitted   bool   `json:"read_committed"`
}

// Record is one record to write, or one that was read.
type Record struct {
	Event     string      `json:"event"`
	Partition int32       `json:"partition"`
	Offset    int64       `json:"offset"`
	Key       *string     `json:"key"`
	Value     *string     `json:"value"`
	Headers   [][2]string `json:"headers"`
}

// Round is one line of the produce command's input.
type Round struct {
	Records []Record
	Commit  bool
}

// Step is one line of the admin command's input.
type Step struct {
	Do, Name, Topic, Key, Value string
	Partitions                  int32
}

// Main runs the command that the arguments name.
func Main(produce, consume, admin func(Job)) {
	var job Job
	Check(json.Unmarshal([]byte(os.Args[2]), &job))
	map[string]func(Job){"produce": produce, "consume": consume, "admin": admin}[os.Args[1]](job)
}

// Check ends the program on an error.
func Check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// Must returns the value, or ends the program on an error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// EachLine handles each line of standard input as it arrives.
func EachLine[T any](handle func(T)) {
	for decoder := json.NewDecoder(os.Stdin); ; {
		var line T
		err := decoder.Decode(&line)
		if errors.Is(err, io.EOF) {
			return
		}
		Check(err)
		handle(line)
	}
}

// UntilEndOfInput is cancelled when standard input closes.
func UntilEndOfInput() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		Must(io.Copy(io.Discard, os.Stdin))
	}()
	return ctx
}

// Emit prints an event that has one field.
func Emit(event, field string, value any) {
	Check(json.NewEncoder(os.Stdout).Encode(map[string]any{"event": event, field: value}))
}

// EmitRecord prints a record that was read.
func EmitRecord(partition int32, offset int64, key, value []byte, headers [][2]string) {
	record := Record{"record", partition, offset, text(key), text(value), headers}
	Check(json.NewEncoder(os.Stdout).Encode(record))
}

// Bytes keeps null and empty apart.
func Bytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func text(bytes []byte) *string {
	if bytes == nil {
		return nil
	}
	text := string(bytes)
	return &text
}
