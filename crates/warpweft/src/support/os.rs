//! Stand-ins for the standard library's queries of the operating system and the processor.

#[inline(never)]
pub fn nothing() {}

/// A device has no source of randomness, so every `HashMap` hashes alike.
#[inline(never)]
pub fn hash_keys() -> (u64, u64) {
    (0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344)
}

/// The processor's extensions, as `is_x86_feature_detected!` sees them: none.
#[inline(never)]
pub fn cpu_features() -> u128 {
    0
}

/// Makes the key under which the standard library asks for a call at the thread's end. No such call is made.
#[inline(never)]
pub fn create_key(key: &mut std::mem::MaybeUninit<u32>) -> std::ffi::c_int {
    key.write(1);
    0
}

/// Reports success, as a function of C's threads does.
#[inline(never)]
pub fn succeed() -> std::ffi::c_int {
    0
}

#[inline(never)]
pub fn yield_now() {
    crate::kernel::intrinsics::spin();
}
