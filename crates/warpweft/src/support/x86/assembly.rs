//! The instructions that inline assembly may use, each named for its mnemonic and taking its
//! operands in Intel's order. Adding one needs no change to the compiler.
//!
//! Of the flags, only zero and carry are kept, and no instruction here reads another.

use std::ptr;

use super::machine::{Machine, Register, Width};

/// A register's lanes as an array, or the reverse. The sizes are checked when this is compiled.
macro_rules! cast {
    ($value:expr => $to:ty) => {{
        let value = $value;
        // SAFETY: arrays of numbers are valid for any bits.
        #[allow(clippy::missing_transmute_annotations)]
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
