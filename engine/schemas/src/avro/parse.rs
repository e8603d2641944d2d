//! Checks an Avro schema, and makes its shape.
//!
//! `apache-avro` decides what is valid. The shape is made from the JSON, because that crate's own form
//! drops the attributes of plain types, in which Kafka Connect says what they mean.

use std::collections::HashMap;

use serde_json::{Map, Value};
use stoa_format::TimeUnit::{Microseconds, Milliseconds, Nanoseconds};

use crate::connect;
use crate::shape::{
    Encoding, Field, Meaning, Name, Node, NodeId, Primitive, Record, Role, Scalar, Shape, Symbols,
    check_name,
};
use crate::source::Import;

const PRIMITIVES: [(&str, Primitive); 7] = [
    ("boolean", Primitive::Boolean),
    ("int", Primitive::ZigZag32),
    ("long", Primitive::ZigZag64),
    ("float", Primitive::Float),
    ("double", Primitive::Double),
    ("bytes", Primitive::Bytes),
    ("string", Primitive::Text),
];

pub(crate) struct AvroSchema {
    pub(crate) normal: String,
    pub(crate) shape: Shape,
}

/// The word for a plain type in a schema.
pub(super) fn word_for(primitive: Primitive) -> &'static str {
    PRIMITIVES.iter().find(|(_, own)| *own == primitive).map_or("fixed", |(word, _)| word)
}

fn is_primitive(word: &str) -> bool {
    word == "null" || PRIMITIVES.iter().any(|(own, _)| *own == word)
}

impl AvroSchema {
    pub(crate) fn new(text: &str, imports: &[Import]) -> Result<AvroSchema, String> {
        let texts = imports.iter().map(|import| &*import.text).chain([text]);
        let parse =
            |text| serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"));
        let mut all: Vec<Value> = texts.map(parse).collect::<Result<_, _>>()?;
        all.iter().try_for_each(check_names)?;
        all.iter_mut().for_each(|schema| normalise(schema, ""));
        validate(&all)?;
        let mut builder = Builder { shape: Shape::new(Encoding::Avro), named: HashMap::new() };
        let root = all.iter().try_fold(NodeId::default(), |_, schema| builder.node(schema))?;
        Ok(AvroSchema { normal: all[imports.len()].to_string(), shape: builder.shape.finish(root) })
    }
}

fn check_names(schema: &Value) -> Result<(), String> {
    if let Value::Array(all) = schema {
        return all.iter().try_for_each(check_names);
    }
    let [name, namespace] =
        ["name", "namespace"].map(|key| schema[key].as_str().unwrap_or_default());
    check_name(name, name.len() + namespace.len())?;
    ["type", "items", "values", "fields"]
        .iter()
        .filter_map(|key| schema.get(key))
        .try_for_each(check_names)
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

/// Gives every name its namespace, and writes each type in its shortest form.
fn normalise(schema: &mut Value, namespace: &str) {
    let object = match schema {
        Value::String(name) if !is_primitive(name) => return *name = full_name(name, namespace),
        Value::Array(branches) => {
            return branches.iter_mut().for_each(|branch| normalise(branch, namespace));
        }
        Value::Object(object) => object,
        _ => return,
    };
    match object.get("type").and_then(Value::as_str) {
        Some("record" | "error" | "enum" | "fixed") => normalise_named(object, namespace),
        Some("array" | "map") => {
            let inner = object.iter_mut().filter(|(key, _)| *key == "items" || *key == "values");
            inner.for_each(|(_, inner)| normalise(inner, namespace));
        }
        _ => {
            object.get_mut("type").into_iter().for_each(|inner| normalise(inner, namespace));
            if object.len() == 1
                && let Some(only) = object.remove("type")
            {
                *schema = only;
            }
        }
    }
}

fn normalise_named(object: &mut Map<String, Value>, namespace: &str) {
    let Some(name) = object.get("name").and_then(Value::as_str) else { return };
    let name =
        full_name(name, object.get("namespace").and_then(Value::as_str).unwrap_or(namespace));
    let own = name.rsplit_once('.').map_or("", |(own, _)| own);
    object.remove("namespace");
    if own.is_empty() && !namespace.is_empty() {
        object.insert("namespace".into(), "".into());
    }
    for alias in object.get_mut("aliases").and_then(Value::as_array_mut).into_iter().flatten() {
        normalise(alias, own);
    }
    for field in object.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        field.get_mut("type").into_iter().for_each(|inner| normalise(inner, own));
    }
    object.insert("name".into(), name.into());
}

