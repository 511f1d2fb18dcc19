//! Shifts, packing, sums and carries.

use std::arch::x86_64::__m128i;

/// Shifts each lane by the count in the low half of a vector. Unlike Rust's, counts do not wrap.
macro_rules! shift {
    ($($name:ident $lane:ty, $count:literal, $shift:ident;)*) => {$(
        #[inline(never)]
        pub extern "C" fn $name(a: __m128i, by: __m128i) -> __m128i {
            let (a, by) = (cast!(a => [$lane; $count]), cast!(by => [u64; 2])[0].min(64) as u32);
            let result: [$lane; $count] = lanes!(for i in $count => a[i].$shift(by));
            cast!(result => __m128i)
        }
    )*};
}

shift! {
    sse2_psll_w u16, 8, unbounded_shl;
    sse2_psll_d u32, 4, unbounded_shl;
    sse2_psll_q u64, 2, unbounded_shl;
    sse2_psrl_w u16, 8, unbounded_shr;
    sse2_psrl_d u32, 4, unbounded_shr;
    sse2_psrl_q u64, 2, unbounded_shr;
    sse2_psra_w i16, 8, unbounded_shr;
    sse2_psra_d i32, 4, unbounded_shr;
}

/// Narrows the lanes of two vectors, with saturation.
macro_rules! pack {
    ($($name:ident $from:ty => $to:ident, $count:literal;)*) => {$(
        #[inline(never)]
        pub extern "C" fn $name(a: __m128i, b: __m128i) -> __m128i {
            let wide = cast!([a, b] => [$from; $count]);
            let result: [$to; $count] =
                lanes!(for i in $count => wide[i].clamp($to::MIN as $from, $to::MAX as $from) as $to);
            cast!(result => __m128i)
        }
    )*};
}

pack! {
    sse2_packsswb_128 i16 => i8, 16;
    sse2_packuswb_128 i16 => u8, 16;
    sse2_packssdw_128 i32 => i16, 8;
}

#[inline(never)]
pub extern "C" fn sse2_pmadd_wd(a: __m128i, b: __m128i) -> __m128i {
    let (a, b) = (cast!(a => [i16; 8]), cast!(b => [i16; 8]));
    let products: [i32; 8] = lanes!(for i in 8 => (a[i] as i32).wrapping_mul(b[i] as i32));
    let sums: [i32; 4] = lanes!(for i in 4 => products[2 * i].wrapping_add(products[2 * i + 1]));
    cast!(sums => __m128i)
}

#[inline(never)]
pub extern "C" fn sse2_psad_bw(a: __m128i, b: __m128i) -> __m128i {
    let (a, b) = (cast!(a => [u8; 16]), cast!(b => [u8; 16]));
    let (mut sums, mut i) = ([0u64; 2], 0);
    while i < 16 {
        sums[i / 8] = sums[i / 8].wrapping_add(a[i].abs_diff(b[i]) as u64);
        i += 1;
    }
    cast!(sums => __m128i)
}

/// The carry and the result, in LLVM's order.
#[repr(C)]
pub struct Carried<T>(u8, T);

macro_rules! carry {
    ($($name:ident $word:ty, $step:ident;)*) => {$(
        #[inline(never)]
        pub fn $name(carry: u8, a: $word, b: $word) -> Carried<$word> {
            let (result, carry) = a.$step(b, carry != 0);
            Carried(carry as u8, result)
        }
    )*};
}

carry! {
    addcarry_32 u32, carrying_add;
    addcarry_64 u64, carrying_add;
    subborrow_32 u32, borrowing_sub;
    subborrow_64 u64, borrowing_sub;
}
