import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Spark with Iceberg's extensions. It starts with its first statement, and SET gives it catalogs. */
final class Spark {
  private static final SparkSession SESSION =
      SparkSession.builder()
          .master("local[1]")
          .config("spark.driver.host", "127.0.0.1")
          .config("spark.ui.enabled", false)
          .config("spark.hadoop.fs.file.impl", Peer.HADOOP.get("fs.file.impl"))
          .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
          .config("spark.sql.session.timeZone", "UTC")
          .config("spark.sql.shuffle.partitions", 1)
          .config("spark.sql.codegen.wholeStage", false)
          .getOrCreate();

  /** Each row as the text of a JSON object. */
  static List<String> run(String statement) {
    SparkSession.setActiveSession(SESSION);
    return SESSION.sql(statement).collectAsList().stream().map(Row::json).toList();
  }
}
