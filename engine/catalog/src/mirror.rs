//! A mirror: what it copies from another Kafka cluster, and how it logs in there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use stoa_format::{Nonce, TableId};

use crate::acl::Acl;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mirror {
    /// Tells it from a later one of its name.
    pub id: Nonce,
    pub name: String,
    pub source: MirrorSource,
    /// The source's, when the mirror was made.
    pub cluster_id: Option<String>,
    /// Once it has been promoted, the topics that it had.
    pub promoted: Option<Vec<String>>,
    /// The source's ACLs as they were last copied.
    pub(crate) acls: BTreeSet<Acl>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MirrorSource {
    /// `HOST:PORT`, with commas between several.
    pub from: String,
    /// A regular expression.
    pub topics: Option<String>,
    pub registry: Option<String>,
    /// A Kafka client's settings, with its secrets. Promotion forgets them.
    pub properties: BTreeMap<String, String>,
}

/// It leaves the secrets out.
impl fmt::Debug for MirrorSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "MirrorSource({:?})", self.from)
    }
}

/// A topic as its source has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceTopic {
    /// Kafka has one from 2.8 on.
    pub id: Option<TableId>,
    pub partitions: i32,
    pub settings: BTreeMap<String, String>,
}

/// What a topic has while a mirror fills it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirroredTopic {
    pub mirror: Nonce,
    /// As it was last followed. Only what changes there is changed here, so a setting can be overridden.
    pub source: SourceTopic,
    /// Why nothing more is copied, if the source's history is no longer the one that is here.
    pub stopped: Option<String>,
}
