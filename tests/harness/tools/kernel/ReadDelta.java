import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.delta.kernel.Scan;
import io.delta.kernel.Snapshot;
import io.delta.kernel.Table;
import io.delta.kernel.data.ColumnVector;
import io.delta.kernel.data.ColumnarBatch;
import io.delta.kernel.data.FilteredColumnarBatch;
import io.delta.kernel.data.Row;
import io.delta.kernel.defaults.engine.DefaultEngine;
import io.delta.kernel.engine.Engine;
import io.delta.kernel.engine.FileReadResult;
import io.delta.kernel.internal.InternalScanFileUtils;
import io.delta.kernel.internal.data.ScanStateRow;
import io.delta.kernel.internal.util.Utils;
import io.delta.kernel.types.*;
import io.delta.kernel.utils.CloseableIterator;
import java.io.IOException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.HexFormat;
import java.util.Optional;
import org.apache.hadoop.conf.Configuration;

/** Prints the Delta tables named on the command line, read by Delta Kernel, in the form that table.go describes. */
public final class ReadDelta {
  private static final DateTimeFormatter TIMESTAMP = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS");

  private final Engine engine = DefaultEngine.create(new Configuration());
  private final JsonGenerator out;

  private ReadDelta(JsonGenerator out) {
    this.out = out;
  }

  public static void main(String[] locations) throws IOException {
    try (JsonGenerator out = new JsonFactory().createGenerator(System.out)) {
      ReadDelta reader = new ReadDelta(out);
      for (String location : locations) {
        reader.printTable(location);
      }
    }
  }

  private void printTable(String location) throws IOException {
    Snapshot snapshot = Table.forPath(engine, location).getLatestSnapshot(engine);
    out.writeStartObject();
    out.writeArrayFieldStart("columns");
    for (String name : snapshot.getSchema().fieldNames()) {
      out.writeString(name);
    }
    out.writeEndArray();
    out.writeArrayFieldStart("rows");
    Scan scan = snapshot.getScanBuilder().build();
    Row state = scan.getScanState(engine);
    try (CloseableIterator<FilteredColumnarBatch> batches = scan.getScanFiles(engine)) {
      while (batches.hasNext()) {
        for (Row file : batches.next().getRows().toInMemoryList()) {
          printFile(state, file);
        }
      }
    }
    out.writeEndArray();
    out.writeEndObject();
  }

  private void printFile(Row state, Row file) throws IOException {
    CloseableIterator<ColumnarBatch> physical =
        engine
            .getParquetHandler()
            .readParquetFiles(
                Utils.singletonCloseableIterator(InternalScanFileUtils.getAddFileStatus(file)),
                ScanStateRow.getPhysicalDataReadSchema(state),
                Optional.empty())
            .map(FileReadResult::getData);
    try (CloseableIterator<FilteredColumnarBatch> batches = Scan.transformPhysicalData(engine, state, file, physical)) {
      while (batches.hasNext()) {
        FilteredColumnarBatch batch = batches.next();
        ColumnarBatch data = batch.getData();
        Optional<ColumnVector> live = batch.getSelectionVector();
        for (int row = 0; row < data.getSize(); row++) {
          if (live.isPresent() && (live.get().isNullAt(row) || !live.get().getBoolean(row))) {
            continue;
          }
          out.writeStartArray();
          for (int column = 0; column < data.getSchema().length(); column++) {
            ColumnVector values = data.getColumnVector(column);
            out.writeString(values.isNullAt(row) ? null : text(values, row));
          }
          out.writeEndArray();
        }
      }
    }
  }

  private static String text(ColumnVector values, int row) {
    DataType type = values.getDataType();
    if (type instanceof BooleanType) return values.getBoolean(row) ? "1" : "0";
    if (type instanceof ByteType) return Byte.toString(values.getByte(row));
    if (type instanceof ShortType) return Short.toString(values.getShort(row));
    if (type instanceof IntegerType) return Integer.toString(values.getInt(row));
    if (type instanceof LongType) return Long.toString(values.getLong(row));
    if (type instanceof FloatType) return Float.toString(values.getFloat(row));
    if (type instanceof DoubleType) return Double.toString(values.getDouble(row));
    if (type instanceof DecimalType) return values.getDecimal(row).toPlainString();
    if (type instanceof StringType) return values.getString(row);
    if (type instanceof BinaryType) return "0x" + HexFormat.of().withUpperCase().formatHex(values.getBinary(row));
    if (type instanceof DateType) return LocalDate.ofEpochDay(values.getInt(row)).toString();
    if (type instanceof TimestampType || type instanceof TimestampNTZType) {
      long micros = values.getLong(row);
      int nanos = Math.floorMod(micros, 1_000_000) * 1000;
      return LocalDateTime.ofEpochSecond(Math.floorDiv(micros, 1_000_000), nanos, ZoneOffset.UTC).format(TIMESTAMP);
    }
    throw new IllegalArgumentException("cannot print a value of type " + type);
  }
}
