//! Any series of operations, disk failures and crashes agrees with the model.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::operations(input));
