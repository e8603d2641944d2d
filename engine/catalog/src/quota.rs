//! How many bytes a second a user, a client or a whole view may produce and fetch.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::error::CatalogError;
use crate::principal::Principal;
use crate::user::ANONYMOUS;

/// In one view.
const MAX_QUOTAS: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Produce,
    Fetch,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaName {
    /// Each that has no quota of its own.
    Default,
    Named(String),
}

/// Whom a quota is for. With neither part, it is for all of a view's clients together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: Option<QuotaName>,
    pub client_id: Option<QuotaName>,
}

/// In bytes a second. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    pub produce: Option<u64>,
    pub fetch: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct Quotas(pub(crate) OrdMap<QuotaEntity, Rates>);

/// JSON's keys can only be text.
type Listed = Vec<(QuotaEntity, Rates)>;

impl From<Listed> for Quotas {
    fn from(listed: Listed) -> Quotas {
        Quotas(listed.into_iter().collect())
    }
}

impl From<Quotas> for Listed {
    fn from(quotas: Quotas) -> Listed {
        quotas.0.into_iter().collect()
    }
}

impl QuotaEntity {
    pub fn is_whole_view(&self) -> bool {
        *self == QuotaEntity::default()
    }
}

impl Rates {
    pub fn of(self, direction: Direction) -> Option<u64> {
        if direction == Direction::Produce { self.produce } else { self.fetch }
    }
}

impl Quotas {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&QuotaEntity, Rates)> {
        self.0.iter().map(|(entity, rates)| (entity, *rates))
    }

    /// The rates that hold a client back, each with those who share it: the view's, and the most specific other.
    pub fn applying(
        &self,
        principal: &Principal,
        client_id: Option<&str>,
        direction: Direction,
    ) -> Vec<(QuotaEntity, u64)> {
        let named = |name: &str| Some(QuotaName::Named(name.to_owned()));
        let (user, client_id) =
            (named(principal.user().unwrap_or(ANONYMOUS)), client_id.and_then(named));
        let kinds =
            |own: &Option<QuotaName>| [own.clone(), own.as_ref().map(|_| QuotaName::Default), None];
        let rate = |entity: &QuotaEntity| self.0.get(entity)?.of(direction);
        let candidates = kinds(&user).into_iter().flat_map(|user| {
            kinds(&client_id).map(|client_id| QuotaEntity { user: user.clone(), client_id })
        });
        let own = candidates.filter(|entity| !entity.is_whole_view()).find_map(|entity| {
            let rate = rate(&entity)?;
            Some((
                QuotaEntity {
                    user: entity.user.and(user.clone()),
                    client_id: entity.client_id.and(client_id.clone()),
                },
                rate,
            ))
        });
        own.into_iter()
            .chain(rate(&QuotaEntity::default()).map(|rate| (QuotaEntity::default(), rate)))
            .collect()
    }

    pub(crate) fn set(
        &mut self,
        entity: &QuotaEntity,
        rates: &[(Direction, Option<u64>)],
    ) -> Result<(), CatalogError> {
        for name in [&entity.user, &entity.client_id] {
            if let Some(QuotaName::Named(name)) = name
                && !(1..=MAX_NAME_BYTES).contains(&name.len())
            {
                return Err(CatalogError::invalid_name(
                    name,
                    "a quota's names have 1 to 1024 bytes",
                ));
            }
        }
        let mut next = self.0.get(entity).copied().unwrap_or_default();
        for (direction, rate) in rates.iter().copied() {
            if rate == Some(0) {
                return Err(CatalogError::Refused("a quota is at least 1 byte a second".into()));
            }
            *(if direction == Direction::Produce { &mut next.produce } else { &mut next.fetch }) =
                rate;
        }
        if next == Rates::default() {
            self.0.remove(entity);
        } else if self.0.len() >= MAX_QUOTAS && !self.0.contains_key(entity) {
            return Err(CatalogError::Limit { what: "quotas in a view", limit: MAX_QUOTAS });
        } else {
            self.0.insert(entity.clone(), next);
        }
        Ok(())
    }
}
