//! What Spark needs changed in a schema before it opens the table at all. Readers find a column by its ID.
//!
//! A request says that its client is built on Java's Iceberg, and not whether that is Spark.

use serde_json::Value;
use stoa_engine::export::rest_id;
use stoa_engine::ids::FieldId;

/// That library has columns of its own by these names.
const RESERVED_NAMES: [&str; 7] = [
    "_partition",
    "_file",
    "_pos",
    "_deleted",
    "_spec_id",
    "_row_id",
    "_last_updated_sequence_number",
];

/// `schema` is Iceberg's JSON.
pub(crate) fn fit_schema(schema: &mut Value) {
    let Some(fields) = schema["fields"].as_array_mut() else { return };
    // Spark has no type for a time of day. The column of its rests has it as a number.
    for field in fields.iter_mut().filter(|field| field["type"] == "time") {
        let id = field["id"].as_u64().map(|id| rest_id(FieldId(id as u32)).0);
        (field["id"], field["type"]) = (id.into(), "long".into());
    }
    fields.retain_mut(|field| leave_out_times(&mut field["type"]));
    for reserved in RESERVED_NAMES {
        let mut name = format!("{reserved}_");
        while fields.iter().any(|field| field["name"] == name) {
            name.push('_');
        }
        if let Some(field) = fields.iter_mut().find(|field| field["name"] == reserved) {
            field["name"] = name.into();
        }
    }
}

/// Takes the times of day out of a type. Returns whether anything is left of it.
fn leave_out_times(kind: &mut Value) -> bool {
    if let Some(fields) = kind.get_mut("fields").and_then(Value::as_array_mut) {
        fields.retain_mut(|field| leave_out_times(&mut field["type"]));
        return !fields.is_empty();
    }
    kind != "time"
        && ["element", "value"].iter().all(|key| kind.get_mut(key).is_none_or(leave_out_times))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_spark_refuses_is_changed() {
        let field =
            |id: u32, name: &str, kind: Value| json!({ "id": id, "name": name, "type": kind });
        let within = |fields: &[Value]| json!({ "type": "struct", "fields": fields });
        let (kept, time) = (field(5, "_pos", "int".into()), field(6, "at", "time".into()));
        let mut schema = within(&[
            field(1, "_file", "int".into()),
            field(2, "_file_", within(&[kept.clone(), time.clone()])),
            field(3, "all", json!({ "type": "list", "element": within(&[time]) })),
            field(4, "at", "time".into()),
        ]);
        fit_schema(&mut schema);
        let expected = [
            field(1, "_file__", "int".into()),
            field(2, "_file_", within(&[kept])),
            field(4 + (1 << 30), "at", "long".into()),
        ];
        assert_eq!(schema, within(&expected));
    }
}
