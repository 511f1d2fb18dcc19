//! Integers of every width. Methods that may panic are called where they do not.

#![expect(clippy::manual_clamp, reason = "a clamp keeps a NaN")]

macro_rules! any_sign {
    ($log:ident, $ty:ident, $a:ident, $b:ident, $n:ident) => {
        let (log, a, b, n) = (&mut *$log, $a, $b, $n);
        same!(log;
            a.count_ones(), a.count_zeros(), a.leading_zeros(), a.trailing_zeros(), a.leading_ones(),
            a.trailing_ones(), a.rotate_left(n), a.rotate_right(n), a.rotate_left(5), a.swap_bytes(),
            a.reverse_bits(), a.to_be(), $ty::from_le_bytes(a.to_be_bytes()), !a, a & b, a | b, a ^ b,
            a.cmp(&b), a < b, a.min(b), a.max(b), a.clamp(b.min(9), b), a.abs_diff(b), a.midpoint(b),
            a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_neg(), a.checked_pow(n),
            a.checked_div(b), a.checked_rem(b), a.checked_div_euclid(b), a.checked_rem_euclid(b),
            a.checked_shl(n), a.checked_shr(n), a.unbounded_shl(n), a.unbounded_shr(n),
            a.checked_ilog(b), a.checked_ilog2(), a.checked_ilog10(), a / 7, a % 10,
            a.saturating_add(b), a.saturating_sub(b), a.saturating_mul(b), a.saturating_pow(n),
            a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg(),
            a.wrapping_pow(n), a.wrapping_shl(n), a.wrapping_shr(n),
            a.overflowing_add(b), a.overflowing_sub(b), a.overflowing_mul(b), a.overflowing_neg(),
            a.overflowing_pow(n), a.overflowing_shl(n), a.overflowing_shr(n),
            a.checked_add(b).map(|_| (a + b, a.strict_add(b))),
            a.checked_sub(b).map(|_| (a - b, a.strict_sub(b))),
            a.checked_mul(b).map(|_| (a * b, a.strict_mul(b))),
            (n < $ty::BITS).then(|| (a << n, a >> n, a.strict_shl(n), a.strict_shr(n))),
            (a as u8, a as i16, a as u32, a as i64, a as u128, a as i128),
            (u8::try_from(a).ok(), i32::try_from(a).ok(), u64::try_from(a).ok()),
            (a as f32 as $ty, a as f64 as $ty),
        );
        if b != 0 {
            same!(log; a.wrapping_div(b), a.wrapping_rem(b), a.overflowing_div(b), a.saturating_div(b));
            same!(log; a.overflowing_rem(b), a.wrapping_div_euclid(b), a.overflowing_rem_euclid(b));
        }
        exact!(log; a as f32, a as f64);
    };
}

macro_rules! widths {
    ($($unsigned:ident $signed:ident,)*) => {$(
        cases! {
            #[allow(clippy::unnecessary_cast, clippy::useless_conversion, clippy::unnecessary_fallible_conversions)]
            fn $unsigned[4096](log, a: $unsigned, b: $unsigned, n: u32, carry: bool) {
                any_sign!(log, $unsigned, a, b, n);
                let signed = b.cast_signed();
                same!(log;
                    a.isqrt(), a.is_power_of_two(), a.checked_next_power_of_two(), a.is_multiple_of(b),
                    a.checked_next_multiple_of(b), (b != 0).then(|| a.div_ceil(b)),
                    a.checked_add_signed(signed), a.saturating_add_signed(signed),
                    a.overflowing_add_signed(signed), a.checked_sub_signed(signed),
                    a.saturating_sub_signed(signed), a.checked_signed_diff(b),
                    a.carrying_add(b, carry), a.borrowing_sub(b, carry), a.carrying_mul(b, !a),
                    a.carrying_mul_add(b, a, !b),
                );
            }

            #[allow(clippy::unnecessary_cast, clippy::useless_conversion, clippy::unnecessary_fallible_conversions)]
            fn $signed[4096](log, a: $signed, b: $signed, n: u32) {
                any_sign!(log, $signed, a, b, n);
                let unsigned = b.cast_unsigned();
                same!(log;
                    a.checked_isqrt(), a.checked_abs(), a.wrapping_abs(), a.saturating_abs(),
                    a.overflowing_abs(), a.unsigned_abs(), a.saturating_neg(), a.signum(),
                    a.is_negative(), a.is_positive(), a.checked_add_unsigned(unsigned),
                    a.checked_sub_unsigned(unsigned), a.saturating_add_unsigned(unsigned),
                    a.saturating_sub_unsigned(unsigned), a.overflowing_add_unsigned(unsigned),
                    a.overflowing_sub_unsigned(unsigned),
                );
            }
        }
    )*};
}

widths!(u8 i8, u16 i16, u32 i32, u64 i64, u128 i128, usize isize,);

