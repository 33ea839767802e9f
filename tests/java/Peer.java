import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * One JVM for all tests, on loopback. It takes a port, a JDBC URI, and a folder for new tables.
 *
 * <ul>
 *   <li>{@code /rest/NAME/v1/...} is a {@link RestCatalog} for each name.
 *   <li>{@code /spark} runs the statement in its body in {@link Spark}.
 *   <li>{@code /read} has {@link Tables} read the table whose metadata file its body names.
 *   <li>{@code /defaults} lists the {@link Tables#defaults} of such a table.
 *   <li>{@code /puffin} lists the {@link Puffins#blobs} of the file that its body names.
 * </ul>
 */
public class Peer {
  static final Configuration HADOOP = new Configuration();

  /** Hadoop's default leaves a checksum file beside each file. */
  public static class Disk extends RawLocalFileSystem {
    @Override
    public String getScheme() {
      return "file";
    }
  }

  public static void main(String[] arguments) throws IOException {
    HADOOP.set("fs.file.impl", Disk.class.getName());
    var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
    HttpServer server = HttpServer.create(address, 128);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/rest/", new RestCatalog(arguments[1], arguments[2])::answer);
    server.createContext("/spark", request -> answer(request, () -> Spark.run(body(request))));
    server.createContext("/read", request -> answer(request, () -> Tables.read(body(request))));
    server.createContext("/defaults", request -> answer(request, () -> Tables.defaults(body(request))));
    server.createContext("/puffin", request -> answer(request, () -> Puffins.blobs(body(request))));
    server.start();
  }

  private static void answer(HttpExchange request, Callable<Object> work) throws IOException {
    try {
      reply(request, 200, new ObjectMapper().writeValueAsBytes(work.call()));
    } catch (Throwable failure) {
      StringBuilder causes = new StringBuilder();
      for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
        causes.append(cause).append('\n');
      }
      reply(request, 400, causes.toString().getBytes(StandardCharsets.UTF_8));
    }
  }

  private static String body(HttpExchange request) throws IOException {
    return new String(request.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
  }

  static void reply(HttpExchange request, int status, byte[] body) throws IOException {
    try (request) {
      boolean isEmpty = body.length == 0 || request.getRequestMethod().equals("HEAD");
      request.getResponseHeaders().add("Content-Type", "application/json");
      request.sendResponseHeaders(status, isEmpty ? -1 : body.length);
      if (!isEmpty) {
        request.getResponseBody().write(body);
      }
    }
  }
}
