//! The rules for the columns that users declare.

use std::collections::HashSet;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use stoa_format::{ColumnType, Declared};

use crate::error::CatalogError;

/// The most columns in a table, counting the fields of structs.
pub const MAX_COLUMNS: usize = 2000;

/// The most that are made from a sample or a schema at once, so that there is room for more.
pub const MAX_PROPOSED_COLUMNS: usize = 1900;

/// How deeply lists, maps and structs can hold one another.
pub const MAX_NESTING: usize = 16;

const MAX_NAME_BYTES: usize = 255;

pub fn check_identifier(name: &str) -> Result<(), CatalogError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.chars().any(char::is_control) {
        return Err(CatalogError::invalid_name(
            name,
            "use 1 to 255 bytes and no control characters",
        ));
    }
    Ok(())
}

/// Checks names, nesting and the number of columns.
pub(crate) fn check_columns(columns: &[Declared]) -> Result<(), CatalogError> {
    if count_fields(columns, 0)? > MAX_COLUMNS {
        return Err(CatalogError::Limit { what: "columns in a table", limit: MAX_COLUMNS });
    }
    Ok(())
}

/// How many of a table's columns this type counts as.
pub fn count_leaves(kind: &ColumnType) -> usize {
    match kind {
        ColumnType::List(item) | ColumnType::Map(item) => count_leaves(item),
        ColumnType::Struct(fields) => fields.iter().map(|field| count_leaves(&field.kind)).sum(),
        _ => 1,
    }
}

fn count_fields(fields: &[Declared], depth: usize) -> Result<usize, CatalogError> {
    if fields.is_empty() {
        return Err(CatalogError::Refused("a table or a struct needs at least one column".into()));
    }
    let mut names = HashSet::new();
    fields.iter().try_fold(0, |count, Declared { name, kind }| {
        check_identifier(name)?;
        if !names.insert(name) {
            return Err(CatalogError::Exists(format!("column {name:?}")));
        }
        Ok(count + count_in_type(kind, depth)?)
    })
}

fn count_in_type(kind: &ColumnType, depth: usize) -> Result<usize, CatalogError> {
    match kind {
        _ if depth > MAX_NESTING => {
            Err(CatalogError::Limit { what: "nested types", limit: MAX_NESTING })
        }
        ColumnType::List(item) | ColumnType::Map(item) => count_in_type(item, depth + 1),
        ColumnType::Struct(fields) => count_fields(fields, depth + 1),
        ColumnType::Decimal { precision, scale }
            if !(1..=DECIMAL128_MAX_PRECISION).contains(precision) || scale > precision =>
        {
            let rule = "needs a precision of 1 to 38, and a scale no larger";
            Err(CatalogError::Refused(format!("{kind} {rule}")))
        }
        _ => Ok(1),
    }
}
