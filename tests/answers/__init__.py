"""The same queries over the same rows in Stoa, PostgreSQL and DuckDB."""