/// They are checked as the fields of one record, so that each knows the names in those before it.
fn validate(schemas: &[Value]) -> Result<(), String> {
    /// Confluent's registry takes any default and any namespace, so schemas in use have all sorts.
    fn relax(schema: &mut Value) {
        match schema {
            Value::String(name) => *name = name.replace('-', "_"),
            Value::Array(inner) => inner.iter_mut().for_each(relax),
            Value::Object(object) => {
                object.retain(|key, _| !matches!(&**key, "default" | "doc" | "aliases"));
                if object.get("type").is_some_and(|kind| kind == "error") {
                    object.insert("type".into(), "record".into());
                }
                let is_named = |kind: &Value| kind == "record" || kind == "enum" || kind == "fixed";
                let keeps_name = !object.get("type").is_some_and(is_named);
                let inner = object.iter_mut().filter(|(key, _)| match &***key {
                    "name" => !keeps_name,
                    key => matches!(key, "type" | "items" | "values" | "fields"),
                });
                inner.for_each(|(_, inner)| relax(inner));
            }
            _ => {}
        }
    }
    let fields = (0..).zip(schemas);
    let fields =
        fields.map(|(at, schema)| serde_json::json!({ "name": format!("f{at}"), "type": schema }));
    let mut all =
        serde_json::json!({ "type": "record", "name": "_", "fields": fields.collect::<Value>() });
    relax(&mut all);
    apache_avro::Schema::parse(all).map(drop).map_err(|error| error.to_string())
}

