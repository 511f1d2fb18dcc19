//! The stand-ins for x86's extensions, against the processor itself.
//!
//! Each case exists only in a build for its extensions, such as one with `-Ctarget-cpu=native`.

#![allow(unused, reason = "which helpers are used depends on the build's extensions")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each case is built for what it calls")]

use std::arch::x86_64::*;

use warpweft::prelude::*;

/// The first bytes of `values`, as a vector or an array.
fn cast<T, V: Copy>(values: T) -> V {
    assert!(size_of::<V>() <= size_of::<T>());
    unsafe { std::mem::transmute_copy(&values) }
}

/// Logs what each function makes of the same arguments, which are cut to the width that it takes.
/// Floats are compared as the array `$view`, and other results as its bits.
macro_rules! each {
    ($macro:ident!($log:ident) $view:ty, $arguments:tt: $($function:expr),+) => {
        $(each!(@one $macro $log $view, $arguments, $function);)+
    };
    (@one same $log:ident $view:ty, ($($argument:expr),+), $function:expr) => {
        $log.same(stringify!($function), &cast::<_, $view>(unsafe { $function($(cast($argument)),+) }))
    };
    (@one $macro:ident $log:ident $view:ty, ($($argument:expr),+), $function:expr) => {
        $log.floats(stringify!($function), 0, cast::<_, $view>(unsafe { $function($(cast($argument)),+) }))
    };
}

type X = [u64; 2];
type Y = [u64; 4];
type Z = [u64; 8];

const LANES: usize = if cfg!(target_feature = "avx2") { 8 } else { 4 };

#[constant]
static ROW: Constant<[u32; LANES]> = Constant::new([0; LANES]);

#[kernel]
fn last_of_each(rows: &[[u32; LANES]], captured: impl Fn() -> u32, out: Out<[u32; LANES]>) {
    for (i, slot) in out {
        *slot = [rows[i][LANES - 1] + ROW.get()[LANES - 1] + captured(); LANES];
    }
}

#[test]
fn layouts_that_follow_the_extensions_are_the_hosts() -> warpweft::Result<()> {
    let device = Device::best()?;
    let row = |last: u32| std::array::from_fn(|i| if i == LANES - 1 { last } else { 0 });
    let (rows, captured) = (device.upload(&[row(1), row(2), row(3)])?, row(100));
    let mut out = device.zeroed(3)?;
    ROW.write(&device, &row(10))?;
    last_of_each(&rows, move || captured[LANES - 1], &mut out).launch(&device, Grid::for_len(3))?;
    assert_eq!(out.to_vec()?, [[111; LANES], [112; LANES], [113; LANES]]);
    Ok(())
}

