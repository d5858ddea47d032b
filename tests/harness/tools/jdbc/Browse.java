import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/** Prints what a JDBC driver sees of the database shop, through each URL in turn. TestClients explains the lines. */
public final class Browse {
    private static final DateTimeFormatter CLOCK = DateTimeFormatter.ofPattern("HH:mm:ss.SSSSSS");

    public static void main(String[] urls) throws SQLException {
        for (String url : urls) {
            try (Connection connection = DriverManager.getConnection(url, "root", System.getenv("MYSQL_PWD"))) {
                browse(connection.getMetaData());
                for (int id = 1; id <= 3; id++) {
                    readRow(connection, id);
                }
                fail(connection);
                checkFetching(connection);
                checkTransactions(connection);
            }
        }
    }

    private static void browse(DatabaseMetaData meta) throws SQLException {
        print("table", meta.getTables("shop", null, "%", null), "TABLE_NAME", "TABLE_TYPE");
        print("column", meta.getColumns("shop", null, "every", "%"), "COLUMN_NAME", "TYPE_NAME");
        print("key", meta.getPrimaryKeys("shop", null, "every"), "COLUMN_NAME");
        print("key", meta.getIndexInfo("shop", null, "every", false, true), "COLUMN_NAME");
        print("unexpected", meta.getImportedKeys("shop", null, "every"), "FK_NAME");
        print("unexpected", meta.getExportedKeys("shop", null, "every"), "FK_NAME");
        print("unexpected", meta.getProcedures("shop", null, "%"), "PROCEDURE_NAME");
        print("unexpected", meta.getFunctions("shop", null, "%"), "FUNCTION_NAME");
        require(firstColumn(meta.getCatalogs()).contains("shop"), "the database is listed");
        require(!meta.getSQLKeywords().isEmpty(), "there are keywords");
    }

    private static void print(String kind, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> cells = new ArrayList<>(List.of(kind));
            for (String column : columns) {
                cells.add(rows.getString(column));
            }
            System.out.println(String.join("\t", cells));
        }
    }

    private static void readRow(Connection connection, int id) throws SQLException {
        try (PreparedStatement select = connection.prepareStatement("SELECT e.* FROM every e WHERE id = ?")) {
            select.setInt(1, id);
            ResultSet row = select.executeQuery();
            require(row.next(), "the row is found");
            ResultSetMetaData meta = row.getMetaData();
            require(meta.getTableName(1).equals("every") && meta.getCatalogName(1).equals("shop"), "a column names its table");
            List<String> cells = new ArrayList<>(List.of("row"));
            for (int at = 1; at <= meta.getColumnCount(); at++) {
                Object value = read(row, at);
                cells.add(text(value));
                List<String> found = find(connection, meta.getColumnName(at), value);
                require(found.equals(List.of(String.valueOf(id))), meta.getColumnName(at) + " = " + text(value) + " found " + found);
            }
            System.out.println(String.join("\t", cells));
        }
    }

    private static Object read(ResultSet row, int at) throws SQLException {
        if (row.getMetaData().getColumnTypeName(at).equals("YEAR")) {
            return row.getObject(at, Integer.class);
        } else if (row.getMetaData().getColumnName(at).equals("doc")) {
            return row.getString(at); // MariaDB's driver takes MySQL's JSON for bytes
        } else if (row.getObject(at) instanceof BigInteger) {
            return row.getBigDecimal(at); // Connector/J 8 would send a BigInteger back as a long
        }
        return switch (row.getMetaData().getColumnType(at)) {
            case Types.DATE -> row.getObject(at, LocalDate.class);
            case Types.TIME -> row.getObject(at, LocalTime.class);
            case Types.TIMESTAMP -> row.getObject(at, LocalDateTime.class);
            case Types.BINARY, Types.VARBINARY, Types.LONGVARBINARY, Types.BLOB -> row.getBytes(at);
            default -> row.getObject(at);
        };
    }

    private static String text(Object value) {
        if (value instanceof Boolean flag) {
            return flag ? "1" : "0";
        } else if (value instanceof byte[] bytes) {
            return "0x" + HexFormat.of().withUpperCase().formatHex(bytes);
        } else if (value instanceof BigDecimal number) {
            return number.toPlainString();
        } else if (value instanceof LocalTime time) {
            return CLOCK.format(time);
        } else if (value instanceof LocalDateTime moment) {
            return moment.toLocalDate() + " " + CLOCK.format(moment);
        }
        return value == null ? "NULL" : value.toString();
    }

    private static List<String> find(Connection connection, String column, Object value) throws SQLException {
        String compared = column.equals("doc") ? "CAST(doc AS CHAR)" : column;
        try (PreparedStatement select = connection.prepareStatement("SELECT id FROM every WHERE " + compared + " <=> ?")) {
            select.setObject(1, value);
            return firstColumn(select.executeQuery());
        }
    }

    private static List<String> firstColumn(ResultSet rows) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            values.add(rows.getString(1));
        }
        return values;
    }

    private static void fail(Connection connection) {
        try (Statement statement = connection.createStatement()) {
            statement.executeQuery("SELECT * FROM absent");
        } catch (SQLException failure) {
            System.out.println("error\t" + failure.getErrorCode());
            require(failure.getSQLState().equals("42S02"), "the state is " + failure.getSQLState());
        }
    }

    /** Fetches a row at a time with other statements between, and then under a row limit. */
    private static void checkFetching(Connection connection) throws SQLException {
        try (PreparedStatement select = connection.prepareStatement("SELECT id FROM every WHERE id > ? ORDER BY id")) {
            select.setInt(1, 0);
            select.setFetchSize(1);
            ResultSet rows = select.executeQuery();
            List<String> ids = new ArrayList<>();
            while (rows.next()) {
                ids.addAll(find(connection, "id", rows.getInt(1)));
            }
            require(ids.equals(List.of("1", "2", "3")), "fetched " + ids);
            select.setMaxRows(2);
            require(firstColumn(select.executeQuery()).equals(List.of("1", "2")), "the row limit holds");
        }
    }

    private static void checkTransactions(Connection connection) throws SQLException {
        require(connection.getTransactionIsolation() == Connection.TRANSACTION_READ_COMMITTED, "the isolation level is known");
        connection.setAutoCommit(false);
        connection.setReadOnly(true);
        require(find(connection, "id", 1).size() == 1, "a read-only transaction reads");
        connection.rollback();
        connection.setReadOnly(false);
        try (Statement statement = connection.createStatement()) {
            require(statement.executeUpdate("INSERT INTO other.log VALUES (1)") == 1, "a row is written");
        }
        try {
            connection.rollback();
            require(false, "ROLLBACK after a write fails");
        } catch (SQLException failure) {
            require(failure.getErrorCode() == 1196, failure.toString());
        }
    }

    private static void require(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError(what);
        }
    }
}
