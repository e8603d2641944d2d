//! Fills columns from a tape.
//!
//! A value that is not of its column's own kind is offered as JSON. So both ways convert alike, and say the
//! same when they cannot.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use stoa_schemas::NodeId;

use crate::column::{ColumnBuilder, Field, FoundField, Nested, NestedContents, Object, Target};
use crate::json;
use crate::plan::{Columns, Plan, Route};
use crate::report::{Report, ReportPath};
use crate::tape::{Decoded, Taped, Token};

/// For one object. Most topics have a few versions in use at a time.
const KEPT_PLANS: usize = 32;

impl<'a> Taped<'a> {
    /// As JSON. Where an object or a list `is_wanted`, a string that holds one stands for it.
    fn as_json(self, is_wanted: bool, report: &mut Report) -> Cow<'a, [u8]> {
        match self.token() {
            Token::Json(span) => self.bytes(span).into(),
            Token::Text(span) if is_wanted && json::is_whole(json::trimmed(self.bytes(span))) => {
                json::trimmed(self.bytes(span)).into()
            }
            _ => {
                let json = self.to_json();
                report.made_bytes += json.len();
                json.into()
            }
        }
    }
}

impl ColumnBuilder {
    /// Adds exactly one row.
    #[inline(always)]
    pub(crate) fn push_taped(
        &mut self,
        value: Taped<'_>,
        path: &ReportPath<'_>,
        report: &mut Report,
    ) {
        let is_taken = match self {
            ColumnBuilder::Scalar(scalar) => scalar.push_taped(value),
            ColumnBuilder::Nested(nested) => nested.push_taped(value, path, report),
        };
        if !is_taken {
            self.push_foreign(value, path, report);
        }
    }

    #[inline(never)]
    fn push_foreign(&mut self, value: Taped<'_>, path: &ReportPath<'_>, report: &mut Report) {
        if matches!(value.token(), Token::Null) {
            return self.push_nulls(1);
        }
        if let ColumnBuilder::Scalar(scalar) = self
            && scalar.guesses_unit()
            && let Some(time) = value.readers_time()
        {
            return self.push_taped(value.replaced_by(&time), path, report);
        }
        let json = value.as_json(matches!(self, ColumnBuilder::Nested(_)), report);
        match self {
            ColumnBuilder::Scalar(scalar)
                if let Some(cause) = scalar.refusal_of(value.token(), &json) =>
            {
                report.bad_value(path, &json, cause);
                self.push_nulls(1);
            }
            _ => self.push_json(&json, path, report),
        }
    }
}

impl Nested {
    /// Returns false, and adds nothing, if the value is of another kind.
    fn push_taped(&mut self, value: Taped<'_>, path: &ReportPath<'_>, report: &mut Report) -> bool {
        let mut count = 0;
        match (&mut self.contents, value.token()) {
            (NestedContents::List(items), Token::List(_)) => {
                for item in value.inner() {
                    if report.admit_item(path, self.item_cells) {
                        items.push_taped(item, path, report);
                        count += 1;
                    }
                }
            }
            (NestedContents::Map(keys, values), Token::Map(_)) => {
                // Of repeated keys the last wins, in the first one's place.
                let entries = value.entries().map(|(key, value)| (key.to_key(), value));
                let mut entries: IndexMap<_, _, RandomState> = entries.collect();
                entries.retain(|_, _| report.admit_item(path, self.item_cells));
                for (key, value) in &entries {
                    keys.append_value(key);
                    values.push_taped(*value, &path.join(key), report);
                }
                count = entries.len();
            }
            (NestedContents::Struct(object), _) => {
                if !object.push_taped(value, path, report) {
                    return false;
                }
            }
            _ => return false,
        }
        self.end_row(count);
        true
    }
}

impl Columns for Object {
    fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.fields.iter().map(|field| &*field.name)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name.as_bytes()).copied()
    }

    fn position_by_earlier_name(&self, name: &str) -> Option<usize> {
        self.by_earlier_name.get(name).copied()
    }

    fn position_ignoring_case(&self, name: &str) -> Option<usize> {
        *self.by_lower_case.get(&name.to_lowercase())?
    }
}

