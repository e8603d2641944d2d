import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * A Kafka Streams application that counts values, exactly once, and writes every new count.
 * Arguments: BOOTSTRAP APPLICATION_ID INPUT OUTPUT STATE_DIRECTORY. It stops when its input closes.
 */
public final class WordCount implements StateRestoreListener {
  private WordCount() {}

  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[1]);
    settings.put("state.dir", arguments[4]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    // Without a cache no count is merged into the next, so a test can check each one.
    settings.put("statestore.cache.max.bytes", 0);
    // A successor need not wait for the session of the process that was killed.
    settings.put("group.instance.id", "only");

    var builder = new StreamsBuilder();
    builder
        .<String, String>stream(arguments[2])
        .groupBy((key, word) -> word)
        .count(Materialized.as("counts"))
        .toStream()
        .mapValues(count -> count.toString())
        .to(arguments[3]);

    try (var streams = new KafkaStreams(builder.build(), settings)) {
      streams.setGlobalStateRestoreListener(new WordCount());
      streams.setStateListener(
          (state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
              Runtime.getRuntime().halt(1);
            }
          });
      streams.start();
      System.in.readAllBytes();
    }
  }

  @Override
  public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

  @Override
  public void onBatchRestored(TopicPartition partition, String store, long end, long count) {}

  @Override
  public void onRestoreEnd(TopicPartition partition, String store, long count) {
    Driver.emit(Map.of("event", "restored", "count", count));
  }
}
