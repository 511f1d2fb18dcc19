//! Operations, as text with holes, each with its weight. The heavy ones are those that peephole
//! optimisers fuse with their neighbours. None can panic.
//!
//! | Hole | Filled with |
//! |---|---|
//! | `#T`, `#Y` | an expression of the type at hand, and that type's name |
//! | `#W`, `#w` | the same for the integer type that is twice as wide |
//! | `#H`, `#h` | half as wide |
//! | `#O`, `#o` | as wide, with the other signedness |
//! | `#I`, `#i` | any integer type, the same throughout the operation |
//! | `#F`, `#f` | any float type, likewise |
//! | `#B`, `#U` | an expression that is a `bool`, or a `u32` |
//! | `#K`, `#D`, `#S` | a constant: of the type at hand, a divisor, a shift |
//! | `#N` | the number of bits in the type at hand |
//! | `#<` | a comparison operator |

pub type Table = &'static [(u32, &'static str)];

#[rustfmt::skip]
pub const INTEGER: Table = &[
    (24, "#T.wrapping_neg()"), (18, "(!#T)"), (24, "#T.min(#T)"), (24, "#T.max(#T)"),
    (6, "#T.max(#K).min(#K)"), (16, "#T.wrapping_add(#T)"), (16, "#T.wrapping_sub(#T)"),
    (8, "#T.wrapping_mul(#T)"), (8, "#T.wrapping_mul(#K)"), (4, "#T.wrapping_mul(#T).wrapping_add(#T)"),
    (6, "(#T & #T)"), (6, "(#T | #T)"), (6, "(#T ^ #T)"), (6, "(#T & #K)"),
    (2, "((#T & #K) | (#T & #K))"),

    // Shifts, rotations and fields.
    (12, "(#T << #S)"), (12, "(#T >> #S)"), (4, "((#T >> #S) & #K)"), (4, "((#T << #S) >> #S)"),
    (4, "#T.wrapping_shl(#I as u32)"), (4, "#T.wrapping_shr(#I as u32)"),
    (2, "#T.unbounded_shl(#U)"), (2, "#T.unbounded_shr(#U)"),
    (3, "{ let (x, n) = (#T, #I); if (n as u64) < #N { x << (n as u64) } else { 0 } }"),
    (3, "{ let (x, n) = (#T, #I); if (0..#N).contains(&(n as i128)) { x >> n } else { #K } }"),
    (2, "{ let (x, n) = (#T, #I); if n > (#N - 1) as #i { 0 } else { x.wrapping_shl(n as u32) } }"),
    (2, "(#T >> #U.min(#N - 1))"), (2, "(#T << #U.min(#N - 1))"),
    (3, "#T.rotate_left(#I as u32)"), (3, "#T.rotate_right(#I as u32)"), (4, "#T.rotate_left(#S)"),
    (2, "((#T << #S) | (#T >> #S))"),
    (2, "{ let n = #U % #N; (#T << n) | #T.unbounded_shr(#N - n) }"),
    (2, "(#T & (1 as #Y).wrapping_shl(#U).wrapping_sub(1))"),
    (2, "((((#T as #w) << (#N - 1) << 1 | #T as #w) >> (#U % #N)) as #Y)"),

    // Mixed signs and widths.
    (14, "(#O as #Y)"), (14, "(#H as #Y)"), (8, "(#W as #Y)"), (14, "(#I as #Y)"), (3, "(#T as #h as #Y)"),
    (5, "((#W >> (#N - 1) >> 1) as #Y)"), (5, "(#B as #Y)"), (3, "(#B as #Y).wrapping_neg()"),
    (2, "#Y::try_from(#I).unwrap_or(#K)"),
    (3, "(#T.clamp(#h::MIN as #Y, #h::MAX as #Y) as #h as #Y)"), (2, "(#T.clamp(0, 127) as u8 as #Y)"),

    // Widening products.
    (6, "(#H as #Y).wrapping_mul(#H as #Y)"), (3, "(#H as #Y).wrapping_mul(#I as #Y)"),
    (3, "(#H as #Y).wrapping_mul(#K)"), (3, "((#H as #Y) << #S)"),
    (6, "(((#T as #w).wrapping_mul(#T as #w) >> (#N - 1) >> 1) as #Y)"),
    (5, "(((#T as #w).wrapping_mul(#K as #w) >> (#N - 1) >> 1) as #Y)"),
    (2, "(((#T as #w).wrapping_mul(#O as #w) >> (#N - 1) >> 1) as #Y)"),
    (2, "(((#T as #w).wrapping_mul(#T as #w).wrapping_add(#W) >> #S) as #Y)"),

    // Selects.
    (16, "if #B { #T } else { #T }"), (6, "{ let (x, y) = (#T, #T); if #B { x } else { y } }"),
    (6, "{ let (x, y) = (#T, #T); if x #< y { x } else { y } }"),
    (4, "{ let x = #T; if x #< #K { x } else { #T } }"),
    (4, "{ let x = #T; if #B { x.wrapping_neg() } else { x } }"),
    (3, "{ let (x, y) = (#T, #T); if x #< y { y.wrapping_sub(x) } else { x.wrapping_sub(y) } }"),
    (2, "match #I & 7 { 0 => #T, 1 | 5 => #K, 2 => #T, 4 => #T, _ => #K }"),
    (2, "(Ord::cmp(&{ #I }, &{ #I }) as #Y)"),

    // Overflow and carries.
    (3, "#T.saturating_add(#T)"), (3, "#T.saturating_sub(#T)"), (1, "#T.saturating_mul(#T)"),
    (2, "#T.checked_add(#T).unwrap_or(#T)"), (2, "#T.checked_sub(#T).unwrap_or(#T)"),
    (2, "#T.checked_mul(#T).unwrap_or(#T)"), (4, "(#T.abs_diff(#T) as #Y)"), (2, "#T.midpoint(#T)"),
    (2, "#T.wrapping_add(#T.overflowing_add(#T).1 as #Y)"),
    (2, "#T.wrapping_sub(#T.overflowing_sub(#T).1 as #Y)"),

    // Division, counts of bits and bytes.
    (4, "(#T / #D)"), (3, "(#T % #D)"), (1, "#T.rem_euclid(#D)"),
    (1, "#T.checked_div(#T).unwrap_or(#K)"), (1, "#T.checked_rem(#T).unwrap_or(#K)"),
    (2, "(#I.count_ones() as #Y)"), (2, "(#I.leading_zeros() as #Y)"), (2, "(#I.trailing_zeros() as #Y)"),
    (1, "(#I.checked_ilog2().unwrap_or(77) as #Y)"), (2, "#T.swap_bytes()"), (2, "#T.reverse_bits()"),
    (2, "{ let mut bytes = #T.to_le_bytes(); bytes[#S / 8] = #I as u8; #Y::from_le_bytes(bytes) }"),
    (2, "(#T.to_le_bytes()[#S / 8] as #Y)"),

    // A value beside a test on it, and on what it was made from.
    (3, "{ let (x, y) = (#T, #T); let z = x.max(y); if z #< y { #T } else { z } }"),
    (2, "{ let x = #T.min(#K); (x.trailing_zeros() as #Y) ^ x }"),
    (2, "{ let (x, y) = (#T, #T); let z = x.wrapping_sub(y); if x #< y { z } else { #T } }"),
    (2, "{ let x = #T & #T; if x == 0 { #T } else { x } }"),

    // Floats.
    (6, "(#F as #Y)"), (6, "(#F.loose().to_bits() as #Y)"), (1, "(#F.round_ties_even() as #Y)"),
    (1, "(#F.floor() as #Y)"), (1, "black_box(#T)"),
];

