//! Values as JSON, spelt as PostgreSQL's `to_jsonb` spells them. Keys keep their order.

use crate::postgres::types::Base;
use crate::postgres::values::{Shape, Values, range};

fn string(text: &[u8], output: &mut Vec<u8>) {
    serde_json::to_writer(output, &String::from_utf8_lossy(text))
        .expect("writing to memory cannot fail");
}

fn listed<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    output: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    output.push(open);
    for (number, item) in items.enumerate() {
        output.extend_from_slice(if number > 0 { b", " } else { b"" });
        write(item, output);
    }
    output.push(close);
}

impl Values {
    pub(crate) fn json(&self, row: usize, output: &mut Vec<u8>) {
        let member = |name: &[u8], values: &Values, row, output: &mut Vec<u8>| {
            string(name, output);
            output.extend_from_slice(b": ");
            values.json(row, output);
        };
        let mut text = Vec::new();
        match &self.shape {
            _ if self.is_null(row) => output.extend_from_slice(b"null"),
            Shape::Bool(all) => output.extend(all.value(row).to_string().bytes()),
            Shape::List(offsets, items) => {
                listed(*b"[]", range(offsets, row), output, |row, output| items.json(row, output))
            }
            Shape::Struct(fields) => {
                listed(*b"{}", fields.iter(), output, |(name, values), output| {
                    member(name.as_bytes(), values, row, output)
                })
            }
            Shape::Map(offsets, pair) => {
                listed(*b"{}", range(offsets, row), output, |row, output| {
                    let mut name = Vec::new();
                    pair[0].text(row, &mut name);
                    member(&name, &pair[1], row, output)
                })
            }
            Shape::Timestamp(..) => {
                self.timestamp(row, true, &mut text);
                string(&text, output);
            }
            _ => {
                self.text(row, &mut text);
                // NaN and the infinities are strings.
                let is_number = self.base.one().category() == 'N'
                    && self.base != Base::Oid
                    && text.last().is_some_and(u8::is_ascii_digit);
                match is_number || self.base.is_json() {
                    true => output.extend(text),
                    false => string(&text, output),
                }
            }
        }
    }
}
