//! Checks a JSON Schema, and finds what each `$ref` means. Only uploaded schemas can be meant.

use std::collections::HashMap;

use jiter::JsonValue;
use serde_json::Value;

use crate::source::Import;

/// Of `$ref`s that lead straight to another.
const MAX_HOPS: usize = 32;
/// Of the names on the way from a document's root to one of its parts.
const MAX_POINTER_BYTES: usize = 2000;
/// The keywords whose values are data, in which nothing is a keyword.
const DATA_KEYWORDS: [&str; 4] = ["const", "default", "enum", "examples"];
/// Those whose members are schemas, under names that users chose.
const NAMING_KEYWORDS: [&str; 5] =
    ["properties", "patternProperties", "definitions", "$defs", "dependentSchemas"];

pub(crate) struct JsonSchema {
    /// Those that it refers to, and then its own.
    documents: Vec<Document>,
}

struct Document {
    name: String,
    root: Value,
    /// The pointer to each part that has an `$id` or an anchor.
    named: HashMap<String, String>,
    /// For each `properties`, by its pointer, its names in the order of the text.
    orders: HashMap<String, Vec<String>>,
    references: Vec<String>,
}

/// A schema inside one of the documents.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) value: &'a Value,
    document: usize,
}

impl<'a> Part<'a> {
    pub(super) const ANYTHING: Part<'static> = Part { value: &Value::Bool(true), document: 0 };

    pub(super) fn inner(self, value: &'a Value) -> Part<'a> {
        Part { value, ..self }
    }

    pub(super) fn get(self, keyword: &str) -> Option<Part<'a>> {
        self.value.get(keyword).map(|value| self.inner(value))
    }

    pub(super) fn list(self, keyword: &str) -> Option<Vec<Part<'a>>> {
        Some(self.value.get(keyword)?.as_array()?.iter().map(|value| self.inner(value)).collect())
    }

    pub(super) fn members(
        self,
        keyword: &str,
    ) -> impl Iterator<Item = (&'a str, Part<'a>)> + use<'a> {
        let all = self.value.get(keyword).and_then(Value::as_object).into_iter().flatten();
        all.map(move |(name, value)| (name.as_str(), self.inner(value)))
    }

    /// The branches of its `oneOf` or its `anyOf`.
    pub(super) fn alternatives(self) -> Option<Vec<Part<'a>>> {
        self.list("oneOf").or_else(|| self.list("anyOf"))
    }

    /// Those that its `type` allows, or that its constants have. `None` if it names none.
    pub(super) fn types(self) -> Option<Vec<&'a str>> {
        let of_constant = |value: &Value| match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let mut types: Vec<_> = match &self.value["type"] {
            Value::String(only) => vec![only.as_str()],
            Value::Array(all) => all.iter().filter_map(Value::as_str).collect(),
            _ => self.constants()?.iter().map(of_constant).collect(),
        };
        types.sort_unstable();
        types.dedup();
        Some(types)
    }

    /// Those of its `enum` or its `const`.
    pub(super) fn constants(self) -> Option<&'a [Value]> {
        let listed = self.value["enum"].as_array().map(Vec::as_slice);
        self.value.get("const").map(std::slice::from_ref).or(listed)
    }

    /// It is the same only for the very same part.
    pub(super) fn address(self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }
}

impl JsonSchema {
    pub(crate) fn new(text: &str, imports: &[Import]) -> Result<JsonSchema, String> {
        let all = imports.iter().map(|import| (&*import.name, &*import.text)).chain([("", text)]);
        let documents =
            all.map(|(name, text)| Document::new(name, text)).collect::<Result<_, _>>()?;
        let schema = JsonSchema { documents };
        let (own, document) = (schema.root(), &schema.documents[imports.len()]);
        check_against_its_draft(own.value)?;
        match document.references.iter().find(|target| schema.find(own, target).is_none()) {
            Some(target) => Err(format!(
                "the $ref {target:?} leads nowhere. Nothing is fetched, so name its subject among the references"
            )),
            None => Ok(schema),
        }
    }

    /// With every object's members sorted.
    pub(crate) fn normal(&self) -> String {
        self.root().value.to_string()
    }