#[rustfmt::skip]
pub const SIGNED: Table = &[
    (24, "#T.wrapping_abs()"), (6, "(#T.unsigned_abs() as #Y)"), (2, "#T.saturating_abs()"),
    (2, "#T.saturating_neg()"), (5, "#T.signum()"), (5, "#T.max(0)"), (3, "#T.min(0)"),
    (3, "#T.wrapping_sub(#T).wrapping_abs()"), (2, "#T.wrapping_abs().wrapping_neg()"),
    (1, "#T.saturating_add_unsigned(#O)"),
];

#[rustfmt::skip]
pub const UNSIGNED: Table = &[
    (6, "#O.unsigned_abs()"), (1, "#T.checked_next_power_of_two().unwrap_or(#K)"), (1, "#T.div_ceil(#D)"),
    (1, "#T.saturating_add_signed(#O)"), (2, "#T.carrying_mul(#T, #T).1"),
    (2, "#T.carrying_add(#T, #B).0"), (2, "#T.borrowing_sub(#T, #B).0"),
];

#[rustfmt::skip]
pub const FLOAT: Table = &[
    (20, "(-#T)"), (16, "#T.abs()"), (12, "#T.loose_min(#T)"), (12, "#T.loose_max(#T)"),
    (4, "#T.clamp(0.0, 1.0)"), (3, "#T.loose_max(0.0).loose_min(1.0)"), (2, "#T.clamp(-1.0, 255.5)"),
    (3, "#T.loose_min(#K).loose_max(#K)"), (2, "#T.loose_max(#K).loose_min(#K)"), (2, "{ let x = #T; x * x }"),
    (3, "{ let x = #T; if as_written(x #< 0.0) { x } else { 0.0 } }"), (2, "{ let x = #T; if as_written(x #< 0.0) { 0.0 } else { x } }"),
    (10, "(#T + #T)"), (10, "(#T - #T)"), (10, "(#T * #T)"), (4, "(#T * #K)"), (3, "(#K - #T)"),
    (3, "(#T + #K)"), (6, "#T.mul_add(#T, #T)"), (3, "(#T * #T + #T)"),
    (2, "(#T / #T)"), (2, "(#T / #K)"), (1, "#T.recip()"), (1, "#T.sqrt()"), (1, "#T.sqrt().recip()"),
    (2, "#T.floor()"), (2, "#T.ceil()"), (2, "#T.trunc()"), (2, "#T.round()"), (2, "#T.round_ties_even()"),
    (1, "#T.fract()"), (2, "#T.signum()"), (4, "#T.copysign(#T.loose())"),
    (10, "if #B { #T } else { #T }"), (8, "{ let (x, y) = (#T, #T); if as_written(x #< y) { x } else { y } }"),
    (4, "{ let x = #T; if as_written(x #< #K) { x } else { #K } }"), (4, "{ let x = #T; if #B { -x } else { x } }"),
    (3, "{ let x = #T; if as_written(x #< 0.0) { -x } else { x } }"),
    (12, "(#I as #Y)"), (8, "(#F as #Y)"), (4, "(#B as u8 as #Y)"), (2, "(#T as #i as #Y)"),
    (6, "#Y::from_bits(#I as _).loose()"), (3, "#Y::from_bits(#T.loose().to_bits() ^ 1 << #S).loose()"),
    (2, "#Y::from_bits(#T.loose().to_bits() & #I as u#N).loose()"),
];

