import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** The Java client's driver. The commands are described in harness/driver.py. */
public final class Driver {
  private static final ObjectMapper JSON = new ObjectMapper();

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    JsonNode job = JSON.readTree(arguments[1]);
    Map<String, Object> settings = new HashMap<>();
    settings.put("bootstrap.servers", job.get("bootstrap").asText());
    job.path("settings").properties().forEach(s -> settings.put(s.getKey(), s.getValue().asText()));
    switch (arguments[0]) {
      case "produce" -> Produce.run(job, settings);
      case "consume" -> Consume.run(job, settings);
      case "admin" -> Administer.run(settings);
      default -> throw new IllegalArgumentException("unknown command " + arguments[0]);
    }
  }

  static void emit(Map<String, ?> event) {
    System.out.println(JSON.valueToTree(event).toString());
  }

  interface LineHandler {
    void handle(JsonNode line) throws Exception;
  }

  /** Handles each line of standard input as it arrives. */
  static void eachLine(LineHandler handler) throws Exception {
    var reader = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = reader.readLine(); line != null; line = reader.readLine()) {
      handler.handle(JSON.readTree(line));
    }
  }
}
