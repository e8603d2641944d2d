//! Fills columns from JSON text.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::column::{ColumnBuilder, Field, FoundField, Nested, NestedContents, Object, Target};
use crate::json;
use crate::report::{MAX_ITEM_CELLS, Report, ReportPath};

/// Of one object's members that match no name exactly, those that are looked at. Many more than a
/// row names in `_excess`.
const MAX_STRANGERS: usize = 100_000;

impl ColumnBuilder {
    /// Adds exactly one row. `value` is one whole JSON value.
    #[inline]
    pub(crate) fn push_json(&mut self, value: &[u8], path: &ReportPath<'_>, report: &mut Report) {
        let outcome = match self {
            _ if value == b"null" => return self.push_nulls(1),
            ColumnBuilder::Scalar(scalar) => scalar.push(value),
            ColumnBuilder::Nested(nested) => nested.push_json(value, path, report).map(|()| None),
        };
        if let Ok(Some(cause)) | Err(cause) = outcome {
            report.bad_value(path, value, cause);
        }
        if outcome.is_err() {
            self.push_nulls(1);
        }
    }
}

impl Nested {
    fn push_json(
        &mut self,
        value: &[u8],
        path: &ReportPath<'_>,
        report: &mut Report,
    ) -> Result<(), &'static str> {
        let mut count = 0;
        let outcome = match (&mut self.contents, value[0]) {
            (NestedContents::List(items), b'[') => json::elements(value, |item| {
                if report.admit_item(path, self.item_cells) {
                    items.push_json(item, path, report);
                    count += 1;
                }
            }),
            (NestedContents::Map(keys, values), b'{') => {
                // Of repeated keys the last wins, in the first one's place.
                let mut entries = IndexMap::<Box<str>, &[u8], RandomState>::default();
                let outcome = json::members(value, |key, value| {
                    let (key, value) = (String::from_utf8_lossy(key), value.unwrap_or(b"null"));
                    // One more than a row keeps, so that the loss is reported.
                    if entries.len() <= MAX_ITEM_CELLS || entries.contains_key(&*key) {
                        entries.insert(key.into(), value);
                    }
                });
                entries.retain(|_, _| report.admit_item(path, self.item_cells));
                for (key, value) in &entries {
                    keys.append_value(key);
                    values.push_json(value, &path.join(key), report);
                }
                count = entries.len();
                outcome
            }
            (NestedContents::Struct(object), b'{') => {
                object.push_json(value, path, report);
                Ok(())
            }
            (NestedContents::List(_), _) => return Err("is not an array"),
            _ => return Err("is not an object"),
        };
        outcome.unwrap_or_else(|fault| report.error(path, fault));
        self.end_row(count);
        Ok(())
    }
}

impl Object {
    /// Adds one row. `text` begins with a brace.
    pub(crate) fn push_json(&mut self, text: &[u8], path: &ReportPath<'_>, report: &mut Report) {
        // Of text that breaks off, nobody can tell what it lacked.
        let whole = self.find_members(text, path, report);
        if !self.strangers.is_empty() {
            self.match_strangers(path, report);
        }
        self.present.sort_unstable();
        let (mut next, end) = (0, self.fields.len());
        for at in self.present.drain(..).chain([end]) {
            for absent in &self.fields[next..at] {
                if !whole || report.missing.is_full() {
                    break;
                }
                report.missing.add(&path.join(&absent.name));
            }
            next = at + 1;
            let Some(field) = self.fields.get_mut(at) else { break };
            if let FoundField::At(start, length) =
                std::mem::replace(&mut field.found, FoundField::Nothing)
            {
                field.push_json(self.rows, &text[start..start + length], path, report);
            }
        }
        self.end_row(path, report);
    }