/// The type at hand is that of the operands.
#[rustfmt::skip]
pub const COMPARISON: Table = &[
    (12, "(#T #< #T)"), (8, "(#T #< #K)"), (4, "(#T #< 0 as #Y)"),
    (2, "{ let x = #T; x #< #K && x #< #K }"), (2, "{ let (x, y) = (#T, #T); x #< y || x #< #T }"),
    (2, "{ let (x, y) = (#I, #I); (x #< y) ^ ((x as #Y) #< y as #Y) }"),
];

#[rustfmt::skip]
pub const BOOL: Table = &[
    (3, "(#B && #B)"), (3, "(#B || #B)"), (2, "(#B & #B)"), (3, "(#B ^ #B)"), (3, "(!#B)"),
    (2, "(#I & 1 == 0)"), (2, "(#I & #I != 0)"), (1, "(#I % 3 == 1)"), (1, "#I.overflowing_add(#I).1"),
    (1, "#I.overflowing_sub(#I).1"), (1, "#I.overflowing_mul(#I).1"), (1, "#I.overflowing_neg().1"),
    (1, "#F.is_nan()"), (1, "#F.is_finite()"), (1, "#F.is_normal()"), (1, "#F.loose().is_sign_negative()"),
    (1, "#F.loose().total_cmp(&#F.loose()).is_lt()"),
];

/// Values from outside a loop that a compiler likes to compute again inside it, fused with their users.
#[rustfmt::skip]
pub const INVARIANT: Table = &[
    (3, "(((#T as #w).wrapping_mul(#K as #w) >> (#N - 1) >> 1) as #Y)"),
    (1, "(((#T as #w).wrapping_mul(#T as #w) >> (#N - 1) >> 1) as #Y)"), (2, "(#T / #D)"),
    (2, "#T.wrapping_neg()"), (1, "(!#T)"), (1, "#T.wrapping_mul(#K)"), (1, "(#T << #S)"), (1, "(#T >> #S)"),
    (1, "(#H as #Y).wrapping_mul(#H as #Y)"), (1, "(#T.abs_diff(#T) as #Y)"), (1, "(#B as #Y)"),
];

/// How a loop folds a value into its state, `#X`. The type at hand is an integer type.
#[rustfmt::skip]
pub const INTEGER_STEP: Table = &[
    (8, "#X.wrapping_add(#T)"), (4, "#X.wrapping_sub(#T)"), (3, "black_box(#X).wrapping_add(#T)"),
    (2, "#T.wrapping_sub(#X)"), (2, "(#X ^ #T)"), (3, "#X.min(#T)"), (3, "#X.max(#T)"),
    (3, "#X.wrapping_mul(#K).wrapping_add(#T)"), (2, "#X.rotate_left(#S).wrapping_add(#T)"),
    (2, "(#X ^ #T).wrapping_add(#T)"), (2, "if #B { #X } else { #T }"), (1, "#X.saturating_add(#T)"),
    (1, "((#X >> #S) | #T)"), (1, "#X.wrapping_neg().wrapping_add(#T)"),
];

#[rustfmt::skip]
pub const FLOAT_STEP: Table = &[
    (3, "(#X + #T)"), (1, "(#T - #X)"), (2, "(#X * #T)"), (2, "#X.mul_add(#T, #T)"),
    (1, "#X.loose_max(#T)"), (1, "if #B { #X } else { #T }"),
];
