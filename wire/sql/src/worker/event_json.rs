//! `value_json` and `key_json`, which show an event as JSON whatever its format. The server has the schemas.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stoa_engine::expansion::json;
use stoa_engine::registry::{
    Decoder, KEY_SCHEMA_HEADER, SchemaId, SchemaKey, Schemas, Shape, VALUE_SCHEMA_HEADER,
};

use crate::dialect::events::{is_headers, last_header};
use crate::messages::Call;
use crate::worker::link::Link;

impl Schemas for Link {
    fn shape(&self, key: SchemaKey) -> Option<Arc<Shape>> {
        // It fails only if the server has gone.
        self.call(Call::Shape(key)).ok()?
    }
}

#[derive(Debug)]
struct EventJson {
    name: &'static str,
    /// The one that may name the schema.
    header: &'static str,
    signature: Signature,
    link: Arc<Link>,
}

pub(super) fn functions(link: &Arc<Link>) -> [Arc<ScalarUDF>; 2] {
    [("value_json", VALUE_SCHEMA_HEADER), ("key_json", KEY_SCHEMA_HEADER)].map(|(name, header)| {
        let signature = Signature::variadic_any(Volatility::Stable);
        Arc::new(ScalarUDF::new_from_impl(EventJson {
            name,
            header,
            signature,
            link: link.clone(),
        }))
    })
}

impl PartialEq for EventJson {
    fn eq(&self, other: &EventJson) -> bool {
        self.name == other.name
    }
}

impl Eq for EventJson {}

impl Hash for EventJson {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl EventJson {
    /// `arguments` are a subject, and perhaps a message.
    fn set_unframed(&self, decoder: &mut Decoder, arguments: &[ColumnarValue]) -> Result<()> {
        let texts = arguments.iter().map(|argument| match argument {
            ColumnarValue::Scalar(value) if let Some(Some(text)) = value.try_as_str() => Ok(text),
            _ => exec_err!("{} takes a subject and a message only as constants", self.name),
        });
        let texts: Vec<_> = texts.collect::<Result<_>>()?;
        let Some(id) = self.link.call::<Option<SchemaId>>(Call::Latest(texts[0].to_owned()))?
        else {
            return exec_err!("the registry has no subject {:?}", texts[0]);
        };
        if let Some(Err(cause)) = self
            .link
            .shape(SchemaKey::Id(id))
            .map(|shape| shape.message_named(texts.get(1).copied()))
        {
            return exec_err!("{cause}");
        }
        decoder.set_unframed(id, texts.get(1).copied());
        Ok(())
    }
}

impl ScalarUDFImpl for EventJson {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let is_bytes = |kind: &DataType| kind.is_binary() || kind.is_string() || kind.is_null();
        match types {
            [bytes, headers] if is_bytes(bytes) && is_headers(headers) => Ok(DataType::Utf8),
            [bytes, names @ ..]
                if is_bytes(bytes) && names.len() <= 2 && names.iter().all(DataType::is_string) =>
            {
                Ok(DataType::Utf8)
            }
            _ => plan_err!(
                "{} takes bytes, and then either a topic's headers, or a subject and perhaps a message",
                self.name
            ),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (mut decoder, mut headers) = (Decoder::new(self.link.clone()), None::<ArrayRef>);
        match &call.args[1..] {
            [] => {}
            [column] if is_headers(&column.data_type()) => {
                headers = Some(column.to_array(call.number_rows)?)
            }
            names => self.set_unframed(&mut decoder, names)?,
        }
        let events = cast(&call.args[0].to_array(call.number_rows)?, &DataType::Binary)?;
        let shown = events.as_binary::<i32>().iter().enumerate().map(|(row, bytes)| {
            let header =
                headers.as_ref().and_then(|headers| last_header(headers, row, self.header));
            decoder.to_json(bytes?, header).ok()?.or_else(|| {
                let text = json::document(bytes?);
                String::from_utf8(text.to_vec()).ok().filter(|_| json::is_whole(text))
            })
        });
        Ok(ColumnarValue::Array(Arc::new(shown.collect::<StringArray>())))
    }
}
