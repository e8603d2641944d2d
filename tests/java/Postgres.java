import java.math.BigDecimal;
import java.sql.Array;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.StringJoiner;
import java.util.TimeZone;

/** Uses pgjdbc, and prints what it gives. Arguments: URL, and an empty table like `things`. */
public final class Postgres {
  private Postgres() {}

  public static void main(String[] arguments) throws SQLException {
    TimeZone.setDefault(TimeZone.getTimeZone("GMT+05:30"));
    try (Connection connection = DriverManager.getConnection(arguments[0]);
        Statement statement = connection.createStatement()) {
      describe(connection);
      insert(connection, arguments[1]);
      print(statement.executeQuery("SELECT * FROM " + arguments[1] + " ORDER BY id"));
      // From its sixth run on, a statement is prepared, and its rows are binary.
      try (PreparedStatement query =
          connection.prepareStatement("SELECT * FROM things WHERE id >= ? ORDER BY id")) {
        connection.setAutoCommit(false);
        for (int run = 0; run < 7; run++) {
          query.setFetchSize(run % 2 * 3);
          query.setInt(1, 1);
          print(query.executeQuery());
        }
        ResultSetMetaData columns = query.getMetaData();
        for (int column = 1; column <= columns.getColumnCount(); column++) {
          System.out.println(columns.getColumnTypeName(column) + " " + columns.getPrecision(column));
        }
        connection.commit();
      }
      statement.executeQuery("SELECT * FROM missing");
    } catch (SQLException error) {
      System.err.println(error.getMessage());
      System.out.println(error.getSQLState());
    }
  }

  private static void describe(Connection connection) throws SQLException {
    DatabaseMetaData database = connection.getMetaData();
    System.out.println(connection.getSchema() + " " + connection.getTransactionIsolation());
    System.out.println(database.getSQLKeywords().contains("limit") + " " + connection.isValid(30));
    print(database.getSchemas(null, "s%"));
    print(database.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}));
    print(database.getColumns(null, "public", "%", "%"));
    print(database.getPrimaryKeys(null, "public", "things"));
    print(database.getImportedKeys(null, "public", "things"));
    print(database.getExportedKeys(null, "public", "things"));
    print(database.getIndexInfo(null, "public", "things", false, true));
    print(database.getFunctions(null, "public", "%"));
    print(database.getProcedures(null, "public", "%"));
    print(database.getUDTs(null, "missing", null, null));
    System.out.println(database.getCatalogs().next() && database.getTypeInfo().next());
    System.out.println(database.getTablePrivileges(null, "public", "things").next());
  }

  private static void insert(Connection connection, String table) throws SQLException {
    String columns = " (id, price, label, raw, born, clock, seen, counts, buyer, wide)";
    try (PreparedStatement insert =
        connection.prepareStatement(
            "INSERT INTO " + table + columns + " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?::jsonb, ?)")) {
      for (int id = 0; id < 300; id++) {
        insert.setInt(1, id);
        insert.setBigDecimal(2, new BigDecimal("12345678901234567890.12345").multiply(BigDecimal.valueOf(id)));
        insert.setString(3, id % 2 == 0 ? "it's é" : null);
        insert.setBytes(4, new byte[] {0, (byte) id});
        insert.setDate(5, Date.valueOf("2026-01-31"));
        insert.setTime(6, Time.valueOf("01:02:03"));
        insert.setTimestamp(7, Timestamp.valueOf("2026-01-31 01:02:03.000004"));
        insert.setArray(8, connection.createArrayOf("int8", new Long[] {1L, null}));
        insert.setString(9, "{\"n\": 1, \"city\": \"Oslo\"}");
        insert.setNull(10, Types.DOUBLE);
        insert.addBatch();
      }
      System.out.println(Arrays.stream(insert.executeBatch()).sum());
    }
  }

  private static void print(ResultSet rows) throws SQLException {
    while (rows.next()) {
      StringJoiner line = new StringJoiner("|");
      for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
        Object value = rows.getObject(column);
        if (value instanceof Array array) {
          value = Arrays.toString((Object[]) array.getArray());
        }
        line.add(value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(value));
      }
      System.out.println(line);
    }
  }
}
