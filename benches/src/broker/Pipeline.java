import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeoutException;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.streaming.StreamingQuery;

/**
 * A Spark Structured Streaming job that writes a topic's JSON as typed Parquet.
 *
 * <p>Its arguments are the broker, the topic, the columns, a directory and a port. A connection to
 * that port sends one line and gets one back: "drain" waits until every event is in Parquet, and
 * "count" counts the rows there.
 */
public final class Pipeline {
  private Pipeline() {}

  public static void main(String[] arguments) throws IOException, TimeoutException {
    String columns = arguments[2].replace("VARCHAR", "STRING").replace("TIMESTAMP", "BIGINT");
    String table = arguments[3] + "/table";
    SparkSession spark =
        SparkSession.builder()
            .master("local[1]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.ui.enabled", false)
            .config("spark.log.level", "ERROR")
            .config("spark.local.dir", arguments[3] + "/scratch")
            .config("spark.sql.warehouse.dir", arguments[3] + "/warehouse")
            .config("spark.sql.shuffle.partitions", 1)
            .getOrCreate();
    StreamingQuery job =
        spark
            .readStream()
            .format("kafka")
            .option("kafka.bootstrap.servers", arguments[0])
            .option("subscribe", arguments[1])
            .option("startingOffsets", "earliest")
            .load()
            .selectExpr("from_json(CAST(value AS STRING), '" + columns + "') AS event")
            .selectExpr("event.*")
            .withColumn("occurred_at", functions.expr("timestamp_millis(occurred_at)"))
            .writeStream()
            .format("parquet")
            .option("checkpointLocation", arguments[3] + "/checkpoint")
            .start(table);
    int port = Integer.parseInt(arguments[4]);
    try (ServerSocket server = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
      while (true) {
        try (Socket client = server.accept()) {
          var input = new InputStreamReader(client.getInputStream(), StandardCharsets.UTF_8);
          long answer = 0;
          if ("count".equals(new BufferedReader(input).readLine())) {
            answer = spark.read().parquet(table).count();
          } else {
            job.processAllAvailable();
          }
          client.getOutputStream().write((answer + "\n").getBytes(StandardCharsets.UTF_8));
        }
      }
    }
  }
}
