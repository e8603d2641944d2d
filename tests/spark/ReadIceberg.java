import org.apache.spark.sql.SparkSession;

/** Writes each query's result as Parquet, with two executors. Arguments: the catalog's URL, a login, a directory, and the queries. */
public final class ReadIceberg {
  private ReadIceberg() {}

  public static void main(String[] arguments) {
    SparkSession spark =
        SparkSession.builder()
            .master("local-cluster[2,1,1024]")
            .config("spark.ui.enabled", false)
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
            .config("spark.sql.catalog.stoa", "org.apache.iceberg.spark.SparkCatalog")
            .config("spark.sql.catalog.stoa.type", "rest")
            .config("spark.sql.catalog.stoa.uri", arguments[0])
            .config("spark.sql.catalog.stoa.credential", arguments[1] + ":" + arguments[2])
            .getOrCreate();
    for (int number = 0; number + 4 < arguments.length; number++) {
      spark.sql(arguments[number + 4]).write().parquet(arguments[3] + "/" + number);
    }
    spark.stop();
  }
}
