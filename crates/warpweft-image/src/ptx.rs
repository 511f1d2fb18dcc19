//! Reads from PTX what decides how it must be compiled.

/// The word after each use of a directive in PTX.
fn directives<'a>(code: &'a [u8], name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = code.split(|&byte| byte == b'\n');
    let rests = lines.filter_map(|line| line.trim_ascii().strip_prefix(name.as_bytes()));
    rests.filter_map(|rest| str::from_utf8(rest).ok()?.split_whitespace().next())
}

/// The ISA version that PTX declares.
pub fn version(code: &[u8]) -> Option<&str> {
    directives(code, ".version").next()
}

/// The lowest register limit of any kernel in the PTX.
pub fn register_limit(code: &[u8]) -> Option<usize> {
    directives(code, ".maxnreg").filter_map(|limit| limit.parse().ok()).min()
}

/// Whether compiling an image's PTX as a whole program would take far longer than linking it. In a whole
/// program, each kernel that calls through pointers, as formatting does, gets its own copy of every function
/// whose address is taken.
pub fn is_slow_to_load<'a>(kernels: impl IntoIterator<Item = &'a crate::Kernel>) -> bool {
    const MOST_COPIES: usize = 4;
    kernels.into_iter().filter(|kernel| kernel.stack_reserve.is_some()).count() > MOST_COPIES
}

/// Whether PTX loses much of its speed if it is compiled for linking, and not as a whole program.
/// ptxas then ignores `setmaxnreg`, and waits for each `wgmma` of a kernel that has any call.
pub fn needs_whole_program(ptx: &[u8]) -> bool {
    str::from_utf8(ptx).is_ok_and(|text| text.contains("wgmma.") || text.contains("setmaxnreg."))
}

#[test]
fn the_version_of_ptx_is_found() {
    assert_eq!(version(b"// x\r\n  .version 9.1 // y\r\n.target sm_90"), Some("9.1"));
    assert_eq!(version(b"\x7fELF\xff"), None);
}
