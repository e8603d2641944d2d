import com.fasterxml.jackson.databind.JsonNode;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/** The driver's produce command. */
final class Produce {
  private Produce() {}

  static void run(JsonNode job, Map<String, Object> settings) throws Exception {
    String topic = job.get("topic").asText();
    boolean transactional = job.has("transactional_id");
    if (transactional) {
      settings.put("transactional.id", job.get("transactional_id").asText());
    }
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      if (transactional) {
        producer.initTransactions();
      }
      Driver.eachLine(round -> {
        if (transactional) {
          producer.beginTransaction();
        }
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        round.get("records").forEach(record -> sent.add(producer.send(record(topic, record))));
        for (Future<RecordMetadata> acknowledgement : sent) {
          acknowledgement.get();
        }
        if (transactional && round.get("commit").asBoolean()) {
          producer.commitTransaction();
        } else if (transactional) {
          producer.abortTransaction();
        }
        Driver.emit(Map.of("event", "produced", "count", sent.size()));
      });
    }
  }

  private static ProducerRecord<String, String> record(String topic, JsonNode json) {
    var record =
        new ProducerRecord<>(
            topic, json.get("partition").asInt(), json.get("key").textValue(), json.get("value").textValue());
    for (JsonNode header : json.get("headers")) {
      record.headers().add(header.get(0).asText(), header.get(1).asText().getBytes(StandardCharsets.UTF_8));
    }
    return record;
  }
}
