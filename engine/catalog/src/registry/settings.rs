//! What can be set for a subject, or for all of them.

use serde::{Deserialize, Serialize};

/// Which versions a new one is compared with, and which of each two must read the other's events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Compatibility {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

impl Compatibility {
    /// Whether the new schema must read what the old ones wrote.
    pub(crate) fn is_backward(self) -> bool {
        matches!(
            self,
            Self::Backward | Self::BackwardTransitive | Self::Full | Self::FullTransitive
        )
    }

    pub(crate) fn is_forward(self) -> bool {
        matches!(self, Self::Forward | Self::ForwardTransitive | Self::Full | Self::FullTransitive)
    }

    /// How many of the newest versions it looks at.
    pub(crate) fn reach(self) -> usize {
        match self {
            Self::None => 0,
            Self::Backward | Self::Forward | Self::Full => 1,
            Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive => usize::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RegistryMode {
    #[default]
    Readwrite,
    Readonly,
    /// For the whole registry: read-only, whatever a subject's own mode is.
    ReadonlyOverride,
    /// Schemas come with their IDs, and are not compared.
    Import,
}

/// What is `None` for a subject is as it is for the registry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RegistrySettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility: Option<Compatibility>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<RegistryMode>,
}

impl RegistrySettings {
    pub(crate) fn within(self, outer: RegistrySettings) -> RegistrySettings {
        let overriding = outer.mode.filter(|mode| *mode == RegistryMode::ReadonlyOverride);
        RegistrySettings {
            compatibility: self.compatibility.or(outer.compatibility),
            normalize: self.normalize.or(outer.normalize),
            mode: overriding.or(self.mode).or(outer.mode),
        }
    }
}
