//! Whether one Protobuf file can read another's messages. The rules are those of Protobuf's guide to
//! updating a message type, as Confluent's registry applies them.

use std::collections::HashSet;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};

use crate::protobuf::compile::ProtobufSchema;
use crate::protobuf::print::type_name;

pub(crate) fn conflicts(
    reader: &ProtobufSchema,
    writer: &ProtobufSchema,
    names @ [own, other]: [&str; 2],
) -> Vec<String> {
    let (reader, writer) = (&reader.file, &writer.file);
    if reader.package_name() != writer.package_name() {
        let [mine, theirs] = [reader, writer].map(|file| file.package_name());
        return vec![format!("the package is `{mine}` in {own}, and `{theirs}` in {other}")];
    }
    let (mut conflicts, mut seen) = (Vec::new(), HashSet::new());
    let mut waiting: Vec<_> = writer.messages().collect();
    waiting.reverse();
    while let Some(written) = waiting.pop() {
        if !seen.insert(written.full_name().to_owned()) {
            continue;
        }
        match reader.parent_pool().get_message_by_name(written.full_name()) {
            Some(message) => compare(&message, &written, names, &mut conflicts, &mut waiting),
            None => conflicts
                .push(format!("{own} lacks the message `{}` of {other}", written.full_name())),
        }
        if written.parent_file() == *writer {
            waiting.extend(written.child_messages().filter(|inner| !inner.is_map_entry()));
        }
    }
    conflicts
}

fn oneof_of(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|oneof| !oneof.is_synthetic())
}

/// Adds the messages inside its fields to `inner`.
fn compare(
    reader: &MessageDescriptor,
    writer: &MessageDescriptor,
    [own, other]: [&str; 2],
    conflicts: &mut Vec<String>,
    inner: &mut Vec<MessageDescriptor>,
) {
    let mut report = |field: &FieldDescriptor, cause: String| {
        conflicts.push(format!("field `{}` (number {}) {cause}", field.full_name(), field.number()))
    };
    for field in reader.fields().filter(FieldDescriptor::is_required) {
        if !writer.get_field(field.number()).is_some_and(|written| written.is_required()) {
            report(&field, format!("is required in {own}, and not in {other}"));
        }
    }
    for written in writer.fields() {
        let Some(field) = reader.get_field(written.number()) else {
            let keeps =
                |oneof: &OneofDescriptor| reader.oneofs().any(|at| at.name() == oneof.name());
            if written.is_required() {
                report(&written, format!("is required in {other}, and {own} lacks it"));
            } else if let Some(oneof) = oneof_of(&written).filter(keeps) {
                report(
                    &written,
                    format!("is in the oneof `{}` of {other}, and {own} lacks it", oneof.name()),
                );
            }
            continue;
        };
        let has_length = matches!(field.kind(), Kind::String | Kind::Bytes | Kind::Message(_));
        if !can_read(&field.kind(), &written.kind(), inner)
            || field.is_group() != written.is_group()
            || field.is_list() != written.is_list() && !has_length
        {
            let [mine, theirs] = [&field, &written].map(|field| {
                let label = if field.is_list() { "repeated " } else { "" };
                format!("{label}{}", type_name(&field.kind()).trim_start_matches('.'))
            });
            report(&field, format!("is {theirs} in {other}, which {own} cannot read as {mine}"));
        }
    }
    // A oneof keeps one of its fields, so the writer must not be able to set two.
    for oneof in reader.oneofs().filter(|oneof| !oneof.is_synthetic()) {
        let written: Vec<_> =
            oneof.fields().filter_map(|field| writer.get_field(field.number())).collect();
        let [first, rest @ ..] = &written[..] else { continue };
        let is_apart = |field: &&FieldDescriptor| {
            oneof_of(field).is_none() || oneof_of(field) != oneof_of(first)
        };
        if let Some(apart) = rest.iter().find(is_apart) {
            let (oneof, first) = (oneof.name(), first.name());
            report(
                apart,
                format!(
                    "shares the oneof `{oneof}` with `{first}` in {own}, and {other} can set both"
                ),
            );
        }
    }
}

fn can_read(reader: &Kind, writer: &Kind, inner: &mut Vec<MessageDescriptor>) -> bool {
    let family = |kind: &Kind| match kind {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => {
            Kind::Int64
        }
        Kind::Sint32 => Kind::Sint64,
        Kind::Sfixed32 => Kind::Fixed32,
        Kind::Sfixed64 => Kind::Fixed64,
        Kind::String => Kind::Bytes,
        other => other.clone(),
    };
    match (reader, writer) {
        (Kind::Message(reader), Kind::Message(writer))
            if reader.is_map_entry() && writer.is_map_entry() =>
        {
            reader
                .fields()
                .zip(writer.fields())
                .all(|(own, other)| can_read(&own.kind(), &other.kind(), inner))
        }
        (Kind::Message(reader), Kind::Message(writer)) => {
            let is_same = reader.full_name() == writer.full_name();
            inner.extend(is_same.then(|| writer.clone()));
            is_same
        }
        _ => family(reader) == family(writer),
    }
}
