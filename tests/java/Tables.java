import java.nio.ByteBuffer;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.*;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.shaded.org.apache.parquet.ParquetReadOptions;
import org.apache.iceberg.shaded.org.apache.parquet.hadoop.ColumnIndexValidator;
import org.apache.iceberg.shaded.org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.iceberg.shaded.org.apache.parquet.hadoop.util.HadoopInputFile;

/** Reads a table with Iceberg for Java, and has parquet-java check its files. */
final class Tables {
  /** Its rows, and what is wrong with the checksums and the page index of each data file. */
  static Map<String, Object> read(String metadata) throws Exception {
    Table table = load(metadata);
    Map<String, List<String>> faults = new HashMap<>();
    for (FileScanTask task : table.newScan().planFiles()) {
      faults.put(task.file().location(), faults(task.file().location()));
    }
    List<Object> rows = new ArrayList<>();
    try (var records = IcebergGenerics.read(table).project(table.schema()).build()) {
      // The columns that delete files need come after the table's.
      int columns = table.schema().columns().size();
      records.forEach(record -> rows.add(((List<?>) plain(record)).subList(0, columns)));
    }
    return Map.of("faults", faults, "rows", rows);
  }

  /** The initial default and the write default of each column. Dates and times are numbers. */
  static Map<String, Object> defaults(String metadata) {
    Map<String, Object> defaults = new HashMap<>();
    for (var column : load(metadata).schema().columns()) {
      defaults.put(column.name(), plain(Arrays.asList(column.initialDefault(), column.writeDefault())));
    }
    return defaults;
  }

  private static Table load(String metadata) {
    return new BaseTable(new StaticTableOperations(metadata, new HadoopFileIO(Peer.HADOOP)), "t");
  }

  private static List<String> faults(String path) {
    List<String> faults = new ArrayList<>();
    try {
      HadoopInputFile file = HadoopInputFile.fromPath(new Path(path), Peer.HADOOP);
      ParquetReadOptions strict = ParquetReadOptions.builder().usePageChecksumVerification().build();
      try (ParquetFileReader reader = ParquetFileReader.open(file, strict)) {
        for (int group = 0; group < reader.getRowGroups().size(); group++) {
          reader.readRowGroup(group);
        }
      }
      ColumnIndexValidator.checkContractViolations(file).forEach(v -> faults.add(v.toString()));
    } catch (Exception cause) {
      faults.add(cause.toString());
    }
    return faults;
  }

  /** A value in a form that JSON keeps exactly. */
  private static Object plain(Object value) {
    if (value instanceof Record record) {
      Object[] fields = new Object[record.size()];
      Arrays.setAll(fields, i -> record.get(i));
      return plain(Arrays.asList(fields));
    } else if (value instanceof Collection<?> items) {
      return items.stream().map(Tables::plain).toList();
    } else if (value instanceof Map<?, ?> map) {
      return plain(map.entrySet().stream().map(e -> Arrays.asList(e.getKey(), e.getValue())).toList());
    } else if (value instanceof Float || value instanceof Double) {
      return Double.doubleToLongBits(((Number) value).doubleValue());
    } else if (value instanceof java.math.BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof ByteBuffer buffer) {
      return plain(org.apache.iceberg.util.ByteBuffers.toByteArray(buffer));
    } else if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    } else if (value instanceof OffsetDateTime time) {
      return org.apache.iceberg.util.DateTimeUtil.microsFromTimestamptz(time);
    } else if (value instanceof LocalDateTime time) {
      return org.apache.iceberg.util.DateTimeUtil.microsFromTimestamp(time);
    } else if (value instanceof java.time.LocalTime time) {
      return org.apache.iceberg.util.DateTimeUtil.microsFromTime(time);
    } else if (value == null || value instanceof Number || value instanceof Boolean) {
      return value;
    }
    return value.toString();
  }
}
