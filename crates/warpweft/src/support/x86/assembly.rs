//! The instructions that inline assembly may use, each named for its mnemonic and taking its
//! operands in Intel's order. Adding one needs no change to the compiler.
//!
//! Of the flags, only zero and carry are kept, and no instruction here reads another.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use super::machine::{Machine, Register, Width};

/// A register's lanes as an array, or the reverse. The sizes are checked when this is compiled.
macro_rules! cast {
    ($value:expr => $to:ty) => {{
        let value = $value;
        // SAFETY: arrays of numbers are valid for any bits.
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute)]
        unsafe {
            ::std::mem::transmute::<_, $to>(value)
        }
    }};
}

macro_rules! instructions {
    ($($(#[$doc:meta])* $($name:ident)+ |$machine:pat_param, $width:pat_param $(, $operand:ident)*| $body:block)*) => {$(
        instructions!(@each [$($name)+] ($machine: &Machine, $width: Width $(, $operand: &Register)*) $body);
    )*};
    (@each [$($name:ident)+] $params:tt $body:block) => {$(
        #[inline(never)]
        pub fn $name $params $body
    )+};
}

instructions! {
    /// A processor with no extensions.
    cpuid |machine, _| {
        machine.ax.0.set([0; 2]);
        machine.bx.0.set([0; 2]);
        machine.cx.0.set([0; 2]);
        machine.dx.0.set([0; 2]);
    }
    nop |_, _| {}
    mfence lfence sfence |_, _| { fence(SeqCst) }
    pause |_, _| { crate::kernel::intrinsics::spin() }
    mov |_, width, to, from| { to.set(width, from.get(width)) }
    xchg |_, width, a, b| {
        let old = a.get(width);
        a.set(width, b.get(width));
        b.set(width, old);
    }

    test |machine, width, a, b| { logic(machine, a.get(width) & b.get(width)); }
    and |machine, width, a, b| { a.set(width, logic(machine, a.get(width) & b.get(width))) }
    or |machine, width, a, b| { a.set(width, logic(machine, a.get(width) | b.get(width))) }
    xor |machine, width, a, b| { a.set(width, logic(machine, a.get(width) ^ b.get(width))) }
    cmp |machine, width, a, b| { difference(machine, width, a, b, false); }
    sub |machine, width, a, b| { a.set(width, difference(machine, width, a, b, false)) }
    sbb |machine, width, a, b| { a.set(width, difference(machine, width, a, b, machine.carry.get())) }
    add |machine, width, a, b| { a.set(width, sum(machine, width, a, b, false)) }
    adc |machine, width, a, b| { a.set(width, sum(machine, width, a, b, machine.carry.get())) }

    cmovz cmove |machine, width, to, from| { select(machine.zero.get(), width, to, from) }
    cmovnz cmovne |machine, width, to, from| { select(!machine.zero.get(), width, to, from) }
    cmovc cmovb |machine, width, to, from| { select(machine.carry.get(), width, to, from) }
    cmovnc cmovae |machine, width, to, from| { select(!machine.carry.get(), width, to, from) }

    /// Where the processor would raise an exception, the thread aborts.
    div |machine, width, divisor| {
        let is_byte = width.0 == 8;
        let high = if is_byte { machine.ax.get(Width(16)) / 256 } else { machine.dx.get(width) };
        let (low, divisor) = (machine.ax.get(width), divisor.get(width));
        if high >= divisor {
            crate::support::panic::abort();
        }
        let dividend = (high as u128).wrapping_shl(width.0) | low as u128;
        let quotient = dividend.checked_div(divisor as u128).unwrap_or(0) as u64;
        let remainder = low.wrapping_sub(quotient.wrapping_mul(divisor));
        if is_byte {
            machine.ax.set(Width(16), remainder.wrapping_shl(8) | quotient);
        } else {
            machine.ax.set(width, quotient);
            machine.dx.set(width, remainder);
        }
    }

    pshufd |_, _, to, from, order| {
        let (from, order) = (cast!(from.0.get() => [u32; 4]), order.get(Width(8)) as usize);
        let result = [from[order & 3], from[order >> 2 & 3], from[order >> 4 & 3], from[order >> 6 & 3]];
        to.0.set(cast!(result => [u64; 2]));
    }
}

/// Instructions on each lane of 128 bits. The second name is that of AVX's form, whose result has an operand of its own.
macro_rules! lanewise {
    ($($name:ident $avx:ident $lane:ty, |$a:ident, $b:ident| $value:expr;)*) => {$(
        instructions! {
            $name |_, _, to, from| { lanewise!(@apply to = to from, $lane, $a $b => $value) }
            $avx |_, _, to, left, right| { lanewise!(@apply to = left right, $lane, $a $b => $value) }
        }
    )*};
    (@apply $to:ident = $left:ident $right:ident, $lane:ty, $a:ident $b:ident => $value:expr) => {{
        type Lanes = [$lane; 16 / size_of::<$lane>()];
        let (mut lanes, right) = (cast!($left.0.get() => Lanes), cast!($right.0.get() => Lanes));
        for (lane, $b) in lanes.iter_mut().zip(right) {
            let $a = *lane;
            *lane = $value;
        }
        $to.0.set(cast!(lanes => [u64; 2]));
    }};
}

lanewise! {
    pand vpand u64, |a, b| a & b;
    pandn vpandn u64, |a, b| !a & b;
    por vpor u64, |a, b| a | b;
    pxor vpxor u64, |a, b| a ^ b;
    pcmpeqb vpcmpeqb i8, |a, b| i8::from(a == b).wrapping_neg();
    pcmpeqw vpcmpeqw i16, |a, b| i16::from(a == b).wrapping_neg();
    pcmpeqd vpcmpeqd i32, |a, b| i32::from(a == b).wrapping_neg();
    pcmpgtb vpcmpgtb i8, |a, b| i8::from(a > b).wrapping_neg();
    pcmpgtw vpcmpgtw i16, |a, b| i16::from(a > b).wrapping_neg();
    pcmpgtd vpcmpgtd i32, |a, b| i32::from(a > b).wrapping_neg();
    paddb vpaddb u8, |a, b| a.wrapping_add(b);
    paddw vpaddw u16, |a, b| a.wrapping_add(b);
    paddd vpaddd u32, |a, b| a.wrapping_add(b);
    paddq vpaddq u64, |a, b| a.wrapping_add(b);
    psubb vpsubb u8, |a, b| a.wrapping_sub(b);
    psubw vpsubw u16, |a, b| a.wrapping_sub(b);
    psubd vpsubd u32, |a, b| a.wrapping_sub(b);
    psubq vpsubq u64, |a, b| a.wrapping_sub(b);
}

instructions! {
    movdqa movdqu vmovdqa vmovdqu |_, _, to, from| { to.0.set(from.0.get()) }
    pmovmskb vpmovmskb |_, width, to, from| {
        let bytes = cast!(from.0.get() => [u8; 16]);
        to.set(width, bytes.iter().rfold(0, |mask, &byte| mask << 1 | u64::from(byte >> 7)));
    }
}

/// Instructions on the first lane. The result has the other lanes of the first operand.
macro_rules! scalar {
    ($($single:ident $double:ident |$first:ident $(, $operand:ident)*| $value:expr;)*) => {$(
        scalar!($single [f32; 4], $first $($operand)* => $value);
        scalar!($double [f64; 2], $first $($operand)* => $value);
    )*};
    ($name:ident $lanes:ty, $first:ident $($operand:ident)* => $value:expr) => {
        #[inline(never)]
        pub fn $name(_: &Machine, _: Width, to: &Register $(, $operand: &Register)*) {
            let mut result = cast!(to.0.get() => $lanes);
            let $first = result[0];
            $(let $operand = cast!($operand.0.get() => $lanes)[0];)*
            result[0] = $value;
            to.0.set(cast!(result => [u64; 2]));
        }
    };
}

scalar! {
    sqrtss sqrtsd |_a, b| b.sqrt();
    vfmadd132ss vfmadd132sd |a, b, c| a.mul_add(c, b);
    vfmadd213ss vfmadd213sd |a, b, c| b.mul_add(a, c);
    vfmadd231ss vfmadd231sd |a, b, c| b.mul_add(c, a);
}

// AMD's form has an operand for the result alone, and clears its other lanes.
instructions! {
    vfmaddss |_, _, to, a, b, c| {
        let first = |register: &Register| cast!(register.0.get() => [f32; 4])[0];
        to.0.set([first(a).mul_add(first(b), first(c)).to_bits() as u64, 0]);
    }
    vfmaddsd |_, _, to, a, b, c| {
        let first = |register: &Register| f64::from_bits(register.0.get()[0]);
        to.0.set([first(a).mul_add(first(b), first(c)).to_bits(), 0]);
    }
}

/// The forms whose first operand is `[register]`. These stores bypass the cache, which changes no value.
macro_rules! stores {
    ($($name:ident)*) => {$(
        #[inline(never)]
        pub unsafe fn $name(_: &Machine, width: Width, to: *mut u8, from: &Register) {
            // SAFETY: the instruction writes these bytes too, and a register has at least as many.
            unsafe { to.copy_from(ptr::from_ref(from).cast(), width.0 as usize / 8) };
        }
    )*};
}

stores!(movnti_to_memory movntps_to_memory movntpd_to_memory movntdq_to_memory);
stores!(vmovntps_to_memory vmovntpd_to_memory vmovntdq_to_memory);

/// The forms whose second operand is `[register]`. These loads bypass the cache.
macro_rules! loads {
    ($($name:ident)*) => {$(
        #[inline(never)]
        pub unsafe fn $name(_: &Machine, width: Width, to: &Register, from: *const u8) {
            // SAFETY: the instruction reads these bytes too, and a register's cells have at least as many.
            unsafe { from.copy_to(ptr::from_ref(to).cast_mut().cast(), width.0 as usize / 8) };
        }
    )*};
}

loads!(movntdqa_from_memory vmovntdqa_from_memory);

/// An exchange with memory is atomic, and is also a full fence. Some crates use it only as that.
#[inline(never)]
pub unsafe fn xchg_to_memory(_: &Machine, width: Width, word: *mut u8, register: &Register) {
    let new = register.get(width);
    fence(SeqCst);
    // SAFETY: the instruction updates these bytes atomically too, and atomics are aligned.
    let old = unsafe {
        match width.0 {
            8 => AtomicU8::from_ptr(word).swap(new as u8, SeqCst).into(),
            16 => AtomicU16::from_ptr(word.cast()).swap(new as u16, SeqCst).into(),
            32 => AtomicU32::from_ptr(word.cast()).swap(new as u32, SeqCst).into(),
            _ => AtomicU64::from_ptr(word.cast()).swap(new, SeqCst),
        }
    };
    fence(SeqCst);
    register.set(width, old);
}

#[inline(never)]
pub unsafe fn xchg_from_memory(
    machine: &Machine,
    width: Width,
    register: &Register,
    word: *mut u8,
) {
    // SAFETY: the contract is the same.
    unsafe { xchg_to_memory(machine, width, word, register) }
}

#[inline(always)]
fn logic(machine: &Machine, result: u64) -> u64 {
    flagged(machine, result, false)
}

#[inline(always)]
fn sum(machine: &Machine, width: Width, a: &Register, b: &Register, carry: bool) -> u64 {
    let (result, carry) = a.get(width).carrying_add(b.get(width), carry);
    flagged(machine, result & width.mask(), carry | (result > width.mask()))
}

#[inline(always)]
fn difference(machine: &Machine, width: Width, a: &Register, b: &Register, borrow: bool) -> u64 {
    let (result, borrow) = a.get(width).borrowing_sub(b.get(width), borrow);
    flagged(machine, result & width.mask(), borrow)
}

#[inline(always)]
fn flagged(machine: &Machine, result: u64, carry: bool) -> u64 {
    machine.zero.set(result == 0);
    machine.carry.set(carry);
    result
}

#[inline(always)]
fn select(condition: bool, width: Width, to: &Register, from: &Register) {
    to.set(width, std::hint::select_unpredictable(condition, from.get(width), to.get(width)));
}
