import com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonValue;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.DeserializationContext;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.module.SimpleModule;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.message.RequestHeaderData;
import org.apache.kafka.common.message.ResponseHeaderData;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.ObjectSerializationCache;
import org.apache.kafka.common.record.internal.BaseRecords;
import org.apache.kafka.common.record.internal.MemoryRecords;

/**
 * Turns JSON into requests and responses into JSON with Kafka's own message classes, a line for a line.
 * Unlike Kafka's request builders, those classes will encode a request that makes no sense.
 */
public final class Codec {
  @JsonIgnoreProperties({"next", "prev", "_unknownTaggedFields"})
  private interface WithoutBookkeeping {}

  private interface AsText {
    @JsonCreator
    static Uuid fromString(String text) {
      return Uuid.fromString(text);
    }

    @JsonValue
    @Override
    String toString();
  }

  private interface AsBytes {
    @JsonValue
    ByteBuffer buffer();
  }

  private static final class RecordsReader extends JsonDeserializer<BaseRecords> {
    @Override
    public BaseRecords deserialize(JsonParser parser, DeserializationContext context) throws IOException {
      return MemoryRecords.readableRecords(ByteBuffer.wrap(parser.getBinaryValue()));
    }
  }

  private static final ObjectMapper JSON =
      new ObjectMapper()
          .setVisibility(PropertyAccessor.ALL, Visibility.NONE)
          .setVisibility(PropertyAccessor.FIELD, Visibility.ANY)
          .addMixIn(Message.class, WithoutBookkeeping.class)
          .addMixIn(Uuid.class, AsText.class)
          .addMixIn(MemoryRecords.class, AsBytes.class)
          .registerModule(new SimpleModule().addDeserializer(BaseRecords.class, new RecordsReader()));

  private Codec() {}

  public static void main(String[] arguments) throws Exception {
    print(Arrays.stream(Errors.values()).collect(Collectors.toMap(Errors::code, Errors::name)));
    Driver.eachLine(
        line -> {
          try {
            print(Map.of("result", convert(line)));
          } catch (IOException | RuntimeException error) {
            print(Map.of("failure", error.toString()));
          }
        });
  }

  private static void print(Object value) throws IOException {
    System.out.println(JSON.writeValueAsString(value));
  }

  private static Object convert(JsonNode line) throws IOException {
    String name = line.get("api").asText();
    ApiMessageType api = Arrays.stream(ApiMessageType.values()).filter(a -> a.name.equals(name)).findAny().get();
    short version = line.get("version").shortValue();
    int correlationId = line.get("correlation_id").asInt();
    return line.has("request")
        ? encode(api, version, correlationId, line.get("request"))
        : decode(api, version, correlationId, ByteBuffer.wrap(line.get("response").binaryValue()));
  }

  private static byte[] encode(ApiMessageType api, short version, int correlationId, JsonNode json)
      throws IOException {
    var header = new RequestHeaderData().setRequestApiKey(api.apiKey()).setRequestApiVersion(version);
    header.setCorrelationId(correlationId).setClientId("differential");
    short headerVersion = api.requestHeaderVersion(version);
    ApiMessage body = JSON.treeToValue(json, api.newRequest().getClass());
    var sizes = new ObjectSerializationCache();
    var buffer = ByteBuffer.allocate(header.size(sizes, headerVersion) + body.size(sizes, version));
    header.write(new ByteBufferAccessor(buffer), sizes, headerVersion);
    body.write(new ByteBufferAccessor(buffer), sizes, version);
    return buffer.array();
  }

  private static ApiMessage decode(ApiMessageType api, short version, int correlationId, ByteBuffer frame)
      throws IOException {
    var header = new ResponseHeaderData(new ByteBufferAccessor(frame), api.responseHeaderVersion(version));
    if (header.correlationId() != correlationId) {
      throw new IOException("the answer to request " + header.correlationId() + ", not " + correlationId);
    }
    ApiMessage body = api.newResponse();
    body.read(new ByteBufferAccessor(frame), version);
    if (frame.hasRemaining()) {
      throw new IOException(frame.remaining() + " bytes after the response");
    }
    return body;
  }
}
