//! Why the registry refuses something.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    #[error("Subject '{0}' not found.")]
    UnknownSubject(String),
    #[error("Version {0} not found.")]
    UnknownVersion(i32),
    #[error("Schema not found.")]
    UnknownSchema,
    #[error("Subject '{0}' was soft deleted. Set permanent=true to delete it permanently.")]
    SubjectDeleted(String),
    #[error("Subject '{0}' must be soft deleted before it is deleted permanently.")]
    SubjectNotDeleted(String),
    #[error("Version {0} was soft deleted. Set permanent=true to delete it permanently.")]
    VersionDeleted(i32),
    #[error("Version {0} must be soft deleted before it is deleted permanently.")]
    VersionNotDeleted(i32),
    #[error("The schema is incompatible with an earlier one of subject '{subject}': {}", conflicts.join("; "))]
    Incompatible { subject: String, conflicts: Vec<String> },
    #[error("Invalid schema: {0}")]
    InvalidSchema(String),
    #[error("A subject's name has 1 to 1000 bytes and no control characters.")]
    InvalidSubject,
    #[error("{0}")]
    NotPermitted(String),
    #[error("Version {version} of subject '{subject}' is referenced by subject '{by}'.")]
    Referenced { subject: String, version: i32, by: String },
    #[error("The limit of {limit} {what} is reached. Delete some permanently.")]
    Limit { what: &'static str, limit: usize },
}

impl RegistryError {
    /// Names come from clients, so only their start is kept for the message.
    pub(crate) fn unknown(subject: &str) -> RegistryError {
        RegistryError::UnknownSubject(subject.chars().take(300).collect())
    }
}
