//! Reads, maintenance and repair after any damage to a sealed file.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::sealed_file(input));
