//! Avro is decoded as `apache-avro` does it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::avro(input));
