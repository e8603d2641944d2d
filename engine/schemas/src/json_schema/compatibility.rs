//! Whether one JSON Schema accepts all that another does.
//!
//! That cannot be decided in general. So, like Confluent's registry, this compares the two keyword by
//! keyword, and takes any that has become stricter for a conflict.

use std::collections::HashMap;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::json_schema::documents::{JsonSchema, Part};

/// Pairs of parts that one comparison looks at, and how deeply.
const MAX_STEPS: usize = 500_000;
const MAX_DEPTH: usize = 500;
/// What compiling a pattern counts for, and the most memory that one takes.
const PATTERN_STEPS: usize = 2000;
const PATTERN_BYTES: usize = 1 << 20;
const ALL_TYPES: [&str; 6] = ["array", "boolean", "null", "number", "object", "string"];
/// Keywords that say nothing about which values are valid.
const REMARKS: [&str; 8] =
    ["title", "description", "default", "examples", "$comment", "$id", "$schema", "deprecated"];

/// Where it is, from the inside out, and what it is.
type Conflict = (Vec<String>, String);
type Outcome = Result<(), Conflict>;

struct Comparison<'a> {
    reader: &'a JsonSchema,
    writer: &'a JsonSchema,
    names: [&'a str; 2],
    /// By the two parts' addresses and the writer's type. A pair counts as sound while it is compared.
    known: HashMap<(usize, usize, Option<&'a str>), Outcome>,
    patterns: HashMap<&'a str, Result<Regex, regex::Error>>,
    steps: usize,
    depth: usize,
}

pub(crate) fn conflicts(reader: &JsonSchema, writer: &JsonSchema, names: [&str; 2]) -> Vec<String> {
    let (known, patterns) = Default::default();
    let mut comparison = Comparison { reader, writer, names, known, patterns, steps: 0, depth: 0 };
    let describe = |(mut path, cause): Conflict| {
        path.reverse();
        match path.is_empty() {
            true => format!("the value {cause}"),
            false => format!("field `{}` {cause}", path.join(".")),
        }
    };
    comparison.compare(reader.root(), writer.root(), None).err().map(describe).into_iter().collect()
}

fn conflict(cause: String) -> Outcome {
    Err((Vec::new(), cause))
}

fn inside(name: &str, outcome: Outcome) -> Outcome {
    outcome.map_err(|(mut path, cause)| {
        path.push(name.to_owned());
        (path, cause)
    })
}

fn allows_anything(part: Part<'_>) -> bool {
    let is_remark = |keyword: &String| REMARKS.contains(&keyword.as_str());
    part.value == true || part.value.as_object().is_some_and(|all| all.keys().all(is_remark))
}

/// Whether other schemas name some of its properties.
fn is_composed(object: Part<'_>) -> bool {
    ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| object.get(keyword).is_some())
}

fn other_properties(object: Part<'_>) -> Part<'_> {
    let unevaluated = object.get("unevaluatedProperties").filter(|_| !is_composed(object));
    object.get("additionalProperties").or(unevaluated).unwrap_or(Part::ANYTHING)
}

/// In JSON Schema `\w` is ASCII, which also takes far less memory.
fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(&pattern.replace(r"\w", "[[:word:]]")).size_limit(PATTERN_BYTES).build()
}

/// The schemas of an array's first items, and that of the rest.
fn items(array: Part<'_>) -> (Vec<Part<'_>>, Part<'_>) {
    let (first, rest) = match array.list("items") {
        Some(first) => (first, array.get("additionalItems")),
        None => (array.list("prefixItems").unwrap_or_default(), array.get("items")),
    };
    (first, rest.unwrap_or(Part::ANYTHING))
}

/// A number's upper bound times `sign`, and whether the bound itself is allowed.
fn bound(part: Part<'_>, [inclusive, exclusive]: [&str; 2], sign: f64) -> Option<(f64, bool)> {
    let closed =
        part.value[inclusive].as_f64().map(|limit| (sign * limit, part.value[exclusive] != true));
    let open = part.value[exclusive].as_f64().map(|limit| (sign * limit, false));
    closed.into_iter().chain(open).reduce(|one, other| if one < other { one } else { other })
}

impl<'a> Comparison<'a> {
    /// With `only`, it looks at the writer's values of that type alone.
    fn compare(&mut self, reader: Part<'a>, writer: Part<'a>, only: Option<&'a str>) -> Outcome {
        let targets = (self.reader.resolved(reader), self.writer.resolved(writer));
        let against_writer = |comparison: &mut Self, reader| {
            let outcome = comparison.compare_once(reader, targets.1, only);
            match outcome.is_err() && comparison.writer.adds_to_reference(writer) {
                true => comparison.compare_once(reader, writer, only).or(outcome),
                false => outcome,
            }
        };
        against_writer(self, targets.0)?;
        if self.reader.adds_to_reference(reader) { against_writer(self, reader) } else { Ok(()) }
    }

