import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.spark.sql.SparkSession;

/** Runs each line of its input in Spark, and prints the seconds that it took. */
public class SparkShell {
  public static void main(String[] arguments) throws IOException {
    try (SparkSession spark = SparkSession.builder().getOrCreate()) {
      var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String statement; (statement = input.readLine()) != null; ) {
        long started = System.nanoTime();
        spark.sql(statement).collectAsList();
        System.out.println((System.nanoTime() - started) / 1e9);
      }
    }
  }
}
