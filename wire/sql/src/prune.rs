//! Lets the engine ask DataFusion which files, row groups and pages a filter rules out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use stoa_engine::catalog::Table;
use stoa_engine::read::{Prune, ZoneColumn, Zones};

#[derive(Debug)]
pub(crate) struct Filter {
    predicate: Arc<PruningPredicate>,
    fields: Vec<FieldRef>,
}

impl Filter {
    /// `None` if ranges of values cannot rule anything out.
    pub(crate) fn new(
        state: &dyn Session,
        table: &Table,
        schema: &SchemaRef,
        filters: &[Expr],
    ) -> Option<Arc<Filter>> {
        let filter = conjunction(filters.iter().cloned())?;
        let names: HashSet<_> =
            filter.column_refs().into_iter().map(|column| column.name.clone()).collect();
        let physical =
            state.create_physical_expr(filter, &DFSchema::try_from(schema.clone()).ok()?).ok()?;
        let predicate =
            PruningPredicateBuilder::new().with_file_schema(schema.clone()).build(physical)?;
        let fields = table
            .schema()
            .fields()
            .iter()
            .filter(|field| names.contains(field.name()))
            .cloned()
            .collect();
        Some(Arc::new(Filter { predicate, fields }))
    }
}

impl Prune for Filter {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn keep(&self, zones: &Zones) -> Vec<bool> {
        // Reading more than is needed is always right.
        self.predicate.prune(&Statistics(zones)).unwrap_or_else(|_| vec![true; zones.rows.len()])
    }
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
