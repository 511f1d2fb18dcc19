//! The one function of `bcryptprimitives.dll` that Rust's standard library needs, which Wine 8 lacks.

#![no_std]

core::arch::global_asm!(".globl ProcessPrng", "ProcessPrng: sub rsp, 40; call SystemFunction036; movzx eax, al; add rsp, 40; ret");
