#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    warpweft_fuzz::program(bytes);
});
