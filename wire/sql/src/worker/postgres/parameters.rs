//! Gives each parameter a type, from its client or from where it stands, and reads its value as text.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use crate::dialect;
use crate::messages::{Failure, Statement};
use crate::postgres::binary_input::{spell, utf8};
use crate::postgres::request::Parameter;
use crate::postgres::types::{Base, Type};
use crate::worker::context::Context;
use crate::worker::plan::Planned;
use crate::worker::postgres::reading::{Bound, Reading};
use crate::worker::postgres::scope::Scope;
use crate::worker::types::Strings;

const UNKNOWN_OID: u32 = 705;

pub(super) fn is_given(oid: u32) -> bool {
    oid != 0 && oid != UNKNOWN_OID
}

/// A type that Stoa lacks, such as `inet`, is text.
fn given(oid: u32) -> Option<Type> {
    is_given(oid).then(|| Type::with_oid(oid).unwrap_or(Base::Text.one()))
}

/// A parameter whose type cannot be told is text. What is wrong with the statement shows when it is planned again.
pub(super) fn types(
    context: &Context,
    statement: &Statement,
    scope: &Arc<Scope>,
    text: &str,
    oids: &[u32],
) -> Vec<Type> {
    let mut types: Vec<_> = oids.iter().copied().map(given).collect();
    let reading = |types: &[Option<Type>]| {
        let bound =
            types.iter().map(|kind| kind.map_or(Bound::Unknown, |kind| Bound::Known(kind, None)));
        Reading::new(scope.clone(), text, vec![bound.collect()])
    };
    if types.contains(&None) {
        let reading = reading(&types);
        let _ = dialect::parse(reading.source());
        reading
            .wanted_types
            .take()
            .into_iter()
            .for_each(|(number, kind)| types[number] = Some(kind));
    }
    if types.contains(&None)
        && let Ok(Planned { state, rows: Some(plan), .. }) = context.runtime.block_on(Planned::new(
            context,
            statement,
            reading(&types).source(),
            Strings::Views,
        ))
    {
        let mut found = HashMap::new();
        // Coercion casts a parameter to what a function takes.
        [Some(plan.clone()), dialect::analyse(&state, &plan).ok()]
            .iter()
            .flatten()
            .for_each(|plan| find(plan, &mut found));
        for (kind, number) in types.iter_mut().zip(1..) {
            *kind = kind.or(found.remove(&format!("${number}")));
        }
    }
    types.into_iter().map(|kind| kind.unwrap_or(Base::Text.one())).collect()
}

fn find(plan: &LogicalPlan, found: &mut HashMap<String, Type>) {
    let _ = plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut look = |expr: &Expr| {
            let typed = match expr {
                Expr::Placeholder(own) if let Some(field) = &own.field => {
                    Some((expr, Type::marked(field, field.data_type()), field.data_type().clone()))
                }
                Expr::Cast(cast) => Some((
                    &*cast.expr,
                    Type::of(cast.field.data_type()),
                    cast.field.data_type().clone(),
                )),
                // `x = ANY($1)`.
                Expr::ScalarFunction(call)
                    if let ("array_has", [list, item]) = (call.name(), &call.args[..]) =>
                {
                    let item = item.to_field(&schema).ok().map(|(_, field)| field);
                    item.map(|field| {
                        (
                            list,
                            Type::marked(&field, field.data_type()).base.array(),
                            field.data_type().clone(),
                        )
                    })
                }
                _ => None,
            };
            if let Some((Expr::Placeholder(parameter), kind, _)) =
                typed.filter(|(.., data_type)| !data_type.is_null())
            {
                found.entry(parameter.id.clone()).or_insert(kind);
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut look))
    });
}

/// `find_types` takes the OIDs that all the sets give.
pub(super) fn bind(
    sets: &[Vec<Parameter>],
    find_types: impl Fn(&[u32]) -> Vec<Type>,
) -> Result<Vec<Vec<Bound>>, Failure> {
    let first = sets.first().map_or(&[][..], Vec::as_slice);
    let shared = |(at, own): (usize, &Parameter)| {
        if sets.iter().all(|set| is_given(set[at].type_oid)) { own.type_oid } else { 0 }
    };
    let types = find_types(&Vec::from_iter(first.iter().enumerate().map(shared)));
    let bound = |((parameter, found), number): ((&Parameter, &Type), usize)| {
        let kind = given(parameter.type_oid).unwrap_or(*found);
        let is_known =
            !is_given(parameter.type_oid) || Type::with_oid(parameter.type_oid).is_some();
        let text = parameter.value.as_deref().map(|bytes| match (parameter.is_binary, is_known) {
            (true, true) => spell(kind, bytes),
            (true, false) => {
                Err(format!("the type with the OID {} is not supported", parameter.type_oid))
            }
            (false, _) => utf8(bytes).map(str::to_owned),
        });
        let text = text
            .transpose()
            .map_err(|cause| Failure::Invalid(format!("parameter ${number}: {cause}")))?;
        Ok(Bound::Known(kind, text))
    };
    sets.iter().map(|set| set.iter().zip(&types).zip(1..).map(bound).collect()).collect()
}
