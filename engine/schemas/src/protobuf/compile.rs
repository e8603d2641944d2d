//! Checks a Protobuf file, which comes as text or as a descriptor in Base64.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};
use prost_reflect::{
    DynamicMessage, FieldDescriptor, FileDescriptor, MessageDescriptor, ReflectMessage, Value,
};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use crate::protobuf::{known_files, print, shape};
use crate::shape::{Shape, check_name};
use crate::source::Import;

/// The name that Confluent's registry gives every file.
const OWN_NAME: &str = "default";
/// Of brackets. The parser of options' values has no limit of its own.
const MAX_NESTING: usize = 64;

pub(crate) struct ProtobufSchema {
    pub(super) file: FileDescriptor,
}

/// The only files that there are. None comes from the disk.
struct Files {
    own: File,
    imports: Vec<Import>,
}

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        if name == OWN_NAME {
            return Ok(self.own.clone());
        }
        // The compiler itself needs Protobuf's own files as they are.
        let uploaded = self.imports.iter().find(|import| import.name == name);
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            let text = uploaded.map(|import| import.text.to_string());
            File::from_source(name, &text.or_else(|| known_files::source_of(name)).ok_or(missing)?)
        })
    }
}

fn describe(error: Error) -> String {
    // This form has the line and the column.
    let message = format!("{error:?}");
    let advice = match &message {
        _ if error.is_file_not_found() => "; give a reference with that name, and its subject",
        message if message.contains("edition") => "; only proto2 and proto3 are read",
        // The parser says this of an import too.
        message if message.contains("invalid group name") => {
            ", or an import whose path begins with a slash or has `.` or `..` in it"
        }
        _ => "",
    };
    let place = message.strip_prefix(OWN_NAME).and_then(|rest| rest.strip_prefix(':'));
    match place {
        Some(rest) if rest.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("line {rest}{advice}")
        }
        _ => format!("{}{advice}", place.unwrap_or(&message).trim_start()),
    }
}

/// Counts the brackets outside strings and comments.
fn check_nesting(mut text: &[u8]) -> Result<(), String> {
    let after = |text: &[u8], end: &[u8]| {
        text.windows(end.len()).position(|at| at == end).map_or(text.len(), |at| at + end.len())
    };
    let mut depth = 0_usize;
    while let Some(byte) = text.split_off_first() {
        match (byte, text) {
            (b'/', [b'/', ..]) | (b'#', _) => text = &text[after(text, b"\n")..],
            (b'/', [b'*', rest @ ..]) => text = &rest[after(rest, b"*/")..],
            (b'"' | b'\'', _) => {
                while let Some(inner) = text.split_off_first().filter(|inner| *inner != byte) {
                    text = &text[usize::from(*inner == b'\\').min(text.len())..];
                }
            }
            (b'{' | b'<' | b'[', _) if depth == MAX_NESTING => {
                return Err(format!("its brackets are nested more than {MAX_NESTING} deep"));
            }
            (b'{' | b'<' | b'[', _) => depth += 1,
            (b'}' | b'>' | b']', _) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// The same for a descriptor, whose options may still be text.
fn check_options(message: &DynamicMessage) -> Result<(), String> {
    message.fields().try_for_each(|(field, value)| match value {
        Value::String(text) if field.name() == "aggregate_value" => check_nesting(text.as_bytes()),
        Value::Message(inner) => check_options(inner),
        Value::List(all) => all.iter().filter_map(Value::as_message).try_for_each(check_options),
        _ => Ok(()),
    })
}

/// `around` is the length of the name of its package or its parent.
fn check_names(message: &DescriptorProto, around: usize) -> Result<(), String> {
    let around = around + 1 + message.name().len();
    check_name(message.name(), around)?;
    message
        .field
        .iter()
        .try_for_each(|field| check_name(field.name(), around + 1 + field.name().len()))?;
    message.nested_type.iter().try_for_each(|inner| check_names(inner, around))
}

/// Anybody can write `option map_entry = true`, and the compiler believes it.
fn check_maps(message: MessageDescriptor) -> Result<(), String> {
    let is_entry = |field: &FieldDescriptor| {
        field.kind().as_message().is_some_and(MessageDescriptor::is_map_entry)
    };
    let is_sound = match message.is_map_entry() {
        true => {
            message.fields().map(|field| field.number()).eq([1, 2])
                && message.fields().all(|field| !field.is_list() && !is_entry(&field))
                && message.map_entry_key_field().kind().as_message().is_none()
        }
        false => message.fields().all(|field| field.is_map() || !is_entry(&field)),
    };
    match is_sound {
        true => Ok(()),
        false => Err(format!(
            "`{}` misuses the option map_entry; write map<K, V> instead",
            message.full_name()
        )),
    }
}

fn compile(own: File, imports: &[Import]) -> Result<ProtobufSchema, String> {
    let file = own.file_descriptor_proto();
    check_name(file.package(), file.package().len())?;
    file.message_type.iter().try_for_each(|message| check_names(message, file.package().len()))?;
    let mut compiler = Compiler::with_file_resolver(Files { own, imports: imports.to_vec() });
    let pool = compiler.open_file(OWN_NAME).map_err(describe)?.descriptor_pool();
    pool.all_messages().try_for_each(check_maps)?;
    Ok(ProtobufSchema { file: pool.get_file_by_name(OWN_NAME).expect("it was opened") })
}

impl ProtobufSchema {
    /// Also returns whether `text` is source, and not a descriptor.
    pub(crate) fn new(text: &str, imports: &[Import]) -> Result<(ProtobufSchema, bool), String> {
        if text.trim().is_empty() {
            return Err("it is empty".into());
        }
        let Ok(mut bytes) = BASE64_STANDARD.decode(text.trim()) else {
            return Ok((ProtobufSchema::from_source(text, imports)?, true));
        };
        // Of two names in a descriptor, the later stands.
        let name = FileDescriptorProto { name: Some(OWN_NAME.into()), ..Default::default() };
        bytes.extend(name.encode_to_vec());
        let own = File::decode_file_descriptor_proto(&bytes[..])
            .map_err(|error| format!("it is Base64, but not of a file's descriptor: {error}"))?;
        if own.file_descriptor_proto().syntax() == "editions" {
            return Err("it has an edition; only proto2 and proto3 are read".into());
        }
        check_options(&own.file_descriptor_proto().transcode_to_dynamic())?;
        // Only text is stored, so that is what must be valid.
        let printed = compile(own, imports)?.print(false);
        Ok((ProtobufSchema::from_source(&printed, imports)?, false))
    }

    fn from_source(text: &str, imports: &[Import]) -> Result<ProtobufSchema, String> {
        check_nesting(text.as_bytes())?;
        compile(File::from_source(OWN_NAME, text).map_err(describe)?, imports)
    }

    /// If it `sorts`, fields and imports are in order.
    pub(crate) fn print(&self, sorts: bool) -> String {
        print::file(&self.file, sorts)
    }

    pub(crate) fn shape(&self) -> Shape {
        shape::of_file(&self.file)
    }

    pub(crate) fn descriptor(&self) -> Vec<u8> {
        let kind = FileDescriptorProto::default().descriptor();
        let mut file = DynamicMessage::decode(kind, &self.file.encode_to_vec()[..])
            .expect("it has just been encoded");
        file.clear_field_by_name("source_code_info");
        file.encode_to_vec()
    }
}
