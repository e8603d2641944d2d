//! What exists, and who may use it: views with their tables, settings, expansions, schemas and users.
//!
//! A [`Catalog`] never changes once it is shared. One writer derives the next from the last, stores it,
//! and hands it to every shard. [`View::rights`] says what a [`Principal`] may do.

mod acl;
mod catalog;
mod changes;
mod columns;
mod delta;
mod editor;
mod error;
mod expansion;
mod field_path;
mod file;
mod filling;
mod group_counts;
mod index;
mod mirror;
mod names;
mod password;
mod permission;
mod persistent;
mod principal;
mod quota;
mod registry;
mod rights;
mod scram;
mod settings;
mod sql_view;
mod table;
mod table_key;
mod table_names;
mod user;
mod view;

pub use acl::{Acl, Acls, CLUSTER_NAME, WILDCARD};
pub use catalog::Catalog;
pub use changes::drafts::NewTable;
pub use changes::expansions::ExpansionRequest;
pub use columns::{MAX_COLUMNS, MAX_NESTING, MAX_PROPOSED_COLUMNS, check_identifier, count_leaves};
pub use editor::CatalogEditor;
pub use error::CatalogError;
pub use expansion::{Expansion, Mapping, Rebuild, provenance};
pub use field_path::{EventPart, FieldPath};
pub use file::{CATALOG_COPY_FILE, CATALOG_FILE};
pub use filling::{
    ColumnChoice, ColumnRule, ExpandedColumn, ExpansionOptions, Filling, Keying, Keys, NewFields,
};
pub use group_counts::GroupCounts;
pub use mirror::{Mirror, MirrorSource, MirroredTopic, SourceTopic};
pub use names::{DEFAULT_SCHEMA, DEFAULT_VIEW, TOPICS_SCHEMA, TableName};
pub use password::{Hash, Verifier, random_text};
pub use permission::{Denied, Operation, Resource};
pub use principal::Principal;
pub use quota::{Direction, QuotaEntity, QuotaName, Quotas, Rates};
pub use registry::candidate::Candidate;
pub use registry::contents::{Deleted, Registry, SubjectVersion};
pub use registry::error::RegistryError;
pub use registry::schema::{SchemaContent, SchemaId, SchemaKey, SchemaReference, StoredSchema};
pub use registry::settings::{Compatibility, RegistryMode, RegistrySettings};
pub use rights::Rights;
pub use scram::Challenge;
pub use settings::{Definition, SettingChange, TopicSettings, ValueKind, ViewSettings};
pub use sql_view::SqlView;
pub use table::Table;
pub use table_key::TableKey;
pub use user::User;
pub use view::{Endpoint, View};
