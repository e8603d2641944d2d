import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A connector that writes the numbers from 1 to `limit` to `topic`, and resumes from its stored offset. */
public final class CounterSource extends SourceConnector {
  private Map<String, String> settings;

  public static final class Counter extends SourceTask {
    private static final Map<String, String> SOURCE = Map.of("source", "counter");
    private String topic;
    private long limit;
    private long count;

    @Override
    public void start(Map<String, String> settings) {
      topic = settings.get("topic");
      limit = Long.parseLong(settings.get("limit"));
      Map<String, Object> stored = context.offsetStorageReader().offset(SOURCE);
      count = stored == null ? 0 : (Long) stored.get("count");
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
      if (count == limit) {
        Thread.sleep(100);
        return List.of();
      }
      count++;
      return List.of(new SourceRecord(SOURCE, Map.of("count", count), topic, Schema.INT64_SCHEMA, count));
    }

    @Override
    public void stop() {}

    @Override
    public String version() {
      return "1";
    }
  }

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public Class<? extends Task> taskClass() {
    return Counter.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int maxTasks) {
    return List.of(settings);
  }

  @Override
  public void stop() {}

  @Override
  public ConfigDef config() {
    return new ConfigDef();
  }

  @Override
  public String version() {
    return "1";
  }
}
