//! What Flight SQL clients ask about the server's SQL. JDBC's `DatabaseMetaData` needs an answer to each question.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow_flight::error::Result;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{
    CommandGetSqlInfo, CommandGetXdbcTypeInfo, Nullable, Searchable, SqlInfo, XdbcDataType,
};
use stoa_engine::catalog::View;

use crate::tokens::MAX_TEXT_BYTES;

const NAME_BYTES: i64 = 255;

pub(super) fn server(command: CommandGetSqlInfo, _: &View) -> Result<RecordBatch> {
    use SqlInfo::*;
    let mut entries = SqlInfoDataBuilder::new();
    let texts = [
        (FlightSqlServerName, "Stoa"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "\""),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
        (SqlCatalogTerm, "view"),
    ];
    texts.into_iter().for_each(|(name, text)| entries.append(name, text));
    let yes = [
        FlightSqlServerSql,
        FlightSqlServerBulkIngestion,
        SqlDdlSchema,
        SqlDdlTable,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlCatalogAtStart,
        SqlCorrelatedSubqueriesSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlBatchUpdatesSupported,
    ];
    yes.into_iter().for_each(|name| entries.append(name, true));
    let no = [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        FlightSqlServerCancel,
        FlightSqlServerIngestTransactionsSupported,
        SqlDdlCatalog,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsNonNullableColumns,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ];
    no.into_iter().for_each(|name| entries.append(name, false));
    // Each is a value of one of the protocol's enums, or a set of them as bits.
    let choices = [
        (FlightSqlServerTransaction, 0),
        (SqlIdentifierCase, 3),             // Lower case
        (SqlQuotedIdentifierCase, 0),       // None of the choices, since it is kept
        (SqlNullOrdering, 0),               // High
        (SqlSupportedGroupBy, 0b11),        // Unrelated, and beyond the SELECT
        (SqlSupportedGrammar, 0b1),         // The minimum
        (SqlAnsi92SupportedLevel, 0b1),     // Entry
        (SqlOuterJoinsSupportLevel, 0b110), // Limited and full
        (SqlSchemasSupportedActions, 0),
        (SqlCatalogsSupportedActions, 0),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b1111),
        (SqlSupportedUnions, 0b11),
        (SqlSupportedTransactionsIsolationLevels, 0b1), // None
        (SqlSupportedResultSetTypes, 0b10),             // Forward only
        (SqlSupportedConcurrenciesForResultSetUnspecified, 0),
        (SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10), // Read only
        (SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
        (SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
    ];
    choices.into_iter().for_each(|(name, choice): (_, i32)| entries.append(name, choice));
    // None. Unlike the other choices, JDBC's driver wants it in 64 bits.
    entries.append(SqlDefaultTransactionIsolation, 0_i64);
    let names = [
        SqlMaxColumnNameLength,
        SqlDbSchemaNameLength,
        SqlMaxCatalogNameLength,
        SqlMaxTableNameLength,
    ];
    names.into_iter().for_each(|name| entries.append(name, NAME_BYTES));
    let limits = [
        (SqlMaxColumnsInTable, 2000),
        (SqlMaxStatementLength, MAX_TEXT_BYTES as i64),
        (SqlMaxUsernameLength, 128),
    ];
    limits.into_iter().for_each(|(name, limit)| entries.append(name, limit));
    let unlimited = [
        SqlMaxBinaryLiteralLength,
        SqlMaxCharLiteralLength,
        SqlMaxColumnsInGroupBy,
        SqlMaxColumnsInIndex,
        SqlMaxColumnsInOrderBy,
        SqlMaxColumnsInSelect,
        SqlMaxConnections,
        SqlMaxCursorNameLength,
        SqlMaxIndexLength,
        SqlMaxProcedureNameLength,
        SqlMaxRowSize,
        SqlMaxStatements,
        SqlMaxTablesInSelect,
    ];
    unlimited.into_iter().for_each(|name| entries.append(name, 0_i64));
    let lists: [(_, &[&str]); 5] = [
        (SqlKeywords, &["ANALYZE", "EXPLAIN", "ILIKE", "LIMIT", "OFFSET", "QUALIFY", "SHOW"]),
        (
            SqlNumericFunctions,
            &[
                "ABS", "ACOS", "ASIN", "ATAN", "ATAN2", "CEILING", "COS", "COT", "DEGREES", "EXP",
                "FLOOR", "LOG10", "MOD", "PI", "POWER", "RADIANS", "ROUND", "SIGN", "SIN", "SQRT",
                "TAN",
            ],
        ),
        (
            SqlStringFunctions,
            &[
                "ASCII",
                "CHAR_LENGTH",
                "CONCAT",
                "LEFT",
                "LENGTH",
                "LTRIM",
                "OCTET_LENGTH",
                "POSITION",
                "REPEAT",
                "REPLACE",
                "RIGHT",
                "RTRIM",
                "SUBSTRING",
            ],
        ),
        (SqlSystemFunctions, &["IFNULL"]),
        (
            SqlDatetimeFunctions,
            &[
                "CURRENT_DATE",
                "CURRENT_TIME",
                "CURRENT_TIMESTAMP",
                "EXTRACT",
                "HOUR",
                "MINUTE",
                "MONTH",
                "NOW",
                "QUARTER",
                "WEEK",
                "YEAR",
            ],
        ),
    ];
    lists.into_iter().for_each(|(name, list)| entries.append(name, list));
    // There is CAST, and no CONVERT.
    entries.append(SqlSupportsConvert, HashMap::<i32, Vec<i32>>::new());
    command.into_builder(&entries.build()?).build()
}

pub(super) fn types(command: CommandGetXdbcTypeInfo, _: &View) -> Result<RecordBatch> {
    use XdbcDataType::*;
    // With the most digits or letters, and what a constant begins with.
    let all = [
        ("BOOLEAN", XdbcBit, Some(1), None),
        ("TINYINT", XdbcTinyint, Some(3), None),
        ("SMALLINT", XdbcSmallint, Some(5), None),
        ("INT", XdbcInteger, Some(10), None),
        ("BIGINT", XdbcBigint, Some(19), None),
        ("REAL", XdbcReal, Some(7), None),
        ("DOUBLE", XdbcDouble, Some(15), None),
        ("DECIMAL", XdbcDecimal, Some(38), None),
        ("VARCHAR", XdbcVarchar, None, Some("'")),
        ("BYTEA", XdbcVarbinary, None, Some("X'")),
        ("DATE", XdbcDate, Some(10), Some("DATE '")),
        ("TIME", XdbcTime, Some(18), Some("TIME '")),
        ("TIMESTAMP", XdbcTimestamp, Some(29), Some("TIMESTAMP '")),
    ];
    let mut builder = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, column_size, prefix) in all {
        let (is_number, is_decimal) =
            (prefix.is_none() && data_type != XdbcBit, data_type == XdbcDecimal);
        builder.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            column_size,
            literal_prefix: prefix.map(Into::into),
            literal_suffix: prefix.map(|_| "'".into()),
            create_params: is_decimal.then(|| vec!["precision".into(), "scale".into()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == XdbcVarchar,
            searchable: if data_type == XdbcVarchar { Searchable::Full } else { Searchable::Basic },
            unsigned_attribute: is_number.then_some(false),
            auto_increment: is_number.then_some(false),
            minimum_scale: is_decimal.then_some(0),
            maximum_scale: is_decimal.then_some(38),
            sql_data_type: data_type,
            num_prec_radix: is_number.then_some(10),
            ..XdbcTypeInfo::default()
        });
    }
    command.into_builder(&builder.build()?).build()
}
