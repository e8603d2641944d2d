//! Decoding any bytes as a Kafka request neither panics nor asks for much memory.

#![no_main]

libfuzzer_sys::fuzz_target!(|request: &[u8]| {
    stoa_kafka::decodes(request);
});
