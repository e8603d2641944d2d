//! Rewrites what a statement reads from and writes to: names by the search path, functions in `FROM`, and the
//! types of new columns.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, AlterTableOperation, ArrayElemTypeDef, ExactNumberInfo, Expr, FunctionArg,
    FunctionArgExpr, ObjectName, ObjectNamePart, ObjectType, Query, SelectItem, Statement,
    TableAlias, TableFactor, TableObject, VisitorMut,
};
use stoa_engine::catalog::DEFAULT_SCHEMA;

use crate::columns::folded;
use crate::messages::Failure;
use crate::walk;
use crate::worker::postgres::build;
use crate::worker::postgres::reading::Reading;
use crate::worker::postgres::system::definitions;

pub(super) fn rewrite(reading: &Reading<'_>, statement: &mut Statement) -> Result<(), Failure> {
    let is_view = matches!(statement, Statement::CreateView(_));
    let mut rewriter = Rewriter { reading, is_view, with_names: HashSet::new() };
    walk::rewrite(statement, &mut rewriter)
}

struct Rewriter<'a> {
    reading: &'a Reading<'a>,
    is_view: bool,
    with_names: HashSet<String>,
}

/// In PostgreSQL, a `FLOAT` has 64 bits unless it asks for few.
pub(super) fn widen_floats(kind: &mut ast::DataType) {
    match kind {
        ast::DataType::Float(ExactNumberInfo::Precision(..=24)) => *kind = ast::DataType::Real,
        ast::DataType::Float(_) => *kind = ast::DataType::DoublePrecision,
        ast::DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => widen_floats(item),
        _ => {}
    }
}

fn store_as(kind: &mut ast::DataType) {
    match kind {
        ast::DataType::JSONB | ast::DataType::Uuid | ast::DataType::Character(_) => {
            *kind = ast::DataType::Text
        }
        ast::DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => store_as(item),
        _ => widen_floats(kind),
    }
}

impl Rewriter<'_> {
    fn qualify(&self, name: &mut ObjectName, is_new: bool) {
        if let [table] = &build::parts_of(name)[..]
            && let schema = self.reading.scope.schema_for(table, is_new)
            && schema != DEFAULT_SCHEMA
        {
            name.0.insert(0, ObjectNamePart::Identifier(build::name(schema)));
        }
    }

    fn find(&self, name: &mut ObjectName) -> Result<(), Failure> {
        let (parts, scope) = (build::parts_of(name), &self.reading.scope);
        if definitions::find(&parts).is_some() {
            self.reading.reads_catalog.set(true);
            return match self.is_view {
                true => {
                    Err(Failure::invalid("a SQL view over PostgreSQL's catalog is not supported"))
                }
                false => Ok(()),
            };
        }
        let ([table], false) = (&parts[..], scope.has_default_path()) else { return Ok(()) };
        let elsewhere = scope.schema_with(table).filter(|schema| *schema != DEFAULT_SCHEMA);
        match (elsewhere, self.with_names.contains(table)) {
            (None, true) => {}
            (Some(schema), true) => {
                return Err(Failure::Invalid(format!(
                    "a WITH query with the name of the table {schema}.{table} is not supported; give it another"
                )));
            }
            (Some(schema), _) if self.is_view => {
                return Err(Failure::Invalid(format!(
                    "a SQL view does not keep the search path; write {schema}.{table} in its query"
                )));
            }
            _ => self.qualify(name, false),
        }
        Ok(())
    }
}

/// In a series of times, the bounds are instants unless the first says that it has no zone.
fn type_times(arguments: &mut [Expr]) {
    use ast::DataType::{Interval, Timestamp};
    let [first, last, step] = arguments else { return };
    let is_text = build::text_of(step).is_some_and(|text| text.parse::<i64>().is_err());
    if is_text || matches!(step, Expr::Interval(_) | Expr::Cast { data_type: Interval { .. }, .. })
    {
        let kind = match first {
            Expr::Cast { data_type: own @ Timestamp(..), .. }
            | Expr::TypedString(ast::TypedString { data_type: own @ Timestamp(..), .. }) => {
                own.clone()
            }
            _ => Timestamp(None, ast::TimezoneInfo::Tz),
        };
        for (argument, kind) in [
            (first, kind.clone()),
            (last, kind),
            (step, Interval { fields: None, precision: None }),
        ] {
            *argument = build::cast(build::take(argument), kind);
        }
    }
}

