//! Protobuf is decoded as `prost-reflect` does it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_engine::fuzz::protobuf(input));