struct Builder {
    shape: Shape,
    named: HashMap<String, NodeId>,
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Builder {
    fn node(&mut self, schema: &Value) -> Result<NodeId, String> {
        let kind = match schema {
            Value::String(word) => word,
            Value::Array(branches) => return self.union(branches),
            _ => match &schema["type"] {
                Value::String(word) => word,
                Value::Null => return Err("a type is missing".into()),
                inner => return self.node(inner),
            },
        };
        let node = match &**kind {
            "null" => Node::Null,
            "array" => Node::List(self.node(&schema["items"])?),
            "map" => {
                let key = self.shape.add_scalar(Primitive::Text, Meaning::Plain);
                Node::Map(key, self.node(&schema["values"])?)
            }
            "record" | "error" | "enum" | "fixed" => return self.define(kind, schema),
            word => match PRIMITIVES.iter().find(|(own, _)| *own == word) {
                Some(&(_, primitive)) => {
                    return Ok(self.shape.add_scalar(primitive, meaning(primitive, schema)));
                }
                None => {
                    let found = self.named.get(word).copied();
                    return found.ok_or_else(|| format!("there is no type named {word:?}"));
                }
            },
        };
        Ok(self.shape.add(node))
    }

    fn define(&mut self, kind: &str, schema: &Value) -> Result<NodeId, String> {
        let full = schema["name"].as_str().unwrap_or_default().to_owned();
        let id = self.shape.add(Node::Record(Box::default()));
        self.named.insert(full.clone(), id);
        let name = Name { full, aliases: texts(&schema["aliases"]) };
        let (primitive, meaning) = match kind {
            "enum" => {
                let names = (0..).zip(texts(&schema["symbols"])).collect();
                let symbols = Symbols { names, has_default: schema["default"].is_string() };
                (Primitive::ZigZag32, Meaning::Enum(symbols.into()))
            }
            "fixed" => {
                let primitive = Primitive::Fixed(schema["size"].as_u64().unwrap_or(0) as usize);
                (primitive, meaning(primitive, schema))
            }
            _ => {
                // A union inside it may need its name before it is whole.
                let named = Record::new(name.clone(), Role::Plain, Vec::new());
                self.shape.set(id, Node::Record(named.into()));
                let fields = schema["fields"].as_array().into_iter().flatten();
                let fields: Vec<_> =
                    fields.map(|field| self.field(field)).collect::<Result<_, _>>()?;
                let role = connect::role(&self.shape, &name, &fields);
                self.shape.set(id, Node::Record(Record::new(name, role, fields).into()));
                return Ok(id);
            }
        };
        self.shape.set(id, Node::Scalar(Scalar { primitive, meaning, name: Some(name.into()) }));
        Ok(id)
    }

    fn field(&mut self, field: &Value) -> Result<Field, String> {
        Ok(Field {
            name: field["name"].as_str().unwrap_or_default().to_owned(),
            aliases: texts(&field["aliases"]),
            node: self.node(&field["type"])?,
            default: field.get("default").map(Value::to_string),
            ..Field::default()
        })
    }

    /// Two records may have the same fields, so where there are several, each goes under its name.
    fn union(&mut self, branches: &[Value]) -> Result<NodeId, String> {
        let mut all: Vec<_> = branches.iter().map(|at| self.node(at)).collect::<Result<_, _>>()?;
        let names: Vec<_> =
            all.iter().map(|id| self.shape.record(*id).map(|record| record.name.clone())).collect();
        let mut counts = HashMap::<_, usize>::new();
        names.iter().flatten().for_each(|name| *counts.entry(name.short()).or_default() += 1);
        let has_several = counts.values().sum::<usize>() > 1;
        for (id, name) in all.iter_mut().zip(&names).filter(|_| has_several) {
            let Some(name) = name else { continue };
            let label = if counts[name.short()] > 1 { &name.full } else { name.short() };
            let field = Field { name: label.to_owned(), node: *id, ..Field::default() };
            let choice = Record::new(name.clone(), Role::Choice, vec![field]);
            *id = self.shape.add(Node::Record(choice.into()));
        }
        Ok(self.shape.add(Node::Union(all)))
    }
}

/// As Avro demands, a logical type that is unknown or does not fit is passed over.
fn meaning(primitive: Primitive, schema: &Value) -> Meaning {
    use Primitive::{Bytes, Fixed, ZigZag32, ZigZag64};
    let logical = schema["logicalType"].as_str().or(schema["connect.type"].as_str());
    match (logical.unwrap_or_default().trim_start_matches("local-"), primitive) {
        ("int8", ZigZag32) => Meaning::Narrow(8),
        ("int16", ZigZag32) => Meaning::Narrow(16),
        ("date", ZigZag32) => Meaning::Date,
        ("time-millis", ZigZag32) => Meaning::Time(Milliseconds),
        ("time-micros", ZigZag64) => Meaning::Time(Microseconds),
        ("timestamp-millis", ZigZag64) => Meaning::Timestamp(Milliseconds),
        ("timestamp-micros", ZigZag64) => Meaning::Timestamp(Microseconds),
        ("timestamp-nanos", ZigZag64) => Meaning::Timestamp(Nanoseconds),
        ("uuid", Fixed(16)) => Meaning::Uuid,
        ("big-decimal", Bytes) => Meaning::BigDecimal,
        ("decimal", Bytes | Fixed(_)) => {
            let number = |key| schema.get(key).map_or(Some(0), Value::as_u64);
            match (number("precision"), number("scale")) {
                (Some(precision @ 1..0x8000_0000), Some(scale)) if scale <= precision => {
                    Meaning::Decimal { precision: precision as u32, scale: scale as i32 }
                }
                _ => Meaning::Plain,
            }
        }
        _ => connect::meaning(primitive, &schema["connect.name"], &schema["connect.parameters"])
            .unwrap_or(Meaning::Plain),
    }
}
