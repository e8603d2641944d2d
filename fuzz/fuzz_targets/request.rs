//! Any Kafka requests against a live broker on a simulated disk.

#![no_main]

libfuzzer_sys::fuzz_target!(
    init: {
        // Rust's own `main` does this, so that writing to a closed socket is an error and not a death.
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    },
    |input: &[u8]| stoa_kafka::fuzz::requests(input)
);
