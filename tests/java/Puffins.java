import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.puffin.Puffin;

/** Reads the footers of Puffin files. A scan never does, since manifests say where each blob is. */
final class Puffins {
  static List<Map<String, Object>> blobs(String path) throws IOException {
    try (var reader = Puffin.read(new HadoopFileIO(Peer.HADOOP).newInputFile(path)).build()) {
      return reader.fileMetadata().blobs().stream()
          .map(blob -> Map.<String, Object>of(
              "type", blob.type(),
              "fields", blob.inputFields(),
              "snapshot", blob.snapshotId(),
              "sequence", blob.sequenceNumber(),
              "offset", blob.offset(),
              "length", blob.length(),
              "properties", blob.properties()))
          .toList();
    }
  }
}
