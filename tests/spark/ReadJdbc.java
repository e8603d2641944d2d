import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Prints a table's schema and rows as Spark's JDBC source gives them, and then a query's. Argument: URL. */
public final class ReadJdbc {
  private ReadJdbc() {}

  public static void main(String[] arguments) {
    SparkSession spark =
        SparkSession.builder()
            .master("local[2]")
            .config("spark.ui.enabled", false)
            .config("spark.driver.host", "127.0.0.1")
            .getOrCreate();
    Dataset<Row> things =
        spark.read().format("jdbc").option("url", arguments[0]).option("dbtable", "things")
            .option("partitionColumn", "id").option("lowerBound", 1).option("upperBound", 4)
            .option("numPartitions", 2).load();
    things.printSchema();
    things.orderBy("id").toJSON().collectAsList().forEach(System.out::println);
    things.where("label LIKE 'pl%' AND seen > '2026-01-01'").select("id").toJSON().collectAsList()
        .forEach(System.out::println);
    spark.read().format("jdbc").option("url", arguments[0])
        .option("query", "SELECT count(*), max(seen) FROM things").load().toJSON().collectAsList()
        .forEach(System.out::println);
    spark.stop();
  }
}
