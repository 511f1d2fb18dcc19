//! Reads the properties of PTX that decide how it must be compiled.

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

/// Whether the runtime has the driver link the PTX of a module with these kernels, and not compile it as a whole
/// program. That is also far faster for a single kernel that calls through pointers, if its code is large.
pub fn is_linked_on_load<'a>(
    kernels: impl Iterator<Item = &'a crate::Kernel> + Clone,
    ptx: &[u8],
) -> bool {
    const LARGE: usize = 1 << 20;
    let is_large =
        ptx.len() > LARGE && kernels.clone().any(|kernel| kernel.stack_reserve.is_some());
    (is_large || is_slow_to_load(kernels)) && !needs_whole_program(ptx)
}

/// Whether PTX loses much of its speed if it is compiled for linking, and not as a whole program.
/// ptxas then ignores `setmaxnreg`, and waits for each `wgmma` of a kernel that has any call.
pub fn needs_whole_program(ptx: &[u8]) -> bool {
    str::from_utf8(ptx).is_ok_and(|text| text.contains("wgmma.") || text.contains("setmaxnreg."))
}

#[test]
fn a_module_is_linked_if_it_has_many_kernels_that_call_through_pointers_or_a_large_one() {
    let plain = crate::Kernel::default();
    let indirect = crate::Kernel { stack_reserve: Some(1024), ..plain.clone() };
    let links = |kernel, count, ptx: &str| {
        is_linked_on_load(std::iter::repeat_n(kernel, count), ptx.as_bytes())
    };
    let large = "ret;\n".repeat(1 << 18);
    assert!(links(&indirect, 5, "ret;") && links(&indirect, 1, &large));
    assert!(!links(&indirect, 4, "ret;") && !links(&plain, 5, &large));
    assert!(!links(&indirect, 5, "wgmma.fence;"));
}

#[test]
fn the_version_of_ptx_is_found() {
    assert_eq!(version(b"// x\r\n  .version 9.1 // y\r\n.target sm_90"), Some("9.1"));
    assert_eq!(version(b"\x7fELF\xff"), None);
}
