import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.config.ConfigResource;

/** The driver's admin command. */
final class Administer {
  private Administer() {}

  static void run(Map<String, Object> settings) throws Exception {
    try (Admin admin = Admin.create(settings)) {
      Driver.eachLine(step -> Driver.emit(Map.of("event", "done", "result", perform(admin, step))));
    }
  }

  private static Object perform(Admin admin, JsonNode step) throws InterruptedException, ExecutionException {
    String name = step.get("name").asText();
    var resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
    switch (step.get("do").asText()) {
      case "create_topic" -> {
        var topic = new NewTopic(name, step.get("partitions").asInt(), (short) 1);
        admin.createTopics(List.of(topic)).all().get();
      }
      case "delete_topic" -> admin.deleteTopics(List.of(name)).all().get();
      case "list_topics" -> {
        return admin.listTopics().names().get();
      }
      case "count_partitions" -> {
        return admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().size();
      }
      case "set_config" -> {
        var entry = new ConfigEntry(step.get("key").asText(), step.get("value").asText());
        var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
      }
      case "get_config" -> {
        return admin.describeConfigs(List.of(resource)).all().get().get(resource).get(step.get("key").asText()).value();
      }
      case "list_groups" -> {
        return admin.listGroups().all().get().stream().map(GroupListing::groupId).toList();
      }
      case "count_members" -> {
        return admin.describeConsumerGroups(List.of(name)).all().get().get(name).members().size();
      }
      case "group_offsets" -> {
        Map<Integer, Long> offsets = new TreeMap<>();
        var committed = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get();
        committed.forEach((partition, offset) -> offsets.put(partition.partition(), offset.offset()));
        return offsets;
      }
      case "delete_group" -> admin.deleteConsumerGroups(List.of(name)).all().get();
      default -> throw new IllegalArgumentException("unknown step " + step);
    }
    return true;
  }
}
