// Uses node-postgres, and prints what it gives. Arguments: URL, and an empty table like `things`.
import pg from "pg";

const [url, table] = process.argv.slice(2);
const client = new pg.Client(url);
await client.connect();

/**
 * @param {string} text
 * @param {unknown[]} [values]
 */
async function print(text, values) {
  const { command, rowCount, fields, rows } = await client.query(text, values);
  console.log(command, rowCount, fields.map((field) => `${field.name}:${field.dataTypeID}`).join());
  for (const row of rows) console.log(JSON.stringify(row));
}

await print("SELECT 1");
await print("SELECT * FROM things WHERE id > $1 ORDER BY id LIMIT $2", [0, 10]);
await print(`INSERT INTO ${table} (id, flag, label, raw, seen, tags, buyer, wide) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, [
  1,
  true,
  "it's é",
  Buffer.from([0, 92, 255]),
  new Date(1800000000123),
  ["a", null, 'b "c"'],
  { n: 1, city: "Oslo" },
  null,
]);
await print(`UPDATE ${table} SET id = id + $1 WHERE seen < $2`, [1, new Date(1900000000000)]);
await print(`SELECT * FROM ${table} WHERE id = ANY($1)`, [[2, 3]]);
await print("SELECT * FROM missing").catch((error) => console.log(error.code));
await client.end();
