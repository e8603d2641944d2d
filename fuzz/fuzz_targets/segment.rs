//! Recovery, reads and repair after any damage to a segment or its manifests.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::segment(input));
