//! Kafka's access control lists, with two more kinds of resource: ordinary tables, and subjects of schemas.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::CatalogError;
use crate::permission::{Operation, Resource};
use crate::table_names;

/// As a literal name, a user or a host, it stands for all.
pub const WILDCARD: &str = "*";
/// The one name of [`Resource::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// In one view.
const MAX_ACLS: usize = 100_000;
const MAX_NAME_BYTES: usize = 4096;
/// Of all their names together. Every change to one writes them all again.
const MAX_TOTAL_BYTES: usize = 4 << 20;

/// Reads the spellings that users type.
fn parse_word<T: Copy + fmt::Display>(all: &[T], word: &str) -> Result<T, CatalogError> {
    let wanted = word.to_ascii_lowercase().replace('_', "-");
    all.iter().copied().find(|one| one.to_string() == wanted).ok_or_else(|| {
        let words: Vec<_> = all.iter().map(T::to_string).collect();
        CatalogError::Refused(format!("{word:?} is not one of {}", words.join(", ")))
    })
}

impl FromStr for Resource {
    type Err = CatalogError;

    fn from_str(word: &str) -> Result<Resource, CatalogError> {
        parse_word(Resource::VARIANTS, word)
    }
}

impl FromStr for Operation {
    type Err = CatalogError;

    fn from_str(word: &str) -> Result<Operation, CatalogError> {
        parse_word(Operation::VARIANTS, word)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub user: String,
    pub resource: Resource,
    /// See [`Acl::normalised`].
    pub name: String,
    /// Whether it covers every name that begins with `name`.
    pub prefixed: bool,
    /// `None` for any.
    pub host: Option<IpAddr>,
    pub operation: Operation,
    pub deny: bool,
}

impl Acl {
    /// Takes a user with or without Kafka's `User:`, and a table in any spelling that SQL has.
    pub fn normalised(mut self) -> Result<Acl, CatalogError> {
        if self.resource == Resource::Table && self.name != WILDCARD {
            self.name = table_names::normalise(&self.name, self.prefixed)?;
        }
        self.user = self.user.strip_prefix("User:").unwrap_or(&self.user).to_owned();
        Ok(self)
    }

    fn size_bytes(&self) -> usize {
        self.user.len() + self.name.len()
    }

    pub fn covers(&self, name: &str) -> bool {
        if self.prefixed {
            name.starts_with(&self.name)
        } else {
            self.name == name || self.name == WILDCARD
        }
    }

    /// Whoever may work with a thing may also know of it. A denial implies nothing.
    fn speaks_of(&self, asked: Operation) -> bool {
        use Operation::{All, Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
        let implied = matches!(
            (self.operation, asked),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        self.operation == asked || self.operation == All || implied && !self.deny
    }

    /// Reads an address, or the wildcard.
    pub fn parse_host(text: &str) -> Result<Option<IpAddr>, CatalogError> {
        match text.parse::<IpAddr>() {
            Ok(address) => Ok(Some(address.to_canonical())),
            Err(_) if text == WILDCARD => Ok(None),
            Err(_) => Err(CatalogError::invalid_name(text, "an ACL's host is an IP address, or *")),
        }
    }

    pub fn host_text(&self) -> String {
        self.host.map_or(WILDCARD.into(), |address| address.to_string())
    }
}

/// By user, and then by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Acl>", into = "Vec<Acl>")]
pub struct Acls {
    users: BTreeMap<String, BTreeMap<String, BTreeSet<Acl>>>,
    count: usize,
    size_bytes: usize,
}

impl Acls {
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.users.values().flat_map(BTreeMap::values).flatten()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// With those for every user.
    pub(crate) fn of_user(&self, user: &str) -> impl Iterator<Item = &Acl> {
        [user, WILDCARD]
            .into_iter()
            .filter_map(|user| self.users.get(user))
            .flat_map(BTreeMap::values)
            .flatten()
    }

    pub(crate) fn add(&mut self, acl: Acl) -> Result<(), CatalogError> {
        if let Some(name) = [&acl.user, &acl.name]
            .into_iter()
            .find(|name| !(1..=MAX_NAME_BYTES).contains(&name.len()))
        {
            return Err(CatalogError::invalid_name(name, "an ACL's names have 1 to 4096 bytes"));
        }
        if acl.resource == Resource::Cluster && !acl.covers(CLUSTER_NAME) {
            return Err(CatalogError::invalid_name(&acl.name, "the cluster's is kafka-cluster"));
        }
        if self.count >= MAX_ACLS {
            return Err(CatalogError::Limit { what: "ACLs in a view", limit: MAX_ACLS });
        }
        if self.size_bytes + acl.size_bytes() > MAX_TOTAL_BYTES {
            return Err(CatalogError::Limit {
                what: "bytes of names in a view's ACLs",
                limit: MAX_TOTAL_BYTES,
            });
        }
        self.insert(acl.normalised()?);
        Ok(())
    }

    fn insert(&mut self, acl: Acl) {
        let named = self.users.entry(acl.user.clone()).or_default().entry(acl.name.clone());
        let size_bytes = acl.size_bytes();
        if named.or_default().insert(acl) {
            self.count += 1;
            self.size_bytes += size_bytes;
        }
    }

    /// Returns those that it removed.
    pub(crate) fn remove(&mut self, matches: impl Fn(&Acl) -> bool) -> Vec<Acl> {
        let mut removed = Vec::new();
        self.users.retain(|_, names| {
            names.retain(|_, acls| {
                removed.extend(acls.extract_if(.., &matches));
                !acls.is_empty()
            });
            !names.is_empty()
        });
        self.count -= removed.len();
        self.size_bytes -= removed.iter().map(Acl::size_bytes).sum::<usize>();
        removed
    }

    pub(crate) fn verdict(
        &self,
        user: &str,
        address: IpAddr,
        operation: Operation,
        resource: Resource,
        name: &str,
    ) -> Option<bool> {
        let tables = [user, WILDCARD].into_iter().filter_map(|user| self.users.get(user));
        let candidates =
            tables.flat_map(|names| under_prefixes(names, name).chain(names.get(WILDCARD)));
        let applies = |acl: &&Acl| {
            acl.resource == resource
                && acl.covers(name)
                && acl.host.is_none_or(|host| host == address)
                && acl.speaks_of(operation)
        };
        candidates.flatten().filter(applies).map(|acl| !acl.deny).reduce(|one, other| one && other)
    }
}

/// The values whose keys begin `name`. Each step skips all the keys that cannot.
fn under_prefixes<'a, T>(
    map: &'a BTreeMap<String, T>,
    name: &'a str,
) -> impl Iterator<Item = &'a T> {
    let mut upper = Included(name);
    std::iter::from_fn(move || {
        loop {
            let (key, value) = map.range::<str, _>((Unbounded, upper)).next_back()?;
            let shared =
                key.bytes().zip(name.bytes()).take_while(|(one, other)| one == other).count();
            if shared == key.len() {
                upper = Excluded(key);
                return Some(value);
            }
            upper = Included(&name[..name.floor_char_boundary(shared)]);
        }
    })
}

impl From<Vec<Acl>> for Acls {
    fn from(list: Vec<Acl>) -> Acls {
        let mut acls = Acls::default();
        list.into_iter().for_each(|acl| acls.insert(acl));
        acls
    }
}

impl From<Acls> for Vec<Acl> {
    fn from(acls: Acls) -> Vec<Acl> {
        acls.iter().cloned().collect()
    }
}