    fn spend(&mut self, steps: usize) -> Outcome {
        self.steps += steps;
        match self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            true => conflict("is too large to compare".into()),
            false => Ok(()),
        }
    }

    /// What an object's schema says of a property.
    fn property(&mut self, object: Part<'a>, name: &str) -> Result<Part<'a>, Conflict> {
        if let Some(listed) = object.get("properties").and_then(|all| all.get(name)) {
            return Ok(listed);
        }
        for (pattern, part) in object.members("patternProperties") {
            self.spend(if self.patterns.contains_key(pattern) { 1 } else { PATTERN_STEPS })?;
            match self.patterns.entry(pattern).or_insert_with(|| compile(pattern)) {
                Ok(own) if own.is_match(name) => return Ok(part),
                Err(regex::Error::CompiledTooBig(_)) => self.spend(MAX_STEPS)?,
                // One that looks ahead or behind cannot be compiled, and matches nothing.
                _ => {}
            }
        }
        Ok(other_properties(object))
    }

    /// It passes over any `$ref` of the two.
    fn compare_once(
        &mut self,
        reader: Part<'a>,
        writer: Part<'a>,
        only: Option<&'a str>,
    ) -> Outcome {
        if allows_anything(reader) || writer.value == false {
            return Ok(());
        }
        let key = (reader.address(), writer.address(), only);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        self.spend(1)?;
        self.known.insert(key, Ok(()));
        self.depth += 1;
        let outcome = self.compare_anew(reader, writer, only);
        self.depth -= 1;
        self.known.insert(key, outcome.clone());
        outcome
    }

    fn compare_anew(
        &mut self,
        reader: Part<'a>,
        writer: Part<'a>,
        only: Option<&'a str>,
    ) -> Outcome {
        let [own, other] = self.names;
        if reader.value == false {
            return conflict(format!("is allowed in {other}, and not in {own}"));
        }
        for part in reader.list("allOf").unwrap_or_default() {
            self.compare(part, writer, only)?;
        }
        // The writer's values meet all that it says, so it is enough if one thing that it says fits.
        let mut outcome = self.by_type(reader, writer, only);
        if let Some(branches) = writer.alternatives().filter(|_| outcome.is_err()) {
            let each =
                branches.into_iter().try_for_each(|branch| self.compare(reader, branch, only));
            outcome = if each.is_ok() || writer.types().is_none() { each } else { outcome };
        }
        for part in writer.list("allOf").unwrap_or_default() {
            outcome = outcome.or_else(|first| self.compare(reader, part, only).map_err(|_| first));
        }
        outcome
    }

    fn by_type(&mut self, reader: Part<'a>, writer: Part<'a>, only: Option<&'a str>) -> Outcome {
        let [own, other] = self.names;
        let has = |part: Part<'_>, kind| {
            part.types().is_none_or(|all| {
                all.contains(&kind) || kind == "integer" && all.contains(&"number")
            })
        };
        let written = match only {
            Some(kind) if has(writer, kind) => vec![kind],
            Some("number") if has(writer, "integer") => vec!["integer"],
            Some(_) => Vec::new(),
            None => writer.types().unwrap_or(ALL_TYPES.into()),
        };
        if let Some(kind) = written.iter().find(|kind| !has(reader, kind)) {
            return conflict(format!("can be of type {kind} in {other}, and not in {own}"));
        }
        self.constants(reader, writer)?;
        for kind in written {
            match kind {
                "object" => self.object(reader, writer),
                "array" => self.array(reader, writer),
                "string" => self.sizes(reader, writer, "Length").and(self.same(
                    reader,
                    writer,
                    &["pattern"],
                )),
                "number" | "integer" => self.number(reader, writer),
                _ => Ok(()),
            }?;
            if let Some(branches) = reader.alternatives() {
                self.alternatives(&branches, writer, kind).or_else(|found| {
                    let mut written = writer.alternatives().ok_or(found)?.into_iter();
                    written.try_for_each(|written| self.alternatives(&branches, written, kind))
                })?;
            }
        }
        self.same(reader, writer, &["not", "if", "then", "else"])
    }

    /// One of the reader's `branches` must take the writer's values of this type.
    fn alternatives(&mut self, branches: &[Part<'a>], writer: Part<'a>, kind: &'a str) -> Outcome {
        let mut deepest: Option<Conflict> = None;
        for branch in branches {
            self.spend(1)?;
            match self.compare(*branch, writer, Some(kind)) {
                Ok(()) => return Ok(()),
                Err(found)
                    if deepest.as_ref().is_none_or(|known| found.0.len() > known.0.len()) =>
                {
                    deepest = Some(found)
                }
                Err(_) => {}
            }
        }
        deepest.map_or(Ok(()), Err)
    }

    fn stricter(&self, keyword: &str) -> Outcome {
        conflict(format!(
            "has a stricter `{keyword}` in {} than in {}",
            self.names[0], self.names[1]
        ))
    }

    /// For keywords that the reader may drop, but not add or change.
    fn same(&self, reader: Part<'_>, writer: Part<'_>, keywords: &[&str]) -> Outcome {
        let differs = |keyword: &&&str| {
            reader.value.get(keyword).is_some_and(|own| Some(own) != writer.value.get(keyword))
        };
        keywords.iter().find(differs).map_or(Ok(()), |keyword| self.stricter(keyword))
    }

    fn constants(&self, reader: Part<'_>, writer: Part<'_>) -> Outcome {
        let ([own, other], Some(allowed)) = (self.names, reader.constants()) else { return Ok(()) };
        let Some(written) = writer.constants() else { return self.stricter("enum") };
        let allowed: std::collections::HashSet<_> = allowed.iter().map(Value::to_string).collect();
        match written.iter().find(|value| !allowed.contains(&value.to_string())) {
            Some(value) => conflict(format!("can be {value} in {other}, and not in {own}")),
            None => Ok(()),
        }
    }

    /// For `minLength` and `maxLength`, and their like.
    fn sizes(&self, reader: Part<'_>, writer: Part<'_>, of: &str) -> Outcome {
        let (least, most) = (format!("min{of}"), format!("max{of}"));
        let size =
            |part: Part<'_>, keyword: &str, usual| part.value[keyword].as_f64().unwrap_or(usual);
        if size(reader, &least, 0.0) > size(writer, &least, 0.0) {
            return self.stricter(&least);
        }
        match size(reader, &most, f64::INFINITY) < size(writer, &most, f64::INFINITY) {
            true => self.stricter(&most),
            false => Ok(()),
        }
    }

    fn number(&self, reader: Part<'_>, writer: Part<'_>) -> Outcome {
        for (keywords, sign) in
            [(["maximum", "exclusiveMaximum"], 1.0), (["minimum", "exclusiveMinimum"], -1.0)]
        {
            if let Some(own) = bound(reader, keywords, sign)
                && bound(writer, keywords, sign).is_none_or(|written| written > own)
            {
                return self.stricter(keywords[0]);
            }
        }
        match [reader, writer].map(|part| part.value["multipleOf"].as_f64()) {
            [None, _] => Ok(()),
            [Some(own), Some(written)]
                if ((written / own).round() * own - written).abs() < 1e-9 * own =>
            {
                Ok(())
            }
            _ => self.stricter("multipleOf"),
        }
    }

    fn array(&mut self, reader: Part<'a>, writer: Part<'a>) -> Outcome {
        self.sizes(reader, writer, "Items")?;
        self.same(reader, writer, &["contains"])?;
        if reader.value["uniqueItems"] == true && writer.value["uniqueItems"] != true {
            return self.stricter("uniqueItems");
        }
        let ((own, own_rest), (written, written_rest)) = (items(reader), items(writer));
        (0..=own.len().max(written.len())).try_for_each(|at| {
            let (own, written) =
                (own.get(at).unwrap_or(&own_rest), written.get(at).unwrap_or(&written_rest));
            self.compare(*own, *written, None)
        })
    }

    fn object(&mut self, reader: Part<'a>, writer: Part<'a>) -> Outcome {
        let [own, other] = self.names;
        let required = |part: Part<'a>| {
            part.value["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
        };
        let always: std::collections::HashSet<_> = required(writer).collect();
        for name in required(reader).filter(|name| !always.contains(name)) {
            if self.property(reader, name)?.get("default").is_none() {
                return inside(
                    name,
                    conflict(format!(
                        "is required in {own} and has no default, and {other} can leave it out"
                    )),
                );
            }
        }
        for (name, _) in reader.members("properties").chain(writer.members("properties")) {
            let (read, written) = (self.property(reader, name)?, self.property(writer, name)?);
            let is_listed = writer.get("properties").is_some_and(|all| all.get(name).is_some());
            let outcome = self.compare(read, written, None).or_else(|found| match is_listed || !allows_anything(written) {
                true => Err(found),
                false => conflict(format!(
                    "has a type in {own}, and can be anything in {other}, which lacks it and allows additionalProperties. \
                     Adding a property is compatible FORWARD, or once additionalProperties is false"
                )),
            });
            inside(name, outcome)?;
        }
        for (pattern, _) in
            reader.members("patternProperties").chain(writer.members("patternProperties"))
        {
            let [read, written] = [reader, writer].map(|part| {
                let found = part.get("patternProperties").and_then(|all| all.get(pattern));
                found.unwrap_or_else(|| other_properties(part))
            });
            inside(pattern, self.compare(read, written, None))?;
        }
        let others = self.compare(other_properties(reader), other_properties(writer), None);
        others.or_else(|_| self.stricter("additionalProperties"))?;
        if is_composed(reader) && other_properties(writer).value != false {
            self.same(reader, writer, &["unevaluatedProperties"])?;
        }
        self.sizes(reader, writer, "Properties")?;
        self.same(
            reader,
            writer,
            &["dependencies", "dependentRequired", "dependentSchemas", "propertyNames"],
        )
    }
}
