//! `ptx!`. Each text runs on a GPU, and its CPU body elsewhere.

use warpweft::prelude::*;
use warpweft::{Result, Zeroable};

use crate::collect;

/// What `f` makes of the numbers 0 to 3 in a kernel.
fn evaluate<T: DeviceData + Zeroable + Copy>(
    f: impl Fn(u32) -> T + Copy + Send + Sync + 'static,
) -> Result<Vec<T>> {
    #[kernel]
    fn tabulate<T>(f: impl Fn(u32) -> T, out: Out<T>) {
        for (i, slot) in out {
            *slot = f(i as u32);
        }
    }

    collect(&Device::best()?, 4, |out, stream| tabulate(f, out).launch(stream, Grid::for_len(4)))
}

#[test]
fn named_operands_carry_values_in_and_out() -> Result<()> {
    let found = evaluate(|i| {
        let (x, y) = (i as i32, -3);
        let result;
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "mad.lo.s32 {d}, {a}, {b}, 1;",
                d = out(i32) result, a = in(i32) x, b = in(i32) y,
                options(pure, nomem), arch = "sm_75", isa = 63,
                cpu = { result = x * y + 1 },
            );
        }
        result
    })?;
    assert_eq!(found, [1, -2, -5, -8]);
    Ok(())
}

#[test]
fn every_kind_of_register_crosses() -> Result<()> {
    let found = evaluate(|i| {
        let (mut short, mut long, single, double, odd): (_, _, f32, f64, bool);
        (short, long) = (i as i16, u64::from(i));
        // SAFETY: it is arithmetic on registers.
        unsafe {
            ptx!(
                "neg.s16 {}, {0};",
                "shl.b64 {}, {1}, 40;",
                "add.f32 {}, {2}, {2};",
                "selp.f64 {}, 1.5, 2.5, {small};",
                "{{ .reg .b32 bit; and.b32 bit, {i}, 1; setp.ne.u32 {odd}, bit, 0; mov.b32 {spare}, bit; }}",
                inout(i16) short, inout(u64) long, inout(f32) i as f32 => single, out(f64) double,
                small = in(bool) i < 2, i = in(u32) i, odd = out(bool) odd, spare = out(u32) _,
                options(pure, nomem),
                cpu = {
                    (short, long, single) = (-short, long << 40, i as f32 * 2.0);
                    (double, odd) = (if i < 2 { 1.5 } else { 2.5 }, i % 2 == 1);
                },
            );
        }
        (short, long, single, double, odd)
    })?;
    assert_eq!(found[1..3], [(-1, 1 << 40, 2.0, 1.5, true), (-2, 2 << 40, 4.0, 2.5, false)]);
    Ok(())
}

#[test]
fn the_text_may_be_built_from_generic_constants() -> Result<()> {
    fn shift<const LEFT: bool, const BY: u32>(mut value: u32) -> u32 {
        const TEMPLATE: &str = "{op} {x}, {x}, {by};";
        // SAFETY: it is arithmetic on a register.
        unsafe {
            ptx!(
                TEMPLATE,
                op = text if LEFT { "shl.b32" } else { "shr.u32" }, x = inout(u32) value, by = const BY,
                options(pure, nomem),
                cpu = { value = if LEFT { value << BY } else { value >> BY } },
            );
        }
        value
    }

    assert_eq!(evaluate(|i| shift::<false, 1>(shift::<true, 4>(i)))?, [0, 8, 16, 24]);
    Ok(())
}

#[test]
fn a_pointer_is_a_generic_address() -> Result<()> {
    let found = evaluate(|i| {
        let mut local = [9, 9];
        let address = &raw mut local[i as usize % 2];
        // SAFETY: the address is that of a live `u32`.
        unsafe {
            ptx!("st.u32 [{}], {};", in(*mut u32) address, in(u32) i, options(nowait), cpu = { *address = i });
        }
        local
    })?;
    assert_eq!(found, [[0, 9], [9, 1], [2, 9], [9, 3]]);
    Ok(())
}

#[test]
fn writing_an_output_leaves_the_inputs_alone() -> Result<()> {
    let found = evaluate(|i| {
        let mut x = i + 1;
        for _ in 0..i {
            // SAFETY: it is arithmetic on registers.
            unsafe {
                ptx!(
                    "mul.lo.u32 {new}, {old}, 3; xor.b32 {new}, {new}, {old};",
                    new = out(u32) x, old = in(u32) x,
                    options(pure, nomem),
                    cpu = { x = (x * 3) ^ x },
                );
            }
        }
        // SAFETY: so is this.
        unsafe {
            ptx!(
                "shl.b32 {sum}, {sum}, 1; add.u32 {sum}, {sum}, {same};",
                sum = inout(u32) x, same = in(u32) x,
                options(pure, nomem),
                cpu = { x *= 3 },
            );
        }
        x
    })?;
    assert_eq!(found, [3, 12, 60, 96]);
    Ok(())
}
