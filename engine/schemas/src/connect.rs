//! The schema that Kafka Connect's JSON converter puts beside each payload, and what Connect's names for types mean.

use serde_json::Value;
use stoa_format::TimeUnit::{Microseconds, Milliseconds, Nanoseconds};

use crate::shape::{
    Encoding, Field, Meaning, Name, Node, NodeId, Primitive, Record, Role, Scalar, Shape,
};

const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// Of a decimal that states none.
const ANY_PRECISION: u32 = 38;

/// `schema` is the JSON of an envelope's member of that name.
pub fn connect_shape(schema: &[u8]) -> Result<Shape, String> {
    if schema.len() > MAX_SCHEMA_BYTES {
        return Err(format!("it has more than {} MiB", MAX_SCHEMA_BYTES >> 20));
    }
    let schema = serde_json::from_slice(schema).map_err(|error| error.to_string())?;
    let mut shape = Shape::new(Encoding::Connect);
    let root = add(&mut shape, &schema)?;
    Ok(shape.finish(root))
}

fn add(shape: &mut Shape, schema: &Value) -> Result<NodeId, String> {
    let (primitive, plain) = match schema["type"].as_str().unwrap_or_default() {
        "boolean" => (Primitive::Boolean, Meaning::Plain),
        "int8" => (Primitive::Int32, Meaning::Narrow(8)),
        "int16" => (Primitive::Int32, Meaning::Narrow(16)),
        "int32" => (Primitive::Int32, Meaning::Plain),
        "int64" => (Primitive::Int64, Meaning::Plain),
        "float" | "float32" => (Primitive::Float, Meaning::Plain),
        "double" | "float64" => (Primitive::Double, Meaning::Plain),
        "string" => (Primitive::Text, Meaning::Plain),
        "bytes" => (Primitive::Bytes, Meaning::Plain),
        "array" => {
            let items = add(shape, &schema["items"])?;
            return Ok(shape.add(Node::List(items)));
        }
        "map" => {
            let (keys, values) = (add(shape, &schema["keys"])?, add(shape, &schema["values"])?);
            return Ok(shape.add(Node::Map(keys, values)));
        }
        "struct" => return add_struct(shape, schema),
        _ => return Err("a type is not one of Kafka Connect's".into()),
    };
    let named = meaning(primitive, &schema["name"], &schema["parameters"]);
    Ok(shape.add_scalar(primitive, named.unwrap_or(plain)))
}

fn add_struct(shape: &mut Shape, schema: &Value) -> Result<NodeId, String> {
    let mut fields = Vec::new();
    for field in schema["fields"].as_array().ok_or("a struct has no fields")? {
        let name = field["field"].as_str().ok_or("a field has no name")?.to_owned();
        fields.push(Field { name, node: add(shape, field)?, ..Field::default() });
    }
    let name = Name { full: schema["name"].as_str().unwrap_or_default().into(), ..Name::default() };
    let role = role(shape, &name, &fields);
    let record = Record::new(name, role, fields);
    match record.fields.iter().enumerate().find(|(at, one)| record.position(&one.name) != Some(*at))
    {
        Some((_, repeated)) => Err(format!("it has the field {:?} twice", repeated.name)),
        None => Ok(shape.add(Node::Record(record.into()))),
    }
}

/// Of a struct, or of the Avro record that it has become.
pub(crate) fn role(shape: &Shape, name: &Name, fields: &[Field]) -> Role {
    use Primitive::{Bytes, Int32, ZigZag32};
    let plain = |field: &Field| match shape.node(field.node) {
        Node::Scalar(Scalar { primitive, meaning: Meaning::Plain, .. }) => Some(*primitive),
        _ => None,
    };
    match fields {
        [scale, value]
            if name.full == "io.debezium.data.VariableScaleDecimal"
                && matches!((&*scale.name, plain(scale)), ("scale", Some(Int32 | ZigZag32)))
                && matches!((&*value.name, plain(value)), ("value", Some(Bytes))) =>
        {
            Role::VariableDecimal
        }
        _ => Role::Plain,
    }
}

/// Debezium's names for times are known too, since its events are the commonest from Connect.
pub(crate) fn meaning(primitive: Primitive, name: &Value, parameters: &Value) -> Option<Meaning> {
    use Primitive::{Int32, Int64, ZigZag32, ZigZag64};
    let name = name.as_str()?;
    let name = (name.strip_prefix("org.apache.kafka.connect.data."))
        .or(name.strip_prefix("io.debezium.time."))?;
    let parameter = |key: &str| parameters[key].as_str()?.parse::<i32>().ok();
    let is_integer = matches!(primitive, Int32 | Int64 | ZigZag32 | ZigZag64);
    Some(match name {
        "Decimal" if primitive == Primitive::Bytes => Meaning::Decimal {
            precision: parameter("connect.decimal.precision")
                .map_or(ANY_PRECISION, i32::unsigned_abs),
            scale: parameter("scale")?,
        },
        "ZonedTimestamp" if primitive == Primitive::Text => Meaning::Timestamp(Microseconds),
        _ if !is_integer => return None,
        "Date" => Meaning::Date,
        "Time" => Meaning::Time(Milliseconds),
        "MicroTime" => Meaning::Time(Microseconds),
        "NanoTime" => Meaning::Time(Nanoseconds),
        "Timestamp" => Meaning::Timestamp(Milliseconds),
        "MicroTimestamp" => Meaning::Timestamp(Microseconds),
        "NanoTimestamp" => Meaning::Timestamp(Nanoseconds),
        _ => return None,
    })
}

impl Shape {
    /// For the record of one of Debezium's change events, the row as the change leaves it.
    pub fn changed_row(&self, event: NodeId) -> Option<NodeId> {
        let record = self.record(event)?;
        Some(record.fields[record.position("after")?].node)
    }
}