    /// Returns whether all of the text could be read.
    fn find_members(&mut self, text: &[u8], path: &ReportPath<'_>, report: &mut Report) -> bool {
        let (mut expected, mut last_was_read) = (0, true);
        let outcome = json::walk_object(text, |name, value| {
            last_was_read = value.is_ok();
            let found = value.map(|value| {
                FoundField::At(value.as_ptr().addr() - text.as_ptr().addr(), value.len())
            });
            let found = found.unwrap_or_else(|fault| {
                report.error(&path.join(&String::from_utf8_lossy(name)), fault);
                FoundField::Unreadable
            });
            // Producers keep to one order, which is often the declared one.
            let in_order =
                self.fields.get(expected).is_some_and(|field| field.name.as_bytes() == name);
            match if in_order { Some(expected) } else { self.by_name.get(name).copied() } {
                Some(at) => {
                    if std::mem::replace(&mut self.fields[at].found, found) == FoundField::Nothing {
                        self.present.push(at);
                    }
                    expected = at + 1;
                }
                None if self.strangers.len() >= MAX_STRANGERS => {
                    if self
                        .by_lower_case
                        .contains_key(&String::from_utf8_lossy(name).to_lowercase())
                    {
                        let cause = format_args!(
                            "its case differs, and it follows {MAX_STRANGERS} undeclared fields"
                        );
                        report.error(&path.join(&String::from_utf8_lossy(name)), cause);
                    }
                }
                None => {
                    self.strangers.push((self.names.len()..self.names.len() + name.len(), found));
                    self.names.push_str(&String::from_utf8_lossy(name));
                }
            }
        });
        if outcome == Ok(false) {
            report.note_unreadable(path);
        }
        outcome.map_err(|fault| report.error(path, fault)).is_ok() && last_was_read
    }

    /// Gives a field without an exact match the one member that matches when case is ignored.
    fn match_strangers(&mut self, path: &ReportPath<'_>, report: &mut Report) {
        let any_unmatched = self.present.len() < self.fields.len();
        let name_of = |stranger: usize| &self.names[self.strangers[stranger].0.clone()];
        for (stranger, (_, found)) in self.strangers.iter().enumerate() {
            let name = name_of(stranger);
            let similar =
                any_unmatched.then(|| *self.by_lower_case.get(&name.to_lowercase())?).flatten();
            self.present.extend(similar.filter(|at| self.fields[*at].found == FoundField::Nothing));
            match similar.map(|at| &mut self.fields[at]) {
                Some(field)
                    if field.found == FoundField::Nothing
                        || field.alias.is_some_and(|alias| name_of(alias) == name) =>
                {
                    (field.found, field.alias) = (*found, Some(stranger));
                }
                Some(field) if let Some(alias) = field.alias => {
                    field.refuse_spellings([name_of(alias), name], path, report)
                }
                _ if self.is_partial => {}
                _ => report.excess.add(&path.join(name)),
            }
        }
        self.present.iter().for_each(|at| self.fields[*at].alias = None);
        self.strangers.clear();
        self.names.clear();
        // One huge event must not keep its memory for good.
        self.strangers.shrink_to(1 << 10);
        self.names.shrink_to(16 << 10);
    }
}

impl Field {
    /// For when two members differ from the field's name, and from each other, only in case.
    pub(crate) fn refuse_spellings(
        &mut self,
        names: [&str; 2],
        parent: &ReportPath<'_>,
        report: &mut Report,
    ) {
        (self.found, self.alias) = (FoundField::Unreadable, None);
        let cause = "more than one field has this name when case is ignored";
        report.error(&parent.join(&self.name), cause);
        names.iter().for_each(|name| report.excess.add(&parent.join(name)));
    }

    /// Gives the field a value in the row `row` of its object, which is at `parent`.
    #[inline]
    pub(crate) fn push_json(
        &mut self,
        row: usize,
        value: &[u8],
        parent: &ReportPath<'_>,
        report: &mut Report,
    ) {
        if value == b"null" {
            return;
        }
        self.begin(row, report);
        let path = parent.join(&self.name);
        match &mut self.target {
            Target::ColumnBuilder(column, _) => column.push_json(value, &path, report),
            Target::Flattened(inner) if value[0] == b'{' => inner.push_json(value, &path, report),
            Target::Flattened(inner) => {
                report.error(&path, "it is not an object");
                inner.push_nulls(1);
            }
        }
    }
}
