// The driver of kafkajs. The commands are described in harness/driver.py.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

/**
 * @typedef {{bootstrap: string, topic: string, group: string, transactional_id?: string,
 *   settings: Record<string, string>}} Job
 * @typedef {{partition: number, key: string?, value: string?, headers: [string, string][]}} Written
 * @typedef {{do: string, name: string, topic: string, partitions: number, key: string, value: string}} Step
 */

/** @type {(event: string, fields: object) => void} */
const emit = (event, fields) => console.log(JSON.stringify({ event, ...fields }));

/** @type {(kafka: kafkajs.Kafka, job: Job) => Promise<void>} */
async function produce(kafka, { topic, transactional_id: transactionalId }) {
  const producer = kafka.producer(transactionalId ? { transactionalId, idempotent: true, maxInFlightRequests: 1 } : {});
  await producer.connect();
  for await (const line of createInterface({ input: process.stdin })) {
    /** @type {{records: Written[], commit: boolean}} */
    const { records, commit } = JSON.parse(line);
    const messages = records.map((record) => ({ ...record, headers: Object.fromEntries(record.headers) }));
    if (transactionalId) {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages });
      await (commit ? transaction.commit() : transaction.abort());
    } else {
      await producer.send({ topic, messages });
    }
    emit("produced", { count: messages.length });
  }
  await producer.disconnect();
}

/**
 * kafkajs reads committed records only by default.
 * @type {(kafka: kafkajs.Kafka, job: Job) => Promise<void>}
 */
async function consume(kafka, { topic, group }) {
  const consumer = kafka.consumer({ groupId: group });
  /** @type {number[]} */
  let held = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    emit("revoked", { partitions: held });
    held = payload.memberAssignment[topic] ?? [];
    emit("assigned", { partitions: held });
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) =>
      emit("record", {
        partition,
        offset: Number(message.offset),
        key: message.key?.toString() ?? null,
        value: message.value?.toString() ?? null,
        headers: Object.entries(message.headers ?? {}).map(([key, value]) => [key, String(value)]),
      }),
  });
  await once(process.stdin.resume(), "end");
  await consumer.disconnect();
}

/** @type {(kafka: kafkajs.Kafka) => Promise<void>} */
async function admin(kafka) {
  const client = kafka.admin();
  await client.connect();
  for await (const line of createInterface({ input: process.stdin })) {
    emit("done", { result: (await perform(client, JSON.parse(line))) ?? null });
  }
  await client.disconnect();
}

/** @type {(client: kafkajs.Admin, step: Step) => Promise<unknown>} */
async function perform(client, step) {
  const { name, key, value } = step;
  const resource = { type: kafkajs.ConfigResourceTypes.TOPIC, name };
  switch (step.do) {
    case "create_topic":
      return client.createTopics({ topics: [{ topic: name, numPartitions: step.partitions }] });
    case "delete_topic":
      return client.deleteTopics({ topics: [name] });
    case "list_topics":
      return client.listTopics();
    case "count_partitions":
      return (await client.fetchTopicMetadata({ topics: [name] })).topics[0].partitions.length;
    case "set_config":
      return client.alterConfigs({
        validateOnly: false,
        resources: [{ ...resource, configEntries: [{ name: key, value }] }],
      });
    case "get_config": {
      const resources = [{ ...resource, configNames: [key] }];
      const described = await client.describeConfigs({ includeSynonyms: false, resources });
      return described.resources[0].configEntries[0].configValue;
    }
    case "list_groups":
      return (await client.listGroups()).groups.map((group) => group.groupId);
    case "count_members":
      return (await client.describeGroups([name])).groups[0].members.length;
    case "group_offsets": {
      const [{ partitions }] = await client.fetchOffsets({ groupId: name, topics: [step.topic] });
      return Object.fromEntries(partitions.map(({ partition, offset }) => [partition, Number(offset)]));
    }
    case "delete_group":
      return client.deleteGroups([name]);
    default:
      throw new Error(`unknown step ${step.do}`);
  }
}

/** @type {Job} */
const job = JSON.parse(process.argv[3]);
/** @type {Record<string, typeof produce>} */
const commands = { produce, consume, admin };
const { "sasl.username": username, "sasl.password": password, "sasl.mechanism": mechanism } = job.settings;
const login = username && {
  ssl: { ca: readFileSync(job.settings["ssl.ca.location"]) },
  sasl: /** @type {kafkajs.SASLOptions} */ ({ mechanism: mechanism.toLowerCase(), username, password }),
};
const kafka = new kafkajs.Kafka({
  brokers: [job.bootstrap],
  // The default logger writes to standard output, which is the tests'.
  logCreator: () => (entry) => console.error(entry.log),
  ...login,
});
await commands[process.argv[2]](kafka, job);
