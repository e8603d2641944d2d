//! Lets the engine ask DataFusion which files, row groups and pages a filter rules out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use stoa_engine::catalog::Table;
use stoa_engine::read::{Prune, ZoneColumn, Zones};

#[derive(Debug)]
pub(crate) struct Filter {
    predicate: Option<Arc<PruningPredicate>>,
    keys: Option<Vec<Vec<u8>>>,
    fields: Vec<FieldRef>,
}

impl Filter {
    /// `None` if neither ranges of values nor keys can rule anything out.
    pub(crate) fn new(
        state: &dyn Session,
        table: &Table,
        schema: &SchemaRef,
        filters: &[Expr],
    ) -> Option<Arc<Filter>> {
        let keys = table
            .key_field()
            .and_then(|key| filters.iter().find_map(|filter| wanted_keys(filter, key.name())));
        let filter = conjunction(filters.iter().cloned())?;
        let names: HashSet<_> =
            filter.column_refs().into_iter().map(|column| column.name.clone()).collect();
        let physical =
            state.create_physical_expr(filter, &DFSchema::try_from(schema.clone()).ok()?).ok()?;
        let predicate =
            PruningPredicateBuilder::new().with_file_schema(schema.clone()).build(physical);
        if predicate.is_none() && keys.is_none() {
            return None;
        }
        let fields = table
            .schema()
            .fields()
            .iter()
            .filter(|field| names.contains(field.name()))
            .cloned()
            .collect();
        Some(Arc::new(Filter { predicate, keys, fields }))
    }
}

impl Prune for Filter {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        // Reading more than is needed is always right.
        let kept =
            self.predicate.as_ref().and_then(|predicate| predicate.prune(&Statistics(zones)).ok());
        kept.unwrap_or_else(|| vec![true; zones.rows.len()])
    }

    fn keys(&self) -> Option<&[Vec<u8>]> {
        self.keys.as_deref()
    }
}

/// With more, most row groups have one, or seem to.
const MAX_KEYS: usize = 100;

/// The keys of which a row must have one in the column `key` to pass.
fn wanted_keys(filter: &Expr, key: &str) -> Option<Vec<Vec<u8>>> {
    let is_key = |expression| is_column(expression, key);
    let keys = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_key(left) => {
            vec![bytes_of(right)?]
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_key(right) => {
            vec![bytes_of(left)?]
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            [wanted_keys(left, key)?, wanted_keys(right, key)?].concat()
        }
        Expr::InList(list) if !list.negated && is_key(&list.expr) => {
            list.list.iter().map(bytes_of).collect::<Option<_>>()?
        }
        _ => return None,
    };
    (keys.len() <= MAX_KEYS).then_some(keys)
}

/// As bytes or as text.
fn is_column(expression: &Expr, name: &str) -> bool {
    match expression {
        Expr::Column(column) => column.name == name,
        Expr::Cast(cast) => {
            (cast.field.data_type().is_string() || cast.field.data_type().is_binary())
                && is_column(&cast.expr, name)
        }
        Expr::ScalarFunction(call) => call.name() == "text" && is_column(&call.args[0], name),
        _ => false,
    }
}

fn bytes_of(expression: &Expr) -> Option<Vec<u8>> {
    let bytes = match expression.as_literal()? {
        ScalarValue::Binary(bytes) | ScalarValue::BinaryView(bytes) => bytes.clone()?,
        text => text.try_as_str()??.into(),
    };
    // `text` gives this for bytes that are not UTF-8, whichever they are.
    bytes.windows(3).all(|three| three != "\u{fffd}".as_bytes()).then_some(bytes)
}

struct Statistics<'a>(&'a Zones);

impl Statistics<'_> {
    fn of(&self, column: &Column) -> Option<&ZoneColumn> {
        self.0.columns.iter().find(|known| known.name == column.name)
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.min.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.max.clone())
    }

    fn num_containers(&self) -> usize {
        self.0.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.nulls.clone()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.0.rows.clone()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
