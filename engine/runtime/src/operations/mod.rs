//! What the engine does for its clients.

mod authorized;
pub(crate) mod backup;
mod catalog;
pub(crate) mod cluster;
pub(crate) mod deletion;
pub(crate) mod erasure;
pub(crate) mod expansions;
pub(crate) mod export_steps;
pub(crate) mod exported_files;
pub(crate) mod exports;
pub(crate) mod groups;
pub(crate) mod insertion;
pub(crate) mod login;
pub(crate) mod maintain;
pub(crate) mod mirrors;
mod monitoring;
mod offload;
mod produce;
pub(crate) mod queries;
mod quotas;
pub(crate) mod rows;
pub(crate) mod sampling;
pub(crate) mod segments;
pub(crate) mod space;
pub(crate) mod statement_transaction;
pub(crate) mod transactions;