impl Object {
    /// Adds one row. Returns false, and adds nothing, if the value is neither a record nor a map.
    pub(crate) fn push_taped(
        &mut self,
        value: Taped<'_>,
        path: &ReportPath<'_>,
        report: &mut Report,
    ) -> bool {
        match value.token() {
            Token::Record(id, _) => self.push_record(id, value, path, report),
            Token::Map(_) => {
                let members =
                    Vec::from_iter(value.entries().map(|(key, value)| (key.to_key(), value)));
                self.push_members(&members, path, report)
            }
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn push_record(
        &mut self,
        id: NodeId,
        value: Taped<'_>,
        path: &ReportPath<'_>,
        report: &mut Report,
    ) {
        let writer = value.decoded.writer.expect("a record has a schema");
        let record = writer.shape.record(id).expect("it was scanned as one");
        let at =
            self.plans.iter().rposition(|plan| plan.key == (writer.serial, id)).unwrap_or_else(
                || {
                    let plan = Plan::new(writer, (id, record), value.reader, self);
                    self.plans.drain(..self.plans.len().saturating_sub(KEPT_PLANS - 1));
                    self.plans.push(plan);
                    self.plans.len() - 1
                },
            );
        let plan = &self.plans[at];
        if let Some(Route { column: Some(column), reader }) = plan.whole {
            self.fields[column].push_taped(self.rows, value.read_as(reader), path, report);
            return self.end_row(path, report);
        }
        let (mut values, row) = (value.read_as(None).inner(), self.rows);
        for ((route, field), value) in plan.fields.iter().zip(&record.fields).zip(&mut values) {
            match route.column {
                Some(column) => {
                    self.fields[column].push_taped(row, value.read_as(route.reader), path, report)
                }
                None if self.is_partial => {}
                None => report.excess.add(&path.join(&field.name)),
            }
        }
        for unknown in values.filter(|_| !self.is_partial) {
            report.excess.add(&path.join(&format!("#{}", unknown.to_key())));
        }
        for (column, default) in &plan.absent {
            let field = &mut self.fields[*column];
            match default {
                // In a list, a few bytes can ask for a large default any number of times.
                Some(tape) if report.admit_item(path, tape.tokens.len() + tape.made.len() / 8) => {
                    field.push_taped(self.rows, Decoded::plain(tape, &[]).root(), path, report)
                }
                Some(_) => {}
                None if report.missing.is_full() => {}
                None => report.missing.add(&path.join(&field.name)),
            }
        }
        self.end_row(path, report);
    }

    /// Adds one row. Names match as they do in JSON, and of repeated ones the last wins.
    pub(crate) fn push_members(
        &mut self,
        members: &[(Cow<'_, str>, Taped<'_>)],
        path: &ReportPath<'_>,
        report: &mut Report,
    ) {
        let mut strangers = Vec::new();
        for (member, (name, _)) in members.iter().enumerate() {
            match self.position(name) {
                Some(at) => self.assign(at, member),
                None => strangers.push(member),
            }
        }
        for (member, (name, _)) in strangers.into_iter().map(|member| (member, &members[member])) {
            match self.position_ignoring_case(name) {
                Some(at)
                    if self.fields[at].found == FoundField::Nothing
                        || self.fields[at].alias.is_some_and(|alias| members[alias].0 == *name) =>
                {
                    self.assign(at, member);
                    self.fields[at].alias = Some(member);
                }
                Some(at) if let Some(alias) = self.fields[at].alias => {
                    self.fields[at].refuse_spellings([&members[alias].0, name], path, report)
                }
                _ if self.is_partial => {}
                _ => report.excess.add(&path.join(name)),
            }
        }
        self.present.iter().for_each(|at| self.fields[*at].alias = None);
        for absent in self.fields.iter().filter(|field| field.found == FoundField::Nothing) {
            if report.missing.is_full() {
                break;
            }
            report.missing.add(&path.join(&absent.name));
        }
        for at in self.present.drain(..) {
            if let FoundField::At(member, _) =
                std::mem::replace(&mut self.fields[at].found, FoundField::Nothing)
            {
                self.fields[at].push_taped(self.rows, members[member].1, path, report);
            }
        }
        self.end_row(path, report);
    }

    fn assign(&mut self, at: usize, member: usize) {
        if std::mem::replace(&mut self.fields[at].found, FoundField::At(member, 0))
            == FoundField::Nothing
        {
            self.present.push(at);
        }
    }
}

impl Field {
    /// Gives the field a value in the row `row` of its object, which is at `parent`.
    #[inline(always)]
    pub(crate) fn push_taped(
        &mut self,
        row: usize,
        value: Taped<'_>,
        parent: &ReportPath<'_>,
        report: &mut Report,
    ) {
        if matches!(value.token(), Token::Null) {
            return;
        }
        self.begin(row, report);
        if let Target::ColumnBuilder(ColumnBuilder::Scalar(scalar), _) = &mut self.target
            && scalar.push_taped(value)
        {
            return;
        }
        self.push_other(value, parent, report)
    }

    #[inline(never)]
    fn push_other(&mut self, value: Taped<'_>, parent: &ReportPath<'_>, report: &mut Report) {
        let path = parent.join(&self.name);
        match &mut self.target {
            Target::ColumnBuilder(column, _) => column.push_taped(value, &path, report),
            Target::Flattened(inner) => inner.push_flattened(value, &path, report),
        }
    }
}

impl Object {
    fn push_flattened(&mut self, value: Taped<'_>, path: &ReportPath<'_>, report: &mut Report) {
        if self.push_taped(value, path, report) {
            return;
        }
        match &*value.as_json(true, report) {
            json @ [b'{', ..] => self.push_json(json, path, report),
            _ => {
                report.error(path, "it is not an object");
                self.push_nulls(1);
            }
        }
    }
}
