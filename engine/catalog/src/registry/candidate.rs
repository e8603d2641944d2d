//! A schema that a client offers. Parsing and comparing it is slow, so both are done before the catalog
//! is changed, and the change only makes sure that they still hold.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{Digest, SHA256, digest};
use stoa_format::encode;
use stoa_schemas::Parsed;

use crate::registry::contents::{Deleted, Registry, SubjectVersion};
use crate::registry::error::RegistryError;
use crate::registry::schema::{SchemaContent, SchemaId, SchemaKey, StoredSchema};
use crate::registry::settings::{Compatibility, RegistryMode};

/// With its references and its metadata.
const MAX_SCHEMA_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Candidate {
    pub(super) subject: String,
    /// It has no ID yet.
    pub(super) schema: StoredSchema,
    parsed: Arc<Parsed>,
    pub(super) normalizes: bool,
    /// The level and the schemas by which it has been found compatible.
    approved: Option<(Compatibility, Vec<SchemaId>)>,
    /// Whether a mirror brings it, which no mode forbids.
    pub(crate) is_mirrored: bool,
    /// What the client wants it to get. An ID or a GUID takes the mode `IMPORT`.
    pub id: Option<SchemaId>,
    pub guid: Option<SchemaKey>,
    pub version: Option<i32>,
}

impl Candidate {
    pub fn subject(&self) -> &str {
        &self.subject
    }
}

impl Registry {
    /// Parses a schema, which blocks. Without `normalizes`, the subject's setting decides.
    pub fn candidate(
        &self,
        subject: &str,
        mut content: SchemaContent,
        normalizes: bool,
    ) -> Result<Candidate, RegistryError> {
        if content.size_bytes() > MAX_SCHEMA_BYTES
            || content.references.len() > SchemaContent::MAX_REFERENCES
        {
            return Err(RegistryError::InvalidSchema(format!(
                "a schema has at most {} MiB and {} references",
                MAX_SCHEMA_BYTES >> 20,
                SchemaContent::MAX_REFERENCES
            )));
        }
        let imports = self.resolve(&mut content)?;
        let parsed = self.parse_content(&content, &imports)?;
        let mut references = Vec::from_iter(
            content
                .references
                .iter()
                .zip(&imports)
                .map(|(one, id)| (one, &self.schemas[id].digest)),
        );
        let digest_of = |text: &str, references: &[_]| -> Digest {
            digest(
                &SHA256,
                &encode(&(content.format, text, references, &content.metadata, &content.rule_set)),
            )
        };
        let exact = digest_of(&parsed.canonical, &references);
        references.sort_by_key(|(one, _)| &one.name);
        let normal = digest_of(&parsed.normal, &references);
        let schema = StoredSchema {
            id: SchemaId::default(),
            guid: SchemaKey::Guid(*exact.as_ref().first_chunk().expect("it has 32 bytes"))
                .to_string(),
            content: SchemaContent { text: parsed.text.as_str().into(), ..content },
            imports,
            digest: BASE64_STANDARD.encode(exact),
            normal_digest: BASE64_STANDARD.encode(normal),
        };
        Ok(Candidate {
            subject: subject.to_owned(),
            schema,
            parsed: parsed.into(),
            normalizes: normalizes || self.settings(Some(subject)).normalize == Some(true),
            approved: None,
            is_mirrored: false,
            id: None,
            guid: None,
            version: None,
        })
    }

    /// The schema of each reference. One to version -1 becomes one to the latest.
    pub(super) fn resolve(
        &self,
        content: &mut SchemaContent,
    ) -> Result<Vec<SchemaId>, RegistryError> {
        let each = content.references.iter_mut().map(|reference| {
            let number = Some(reference.version).filter(|number| *number != -1);
            let found =
                self.version(&reference.subject, number, Deleted::Hidden).map_err(|cause| {
                    RegistryError::InvalidSchema(format!(
                        "its reference {:?}: {cause}",
                        reference.name
                    ))
                })?;
            reference.version = found.number;
            Ok(found.schema.id)
        });
        each.collect()
    }

    /// The newest version of its subject that is the same schema.
    pub fn find(
        &self,
        candidate: &Candidate,
        deleted: Deleted,
    ) -> Result<SubjectVersion<'_>, RegistryError> {
        self.version(&candidate.subject, None, deleted)?;
        let mut versions = self.versions(&candidate.subject, deleted);
        let found =
            versions.rfind(|own| own.schema.is_same_as(&candidate.schema, candidate.normalizes));
        found.ok_or(RegistryError::UnknownSchema)
    }

    /// The version that registering it would give, if that would change nothing.
    pub fn registered(&self, candidate: &Candidate) -> Option<SubjectVersion<'_>> {
        self.versions(&candidate.subject, Deleted::Hidden).rfind(|own| {
            own.schema.is_same_as(&candidate.schema, candidate.normalizes)
                && candidate.id.is_none_or(|id| id == own.schema.id)
                && candidate.version.is_none_or(|number| number == own.number)
        })
    }

    fn compatibility(&self, candidate: &Candidate) -> Compatibility {
        self.settings(Some(&candidate.subject)).compatibility.unwrap_or_default()
    }

    /// The versions that the subject's level compares a new one with, newest first.
    pub fn to_compare(&self, candidate: &Candidate) -> Vec<SubjectVersion<'_>> {
        let reach = self.compatibility(candidate).reach();
        self.versions(&candidate.subject, Deleted::Hidden).rev().take(reach).collect()
    }

    /// What is wrong with the first of `versions` that it does not fit. It blocks.
    pub fn conflicts(
        &self,
        candidate: &Candidate,
        versions: &[SubjectVersion<'_>],
    ) -> Result<Vec<String>, RegistryError> {
        let (level, new) = (self.compatibility(candidate), &candidate.parsed);
        for version in versions {
            let (old, mut conflicts) = (self.parse(version.schema)?, Vec::new());
            let name = format!("version {}", version.number);
            if level.is_backward() {
                conflicts.extend(new.conflicts_reading(&old, ["the new schema", &name]));
            }
            if level.is_forward() {
                conflicts.extend(old.conflicts_reading(new, [&name, "the new schema"]));
            }
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
        }
        Ok(Vec::new())
    }

    /// Makes sure that the subject's mode takes it, and that it is compatible. That blocks, unless it has
    /// been done with the same versions.
    pub fn approve(&self, candidate: &mut Candidate) -> Result<(), RegistryError> {
        if candidate.is_mirrored {
            return Ok(());
        }
        let subject = &candidate.subject;
        let is_import = self.writable_mode(Some(subject))? == RegistryMode::Import;
        if is_import != candidate.id.is_some() {
            return Err(RegistryError::NotPermitted(match is_import {
                true => format!("Subject '{subject}' is in import mode, so a schema needs an id."),
                false => format!(
                    "Subject '{subject}' is not in import mode, so a schema cannot bring an id."
                ),
            }));
        }
        let versions = self.to_compare(candidate);
        let ids = versions.iter().map(|version| version.schema.id).collect();
        let basis = Some((self.compatibility(candidate), ids));
        if candidate.id.is_none() && candidate.approved != basis {
            let conflicts = self.conflicts(candidate, &versions)?;
            if !conflicts.is_empty() {
                return Err(RegistryError::Incompatible {
                    subject: candidate.subject.clone(),
                    conflicts,
                });
            }
            candidate.approved = basis;
        }
        Ok(())
    }
}
