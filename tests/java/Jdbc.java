import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;

/**
 * Makes JDBC calls. Arguments: URL, then the calls, each one argument with tabs between its words.
 * Prints `row` and the values for each row, then `end`, again with tabs between.
 */
public final class Jdbc {
  private Jdbc() {}

  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0])) {
      for (String call : Arrays.copyOfRange(arguments, 1, arguments.length)) {
        perform(connection, call.split("\t"));
        System.out.println("end");
      }
    }
  }

  private static void perform(Connection connection, String[] words) throws SQLException {
    DatabaseMetaData catalog = connection.getMetaData();
    switch (words[0]) {
      case "query" -> {
        try (Statement statement = connection.createStatement()) {
          print(statement.executeQuery(words[1]));
        }
      }
      case "update" -> {
        try (Statement statement = connection.createStatement()) {
          System.out.println("row\t" + statement.executeLargeUpdate(words[1]));
        }
      }
      case "prepare" -> {
        // One statement, run once for each value of its parameter.
        try (PreparedStatement statement = connection.prepareStatement(words[1])) {
          for (String parameter : Arrays.copyOfRange(words, 2, words.length)) {
            statement.setLong(1, Long.parseLong(parameter));
            print(statement.executeQuery());
          }
        }
      }
      case "instant", "time" -> {
        try (PreparedStatement statement = connection.prepareStatement(words[1])) {
          Instant instant = Instant.parse(words[2]);
          if (words[0].equals("time")) {
            statement.setTime(1, new Time(instant.toEpochMilli()));
          } else {
            statement.setTimestamp(1, Timestamp.from(instant));
          }
          if (statement.execute()) {
            print(statement.getResultSet());
          }
        }
      }
      case "metadata" -> Arrays.stream(DatabaseMetaData.class.getDeclaredMethods()).forEach(each -> call(catalog, each));
      case "keys" -> print(catalog.getPrimaryKeys(null, words[1], words[2]));
      case "catalogs" -> print(catalog.getCatalogs(), "TABLE_CAT");
      case "schemas" -> print(catalog.getSchemas(), "TABLE_CATALOG", "TABLE_SCHEM");
      case "tables" -> print(catalog.getTables(null, words[1], "%", null), "TABLE_NAME");
      case "columns" -> print(catalog.getColumns(null, words[1], words[2], "%"), "COLUMN_NAME");
      default -> throw new IllegalArgumentException("unknown call " + words[0]);
    }
  }

  /** Prints the method's name, and what it threw. */
  private static void call(DatabaseMetaData catalog, Method method) {
    Object number = method.getName().endsWith("ResultSetType") ? ResultSet.TYPE_FORWARD_ONLY : Types.INTEGER;
    Object[] arguments =
        Arrays.stream(method.getParameterTypes())
            .map(type -> type == int.class ? number : type == boolean.class ? false : type == String.class ? "items" : null)
            .toArray();
    try {
      if (method.invoke(catalog, arguments) instanceof ResultSet rows) {
        rows.next();
        rows.close();
      }
      System.out.println("row\t" + method.getName());
    } catch (ReflectiveOperationException | SQLException error) {
      System.out.println("row\t" + method.getName() + "\t" + error.getCause());
    }
  }

  /** Prints the named columns, or all of them. */
  private static void print(ResultSet rows, String... names) throws SQLException {
    try (rows) {
      while (rows.next()) {
        int count = names.length > 0 ? names.length : rows.getMetaData().getColumnCount();
        List<String> values = new ArrayList<>();
        for (int column = 0; column < count; column++) {
          values.add(text(rows, names.length > 0 ? rows.findColumn(names[column]) : column + 1));
        }
        System.out.println("row\t" + String.join("\t", values));
      }
    }
  }

  private static String text(ResultSet rows, int column) throws SQLException {
    // The driver's getObject is not implemented for a timestamp with a time zone.
    boolean zoned = rows.getMetaData().getColumnType(column) == Types.TIMESTAMP_WITH_TIMEZONE;
    Object value = zoned ? rows.getTimestamp(column) : rows.getObject(column);
    if (value instanceof Timestamp timestamp) {
      return timestamp.toInstant().toString();
    }
    return value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(value);
  }
}
