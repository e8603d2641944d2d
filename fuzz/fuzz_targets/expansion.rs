//! Any value expands to the row that `serde_json` reads in it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::expansion(input));
