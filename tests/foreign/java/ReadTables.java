import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.ByteBuffer;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.parquet.Parquet;
import org.apache.parquet.ParquetReadOptions;
import org.apache.parquet.hadoop.ColumnIndexValidator;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.util.HadoopInputFile;

/**
 * Takes the metadata files of tables, and prints a line of JSON for each data file that Iceberg
 * plans for them: its rows, and what parquet-java finds wrong with its checksums and page index.
 */
public class ReadTables {
  private static final Configuration HADOOP = new Configuration();

  public static void main(String[] metadataFiles) throws Exception {
    for (String metadata : metadataFiles) {
      Table table = new BaseTable(new StaticTableOperations(metadata, new HadoopFileIO(HADOOP)), "t");
      for (FileScanTask task : table.newScan().planFiles()) {
        String path = task.file().path().toString();
        Map<String, Object> line =
            Map.of(
                "table", metadata,
                "file", path,
                "deletes", task.deletes().size(),
                "faults", faults(path),
                "rows", rows(table, path));
        System.out.println(new ObjectMapper().writeValueAsString(line));
      }
    }
  }

  private static List<String> faults(String path) {
    List<String> faults = new ArrayList<>();
    try {
      HadoopInputFile file = HadoopInputFile.fromPath(new Path(path), HADOOP);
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

  /** Returns the cause instead if the file cannot be read. */
  private static Object rows(Table table, String path) {
    Schema schema = table.schema();
    List<Object> rows = new ArrayList<>();
    Parquet.ReadBuilder read = Parquet.read(table.io().newInputFile(path)).project(schema);
    read.createReaderFunc(found -> GenericParquetReaders.buildReader(schema, found));
    try (var records = read.build()) {
      records.forEach(record -> rows.add(plain(record)));
    } catch (Exception cause) {
      return cause.toString();
    }
    return rows;
  }

  /** A value in a form that JSON keeps exactly. */
  private static Object plain(Object value) {
    if (value instanceof Record record) {
      Object[] fields = new Object[record.size()];
      Arrays.setAll(fields, i -> record.get(i));
      return plain(Arrays.asList(fields));
    } else if (value instanceof Collection<?> items) {
      return items.stream().map(ReadTables::plain).toList();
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