    pub(super) fn root(&self) -> Part<'_> {
        let document = self.documents.len() - 1;
        Part { value: &self.documents[document].root, document }
    }

    /// For each `properties`, by its address, its names in the order of the text.
    pub(super) fn orders(&self) -> HashMap<usize, &[String]> {
        let each = self.documents.iter().flat_map(|document| {
            document.orders.iter().filter_map(|(pointer, names)| {
                Some((std::ptr::from_ref(document.root.pointer(pointer)?).addr(), &names[..]))
            })
        });
        each.collect()
    }

    /// What the part's `$ref` leads to, or else the part itself.
    pub(super) fn resolved<'a>(&'a self, mut part: Part<'a>) -> Part<'a> {
        for _ in 0..MAX_HOPS {
            let Some(target) = part.value["$ref"].as_str() else { return part };
            part = self.find(part, target).unwrap_or(Part::ANYTHING);
        }
        Part::ANYTHING
    }

    /// Whether the keywords beside the part's `$ref` count. Before the draft of 2019 they did not.
    pub(super) fn adds_to_reference(&self, part: Part<'_>) -> bool {
        let draft = self.documents[part.document].root["$schema"].as_str().unwrap_or_default();
        part.value["$ref"].is_string() && (draft.contains("2019-09") || draft.contains("2020-12"))
    }

    fn find<'a>(&'a self, from: Part<'a>, target: &str) -> Option<Part<'a>> {
        let (address, fragment) = target.split_once('#').unwrap_or((target, ""));
        let address = address.trim_start_matches("./");
        // An address may be relative, and so be only the end of a name.
        let matches = |name: &str, is_exact: bool| match is_exact {
            true => name == address,
            false => [(name, address), (address, name)].iter().any(|(long, short)| {
                long.strip_suffix(short)
                    .is_some_and(|rest| !short.is_empty() && rest.ends_with('/'))
            }),
        };
        let search = |is_exact| {
            self.documents.iter().enumerate().rev().find_map(|(at, document)| {
                let mut parts = document.named.iter();
                let inner = parts.find(|(name, _)| matches(name, is_exact)).map(|(_, at)| &**at);
                Some((at, if matches(&document.name, is_exact) { "" } else { inner? }))
            })
        };
        let (document, base) = match address {
            "" => (from.document, ""),
            _ => search(true).or_else(|| search(false))?,
        };
        let Document { root, named, .. } = &self.documents[document];
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let value = match &*fragment {
            pointer if pointer.is_empty() || pointer.starts_with('/') => {
                root.pointer(base)?.pointer(pointer)?
            }
            anchor => root.pointer(named.get(&format!("#{anchor}"))?)?,
        };
        Some(Part { value, document })
    }
}

/// A schema that names no known draft is of the seventh, as in Confluent's registry.
fn check_against_its_draft(schema: &Value) -> Result<(), String> {
    let outcome = match schema["$schema"].as_str().unwrap_or_default() {
        draft if draft.contains("draft-04") => jsonschema::draft4::meta::validate(schema),
        draft if draft.contains("draft-06") => jsonschema::draft6::meta::validate(schema),
        draft if draft.contains("2019-09") => jsonschema::draft201909::meta::validate(schema),
        draft if draft.contains("2020-12") => jsonschema::draft202012::meta::validate(schema),
        _ => jsonschema::draft7::meta::validate(schema),
    };
    outcome.map_err(|error| format!("at #{}: {error}", error.instance_path()))
}

impl Document {
    fn new(name: &str, text: &str) -> Result<Document, String> {
        let not_json = |cause: String| format!("it is not JSON: {cause}");
        let root = serde_json::from_str(text).map_err(|error| not_json(error.to_string()))?;
        // Only this form keeps the members in order.
        let ordered = JsonValue::parse(text.as_bytes(), false)
            .map_err(|error| not_json(error.to_string()))?;
        let (named, orders, references) = Default::default();
        let name = name.trim_start_matches("./").to_owned();
        let mut document = Document { name, root, named, orders, references };
        document.index(&ordered, "")?;
        Ok(document)
    }

    fn index(&mut self, schema: &JsonValue<'_>, pointer: &str) -> Result<(), String> {
        if pointer.len() > MAX_POINTER_BYTES {
            let start = &pointer[..pointer.floor_char_boundary(60)];
            return Err(format!(
                "the path that begins #{start} has more than {MAX_POINTER_BYTES} bytes"
            ));
        }
        let join = |pointer: &str, name: &str| {
            format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
        };
        let members = match schema {
            JsonValue::Object(members) => members,
            JsonValue::Array(items) => {
                let mut each = items.iter().enumerate();
                return each
                    .try_for_each(|(at, item)| self.index(item, &format!("{pointer}/{at}")));
            }
            _ => return Ok(()),
        };
        for (keyword, value) in members.iter() {
            match (&**keyword, value) {
                ("$ref", JsonValue::Str(target)) => self.references.push(target.to_string()),
                ("$id" | "id", JsonValue::Str(id)) => {
                    self.named.insert(id.trim_end_matches('#').into(), pointer.into());
                }
                ("$anchor", JsonValue::Str(name)) => {
                    drop(self.named.insert(format!("#{name}"), pointer.into()))
                }
                (keyword, _) if DATA_KEYWORDS.contains(&keyword) => {}
                (keyword, JsonValue::Object(named)) if NAMING_KEYWORDS.contains(&keyword) => {
                    let pointer = join(pointer, keyword);
                    named
                        .iter()
                        .try_for_each(|(name, inner)| self.index(inner, &join(&pointer, name)))?;
                    self.orders
                        .insert(pointer, named.iter().map(|(name, _)| name.to_string()).collect());
                }
                (keyword, JsonValue::Object(_) | JsonValue::Array(_)) => {
                    self.index(value, &join(pointer, keyword))?
                }
                _ => {}
            }
        }
        Ok(())
    }
}
