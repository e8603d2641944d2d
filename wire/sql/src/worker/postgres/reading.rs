//! What is known and what is found out while one statement is rewritten.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Spanned};
use regex::Regex;
use serde::de::IgnoredAny;

use crate::dialect::Source;
use crate::messages::Failure;
use crate::postgres::literals;
use crate::postgres::types::Type;
use crate::worker::postgres::build;
use crate::worker::postgres::conversions::{self, CONVERT, Constants};
use crate::worker::postgres::scope::Scope;

/// A parameter.
#[derive(Clone, Debug)]
pub(super) enum Bound {
    /// The statement is read to find its type.
    Unknown,
    Known(Type, Option<String>),
}

pub(super) struct Reading<'a> {
    pub(super) scope: Arc<Scope>,
    text: &'a str,
    /// One set after the other.
    pub(super) parameters: Vec<Bound>,
    pub(super) sets: usize,
    pub(super) constants: Arc<Constants>,
    /// The types that unknown parameters must have where they stand.
    pub(super) wanted_types: RefCell<BTreeMap<usize, Type>>,
    pub(super) functions: RefCell<BTreeSet<String>>,
    pub(super) reads_catalog: Cell<bool>,
    /// The line and the column of a failure.
    pub(super) location: Cell<Option<(u64, u64)>>,
}

impl<'a> Reading<'a> {
    pub(super) fn new(scope: Arc<Scope>, text: &'a str, sets: Vec<Vec<Bound>>) -> Reading<'a> {
        Reading {
            scope,
            text,
            sets: sets.len(),
            parameters: sets.into_iter().flatten().collect(),
            constants: Arc::default(),
            wanted_types: RefCell::default(),
            functions: RefCell::default(),
            reads_catalog: Cell::default(),
            location: Cell::default(),
        }
    }

    pub(super) fn source(&self) -> Source<'_> {
        Source { text: self.text, accent: Some(self) }
    }

    /// If `expr` is a parameter whose type is unknown, it gets `kind`.
    pub(super) fn want(&self, expr: &mut Expr, kind: Type) {
        if let Some(number) = build::parameter_of(expr)
            && let Some(Bound::Unknown) = self.parameters.get(number)
        {
            self.wanted_types.borrow_mut().entry(number).or_insert(kind);
            *expr = build::null();
        }
    }

    pub(super) fn value(
        &self,
        text: Option<&str>,
        kind: Type,
        data_type: &DataType,
    ) -> Result<ScalarValue, Failure> {
        if let Some(Err(error)) = text
            .filter(|_| kind.base.is_json() && data_type.is_string())
            .map(serde_json::from_str::<IgnoredAny>)
        {
            return Err(Failure::Invalid(format!("cannot read the JSON: {error}")));
        }
        let values =
            conversions::read(&self.scope, &StringArray::from(vec![text]), kind, data_type)?;
        Ok(ScalarValue::try_from_array(&values, 0)?)
    }

    /// Text stays a string, since some functions look for one as they are planned.
    pub(super) fn constant(&self, text: Option<&str>, kind: Type) -> Result<Expr, Failure> {
        let data_type = match text {
            Some(text) if kind.base.is_text() && !kind.is_array => return Ok(build::string(text)),
            Some(text) => literals::exact_type(kind, text, &self.scope.zone),
            None => kind.data_type(&self.scope.zone),
        };
        Ok(self.constants.add(self.value(text, kind, &data_type)?, kind))
    }

    pub(super) fn converted(
        &self,
        expr: Expr,
        kind: Type,
        data_type: &DataType,
    ) -> Result<Expr, Failure> {
        Ok(build::call(
            CONVERT,
            [expr, self.constants.add(ScalarValue::try_new_null(data_type)?, kind)],
        ))
    }

    /// Notes that a failure is that of `expr`.
    pub(super) fn at<T>(&self, expr: &Expr, outcome: Result<T, Failure>) -> Result<T, Failure> {
        outcome.inspect_err(|_| {
            self.location.set(Some((expr.span().start.line, expr.span().start.column)))
        })
    }

    /// The letter at which the statement failed. The first is 1.
    pub(super) fn position_of(&self, failure: &Failure) -> Option<usize> {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"at Line: (\d+), Column: (\d+)|found: EOF").expect("it is a pattern")
        });
        let Failure::Invalid(message) = failure else { return None };
        let (line, column) = match PLACE.captures_iter(message).last() {
            Some(place) if place.get(1).is_none() => return Some(self.text.chars().count() + 1),
            Some(place) => (place[1].parse().ok()?, place[2].parse().ok()?),
            None => self.location.get()?,
        };
        let before = self.text.split_inclusive('\n').take((line as usize).checked_sub(1)?);
        Some(before.flat_map(str::chars).count() + column as usize)
    }
}
