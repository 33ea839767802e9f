import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;
import java.util.*;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.RESTUtil;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.rest.responses.*;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.JsonAutoDetect.Visibility;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.PropertyAccessor;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.PropertyNamingStrategies;

/**
 * Routes requests to Iceberg's own handlers, over its JDBC catalog. They parse, check and apply
 * every commit, and the database decides races.
 */
final class RestCatalog {
  private static final String PREFIX = "some/prefix";
  /** So small that every list has pages. */
  private static final String PAGE_SIZE = "2";

  private static final int MOST_OPEN = 4;

  private final ObjectMapper json = new ObjectMapper();
  private final LinkedHashMap<String, JdbcCatalog> open = new LinkedHashMap<>(16, 0.75f, true);
  /** The JDBC catalog commits one table at a time, so a commit to several runs alone. */
  private final ReadWriteLock turns = new ReentrantReadWriteLock();

  private final String database;
  private final String folder;

  RestCatalog(String database, String folder) {
    this.database = database;
    this.folder = folder;
    json.setVisibility(PropertyAccessor.FIELD, Visibility.ANY);
    json.setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE);
    json.disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    RESTSerializers.registerAll(json);
  }

  void answer(HttpExchange exchange) throws IOException {
    String[] parts = exchange.getRequestURI().getRawPath().split("/", 5);
    // Only the configuration is served without the prefix.
    String path = parts[4].startsWith(PREFIX) ? parts[4].substring(PREFIX.length() + 1) : "root/" + parts[4];
    Lock turn = path.equals("transactions/commit") ? turns.writeLock() : turns.readLock();
    int status;
    Object reply;
    turn.lock();
    try {
      reply = new Request(exchange, catalog(parts[2]), path.split("/")).carryOut();
      status = reply == null ? 204 : 200;
    } catch (Exception failure) {
      status = statusOf(failure);
      reply =
          ErrorResponse.builder()
              .responseCode(status)
              .withType(failure.getClass().getSimpleName())
              .withMessage(String.valueOf(failure.getMessage()))
              .build();
    } finally {
      turn.unlock();
    }
    Peer.reply(exchange, status, reply == null ? new byte[0] : json.writeValueAsBytes(reply));
  }

  private synchronized JdbcCatalog catalog(String name) {
    if (!open.containsKey(name)) {
      if (open.size() == MOST_OPEN) {
        open.remove(open.keySet().iterator().next()).close();
      }
      JdbcCatalog catalog = new JdbcCatalog();
      catalog.setConf(Peer.HADOOP);
      catalog.initialize(
          name,
          Map.of("uri", database, "warehouse", folder + "/" + name, "clients", "4", "jdbc.schema-version", "V1"));
      if (catalog.listNamespaces().isEmpty()) {
        catalog.createNamespace(Namespace.of("default"));
      }
      open.put(name, catalog);
    }
    return open.get(name);
  }

  private static int statusOf(Exception failure) {
    return switch (failure.getClass().getSimpleName()) {
      case "IllegalArgumentException", "ValidationException" -> 400;
      case "NoSuchTableException", "NoSuchViewException", "NoSuchNamespaceException" -> 404;
      case "UnsupportedOperationException" -> 406;
      case "CommitFailedException", "AlreadyExistsException", "NamespaceNotEmptyException" -> 409;
      default -> 500;
    };
  }

  private final class Request {
    private final HttpExchange exchange;
    private final JdbcCatalog catalog;
    private final String[] path;
    private final Map<String, String> query = new HashMap<>();

    Request(HttpExchange exchange, JdbcCatalog catalog, String[] path) {
      this.exchange = exchange;
      this.catalog = catalog;
      this.path = path;
      for (String pair : Objects.toString(exchange.getRequestURI().getRawQuery(), "").split("&")) {
        String[] sides = (pair + "=").split("=", 3);
        query.put(sides[0], sides[1]);
      }
    }

    /** The body of the reply, or null if it has none. */
    Object carryOut() throws IOException {
      String[] pattern = path.clone();
      for (int name = 1; path[0].equals("namespaces") && name < path.length; name += 2) {
        pattern[name] = "*";
      }
      String route = exchange.getRequestMethod().replace("HEAD", "GET") + " " + String.join("/", pattern);
      String page = query.getOrDefault("pageToken", "");
      switch (route) {
        case "DELETE namespaces/*" -> CatalogHandlers.dropNamespace(catalog, namespace());
        case "DELETE namespaces/*/views/*" -> CatalogHandlers.dropView(catalog, name());
        case "DELETE namespaces/*/tables/*" -> dropTable();
        case "POST tables/rename" -> CatalogHandlers.renameTable(catalog, body(RenameTableRequest.class));
        case "POST views/rename" -> CatalogHandlers.renameView(catalog, body(RenameTableRequest.class));
        case "POST transactions/commit" -> commitAll(body(CommitTransactionRequest.class).tableChanges());
        default -> {
          return switch (route) {
            case "GET root/config" -> ConfigResponse.builder()
                .withDefault("view-endpoints-supported", "true")
                .withOverride("prefix", PREFIX)
                .build();
            case "GET namespaces" -> CatalogHandlers.listNamespaces(catalog, parent(), page, PAGE_SIZE);
            case "POST namespaces" -> CatalogHandlers.createNamespace(catalog, body(CreateNamespaceRequest.class));
            case "GET namespaces/*" -> CatalogHandlers.loadNamespace(catalog, namespace());
            case "GET namespaces/*/tables" -> CatalogHandlers.listTables(catalog, namespace(), page, PAGE_SIZE);
            case "POST namespaces/*/tables" -> createTable(body(CreateTableRequest.class));
            case "POST namespaces/*/register" ->
                CatalogHandlers.registerTable(catalog, namespace(), body(RegisterTableRequest.class));
            case "GET namespaces/*/tables/*" -> CatalogHandlers.loadTable(catalog, name());
            case "POST namespaces/*/tables/*" ->
                CatalogHandlers.updateTable(catalog, name(), body(UpdateTableRequest.class));
            case "POST namespaces/*/tables/*/metrics" -> null;
            case "GET namespaces/*/views" -> CatalogHandlers.listViews(catalog, namespace(), page, PAGE_SIZE);
            case "POST namespaces/*/views" ->
                CatalogHandlers.createView(catalog, namespace(), body(CreateViewRequest.class));
            case "GET namespaces/*/views/*" -> CatalogHandlers.loadView(catalog, name());
            case "POST namespaces/*/views/*" ->
                CatalogHandlers.updateView(catalog, name(), body(UpdateTableRequest.class));
            default -> throw new UnsupportedOperationException(route);
          };
        }
      }
      return null;
    }

    private LoadTableResponse createTable(CreateTableRequest request) {
      return request.stageCreate()
          ? CatalogHandlers.stageTableCreate(catalog, namespace(), request)
          : CatalogHandlers.createTable(catalog, namespace(), request);
    }

    /** Like some servers, it purges unless it is told not to. */
    private void dropTable() {
      if ("false".equals(query.get("purgeRequested"))) {
        CatalogHandlers.dropTable(catalog, name());
      } else {
        CatalogHandlers.purgeTable(catalog, name());
      }
    }

    private void commitAll(List<UpdateTableRequest> changes) {
      for (UpdateTableRequest change : changes) {
        TableMetadata base = ((BaseTable) catalog.loadTable(change.identifier())).operations().current();
        change.requirements().forEach(requirement -> requirement.validate(base));
        TableMetadata.Builder trial = TableMetadata.buildFrom(base);
        change.updates().forEach(update -> update.applyTo(trial));
        trial.build();
      }
      changes.forEach(change -> CatalogHandlers.updateTable(catalog, change.identifier(), change));
    }

    private Namespace parent() {
      return query.containsKey("parent") ? RESTUtil.decodeNamespace(query.get("parent")) : Namespace.empty();
    }

    private Namespace namespace() {
      return RESTUtil.decodeNamespace(path[1]);
    }

    private TableIdentifier name() {
      return TableIdentifier.of(namespace(), RESTUtil.decodeString(path[3]));
    }

    private <T> T body(Class<T> type) throws IOException {
      return json.readValue(exchange.getRequestBody(), type);
    }
  }
}
