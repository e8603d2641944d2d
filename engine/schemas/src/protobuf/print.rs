//! Writes a Protobuf file's descriptor as text.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::RangeInclusive;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{
    DynamicMessage, EnumDescriptor, ExtensionDescriptor, FieldDescriptor, FileDescriptor, Kind,
    MessageDescriptor, ServiceDescriptor, Syntax, Value,
};

struct Printer {
    text: String,
    indent: usize,
    syntax: Syntax,
    sorts: bool,
    /// Those that have been written. A forged descriptor can have one inside itself.
    groups: BTreeSet<String>,
}

pub(super) fn file(file: &FileDescriptor, sorts: bool) -> String {
    let mut out = Printer {
        text: String::new(),
        indent: 0,
        syntax: file.syntax(),
        sorts,
        groups: BTreeSet::new(),
    };
    out.line(format!("syntax = \"proto{}\";", if out.syntax == Syntax::Proto3 { 3 } else { 2 }));
    if !file.package_name().is_empty() {
        out.line(format!("package {};", file.package_name()));
    }
    let descriptor = file.file_descriptor_proto();
    let mut imports: Vec<_> = descriptor.dependency.iter().zip(0..).collect();
    imports.sort_by_key(|(name, _)| sorts.then_some(*name));
    for (name, position) in imports {
        let public = if descriptor.public_dependency.contains(&position) { "public " } else { "" };
        out.line(format!("import {public}{};", Value::String(name.clone())));
    }
    out.option_lines(&file.options());
    file.messages().for_each(|message| out.message(&message));
    file.enums().for_each(|symbols| out.symbols(&symbols));
    file.extensions().for_each(|extension| out.extension(&extension));
    file.services().for_each(|service| out.service(&service));
    out.text
}

/// As a field of this kind spells its type.
pub(super) fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(entry) if entry.is_map_entry() => {
            let [key, value] = [entry.map_entry_key_field(), entry.map_entry_value_field()].map(
                |field| match field.kind() {
                    Kind::Message(inner) => format!(".{}", inner.full_name()),
                    other => type_name(&other),
                },
            );
            format!("map<{key}, {value}>")
        }
        Kind::Message(message) => format!(".{}", message.full_name()),
        Kind::Enum(symbols) => format!(".{}", symbols.full_name()),
        plain => format!("{plain:?}").to_lowercase(),
    }
}

/// Each as `name = value`.
fn options(all: &DynamicMessage) -> Vec<String> {
    let own = all.fields().map(|(field, value)| (field.name().to_owned(), field.kind(), value));
    let added = all
        .extensions()
        .map(|(field, value)| (format!("({})", field.full_name()), field.kind(), value));
    let mut texts = Vec::new();
    for (name, kind, value) in own.chain(added) {
        for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            texts.push(format!("{name} = {}", option_value(&kind, value)));
        }
    }
    texts
}

/// A map's entries are sorted, so that the same options always give the same text.
fn option_value(kind: &Kind, value: &Value) -> String {
    match (kind, value) {
        (Kind::Enum(symbols), Value::EnumNumber(number)) => {
            symbols.get_value(*number).map_or(number.to_string(), |symbol| symbol.name().into())
        }
        (Kind::Message(entry), Value::Map(entries)) => {
            let kind = entry.map_entry_value_field().kind();
            let each = entries.iter().map(|(key, value)| {
                format!(
                    "{{ key: {} value: {} }}",
                    Value::from(key.clone()),
                    option_value(&kind, value)
                )
            });
            format!("[{}]", Vec::from_iter(each.collect::<BTreeSet<_>>()).join(", "))
        }
        (_, Value::List(items)) => {
            let each: Vec<_> = items.iter().map(|item| option_value(kind, item)).collect();
            format!("[{}]", each.join(", "))
        }
        (_, Value::Message(message)) => {
            let own = message.fields().map(|(at, value)| (at.name().to_owned(), at.kind(), value));
            let added = message.extensions();
            let added =
                added.map(|(at, value)| (format!("[{}]", at.full_name()), at.kind(), value));
            let each = own.chain(added);
            let each =
                each.map(|(name, kind, value)| format!("{name}: {} ", option_value(&kind, value)));
            format!("{{ {}}}", each.collect::<String>())
        }
        (_, Value::F32(_) | Value::F64(_)) => value.to_string().to_lowercase(),
        _ => value.to_string(),
    }
}

fn in_brackets(options: &[String]) -> String {
    if options.is_empty() { String::new() } else { format!(" [{}]", options.join(", ")) }
}

/// The name that a field has in JSON unless it is given another.
fn camel_case(name: &str) -> String {
    let mut parts = name.split('_');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |mut whole, part| {
        let mut letters = part.chars();
        whole.extend(
            letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters),
        );
        whole
    })
}

