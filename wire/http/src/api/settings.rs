//! The settings of topics, tables and views, as JSON has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stoa_engine::catalog::{Definition, SettingChange};
use utoipa::ToSchema;

/// Values by name, as text, numbers or booleans. A null returns one to its default.
#[derive(Clone, Default, Deserialize, ToSchema)]
pub(super) struct Settings(BTreeMap<String, Value>);

impl From<Settings> for SettingChange {
    fn from(Settings(given): Settings) -> SettingChange {
        let text = |value: Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        };
        SettingChange {
            values: given.into_iter().map(|(name, value)| (name, text(value))).collect(),
            replace: false,
        }
    }
}

#[derive(Default, Serialize, ToSchema)]
pub(super) struct CurrentSettings {
    /// Every setting's value. Empty for a user who may not see them.
    settings: BTreeMap<String, Option<String>>,
    /// The names of those that were given.
    changed_settings: Vec<String>,
    /// Those of Kafka's that are only stored and reported.
    settings_without_effect: Vec<String>,
}

impl<'a> FromIterator<(&'static Definition, Option<&'a str>)> for CurrentSettings {
    fn from_iter<I: IntoIterator<Item = (&'static Definition, Option<&'a str>)>>(all: I) -> Self {
        let mut current = CurrentSettings::default();
        for (definition, given) in all {
            current
                .settings_without_effect
                .extend((!definition.has_effect()).then(|| definition.name.into()));
            current.changed_settings.extend(given.map(|_| definition.name.into()));
            current
                .settings
                .insert(definition.name.into(), given.or(definition.default).map(String::from));
        }
        current
    }
}
