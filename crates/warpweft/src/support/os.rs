//! Stand-ins for the standard library's queries of the operating system and the processor.

#[inline(never)]
pub fn nothing() {}

/// A device has no source of randomness, so every `HashMap` hashes alike.
#[inline(never)]
pub fn hash_keys() -> (u64, u64) {
    (0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344)
}

/// The processor's extensions, as `is_x86_feature_detected!` and its like see them: none.
#[inline(never)]
pub fn cpu_features() -> u128 {
    0
}

/// Makes the key under which the standard library asks for a call at the thread's end. Nothing reads it.
#[inline(never)]
pub fn create_key(key: &mut std::mem::MaybeUninit<u32>) -> std::ffi::c_int {
    key.write(1);
    0
}

/// Sets that key, which the standard library does only when it makes the thread's handle.
#[inline(never)]
pub fn drop_handle_at_end() -> std::ffi::c_int {
    unsafe extern "C" fn drop_handle(_: *mut u8) {
        // SAFETY: the thread has made its handle, and runs no code of the program's after its last destructor.
        unsafe { crate::sys::tls::release_thread_handle() }
    }
    super::intrinsics::at_thread_end(std::ptr::null_mut(), drop_handle);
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
