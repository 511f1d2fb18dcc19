//! The stand-ins for x86's intrinsics and inline assembly, against the processor itself.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every x86-64 processor has all of this")]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

fn ints(vector: __m128i) -> u128 {
    unsafe { transmute(vector) }
}

fn singles(vector: __m128) -> [f32; 4] {
    unsafe { transmute(vector) }
}

fn doubles(vector: __m128d) -> [f64; 2] {
    unsafe { transmute(vector) }
}

fn vector<const N: usize, T: Copy, V: Copy>(lanes: [T; N]) -> V {
    assert_eq!(size_of::<[T; N]>(), size_of::<V>());
    unsafe { std::mem::transmute_copy(&lanes) }
}

/// Logs what each function makes of the same arguments.
macro_rules! each {
    ($macro:ident!($log:ident) $view:expr, $arguments:tt: $($function:ident)*) => {
        unsafe { $macro!($log; $($view($function $arguments)),*) }
    };
}

/// Logs the bits that some instructions leave in `a`, and those of their zero and carry flags.
macro_rules! arithmetic {
    ($log:ident, $a:ident, $b:ident, $class:ident: $($line:expr),*) => {$(
        let (mut a, mut zero, mut carry) = ($a, 0u32, 0u32);
        unsafe {
            asm!("cmp {one:e}, {b:e}", $line, "cmovz {zero:e}, {one:e}", "cmovc {carry:e}, {one:e}",
                one = in(reg) 1, b = in(reg) $b, a = inout($class) a, zero = inout(reg) zero, carry = inout(reg) carry);
        }
        $log.same($line, &(a, zero, carry));
    )*};
}