/// PostgreSQL takes any function in `FROM`, with any arguments, and names its one column after the relation.
fn from_function(
    name: &ObjectName,
    arguments: &[FunctionArg],
    alias: &mut Option<TableAlias>,
    has_positions: bool,
) -> Option<TableFactor> {
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
        _ => None,
    };
    let (function, mut arguments) =
        (build::last_of(name), arguments.iter().map(plain).collect::<Option<Vec<_>>>()?);
    if matches!(&*function, "range" | "unnest") || function.starts_with("read_") {
        return None;
    }
    let of_json = [
        ("array_elements", "jsonb_items", Some("value")),
        ("array_elements_text", "jsonb_texts", Some("value")),
        ("object_keys", "jsonb_keys", None),
    ];
    let of_json = of_json.into_iter().find(|(name, ..)| {
        function.strip_prefix("jsonb_").or(function.strip_prefix("json_")) == Some(name)
    });
    if alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) {
        let own = alias.as_ref().map_or_else(|| build::name(&function), |alias| alias.name.clone());
        // PostgreSQL also finds such a column by the name of its relation, so that is the name if one is given.
        let column = of_json
            .and_then(|(.., column)| column)
            .filter(|_| alias.is_none())
            .map_or(own.clone(), build::name);
        *alias = Some(build::alias(own, column));
    }
    let is_number = |expr: &Expr| matches!(expr, Expr::Value(value) if matches!(value.value, ast::Value::Number(..)));
    if function != "generate_series" && of_json.is_none() {
        let column = SelectItem::UnnamedExpr(build::call(&function, arguments));
        let subquery = build::select("SELECT 1", |select| select.projection = vec![column]);
        return Some(TableFactor::Derived {
            lateral: false,
            subquery,
            alias: alias.take(),
            sample: None,
        });
    }
    type_times(&mut arguments);
    // DataFusion's own relation holds no list, but takes only constants.
    (has_positions || !arguments.iter().all(is_number)).then(|| TableFactor::UNNEST {
        alias: alias.take(),
        array_exprs: vec![build::call(of_json.map_or(&function, |(_, list, _)| list), arguments)],
        with_offset: false,
        with_offset_alias: None,
        with_ordinality: has_positions,
    })
}

impl VisitorMut for Rewriter<'_> {
    type Break = Failure;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Failure> {
        match statement {
            Statement::CreateTable(create) => {
                create.columns.iter_mut().for_each(|column| store_as(&mut column.data_type));
                self.qualify(&mut create.name, true);
            }
            Statement::AlterTable(alter) => {
                for operation in &mut alter.operations {
                    if let AlterTableOperation::AddColumn { column_def, .. } = operation {
                        store_as(&mut column_def.data_type);
                    }
                }
                self.qualify(&mut alter.name, false);
            }
            Statement::CreateView(create) => self.qualify(&mut create.name, true),
            Statement::Insert(ast::Insert { table: TableObject::TableName(name), .. })
            | Statement::ExplainTable { table_name: name, .. } => self.qualify(name, false),
            Statement::Drop {
                object_type: ObjectType::Table | ObjectType::View, names, ..
            } => names.iter_mut().for_each(|name| self.qualify(name, false)),
            Statement::Truncate(truncate) => truncate
                .table_names
                .iter_mut()
                .for_each(|table| self.qualify(&mut table.name, false)),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Failure> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_names.extend(named.map(|one| folded(&one.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Failure> {
        match select.into {
            Some(_) if !self.reading.scope.has_default_path() => {
                ControlFlow::Break(Failure::invalid(
                    "SELECT INTO is not supported with this search path; write CREATE TABLE AS",
                ))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Failure> {
        if let TableFactor::Table { name, args, .. } = factor {
            args.take_if(|_| definitions::find(&build::parts_of(name)).is_some());
        }
        let replaced = match factor {
            TableFactor::Table { name, args: None, .. } => {
                return self.find(name).map_or_else(ControlFlow::Break, ControlFlow::Continue);
            }
            TableFactor::Table {
                name,
                args: Some(ast::TableFunctionArgs { args, .. }),
                alias,
                with_ordinality,
                ..
            }
            | TableFactor::Function { name, args, alias, with_ordinality, .. } => {
                from_function(name, args, alias, *with_ordinality)
            }
            _ => None,
        };
        if let Some(replaced) = replaced {
            *factor = replaced;
        }
        ControlFlow::Continue(())
    }
}
