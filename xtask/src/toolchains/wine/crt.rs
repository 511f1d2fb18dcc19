//! The part of Microsoft's C runtime that is linked into a program, as far as Rust's standard library needs it.

#![no_std]

core::arch::global_asm!(
    // The standard library reads the command line itself.
    ".text",
    ".globl mainCRTStartup, atexit, __chkstk",
    "mainCRTStartup: sub rsp, 40; xor ecx, ecx; xor edx, edx; call main; mov ecx, eax; call exit",
    "atexit: jmp _crt_atexit",
    // Touches each page of a frame, whose size is in rax, from the top down.
    "__chkstk: push rcx; push rax; lea rcx, [rsp + 24]",
    "2: cmp rax, 4096; jb 3f; sub rcx, 4096; test byte ptr [rcx], 0; sub rax, 4096; jmp 2b",
    "3: sub rcx, rax; test byte ptr [rcx], 0; pop rax; pop rcx; ret",
    // The linker sorts the thread-locals and their callbacks between these.
    ".section .tls, \"dw\"; first_local: .quad 0",
    ".section .tls$ZZZ, \"dw\"; last_local: .byte 0",
    ".section .CRT$XLA, \"dr\"; .p2align 3; before_callbacks: .quad 0",
    ".section .CRT$XLZ, \"dr\"; .p2align 3; .quad 0",
    ".data; .p2align 3",
    ".globl _tls_used, _tls_index, _fltused, \"??_7type_info@@6B@\"",
    "_tls_used: .quad first_local, last_local, _tls_index, before_callbacks + 8, 0",
    "_tls_index: .quad 0",
    "_fltused: .quad 0",
    "\"??_7type_info@@6B@\": .quad 0",
    ".text",
);
