//! Reads, maintenance and repair after any damage to a sealed file.

#![no_main]

libfuzzer_sys::fuzz_target!(
    init: {
        // As in the server, a panic that the engine turns into an error is no crash.
        let abort = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !stoa_engine::read::panic_is_contained() {
                abort(panic);
            }
        }));
    },
    |input: &[u8]| stoa_engine::fuzz::sealed_file(input)
);
