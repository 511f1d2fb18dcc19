//! x86's intrinsics and common instructions, in portable Rust with x86's exact results.

pub mod assembly;
pub mod intrinsics;
mod machine;

macro_rules! build_features {
    ($($feature:literal)*) => {
        /// Tells the compiler which extensions the program is built for, and so which a device must
        /// claim to have. The compiler reads this function's attributes, where rustc lists them under
        /// LLVM's names. `-Ctarget-cpu` alone would only name a processor there.
        #[inline(never)]
        $(#[cfg_attr(target_feature = $feature, target_feature(enable = $feature))])*
        pub fn build_features() {}
    };
}

build_features! {
    "adx" "aes" "avx" "avx2" "avx512bf16" "avx512bitalg" "avx512bw" "avx512cd" "avx512dq" "avx512f"
    "avx512fp16" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vl" "avx512vnni" "avx512vp2intersect"
    "avx512vpopcntdq" "avxifma" "avxneconvert" "avxvnni" "avxvnniint16" "avxvnniint8" "bmi1" "bmi2"
    "cmpxchg16b" "f16c" "fma" "fxsr" "gfni" "kl" "lzcnt" "movbe" "pclmulqdq" "popcnt" "rdrand" "rdseed"
    "sha" "sha512" "sm3" "sm4" "sse" "sse2" "sse3" "sse4.1" "sse4.2" "sse4a" "ssse3" "tbm" "vaes"
    "vpclmulqdq" "widekl" "xsave" "xsavec" "xsaveopt" "xsaves"
}
