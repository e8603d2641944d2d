//! Starts the real binary on a real disk, and drives it as users do.

mod admin;
mod cli;
mod connections;
mod durability;
mod embedded;
mod faults;
mod fetching;
mod harness;
mod isolation;
mod kafka_access;
mod loading;
mod producer_ids;
mod producing;
mod raw;
mod registry;
mod rest_access;
mod settings;
mod sql;
mod sql_changes;
mod views;
