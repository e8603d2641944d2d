import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The driver's consume command. */
final class Consume implements ConsumerRebalanceListener {
  private final Map<TopicPartition, Long> reportedEnds = new HashMap<>();

  private Consume() {}

  static void run(JsonNode job, Map<String, Object> settings) {
    settings.put("group.id", job.get("group").asText());
    settings.put("auto.offset.reset", "earliest");
    if (job.get("read_committed").asBoolean()) {
      settings.put("isolation.level", "read_committed");
    }
    Thread input = new Thread(Consume::awaitEndOfInput);
    input.setDaemon(true);
    input.start();

    var listener = new Consume();
    String topic = job.get("topic").asText();
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      if (topic.startsWith("^")) {
        consumer.subscribe(new SubscriptionPattern(topic), listener);
      } else {
        consumer.subscribe(List.of(topic), listener);
      }
      while (input.isAlive()) {
        consumer.poll(Duration.ofMillis(100)).forEach(Consume::report);
        if (job.get("report_end").asBoolean()) {
          listener.reportEnds(consumer);
        }
      }
    }
  }

  private static void awaitEndOfInput() {
    try {
      System.in.readAllBytes();
    } catch (IOException error) {
      error.printStackTrace();
    }
  }

  private static void report(ConsumerRecord<String, String> record) {
    List<List<String>> headers = new ArrayList<>();
    for (Header header : record.headers()) {
      headers.add(List.of(header.key(), new String(header.value(), StandardCharsets.UTF_8)));
    }
    Map<String, Object> event = new HashMap<>();
    event.put("event", "record");
    event.put("partition", record.partition());
    event.put("offset", record.offset());
    event.put("key", record.key());
    event.put("value", record.value());
    event.put("headers", headers);
    Driver.emit(event);
  }

  private void reportEnds(KafkaConsumer<?, ?> consumer) {
    for (TopicPartition partition : consumer.assignment()) {
      if (consumer.currentLag(partition).orElse(-1) == 0) {
        Long position = consumer.position(partition);
        if (!position.equals(reportedEnds.put(partition, position))) {
          Driver.emit(Map.of("event", "end", "partition", partition.partition(), "offset", position));
        }
      }
    }
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    emit("assigned", partitions);
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    emit("revoked", partitions);
  }

  private static void emit(String event, Collection<TopicPartition> partitions) {
    Driver.emit(Map.of("event", event, "partitions", partitions.stream().map(TopicPartition::partition).toList()));
  }
}