impl Printer {
    fn line(&mut self, line: String) {
        let _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.indent);
    }

    fn block(&mut self, head: String, body: impl FnOnce(&mut Printer)) {
        if self.indent == 0 {
            self.text.push('\n');
        }
        self.line(format!("{head} {{"));
        self.indent += 1;
        body(self);
        self.indent -= 1;
        self.line("}".into());
    }

    fn option_lines(&mut self, all: &DynamicMessage) {
        options(all).into_iter().for_each(|option| self.line(format!("option {option};")));
    }

    fn ranges(&mut self, word: &str, ranges: impl Iterator<Item = RangeInclusive<i64>>) {
        ranges.for_each(|range| match range.into_inner() {
            (first, last) if first == last => self.line(format!("{word} {first};")),
            (first, last) => self.line(format!("{word} {first} to {last};")),
        });
    }

    fn reserved_names<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        names.for_each(|name| self.line(format!("reserved {};", Value::String(name.into()))));
    }

    fn message(&mut self, message: &MessageDescriptor) {
        self.block(format!("message {}", message.name()), |out| out.message_body(message));
    }

    /// Events name a message by its position, so the inner ones keep their order.
    fn message_body(&mut self, message: &MessageDescriptor) {
        self.option_lines(&message.options());
        let inclusive =
            |range: std::ops::Range<u32>| i64::from(range.start)..=i64::from(range.end) - 1;
        self.ranges("reserved", message.reserved_ranges().map(inclusive));
        self.reserved_names(message.reserved_names());
        self.ranges("extensions", message.extension_ranges().map(inclusive));

        let mut fields: Vec<_> = message.fields().collect();
        fields.sort_by_key(|field| {
            if self.sorts { field.number() as i32 } else { field.path()[field.path().len() - 1] }
        });
        // A map or a group defines a message where it stands.
        let defined_by = |field: &FieldDescriptor| match field.kind() {
            Kind::Message(inner) if field.is_map() || field.is_group() => {
                Some(inner.name().to_owned())
            }
            _ => None,
        };
        let implied: BTreeSet<_> = fields.iter().filter_map(defined_by).collect();
        let mut inner = message.child_messages().peekable();
        let mut oneofs_done = BTreeSet::new();
        for field in &fields {
            if defined_by(field).is_some() {
                while let Some(before) = inner.next_if(|next| !implied.contains(next.name())) {
                    self.message(&before);
                }
                inner.next();
            }
            match field.containing_oneof().filter(|oneof| !oneof.is_synthetic()) {
                None => self.field(field.field_descriptor_proto(), &field.kind(), &field.options()),
                Some(oneof) if oneofs_done.insert(oneof.name().to_owned()) => {
                    self.block(format!("oneof {}", oneof.name()), |out| {
                        out.option_lines(&oneof.options());
                        let mut members: Vec<_> = oneof.fields().collect();
                        members.sort_by_key(|member| out.sorts.then(|| member.number()));
                        for member in members {
                            out.field(
                                member.field_descriptor_proto(),
                                &member.kind(),
                                &member.options(),
                            );
                        }
                    });
                }
                Some(_) => {}
            }
        }
        inner.filter(|rest| !implied.contains(rest.name())).for_each(|rest| self.message(&rest));
        message.child_enums().for_each(|symbols| self.symbols(&symbols));
        message.child_extensions().for_each(|extension| self.extension(&extension));
    }

    fn field(&mut self, field: &FieldDescriptorProto, kind: &Kind, given: &DynamicMessage) {
        let label = match field.label() {
            _ if kind.as_message().is_some_and(MessageDescriptor::is_map_entry) => "",
            Label::Repeated => "repeated ",
            Label::Required => "required ",
            _ if field.proto3_optional() => "optional ",
            _ if field.oneof_index.is_some() || self.syntax == Syntax::Proto3 => "",
            Label::Optional => "optional ",
        };
        let default = field.default_value.as_ref().map(|text| match kind {
            Kind::String => format!("default = {}", Value::String(text.clone())),
            Kind::Bytes => format!("default = \"{text}\""),
            _ => format!("default = {text}"),
        });
        let json_name = field.json_name.clone().filter(|name| *name != camel_case(field.name()));
        let json_name = json_name.filter(|_| field.extendee.is_none());
        let json_name = json_name.map(|name| format!("json_name = {}", Value::String(name)));
        let all: Vec<_> = default.into_iter().chain(json_name).chain(options(given)).collect();
        let rest = format!("= {}{}", field.number(), in_brackets(&all));
        match kind {
            Kind::Message(group)
                if field.r#type() == Type::Group
                    && self.groups.insert(group.full_name().into()) =>
            {
                self.block(format!("{label}group {} {rest}", group.name()), |out| {
                    out.message_body(group)
                })
            }
            _ => self.line(format!("{label}{} {} {rest};", type_name(kind), field.name())),
        }
    }

    fn symbols(&mut self, symbols: &EnumDescriptor) {
        self.block(format!("enum {}", symbols.name()), |out| {
            out.option_lines(&symbols.options());
            let widened =
                |range: RangeInclusive<i32>| i64::from(*range.start())..=i64::from(*range.end());
            out.ranges("reserved", symbols.reserved_ranges().map(widened));
            out.reserved_names(symbols.reserved_names());
            // The first is the default, so they are never sorted.
            let mut values: Vec<_> = symbols.values().collect();
            values.sort_by_key(|value| value.path().last().copied());
            for value in values {
                let options = in_brackets(&options(&value.options()));
                out.line(format!("{} = {}{options};", value.name(), value.number()));
            }
        });
    }

    fn extension(&mut self, extension: &ExtensionDescriptor) {
        self.block(format!("extend .{}", extension.containing_message().full_name()), |out| {
            out.field(extension.field_descriptor_proto(), &extension.kind(), &extension.options())
        });
    }

    fn service(&mut self, service: &ServiceDescriptor) {
        self.block(format!("service {}", service.name()), |out| {
            out.option_lines(&service.options());
            for method in service.methods() {
                let side = |streams: bool, message: MessageDescriptor| {
                    format!("({}.{})", if streams { "stream " } else { "" }, message.full_name())
                };
                let input = side(method.is_client_streaming(), method.input());
                let output = side(method.is_server_streaming(), method.output());
                out.block(format!("rpc {}{input} returns {output}", method.name()), |out| {
                    out.option_lines(&method.options())
                });
            }
        });
    }
}
