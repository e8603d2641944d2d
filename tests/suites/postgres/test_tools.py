"""The kinds of query that Grafana, Metabase and DBeaver send. The tools themselves are not run."""

# ruff: noqa: E501

import pytest

pytestmark = pytest.mark.stoa_only

ON_PATH = """(
    SELECT CASE WHEN trim(path[place]) = '"$user"' THEN user ELSE trim(path[place]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)
    ) AS place, string_to_array(current_setting('search_path'), ',') path
)"""

QUERIES = {
    # Grafana: the server's version, its pickers of tables and columns, and its macros for time.
    "version": "SELECT current_setting('server_version_num')::int / 100 >= 1500 AS recent",
    "extensions": "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'",
    "table picker": f"""
        SELECT CASE WHEN quote_ident(table_schema) IN {ON_PATH} THEN quote_ident(table_name)
            ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
        FROM information_schema.tables WHERE quote_ident(table_schema) IN ('public', 'shop')
        ORDER BY CASE WHEN quote_ident(table_schema) IN {ON_PATH} THEN 0 ELSE 1 END, 1""",
    "column picker": f"""
        SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
        WHERE CASE WHEN array_length(parse_ident('things'), 1) = 2
            THEN quote_ident(table_schema) = (parse_ident('things'))[1]
            ELSE quote_ident(table_name) = 'things' AND quote_ident(table_schema) IN {ON_PATH} END
        ORDER BY ordinal_position""",
    "buckets": """
        SELECT floor(extract(epoch from seen) / 300)::float8 * 300 AS "time", label AS metric, avg(wide) FROM things
        WHERE seen BETWEEN '2025-01-01T00:00:00Z' AND '2027-01-01T00:00:00.5Z' GROUP BY 1, 2 ORDER BY 1""",
    "filled buckets": """
        SELECT day AS "time", count(id)
        FROM generate_series('2026-06-30T00:00:00Z'::timestamptz, '2026-07-02T00:00:00Z', interval '1 day') day
        LEFT JOIN things ON date_trunc('day', seen) = day GROUP BY 1 ORDER BY 1""",
    "bins": """
        SELECT date_bin('15 minutes', seen, '2020-01-01'), count(*) FROM things WHERE id = 1 GROUP BY 1""",
    # Metabase: what may be read, the fields, and questions.
    "privileges": """
        WITH own AS (
            SELECT NULL AS role, schemaname AS schema, name AS table,
                pg_catalog.has_any_column_privilege(current_user, format('%I.%I', schemaname, name), 'select') AS select
            FROM (SELECT schemaname, tablename AS name FROM pg_catalog.pg_tables
                UNION SELECT schemaname, viewname FROM pg_catalog.pg_views
                UNION SELECT schemaname, matviewname FROM pg_catalog.pg_matviews) t
            WHERE schemaname ~ '^(public|shop)$' AND pg_catalog.has_schema_privilege(current_user, schemaname, 'usage')
        ) SELECT own.* FROM own ORDER BY 2, 3""",
    "tables": """
        SELECT "n"."nspname", "c"."relname", "c"."relkind", "d"."description", "s"."relid" IS NULL
        FROM "pg_catalog"."pg_class" AS "c" JOIN "pg_catalog"."pg_namespace" AS "n" ON "c"."relnamespace" = "n"."oid"
        LEFT JOIN "pg_catalog"."pg_description" AS "d"
            ON "c"."oid" = "d"."objoid" AND "d"."objsubid" = '0' AND "d"."classoid" = 'pg_class'::regclass
        LEFT JOIN "pg_stat_user_tables" AS "s" ON "n"."nspname" = "s"."schemaname" AND "c"."relname" = "s"."relname"
        WHERE "n"."nspname" IN ('public', 'shop') ORDER BY 1, 2""",
    "fields": """
        SELECT c.column_name, c.udt_name, c.ordinal_position - 1 AS "position", keys.column_name IS NOT NULL AS "pk?",
            col_description(CAST(CAST(format('%I.%I', c.table_schema, c.table_name) AS regclass) AS oid), c.ordinal_position),
            column_default IS NULL AND is_nullable = 'NO' AND is_identity = 'NO', numeric_precision, numeric_scale
        FROM information_schema.columns c LEFT JOIN (
            SELECT tc.table_name, kc.column_name FROM information_schema.table_constraints tc
            JOIN information_schema.key_column_usage kc ON tc.constraint_name = kc.constraint_name
            WHERE tc.constraint_type = 'PRIMARY KEY'
        ) keys ON c.table_name = keys.table_name AND c.column_name = keys.column_name
        WHERE c.table_schema = 'public' ORDER BY c.table_name, 3""",
    "enums": "SELECT typname FROM pg_type t WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum)",
    "probe": 'SELECT TRUE AS "_" FROM "public"."things" WHERE 1 <> 1 LIMIT 0',
    "question": """
        -- a comment of the tool's
        SELECT DATE_TRUNC('month', "public"."things"."seen") AS "seen", COUNT(*) AS "count" FROM "public"."things"
        WHERE "public"."things"."seen" >= DATE_TRUNC('day', (NOW() + INTERVAL '-9000 day'))
        GROUP BY DATE_TRUNC('month', "public"."things"."seen") ORDER BY DATE_TRUNC('month', "public"."things"."seen")""",
    "sample": """
        SELECT SUBSTRING("source"."label", 1, 4) AS "label", ("source"."buyer"#>> array['n']::text[])::int AS "n"
        FROM (SELECT * FROM things) AS "source" WHERE length(CAST("source"."buyer" AS text)) < 500 ORDER BY 2""",
    # DBeaver: the tree of schemas, tables and columns.
    "session": "SELECT current_schema(), current_database(), current_schema = ANY(current_schemas(true))",
    "schemas": """
        SELECT count(*) FROM (SELECT n.*, d.description FROM pg_catalog.pg_namespace n
        LEFT OUTER JOIN pg_catalog.pg_description d ON d.objoid = n.oid AND d.classoid = 'pg_namespace'::regclass
        WHERE nspname = 'shop') s""",
    "types": """
        SELECT t.oid, t.typname, t.typlen, t.typcategory, t.typelem, format_type(nullif(t.typbasetype, 0), t.typtypmod),
            t.typinput = 'pg_catalog.array_in'::regproc
        FROM pg_catalog.pg_type t LEFT JOIN (
            SELECT ns.oid AS place FROM pg_namespace ns JOIN (
                SELECT (current_schemas(false))[s.r] AS nspname
                FROM generate_series(1, array_upper(current_schemas(false), 1)) AS s(r)
            ) AS r USING (nspname)
        ) path ON path.place = t.typnamespace WHERE t.oid IN (16, 1007, 1184, 3807) ORDER BY 1""",
    "columns": """
        SELECT c.relname, a.attname, a.attnum, a.atttypid, a.atttypmod, a.attndims, pg_get_expr(d.adbin, d.adrelid, true),
            (SELECT t.typname FROM pg_type t WHERE t.oid = a.atttypid),
            EXISTS (SELECT 1 FROM pg_index i WHERE i.indrelid = c.oid AND a.attnum = ANY(i.indkey))
        FROM pg_catalog.pg_attribute a INNER JOIN pg_catalog.pg_class c ON a.attrelid = c.oid
        LEFT OUTER JOIN pg_catalog.pg_attrdef d ON a.attrelid = d.adrelid AND a.attnum = d.adnum
        WHERE NOT a.attisdropped AND a.attnum > 0 AND c.oid = 'things'::regclass ORDER BY a.attnum""",
}  # fmt: skip


@pytest.mark.parametrize("name", QUERIES)
def test_a_tools_query_gets_postgresqls_rows(same, name):
    same(lambda each: each.rows(QUERIES[name]))


def test_every_table_of_the_catalog_can_be_read_and_has_only_postgresqls_columns(twins, stoa):
    query = """SELECT table_schema || '.' || table_name, column_name FROM information_schema.columns
        WHERE table_schema IN ('pg_catalog', 'information_schema') AND table_name <> 'pg_get_keywords'"""
    columns = set(stoa.rows(query))
    assert columns <= set(twins.postgres.rows(query))
    with stoa.connect() as connection:
        for table in {table for table, _ in columns}:
            assert connection.execute(f"SELECT t.* FROM {table} t", binary=True).description
