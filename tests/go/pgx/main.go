// Uses pgx, and prints what it gives. Arguments: URL, and an empty table like `things`.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, table := context.Background(), os.Args[2]
	connection := must(pgx.Connect(ctx, os.Args[1]))
	must(0, connection.Ping(ctx))
	read := func(query string, arguments ...any) (names []string, all [][]any) {
		rows := must(connection.Query(ctx, query, arguments...))
		for _, field := range rows.FieldDescriptions() {
			names = append(names, field.Name)
			fmt.Println(field.Name, field.DataTypeOID, field.TypeModifier, field.Format)
		}
		for rows.Next() {
			all = append(all, must(rows.Values()))
			fmt.Printf("%v\n", all[len(all)-1])
		}
		must(0, rows.Err())
		return names, all
	}

	names, things := read("SELECT * FROM things WHERE id > $1 ORDER BY id", 0)
	fmt.Println(must(connection.CopyFrom(ctx, strings.Split(table, "."), names, pgx.CopyFromRows(things))))

	transaction, batch := must(connection.Begin(ctx)), &pgx.Batch{}
	for id := 10; id < 13; id++ {
		insert := "INSERT INTO " + table + " (id, seen, tags, buyer) VALUES ($1, $2, $3, $4)"
		batch.Queue(insert, id, time.Unix(1800000000, 1000), []string{"a", "b c"}, map[string]any{"n": id, "city": "Oslo"})
	}
	must(0, transaction.SendBatch(ctx, batch).Close())
	fmt.Println(must(transaction.Exec(ctx, "DELETE FROM "+table+" WHERE id = ANY($1)", []int{4, 12})))
	must(0, transaction.Commit(ctx))
	read("SELECT * FROM " + table + " ORDER BY id")

	var failure *pgconn.PgError
	if _, err := connection.Exec(ctx, "SELECT * FROM missing"); errors.As(err, &failure) {
		fmt.Println(failure.Code)
	}
}