cases! {
    fn sse_floats[4096](log, a: [f32; 4], b: [f32; 4], d: [f64; 2]) {
        let (a, b, d): (__m128, __m128, __m128d) = (vector(a), vector(b), vector(d));
        each!(exact!(log) singles, (a, b): _mm_min_ps _mm_min_ss _mm_max_ps _mm_max_ss _mm_div_ps _mm_movehl_ps);
        each!(same!(log) |mask| singles(mask).map(f32::to_bits), (a, b):
            _mm_cmpeq_ps _mm_cmplt_ps _mm_cmple_ps _mm_cmpunord_ps _mm_cmpneq_ps _mm_cmpnlt_ps
            _mm_cmpnle_ps _mm_cmpord_ps _mm_cmpgt_ps _mm_cmpeq_ss _mm_cmpnge_ss _mm_cmpord_ss);
        each!(same!(log) i32::from, (a, b):
            _mm_comieq_ss _mm_comineq_ss _mm_comilt_ss _mm_comile_ss _mm_comigt_ss _mm_comige_ss
            _mm_ucomieq_ss _mm_ucomineq_ss _mm_ucomilt_ss _mm_ucomile_ss _mm_ucomigt_ss _mm_ucomige_ss);
        each!(same!(log) i64::from, (a): _mm_cvtss_si32 _mm_cvttss_si32 _mm_cvtss_si64 _mm_cvttss_si64 _mm_movemask_ps);
        each!(same!(log) ints, (a): _mm_cvtps_epi32 _mm_cvttps_epi32);
        each!(exact!(log) singles, (a): _mm_sqrt_ps _mm_sqrt_ss);
        each!(exact!(log) singles, (a, d): _mm_cvtsd_ss);
    }

    fn sse_estimates_have_eleven_bits_in_common[4096](log, a: [f32; 4]) {
        // Near here, processors differ in whether the result is flushed to zero.
        let a: __m128 = vector(a.map(|x| if (8e37..9e37).contains(&x.abs()) { 1.0 } else { x }));
        unsafe {
            within!(log, 1 << 13; singles(_mm_rcp_ps(a)), singles(_mm_rcp_ss(a)));
            within!(log, 1 << 13; singles(_mm_rsqrt_ps(a)), singles(_mm_rsqrt_ss(a)));
        }
    }

    fn sse2_doubles[4096](log, a: [f64; 2], b: [f64; 2]) {
        let (a, b): (__m128d, __m128d) = (vector(a), vector(b));
        each!(exact!(log) doubles, (a, b): _mm_min_pd _mm_min_sd _mm_max_pd _mm_max_sd _mm_sqrt_sd);
        each!(same!(log) |mask| doubles(mask).map(f64::to_bits), (a, b):
            _mm_cmpeq_pd _mm_cmplt_pd _mm_cmple_pd _mm_cmpunord_pd _mm_cmpneq_pd _mm_cmpnlt_pd
            _mm_cmpnle_pd _mm_cmpord_pd _mm_cmpgt_sd _mm_cmpneq_sd);
        each!(same!(log) i32::from, (a, b):
            _mm_comieq_sd _mm_comineq_sd _mm_comilt_sd _mm_comile_sd _mm_comigt_sd _mm_comige_sd
            _mm_ucomieq_sd _mm_ucomineq_sd _mm_ucomilt_sd _mm_ucomile_sd _mm_ucomigt_sd _mm_ucomige_sd);
        each!(same!(log) i64::from, (a): _mm_cvtsd_si32 _mm_cvttsd_si32 _mm_cvtsd_si64 _mm_cvttsd_si64 _mm_movemask_pd);
        each!(same!(log) ints, (a): _mm_cvtpd_epi32 _mm_cvttpd_epi32);
        each!(exact!(log) singles, (a): _mm_cvtpd_ps);
    }

    fn sse2_integers[2048](log, a: [i16; 8], b: [i16; 8], wide: [i32; 4], count: [u64; 2]) {
        let [a, b, wide, count]: [__m128i; 4] = [vector(a), vector(b), vector(wide), vector(count)];
        each!(same!(log) ints, (a, count):
            _mm_sll_epi16 _mm_sll_epi32 _mm_sll_epi64 _mm_srl_epi16 _mm_srl_epi32 _mm_srl_epi64
            _mm_sra_epi16 _mm_sra_epi32);
        each!(same!(log) ints, (a, b):
            _mm_madd_epi16 _mm_sad_epu8 _mm_packs_epi16 _mm_packus_epi16 _mm_adds_epi8 _mm_subs_epu8
            _mm_adds_epu16 _mm_subs_epi16 _mm_avg_epu8 _mm_avg_epu16 _mm_mulhi_epi16 _mm_mulhi_epu16
            _mm_mullo_epi16 _mm_mul_epu32 _mm_min_epu8 _mm_max_epi16 _mm_cmpgt_epi8 _mm_cmpeq_epi16
            _mm_add_epi8 _mm_sub_epi8 _mm_unpackhi_epi8 _mm_unpacklo_epi16 _mm_andnot_si128);
        each!(same!(log) ints, (wide, a): _mm_packs_epi32 _mm_add_epi64);
        unsafe {
            same!(log; _mm_movemask_epi8(a), ints(_mm_slli_si128::<3>(a)), ints(_mm_shufflehi_epi16::<0x1b>(a)));
            exact!(log; singles(_mm_cvtepi32_ps(wide)), doubles(_mm_cvtepi32_pd(wide)));
        }
    }

    fn carries_and_borrows[1024](log, carry: u8, a: u64, b: u64) {
        let (mut wide, mut narrow) = (0, 0);
        same!(log; (_addcarry_u64(carry, a, b, &mut wide), wide), (_subborrow_u64(carry, a, b, &mut wide), wide));
        same!(log; (_addcarry_u32(carry, a as u32, b as u32, &mut narrow), narrow));
        same!(log; (_subborrow_u32(carry, a as u32, b as u32, &mut narrow), narrow));
    }

    #[allow(deprecated)]
    fn stores_fences_and_hints[256](log, a: u128, mask: u128) {
        let (mut slots, bytes): (_, __m128i) = ([mask; 6], vector([a]));
        let at = slots.each_mut().map(std::ptr::from_mut);
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(at[0].cast());
            _mm_maskmoveu_si128(bytes, vector([mask]), at[0].cast());
            _mm_stream_si128(at[1].cast(), bytes);
            _mm_stream_ps(at[2].cast(), vector([a]));
            _mm_stream_pd(at[3].cast(), vector([a]));
            _mm_stream_si32(at[4].cast(), a as i32);
            _mm_stream_si64(at[5].cast(), a as i64);
            _mm_sfence();
            _mm_clflush(at[0].cast());
            _mm_lfence();
            _mm_mfence();
            // The low bits record which exceptions have happened.
            same!(log; slots, _mm_getcsr() & !0x3f);
        }
    }

    fn tables_mix_pointers_and_vectors[64](log, i: usize) {
        static TABLE: [(&str, __m128i, Option<&u8>); 2] =
            unsafe { [
                ("ab", transmute::<[i32; 4], __m128i>([1, 2, 3, 4]), None),
                ("c", transmute::<[u64; 2], __m128i>([5, 6]), Some(&7)),
            ] };
        let (text, lanes, byte) = TABLE[i % 2];
        same!(log; text, ints(lanes), byte);
    }

    fn assembly_on_general_registers[2048](log, a: u64, b: u64) {
        arithmetic!(log, a, b, reg:
            "add {a}, {b}", "adc {a:e}, {b:e}", "adc {a:l}, {b:l}", "sub {a:x}, {b:x}", "sbb {a}, {b}",
            "sbb {a:e}, {a:e}", "and {a:e}, -256", "or {a:x}, 0x11", "xor {a}, {b}", "test {a:l}, {b:l}",
            "cmp {a}, {b}", "mov {a:x}, {b:x}", "mov {a}, -1", "cmove {a:e}, {b:e}", "cmovne {a}, {b}",
            "cmovnz {a:x}, {b:x}", "cmovb {a}, {b}", "cmovae {a:e}, {b:e}", "cmovnc {a}, {b}",
            "xchg {a:e}, {a:e}; nop; pause");
    }

    fn assembly_divides[2048](log, high: u64, low: u64, by: u64) {
        macro_rules! divide {
            ($($line:literal $ty:ident),*) => {$(
                if let Some(high) = (high as $ty).checked_rem(by as $ty) {
                    let (mut dx, mut ax) = (u64::from(high), low);
                    unsafe { asm!($line, in(reg) by, inout("rdx") dx, inout("rax") ax) };
                    log.same($line, &(ax, dx));
                }
            )*};
        }
        divide!("div {0:r}" u64, "div {0:e}" u32, "div {0:x}" u16);
        if let Some(high) = (high as u8).checked_rem(by as u8) {
            let mut ax = u16::from_le_bytes([low as u8, high]);
            unsafe { asm!("div {}", in(reg_byte) by as u8, inout("ax") ax) };
            same!(log; ax);
        }
    }

    fn assembly_on_vector_registers[2048](log, a: [f64; 3], b: [f32; 3], lanes: u128) {
        // A processor that lacks the instruction shows what it would give.
        let has_fma = warpweft::Target::current() != warpweft::Target::Host || is_x86_feature_detected!("fma");
        macro_rules! run {
            ($values:ident: $($line:literal if $known:expr, |$x:pat_param, $y:pat_param, $z:pat_param| $otherwise:expr;)*) => {$(
                let [mut x, y, z] = $values;
                if $known {
                    unsafe { asm!(concat!($line, " /* {y} {z} */"), x = inout(xmm_reg) x, y = in(xmm_reg) y, z = in(xmm_reg) z) };
                } else {
                    let [$x, $y, $z] = $values;
                    x = $otherwise;
                }
                log.floats($line, 0, x);
            )*};
        }
        let has_fma4 = warpweft::Target::current() != warpweft::Target::Host;
        run! { a:
            "sqrtsd {x}, {y}" if true, |_, y, _| y.sqrt();
            "vfmadd132sd {x}, {y}, {z}" if has_fma, |x, y, z| x.mul_add(z, y);
            "vfmadd213sd {x}, {y}, {z}" if has_fma, |x, y, z| x.mul_add(y, z);
            "vfmadd231sd {x}, {y}, {z}" if has_fma, |x, y, z| y.mul_add(z, x);
            "vfmaddsd {x}, {x}, {y}, {z}" if has_fma4, |x, y, z| x.mul_add(y, z);
        }
        run! { b:
            "sqrtss {x}, {x}" if true, |x, _, _| x.sqrt();
            "vfmadd132ss {x}, {y}, {z}" if has_fma, |x, y, z| x.mul_add(z, y);
            "vfmadd213ss {x}, {y}, {z}" if has_fma, |x, y, z| x.mul_add(y, z);
            "vfmadd231ss {x}, {y}, {z}" if has_fma, |x, y, z| y.mul_add(z, x);
            "vfmaddss {x}, {z}, {y}, {x}" if has_fma4, |x, y, z| z.mul_add(y, x);
        }
        let mut lanes: __m128i = vector([lanes]);
        unsafe { asm!("pshufd {0}, {0}, {1}", "/* {0} */", inout(xmm_reg) lanes, const 0b10_00_11_01) };
        same!(log; ints(lanes));
    }

    fn assembly_on_integer_lanes[512](log, a: u128, b: u128, kept: u8) {
        // Some lanes are equal.
        let b = b & u128::MAX >> (kept % 128) | a & !(u128::MAX >> (kept % 128));
        let (a, b): (__m128i, __m128i) = (vector([a]), vector([b]));
        macro_rules! run {
            ($($name:ident)*) => {$(
                let (mut lanes, mask): (_, u32);
                lanes = a;
                unsafe {
                    asm!(concat!(stringify!($name), " {a}, {b}"), "pmovmskb {mask:e}, {a}",
                        a = inout(xmm_reg) lanes, b = in(xmm_reg) b, mask = out(reg) mask);
                }
                log.same(stringify!($name), &(ints(lanes), mask));
            )*};
        }
        run!(pand pandn por pxor pcmpeqb pcmpeqw pcmpeqd pcmpgtb pcmpgtw pcmpgtd movdqa);
        run!(paddb paddw paddd paddq psubb psubw psubd psubq);
    }

    fn assembly_with_named_registers_and_exchanges[64](log, a: u64, b: u64) {
        let (mut first, mut second, mut word) = (a, b, !a);
        unsafe {
            asm!("xchg r8, rsi", "add r8d, esi", "xchg qword ptr [{word}], rsi", "mfence", "xchg r8w, [{word}]",
                word = in(reg) &raw mut word, inout("r8") first, inout("rsi") second);
        }
        same!(log; first, second, word);
    }

    fn code_that_chooses_its_simd_takes_a_path_that_works[64](log, a: [u32; 8]) {
        #[target_feature(enable = "avx2")]
        fn doubled(a: __m256i) -> __m256i {
            _mm256_sllv_epi32(a, _mm256_set1_epi32(1))
        }
        let by_cpuid = __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ebx & 1 << 5 != 0;
        let result: [u32; 8] = match by_cpuid || is_x86_feature_detected!("avx2") {
            true => unsafe { vector([doubled(vector(a))]) },
            false => a.map(|x| x << 1),
        };
        same!(log; result, is_x86_feature_detected!("sse2"));
    }
}
