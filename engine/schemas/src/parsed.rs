//! A schema of any format that has been checked.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use stoa_format::contain_panic;

use crate::avro::parse::AvroSchema;
use crate::json_schema::documents::JsonSchema;
use crate::protobuf::compile::ProtobufSchema;
use crate::shape::Shape;
use crate::source::{SchemaFormat, Source};

/// The parsers recurse. Only what they use of this takes memory.
const STACK_BYTES: usize = 128 << 20;
/// More are not named.
const MAX_CONFLICTS: usize = 10;

pub struct Parsed {
    /// What is stored and served: JSON without its spaces, or Protobuf's text.
    pub text: String,
    /// It is the same for two schemas that differ only in layout and comments.
    pub canonical: String,
    /// It is also the same if they only have things in another order, where that means nothing.
    pub normal: String,
    pub shape: Shape,
    details: Details,
}

enum Details {
    /// Its shape has all that there is to compare.
    Avro,
    Protobuf(ProtobufSchema),
    Json(JsonSchema),
}

/// Runs work that recurses over a schema, and that others' code may panic in.
fn guarded<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let builder =
            std::thread::Builder::new().name("stoa-schema".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || contain_panic(work));
        let outcome = thread.map_err(|error| error.to_string())?.join();
        outcome.ok().flatten().unwrap_or_else(|| Err("it is malformed".into()))
    })
}

impl Parsed {
    /// The error says what is wrong with the text. Nothing is fetched from anywhere.
    pub fn new(source: &Source) -> Result<Parsed, String> {
        let text = source.text.trim_start_matches('\u{feff}');
        guarded(|| match source.format {
            SchemaFormat::Avro => {
                let AvroSchema { normal, shape } = AvroSchema::new(text, &source.imports)?;
                let (text, canonical) = (without_spaces(text), normal.clone());
                Ok(Parsed { text, canonical, normal, shape, details: Details::Avro })
            }
            SchemaFormat::Protobuf => {
                let (schema, is_text) = ProtobufSchema::new(text, &source.imports)?;
                let (canonical, normal) = (schema.print(false), schema.print(true));
                let text = if is_text { text.to_owned() } else { canonical.clone() };
                let shape = schema.shape();
                Ok(Parsed { text, canonical, normal, shape, details: Details::Protobuf(schema) })
            }
            SchemaFormat::Json => {
                let schema = JsonSchema::new(text, &source.imports)?;
                let (text, normal, shape) = (without_spaces(text), schema.normal(), schema.shape());
                let canonical = text.clone();
                Ok(Parsed { text, canonical, normal, shape, details: Details::Json(schema) })
            }
        })
    }

    /// For Protobuf, the file's descriptor in Base64.
    pub fn serialized(&self) -> Option<String> {
        let Details::Protobuf(schema) = &self.details else { return None };
        Some(BASE64_STANDARD.encode(schema.descriptor()))
    }

    /// What keeps this schema from reading all that `writer` can write. Each names its field. The
    /// `names` are what they call the two schemas, this one first.
    pub fn conflicts_reading(&self, writer: &Parsed, names: [&str; 2]) -> Vec<String> {
        let compare = || {
            Ok(match (&self.details, &writer.details) {
                (Details::Avro, Details::Avro) => {
                    crate::avro::compatibility::conflicts(&self.shape, &writer.shape, names)
                }
                (Details::Protobuf(reader), Details::Protobuf(writer)) => {
                    crate::protobuf::compatibility::conflicts(reader, writer, names)
                }
                (Details::Json(reader), Details::Json(writer)) => {
                    crate::json_schema::compatibility::conflicts(reader, writer, names)
                }
                _ => vec![format!("{} and {} are of different formats", names[0], names[1])],
            })
        };
        let mut conflicts = guarded(compare).unwrap_or_else(|cause| vec![cause]);
        conflicts.truncate(MAX_CONFLICTS);
        conflicts
    }
}

/// `json` is valid.
fn without_spaces(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |letter: &char| {
        is_quoted ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        is_quoted || !letter.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
