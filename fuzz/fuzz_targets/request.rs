//! Any Kafka requests against a live broker on a simulated disk.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stoa_kafka::fuzz::requests(input));