cases! {
    fn characters[1024](log, c: char, code: u32) {
        same!(log;
            c.is_alphabetic(), c.is_numeric(), c.is_whitespace(), c.is_uppercase(), c.to_digit(36),
            c.to_ascii_uppercase(), c.to_lowercase().next(), c.to_uppercase().last(), c.len_utf16(),
            c.encode_utf8(&mut [0; 4]), char::from_u32(code), char::from_digit(code, 16),
        );
    }

    fn a_multiple_of_a_products_high_word_in_a_loop[256](log, values: [u64; 12], n: u8) {
        let (mut sum, values) = (0u32, std::hint::black_box(&values));
        for value in &values[..usize::from(n) % 13] {
            sum ^= ((value.wrapping_mul(0x9e37_79b1) >> 32) as u32).wrapping_mul(0x85eb_ca6b);
        }
        same!(log; sum);
    }

    fn the_absolute_value_of_the_least_integer_is_negative[256](log, a: i32, b: i64, low: u8) {
        let (a, b) = if low & 1 == 0 { (i32::MIN, i64::MIN) } else { (a, b) };
        let (a, b) = std::hint::black_box((a, b));
        same!(log; a.wrapping_abs() < 0, a.wrapping_abs() % (i32::from(low) | 1), b.wrapping_abs() < 0);
    }

    fn a_chain_of_minima_or_maxima_keeps_a_negation[256](log, a: i32, b: i32, c: i32, d: i32, turns: u8) {
        same!(log; a.wrapping_neg().min(b).min(c), d.wrapping_abs().max(b), c.max(b.wrapping_neg()).max(d));
        same!(log; (0..turns % 7).fold(a, |most, _| std::hint::black_box(most).max(c.wrapping_neg())));
    }

    fn a_narrow_extreme_is_compared_by_its_own_half[256](log, a: i16, b: u16) {
        same!(log; a.max(0).trailing_zeros(), a.swap_bytes().min(0).trailing_zeros(), b.min(255).trailing_ones());
    }

    fn a_high_word_is_added_in_every_turn_of_a_loop[256](log, a: i32, b: u32, start: i32, turns: u32) {
        let sum = |term: i32| (0..turns % 13).fold(start, |sum, _| std::hint::black_box(sum).wrapping_add(term));
        same!(log; sum(((i64::from(a) * -77_777_777) >> 32) as i32), sum((b / 641) as i32), sum(a / 3));
    }

    fn a_clamp_of_a_nan_and_a_choice_of_a_zero_are_as_written[256](log, a: f32, b: f64, edge: u8) {
        let (a, b) = std::hint::black_box(if edge < 128 { (f32::NAN, -0.0) } else { (a + 0.0, b) });
        let below_zero = |x: f32| if x < 0.0 { x } else { 0.0 };
        same!(log; a.min(1.0).max(0.0) == 1.0, a.min(3.0).max(0.0).min(1.0) == 1.0, below_zero(b as f32).to_bits());
    }

    fn limits_of_converted_and_nested_floats_are_as_written[256](log, a: f32, b: f64, edge: u8) {
        let (nan, zero) = std::hint::black_box(if edge < 128 { (f64::NAN, -0.0) } else { (b + 0.0, a) });
        let (wide, clamped) = (f64::from(zero), (nan as f32).clamp(0.0, 1.0));
        same!(log; nan.min(1.0).max(0.0) == 1.0, (if wide < 0.0 { wide } else { 0.0 }).to_bits());
        // rustc's own optimiser has the fault too, and would make the host expect a NaN.
        let clamped = if warpweft::Target::current() == warpweft::Target::Host { std::hint::black_box(clamped) } else { clamped };
        same!(log; (if clamped < 1.0 { clamped } else { 1.0 }).to_bits());
    }

    fn a_floats_bits_may_be_the_amount_of_a_shift[256](log, value: u64, amount: u8) {
        let amount = (f32::from(amount) + 0.5).to_bits();
        same!(log; value.unbounded_shl(amount), value.unbounded_shr(amount), value.wrapping_shl(amount));
    }

    fn a_wide_signed_shift_fills_its_high_word[256](log, value: i128, amount: u8) {
        same!(log; (value >> amount.min(127) >> 1) as i64, (value >> (amount & 127) >> 64) as u8 & 1);
    }

    fn a_sum_of_a_left_and_a_signed_shift_is_no_rotation[256](log, a: i64) {
        same!(log; (a << 32).wrapping_add(a >> 32), (a << 8).wrapping_add(a >> 56));
    }

    fn a_limit_of_minus_zero_keeps_its_sign[256](log, a: u8) {
        same!(log; (-1.0 - f32::from(a)).max(std::hint::black_box(-2.0)).max(-0.0).min(1.0).to_bits());
    }

    fn a_limited_maximum_is_compared_with_its_operand[256](log, a: i32, b: i32, x: f64) {
        let greatest = a.max(b).max(0);
        same!(log; if greatest == b { 7 } else { greatest }, x.min(f64::INFINITY).to_bits() as u32);
    }

    fn a_loop_counts_across_the_ends_of_its_type[256](log, n: u8, salt: u32) {
        let stir = |state: u32, count: u32| state.wrapping_mul(state | 5) ^ count;
        let (first, mut state) = (std::hint::black_box((1 << 31) - u32::from(n % 16)), salt);
        let (mut count, end) = (first, std::hint::black_box(first + u32::from(n / 8)));
        while count != end {
            (state, count) = (stir(state, count), count.wrapping_add(1));
        }
        let (mut count, end) = (salt, std::hint::black_box(3 << 30));
        while count < end {
            (state, count) = (stir(state, count), count.wrapping_add(0x61c8_8647));
        }
        let (mut count, end) = (u32::from(n), std::hint::black_box(u32::MAX - 7));
        while count < end {
            (state, count) = (stir(state, count), count.wrapping_sub(1));
        }
        let (mut count, end) = std::hint::black_box((i64::MIN + i64::from(n), 1 << 62));
        while count < end {
            (state, count) = (stir(state, (count >> 32) as u32), count.wrapping_add(1 << 59));
        }
        same!(log; state);
    }

    fn a_loop_goes_on_until_a_sum_overflows[256](log, start: u64, n: u8) {
        let (start, mut turns) = (if n & 1 == 0 { start } else { !(start % 300) }, 0);
        while turns < u64::from(n) && start.wrapping_add(turns) >= start {
            std::hint::black_box(());
            turns += 1;
        }
        same!(log; turns);
    }

    fn the_low_bytes_of_a_computed_float_are_its_bits[256](log, a: u32, b: u64) {
        let (single, double) = ((a as f32 + 0.5).to_bits(), (b as f64 + 0.5).to_bits());
        same!(log; single as u8, single as u16, double as u8, double as u16, double as u32);
    }

    fn a_branch_does_not_decide_the_same_comparison_of_another_type[1024](log, a: u32, b: u32) {
        fn nested(first: bool, second: impl Fn() -> bool) -> u8 {
            let mut path = 0;
            let mut mark = |bit: u8| *std::hint::black_box(&mut path) |= bit;
            if first {
                mark(1);
                if second() {
                    (2..4).for_each(&mut mark);
                }
            }
            path
        }
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        same!(log; nested((a as i32) < b as i32, || a < b), nested(a >= b, || a as i32 >= b as i32));
        same!(log; nested(x == 0.0, || a == 0), nested(x < y, || (a as i32) < b as i32), nested(a == b, || x == y));
    }

    fn the_bits_of_a_flag_made_a_float_are_not_the_flag[256](log, flag: u8, start: u8) {
        let (one, mut at) = (std::hint::black_box(u16::from(flag > 99)), u64::from(start));
        let skipped = (at..2 * at).skip_while(|n| (n & 1 == 0) ^ (one & 1 == 0));
        skipped.for_each(|n| at = at.rotate_left(7) ^ n);
        same!(log; at, u64::from(f32::from(one).to_bits()), f64::from(one).to_bits() as f32 == 1.0);
    }

    fn an_unaligned_read_stays_one_beside_an_aligned_one[256](log, words: [u64; 4], at: u8) {
        let (words, at) = (std::hint::black_box(&words), usize::from(at));
        // SAFETY: the eight bytes end within the array.
        let unaligned = || unsafe { words.as_ptr().byte_add(at % 24).read_unaligned() };
        same!(log; if at < 128 { words[at % 4] } else { unaligned() }, if at & 32 == 0 { unaligned() } else { words[1] });
    }

    fn a_few_bytes_of_an_aligned_value_move_together[256](log, words: [u128; 2]) {
        #[derive(Clone, Copy)]
        #[repr(align(16))]
        struct Aligned([u8; 16]);

        fn moved<const N: usize>(from: &Aligned, mut to: Aligned) -> u128 {
            let part = std::hint::black_box(from).0.first_chunk::<N>().map(|bytes| bytes.map(|byte| !byte));
            part.inspect(|part| std::hint::black_box(&mut to).0[..N].copy_from_slice(part));
            u128::from_le_bytes(to.0)
        }
        let [from, to] = words.map(|word| Aligned(word.to_le_bytes()));
        same!(log; moved::<3>(&from, to), moved::<5>(&from, to), moved::<6>(&from, to), moved::<7>(&from, to));
    }

    fn a_guarded_division_or_index_stays_guarded[1024](log, a: i64, b: i64, table: [u16; 5], i: usize) {
        same!(log; if b > 0 { a / b } else { a }, if i < table.len() { table[i] } else { 7 });
    }
}
