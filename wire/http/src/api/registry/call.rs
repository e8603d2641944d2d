//! What the registry's routes share: their parameters, and a schema as a client sends and gets it.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};
use stoa_engine::access::{Operation, Rights};
use stoa_engine::registry::{
    Candidate, Deleted, Registry, RegistryError, SchemaContent, SchemaFormat, SchemaId, SchemaKey,
    SchemaReference, StoredSchema, SubjectVersion,
};

use crate::Server;
use crate::api::error::ApiError;
use crate::api::request::Scope;

/// Parsing a large schema takes a core for a while, and many times its size in memory.
pub(crate) const PARSES_AT_A_TIME: usize = 2;

pub(super) struct Call {
    pub(super) scope: Scope,
    /// Clients add their own, so one that is not known is passed over.
    parameters: Vec<(String, String)>,
}

impl FromRequestParts<Server> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Call, ApiError> {
        let Query(parameters) = Query::try_from_uri(&parts.uri)
            .map_err(|fault| ApiError::invalid(fault.body_text()))?;
        let mut scope = Scope::from_request_parts(parts, server).await?;
        scope.name = unqualified(&scope.name).to_owned();
        Ok(Call { scope, parameters })
    }
}

/// There is only the default context, which clients may name, or reach with a wildcard.
fn unqualified(subject: &str) -> &str {
    subject.strip_prefix(":.:").or(subject.strip_prefix(":*:")).unwrap_or(subject)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Offer {
    schema: Option<Arc<str>>,
    schema_type: Option<String>,
    references: Option<Vec<SchemaReference>>,
    metadata: Value,
    rule_set: Value,
    id: Option<i32>,
    guid: Option<String>,
    version: Option<i32>,
}

impl Call {
    pub(super) fn registry(&self) -> &Registry {
        self.scope.view().registry()
    }

    pub(super) fn rights(&self) -> Rights<'_> {
        self.scope.rights()
    }

    /// The one in the path, if the sender may do that to it.
    pub(super) fn subject(&self, operation: Operation) -> Result<&str, ApiError> {
        self.rights().check_subject(operation, &self.scope.name)?;
        Ok(&self.scope.name)
    }

    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter(move |(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// Python's client writes `True`.
    pub(super) fn flag(&self, name: &'static str) -> bool {
        self.all(name).any(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn deleted(&self) -> Deleted {
        if self.flag("deleted") || self.flag("deletedOnly") {
            Deleted::Shown
        } else {
            Deleted::Hidden
        }
    }

    /// The one in the path. `None` for the latest.
    pub(super) fn version(&self) -> Result<Option<i32>, ApiError> {
        match self.scope.path.get("version").map_or("latest", |text| text.trim()) {
            text if text.eq_ignore_ascii_case("latest") || text == "-1" => Ok(None),
            text if let Ok(number @ 1..) = text.parse() => Ok(Some(number)),
            _ => Err(ApiError::coded(
                42202,
                "A version is a number from 1 to 2147483647, or `latest`.",
            )),
        }
    }

    /// The versions that the sender may read, of the subjects that begin with any `subjectPrefix`.
    pub(super) fn readable_versions(&self) -> impl Iterator<Item = SubjectVersion<'_>> {
        let prefix = unqualified(self.all("subjectPrefix").next().unwrap_or_default());
        let versions = self
            .registry()
            .all_versions(self.deleted())
            .filter(move |own| own.subject.starts_with(prefix));
        versions.filter(|own| self.rights().check_subject(Operation::Read, own.subject).is_ok())
    }

    /// The part of a list that `offset` and `limit` ask for. A negative limit is none.
    pub(super) fn page<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let number = |name| self.all(name).next().and_then(|text| text.parse().ok());
        all.into_iter()
            .skip(number("offset").unwrap_or(0))
            .take(number("limit").unwrap_or(usize::MAX))
    }

    fn wants_descriptors(&self) -> bool {
        self.all("format").any(|format| format == "serialized")
    }

    /// Runs `work` where it may block.
    pub(super) async fn answer<T: Send + 'static>(
        self,
        work: impl FnOnce(&Call) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        match self.wants_descriptors() {
            true => Ok(self.parsing(work).await?.1),
            false => self.scope.engine().clone().offload(move || work(&self)).await,
        }
    }

    /// The same for work that parses schemas, which waits for its turn.
    pub(super) async fn parsing<T: Send + 'static>(
        self,
        work: impl FnOnce(&Call) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<(Call, T), ApiError> {
        let turn = self.scope.server.schema_parses.clone().acquire_owned().await;
        let (outcome, _turn) = self
            .scope
            .engine()
            .clone()
            .offload(move || (work(&self).map(|done| (self, done)), turn))
            .await;
        outcome
    }

    /// Parses a schema for the subject in the path. The sender must be allowed to read what it refers to.
    pub(super) fn candidate(&self, offer: Offer) -> Result<Candidate, ApiError> {
        let invalid = |cause: &str| RegistryError::InvalidSchema(cause.into());
        // Some clients send these empty, and others not at all.
        let kept = |extra: Value| {
            let has_content =
                |part: &Value| !(part.is_null() || *part == json!({}) || *part == json!([]));
            let parts = extra.as_object()?.iter().filter(|(_, part)| has_content(part));
            Some(Value::from_iter(parts.map(|(name, part)| (name, part.clone()))))
                .filter(has_content)
                .map(|all| all.to_string())
        };
        let mut content = SchemaContent::default();
        content.format = match offer.schema_type.filter(|name| !name.is_empty()) {
            Some(name) => serde_json::from_value(name.into())
                .map_err(|_| invalid("a schemaType is AVRO, PROTOBUF or JSON"))?,
            None => SchemaFormat::Avro,
        };
        content.text = offer
            .schema
            .filter(|text| !text.trim().is_empty())
            .ok_or_else(|| invalid("it is empty"))?;
        (content.references, content.metadata, content.rule_set) =
            (offer.references.unwrap_or_default(), kept(offer.metadata), kept(offer.rule_set));
        for reference in content.references.iter_mut().take(SchemaContent::MAX_REFERENCES) {
            reference.subject = unqualified(&reference.subject).to_owned();
            let number = Some(reference.version).filter(|number| *number != -1);
            self.check_readable(
                &reference.subject,
                self.registry().version(&reference.subject, number, Deleted::Hidden).ok(),
            )?;
        }
        let mut candidate =
            self.registry().candidate(&self.scope.name, content, self.flag("normalize"))?;
        (candidate.id, candidate.version) = (
            offer.id.filter(|id| *id > 0).map(SchemaId),
            offer.version.filter(|number| *number > 0),
        );
        candidate.guid = offer.guid.as_deref().and_then(SchemaKey::parse_guid);
        Ok(candidate)
    }

    /// Whoever may read a schema may read the versions that it refers to, whatever their subjects.
    pub(super) fn check_readable(
        &self,
        subject: &str,
        found: Option<SubjectVersion<'_>>,
    ) -> Result<(), ApiError> {
        match self.rights().check_subject(Operation::Read, subject) {
            Err(_) if found.is_some_and(|found| self.rights().may_read_schema(found.schema.id)) => {
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// In the `format` that was asked for.
    pub(super) fn text_of(&self, schema: &StoredSchema) -> Result<String, ApiError> {
        let is_wanted = schema.content.format == SchemaFormat::Protobuf && self.wants_descriptors();
        let serialized = if is_wanted { self.registry().serialized(schema)? } else { None };
        Ok(serialized.unwrap_or_else(|| schema.content.text.to_string()))
    }

    pub(super) fn describe(&self, schema: &StoredSchema) -> Result<Value, ApiError> {
        let SchemaContent { format, references, metadata, rule_set, .. } = &schema.content;
        let stored = |json: &Option<String>| serde_json::from_str(json.as_ref()?).ok();
        let optional = [
            ("schemaType", (*format != SchemaFormat::Avro).then(|| json!(format))),
            ("references", (!references.is_empty()).then(|| json!(references))),
            ("metadata", stored(metadata)),
            ("ruleSet", stored(rule_set)),
        ];
        let always = [
            ("id", json!(schema.id)),
            ("guid", json!(schema.guid)),
            ("schema", self.text_of(schema)?.into()),
        ];
        Ok(always
            .into_iter()
            .chain(optional.into_iter().filter_map(|(name, value)| Some((name, value?))))
            .collect())
    }

    pub(super) fn describe_version(&self, version: SubjectVersion<'_>) -> Result<Value, ApiError> {
        let mut described = self.describe(version.schema)?;
        (described["subject"], described["version"]) =
            (version.subject.into(), version.number.into());
        if version.is_deleted {
            described["deleted"] = true.into();
        }
        Ok(described)
    }
}
