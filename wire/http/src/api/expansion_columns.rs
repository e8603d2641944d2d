//! What creating and rebuilding an expansion share: where its columns come from, and how it reads events.

use serde::{Deserialize, Serialize};
use stoa_engine::access::Operation;
use stoa_engine::expansion::{ColumnChoice, ExpansionOptions, Keying, Proposal, Sampled};
use utoipa::ToSchema;

use super::error::ApiError;
use super::request::Scope;

/// What is not given is off for a new expansion, and stays as it is in a rebuild.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(super) struct Reading {
    /// Such as `id BIGINT, at TIMESTAMP UNIT seconds`. Give only one of this, `infer` and `registry`.
    columns: Option<String>,
    /// Takes the columns from the topic's events.
    infer: bool,
    /// Takes the columns from the subject, and follows its new versions.
    registry: Option<bool>,
    /// `TOPIC-value`, unless it is given.
    subject: Option<String>,
    /// One of the messages in a Protobuf schema.
    message: Option<String>,
    /// Events that name no schema have the subject's.
    unframed: Option<bool>,
    /// A new field becomes a column.
    evolve: Option<bool>,
    /// An array, or several objects in a row, gives a row for each.
    explode: Option<bool>,
    /// Refuses an event that would get an `_error`.
    strict: Option<bool>,
    /// Takes off Kafka Connect's envelope.
    connect: Option<bool>,
    /// Keeps one row for each key: that of its latest event.
    upsert: bool,
    /// The same for Debezium's change events, with the source table's columns.
    debezium: bool,
}

pub(super) struct Chosen {
    /// `None` if the request does not say.
    pub(super) columns: Option<ColumnChoice>,
    pub(super) options: ExpansionOptions,
    pub(super) notes: Vec<String>,
    /// Why nobody can want these columns.
    pub(super) objection: Option<ApiError>,
}

impl Reading {
    /// Without columns, an expansion that evolves or has envelopes can still find its own.
    pub(super) fn or_inferred(self) -> Reading {
        let is_unsaid = self.columns.is_none() && self.registry != Some(true);
        let evolve = self.evolve.or(self.debezium.then_some(true));
        Reading {
            infer: self.infer
                || is_unsaid && (self.debezium || [evolve, self.connect].contains(&Some(true))),
            evolve,
            ..self
        }
    }

    /// `options` are those so far.
    pub(super) async fn choose(
        self,
        scope: &Scope,
        mut options: ExpansionOptions,
        sampled: Sampled,
    ) -> Result<Chosen, ApiError> {
        let ExpansionOptions {
            follows_registry,
            is_unframed,
            evolves,
            explodes,
            is_strict,
            unwraps_connect,
            ..
        } = &mut options;
        let switches = [
            (follows_registry, self.registry),
            (is_unframed, self.unframed),
            (evolves, self.evolve),
            (explodes, self.explode),
            (is_strict, self.strict),
            (unwraps_connect, self.connect),
        ];
        switches.into_iter().for_each(|(own, given)| *own = given.unwrap_or(*own));
        (options.subject, options.message) =
            (self.subject.or(options.subject), self.message.or(options.message));
        options.keying = match (self.upsert, self.debezium) {
            (true, true) => return Err(ApiError::invalid("give only one of upsert and debezium")),
            (true, _) => Some(Keying::Upsert),
            (_, true) => Some(Keying::Debezium),
            _ => options.keying,
        };
        options.unwraps_connect |= options.is_debezium();
        let mut chosen = Chosen { columns: None, options, notes: Vec::new(), objection: None };
        chosen.columns = match (&self.columns, self.infer, self.registry == Some(true)) {
            (None, false, false) => None,
            (Some(columns), false, false) => {
                Some(ColumnChoice::Given(stoa_sql::parse_expanded_columns(columns)?))
            }
            (None, false, true) => Some(ColumnChoice::Registry),
            (None, true, false) => {
                let topic = scope.table(Operation::Read)?;
                let proposal = scope
                    .engine()
                    .propose_columns_as(&scope.principal, &topic, &chosen.options, sampled)
                    .await??;
                Some(chosen.accept(proposal)?)
            }
            _ => return Err(ApiError::invalid("give only one of columns, infer and registry")),
        };
        Ok(chosen)
    }
}

impl Chosen {
    fn accept(
        &mut self,
        Proposal { fields, notes, events, envelopes, lists, bare_changes, .. }: Proposal,
    ) -> Result<ColumnChoice, ApiError> {
        self.notes = notes;
        if envelopes > 0 {
            let note = format!(
                "{envelopes} of {events} events are in Kafka Connect's envelope; --connect takes it off"
            );
            self.objection = (envelopes > events / 2).then(|| ApiError::invalid(&note));
            self.notes.push(note);
        }
        if bare_changes > 0 && fields.is_empty() {
            return Err(ApiError::invalid(
                "the change events have no schemas, so their types are not known; give them with --columns",
            ));
        }
        let several = format!(
            "{lists} of {events} events have an array or several objects; --explode gives a row for each"
        );
        match (fields.is_empty(), lists) {
            (true, 1..) => return Err(ApiError::invalid(several)),
            (true, 0) if !self.options.evolves => {
                return Err(ApiError::invalid(
                    "none of the topic's recent events is a JSON object with fields, or has a registered schema; produce some, or give the columns",
                ));
            }
            (_, 1..) => self.notes.push(several),
            (_, 0) => {}
        }
        Ok(ColumnChoice::Inferred(fields))
    }
}