cases! {
    fn values_that_follow_the_extensions_are_the_hosts[256](log, a: f32, b: f32) {
        exact!(log; if cfg!(target_feature = "fma") { a.mul_add(b, 0.1) } else { a * b + 0.1 });
        same!(log; LANES, cfg!(target_feature = "avx512f"), cfg!(target_feature = "bmi2"));
    }

    #[cfg(target_feature = "avx2")]
    fn avx2_integers[512](log, a: [i16; 16], b: [i16; 16], wide: [i32; 8], count: [u64; 2]) {
        each!(same!(log) X, (a, b): _mm_shuffle_epi8, _mm_maddubs_epi16, _mm_mulhrs_epi16, _mm_sign_epi8,
            _mm_hadds_epi16, _mm_mpsadbw_epu8::<6>, _mm_alignr_epi8::<5>, _mm_mul_epi32);
        each!(same!(log) Y, (a, b): _mm256_shuffle_epi8, _mm256_maddubs_epi16, _mm256_mulhrs_epi16,
            _mm256_sign_epi16, _mm256_sign_epi32, _mm256_madd_epi16, _mm256_sad_epu8, _mm256_packs_epi16,
            _mm256_packus_epi16, _mm256_mpsadbw_epu8::<0x2b>, _mm256_permutevar8x32_epi32, _mm256_avg_epu8,
            _mm256_permutevar8x32_ps, _mm256_permutevar_ps, _mm256_permutevar_pd, _mm256_hsub_epi32);
        each!(same!(log) Y, (wide, a): _mm256_packs_epi32, _mm256_packus_epi32);
        each!(same!(log) Y, (a, wide): _mm256_sllv_epi32, _mm256_srav_epi32);
        each!(same!(log) Y, (a, count): _mm256_sll_epi16, _mm256_srl_epi32, _mm256_sll_epi64, _mm256_sra_epi16);
        each!(same!(log) Y, (a, b, wide): _mm256_blendv_epi8, _mm256_blendv_ps);
        each!(same!(log) X, (a, b): _mm_insert_ps::<0x92>);
        each!(same!(log) X, (a): _mm_minpos_epu16);
        each!(same!(log) i32, (a): _mm256_movemask_epi8, _mm256_movemask_ps);
        each!(same!(log) i32, (wide, b): _mm_testnzc_si128, _mm256_testz_si256, _mm256_testnzc_si256,
            _mm256_testz_ps, _mm256_testc_ps, _mm_testnzc_ps, _mm256_testz_pd, _mm256_testc_pd, _mm256_testnzc_pd);
    }

    #[cfg(all(target_feature = "avx2", target_feature = "fma", target_feature = "f16c"))]
    fn avx_floats[1024](log, a: [f32; 8], b: [f32; 8], c: [f64; 4], d: [f64; 4], halves: [u16; 8]) {
        each!(exact!(log) [f32; 8], (a, b): _mm256_min_ps, _mm256_max_ps, _mm256_dp_ps::<0xf5>, _mm256_addsub_ps);
        each!(exact!(log) [f32; 8], (a): _mm256_round_ps::<8>, _mm256_round_ps::<9>, _mm256_round_ps::<10>,
            _mm256_round_ps::<11>, _mm256_round_ps::<4>, _mm256_floor_ps);
        each!(exact!(log) [f32; 8], (a, b, a): _mm256_fmadd_ps, _mm256_fmaddsub_ps);
        each!(exact!(log) [f32; 8], (halves): _mm256_cvtph_ps);
        each!(exact!(log) [f32; 4], (a, b): _mm_round_ss::<9>, _mm_dp_ps::<0x7e>);
        each!(exact!(log) [f64; 4], (c, d): _mm256_min_pd, _mm256_max_pd, _mm256_hadd_pd);
        each!(exact!(log) [f64; 2], (c, d): _mm_round_sd::<10>, _mm_dp_pd::<0x31>);
        each!(same!(log) Y, (a, b): _mm256_cmp_ps::<8>, _mm256_cmp_ps::<9>, _mm256_cmp_ps::<10>,
            _mm256_cmp_ps::<11>, _mm256_cmp_ps::<12>, _mm256_cmp_ps::<13>, _mm256_cmp_ps::<14>,
            _mm256_cmp_ps::<15>, _mm256_cmp_ps::<17>, _mm256_cmp_ps::<30>);
        each!(same!(log) Y, (c, d): _mm256_cmp_pd::<_CMP_NEQ_OQ>);
        each!(same!(log) Y, (a): _mm256_cvtps_epi32, _mm256_cvttps_epi32);
        each!(same!(log) X, (c): _mm256_cvtpd_epi32, _mm256_cvttpd_epi32);
        each!(same!(log) X, (a): _mm256_cvtps_ph::<0>, _mm256_cvtps_ph::<1>, _mm256_cvtps_ph::<2>, _mm_cvtps_ph::<3>);
    }

    #[cfg(target_feature = "avx2")]
    fn avx2_memory[256](log, table: [u32; 32], index: [u8; 8], mask: [i32; 8]) {
        let (from, index) = (table[16..].as_ptr(), index.map(|x| i32::from(x % 16) - 8));
        let long = index.map(i64::from);
        each!(same!(log) Y, (from, index): _mm256_i32gather_epi32::<4>, _mm256_i32gather_pd::<1>);
        each!(same!(log) X, (table, from, long, mask): _mm_mask_i64gather_epi32::<4>, _mm256_mask_i64gather_ps::<2>);
        each!(same!(log) Y, (table, from, long, mask): _mm256_mask_i64gather_epi64::<4>);
        each!(same!(log) Y, (from, mask): _mm256_maskload_epi32);
        each!(same!(log) Y, (from): _mm256_lddqu_si256);
        let mut stored = [0; 8];
        unsafe { _mm256_maskstore_epi32(stored.as_mut_ptr(), cast(mask), cast(table)) };
        same!(log; stored);
        let (source, mut streamed): (__m256i, __m256i) = (cast(table), cast(mask));
        unsafe {
            _mm256_stream_si256(&raw mut streamed, _mm256_stream_load_si256(&raw const source));
            _mm_sfence();
        }
        same!(log; cast::<_, Y>(streamed));
    }

    #[cfg(all(target_feature = "bmi1", target_feature = "bmi2", target_feature = "sse4.2"))]
    fn bit_fields_and_checksums[1024](log, a: u64, b: u64, field: [u8; 2]) {
        let field = u64::from(u16::from_le_bytes(field));
        each!(same!(log) u64, (a, b): _pdep_u64, _pext_u64, _mm_crc32_u64);
        each!(same!(log) u32, (a, b): _pdep_u32, _pext_u32, _mm_crc32_u8, _mm_crc32_u16, _mm_crc32_u32);
        each!(same!(log) u64, (a, field): _bextr2_u64, _bzhi_u64);
        each!(same!(log) u32, (a, field): _bextr2_u32, _bzhi_u32);
    }

    #[cfg(target_feature = "sse4.2")]
    fn strings[1024](log, a: [u8; 16], b: [u8; 16], lens: [i8; 2]) {
        let [a, b] = [a, b].map(|text| text.map(|letter| letter & 0x83));
        let [a_len, b_len] = lens.map(|len| i32::from(len % 19));
        each!(same!(log) X, (a, a_len, b, b_len): _mm_cmpestrm::<0x00>, _mm_cmpestrm::<0x46>, _mm_cmpestrm::<0x19>,
            _mm_cmpestrm::<0x3c>, _mm_cmpestrm::<0x4d>, _mm_cmpestrm::<0x07>);
        each!(same!(log) i32, (a, a_len, b, b_len): _mm_cmpestri::<0x0c>, _mm_cmpestri::<0x45>, _mm_cmpestra::<0x0c>,
            _mm_cmpestrc::<0x04>, _mm_cmpestro::<0x08>, _mm_cmpestrs::<0x01>, _mm_cmpestrz::<0x00>);
        each!(same!(log) X, (a, b): _mm_cmpistrm::<0x08>, _mm_cmpistrm::<0x35>);
        each!(same!(log) i32, (a, b): _mm_cmpistri::<0x0c>, _mm_cmpistrz::<0x01>);
    }

    #[cfg(all(target_feature = "aes", target_feature = "pclmulqdq"))]
    fn aes_and_carryless_products[512](log, a: X, b: X) {
        each!(same!(log) X, (a, b): _mm_aesenc_si128, _mm_aesenclast_si128, _mm_aesdec_si128, _mm_aesdeclast_si128,
            _mm_clmulepi64_si128::<0x00>, _mm_clmulepi64_si128::<0x01>, _mm_clmulepi64_si128::<0x10>);
        each!(same!(log) X, (a): _mm_aesimc_si128, _mm_aeskeygenassist_si128::<0x1b>);
    }

    #[cfg(target_feature = "sha")]
    fn sha[256](log, a: X, b: X, c: X) {
        each!(same!(log) X, (a, b): _mm_sha1msg1_epu32, _mm_sha1msg2_epu32, _mm_sha1nexte_epu32,
            _mm_sha1rnds4_epu32::<0>, _mm_sha1rnds4_epu32::<1>, _mm_sha1rnds4_epu32::<2>, _mm_sha1rnds4_epu32::<3>,
            _mm_sha256msg1_epu32, _mm_sha256msg2_epu32);
        each!(same!(log) X, (a, b, c): _mm_sha256rnds2_epu32);
    }

    #[cfg(all(target_feature = "vaes", target_feature = "vpclmulqdq", target_feature = "gfni"))]
    fn wide_fields[256](log, a: Y, b: Y) {
        each!(same!(log) Y, (a, b): _mm256_aesenc_epi128, _mm256_aesdec_epi128, _mm256_clmulepi64_epi128::<0x11>);
        each!(same!(log) X, (a, b): _mm_gf2p8mul_epi8, _mm_gf2p8affine_epi64_epi8::<7>, _mm_gf2p8affineinv_epi64_epi8::<0x63>);
    }

    #[cfg(all(target_feature = "avx512dq", target_feature = "avx512vl"))]
    fn avx512_floats[512](log, a: [f32; 16], b: [f32; 16], c: [f64; 8], mask: u16) {
        each!(exact!(log) [f32; 16], (a, b): _mm512_min_ps, _mm512_max_ps);
        each!(exact!(log) [f32; 16], (b, mask, a): _mm512_mask_roundscale_ps::<0x31>, _mm512_mask_sqrt_ps,
            _mm512_mask_cvtph_ps, _mm512_mask_cvtepi32_ps);
        each!(exact!(log) [f64; 8], (c): _mm512_roundscale_pd::<0>);
        each!(exact!(log) [f64; 8], (a): _mm512_cvtps_pd, _mm512_cvtepi64_pd, _mm512_cvt_roundepu64_pd::<10>);
        each!(exact!(log) [f32; 8], (c): _mm512_cvtpd_ps, _mm512_cvt_roundpd_ps::<9>, _mm512_cvt_roundpd_ps::<11>);
        each!(same!(log) u16, (mask, a, b): _mm512_mask_cmp_ps_mask::<_CMP_LE_OQ>);
        each!(same!(log) u8, (c, a): _mm512_cmp_pd_mask::<_CMP_NLT_UQ>, _mm_cmp_pd_mask::<_CMP_ORD_Q>);
        each!(same!(log) Z, (b, mask, a): _mm512_mask_cvtps_epi32, _mm512_mask_cvttps_epu32,
            _mm512_mask_cvt_roundps_epu32::<9>, _mm512_mask_cvtps_epi64);
        each!(same!(log) Z, (c): _mm512_cvtpd_epi64, _mm512_cvttpd_epi64, _mm512_cvtpd_epu64);
        each!(same!(log) X, (b, mask, c): _mm_mask_cvtpd_epi32, _mm_mask_cvttpd_epu32, _mm_mask_cvtps_ph::<2>);
        let a = a.map(|x| if x.is_normal() { x.clamp(-1e30, 1e30) } else { 1.0 });
        within!(log, 1 << 11; cast::<_, [f32; 16]>(unsafe { _mm512_rcp14_ps(cast(a)) }));
        within!(log, 1 << 11; cast::<_, [f32; 16]>(unsafe { _mm512_rsqrt14_ps(cast(a)) }));
    }

    #[cfg(all(target_feature = "avx512vbmi", target_feature = "avx512vbmi2", target_feature = "avx512vnni"))]
    #[cfg(all(target_feature = "avx512ifma", target_feature = "avx512bitalg", target_feature = "avx512cd"))]
    fn avx512_integers[256](log, a: [i32; 16], b: [i16; 32], c: Z, mask: u64) {
        each!(same!(log) Z, (a, b): _mm512_madd_epi16, _mm512_packus_epi32, _mm512_permutexvar_epi32,
            _mm512_permutexvar_epi64, _mm512_sra_epi64);
        each!(same!(log) X, (a, b): _mm_permutexvar_epi8, _mm_permutexvar_epi16, _mm_multishift_epi64_epi8);
        each!(same!(log) Z, (a, b, c): _mm512_ternarylogic_epi32::<0xb4>, _mm512_permutex2var_epi64,
            _mm512_madd52lo_epu64, _mm512_madd52hi_epu64, _mm512_dpbusd_epi32, _mm512_dpwssds_epi32);
        each!(same!(log) X, (a, b, c): _mm_permutex2var_epi8, _mm_dpbusds_epi32, _mm_dpwssd_epi32);
        each!(same!(log) Z, (c, mask, a): _mm512_mask_compress_epi32, _mm512_mask_expand_pd, _mm512_mask_conflict_epi32);
        each!(same!(log) X, (c, mask, a): _mm_mask_compress_epi8, _mm_mask_expand_epi16, _mm512_mask_cvtsepi32_epi8,
            _mm_mask_cvtusepi32_epi16, _mm256_mask_cvtepi64_epi8);
        each!(same!(log) u16, (a, b): _mm_bitshuffle_epi64_mask, _mm512_cmplt_epi32_mask);
        let (index, mut stored) = (a.map(|x| x & 15), [0; 16]);
        each!(same!(log) Z, (c, mask, index, b.as_ptr()): _mm512_mask_i32gather_epi32::<4>);
        unsafe { _mm512_mask_i32scatter_epi32::<4>(stored.as_mut_ptr(), mask as u16, cast(index), cast(c)) };
        same!(log; stored);
    }
}
