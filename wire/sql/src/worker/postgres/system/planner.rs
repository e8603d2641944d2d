//! Puts the catalog's tables into a plan.

use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::sqlparser::ast::TableFactor;

use crate::worker::postgres::scope::Scope;
use crate::worker::postgres::system::definitions::{self, Definition};
use crate::worker::postgres::system::rows::rows;
use crate::worker::postgres::{build, conversions};

#[derive(Debug)]
pub(in crate::worker::postgres) struct SystemPlanner(pub(in crate::worker::postgres) Arc<Scope>);

impl RelationPlanner for SystemPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, args: None, .. } = &relation
            && let Some(definition) = definitions::find(&build::parts_of(name))
            && let name = context.object_name_to_table_reference(name.clone())?
            && context.get_cte(&name).is_none()
        {
            let plan = SystemTable::plan(&self.0, definition, name)?;
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

#[derive(Debug)]
struct SystemTable {
    scope: Arc<Scope>,
    definition: Definition,
    schema: SchemaRef,
    /// The last that was scanned, since a subquery scans it for each row.
    last: Mutex<Option<RecordBatch>>,
}

impl SystemTable {
    /// One that is always empty says so, and the optimiser drops whatever it is joined to.
    fn plan(
        scope: &Arc<Scope>,
        definition: Definition,
        name: TableReference,
    ) -> Result<LogicalPlan> {
        let fields = definition.columns().map(|(name, kind, _)| kind.field(name, &scope.zone));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        if definition.is_empty {
            let schema = DFSchema::try_from_qualified_schema(name, &schema)?.into();
            return Ok(LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema,
            }));
        }
        let table =
            SystemTable { scope: scope.clone(), definition, schema, last: Mutex::default() };
        LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?.build()
    }

    fn batch(&self, schema: SchemaRef) -> Result<RecordBatch> {
        let rows = rows(&self.scope, self.definition.name, &schema);
        let mut columns = Vec::new();
        for field in schema.fields() {
            let (name, kind, default) = self
                .definition
                .columns()
                .find(|(name, ..)| name == field.name())
                .expect("it is one of them");
            let texts = rows.iter().map(|row| {
                row.iter().find(|(own, _)| *own == name).map(|(_, text)| &**text).or(default)
            });
            columns.push(conversions::read(
                &self.scope,
                &texts.collect::<StringArray>(),
                kind,
                field.data_type(),
            )?);
        }
        Ok(RecordBatch::try_new_with_options(
            schema,
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?)
    }
}

#[async_trait]
impl TableProvider for SystemTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = projection.map_or(Ok(self.schema.clone()), |columns| {
            self.schema.project(columns).map(Arc::new)
        })?;
        let mut last = self.last.lock().expect("no holder panics");
        let batch = last
            .take()
            .filter(|last| last.schema() == schema)
            .map_or_else(|| self.batch(schema.clone()), Ok)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![last.insert(batch).clone()]], schema, None)?)
    }
}
