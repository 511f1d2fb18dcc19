//! Enums, unions, statics, dynamic calls, recursion and `Drop`.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::hint::black_box;
use std::num::NonZero;
use std::sync::atomic::{Ordering, compiler_fence};

#[derive(Hash, Clone, Copy, PartialEq, PartialOrd)]
enum Shape {
    Point,
    Line(u8, u64),
    Wide(u128),
    Named { letter: char, filled: bool },
    Nested(Option<Option<NonZero<u16>>>),
}

#[inline(never)]
fn shape(choice: u8, value: u128) -> Shape {
    match choice % 5 {
        0 => Shape::Point,
        1 => Shape::Line(choice, value as u64),
        2 => Shape::Wide(value),
        3 => Shape::Named { letter: (value as u8).into(), filled: value > 9 },
        _ => Shape::Nested((value > 0).then(|| NonZero::new(value as u16))),
    }
}

#[repr(C)]
union Bits {
    wide: u128,
    bytes: [u8; 16],
    pair: [f64; 2],
}

struct Node {
    value: u32,
    name: &'static str,
    step: fn(u32) -> u32,
    next: [&'static Node; 2],
}

static RING: [Node; 2] = [
    Node { value: 1, name: "one", step: u32::reverse_bits, next: [&RING[1], &LOOP] },
    Node { value: 2, name: "two", step: |x| x / 3, next: [&LOOP, &RING[0]] },
];
static LOOP: Node = Node { value: 3, name: "", step: u32::swap_bytes, next: [&LOOP, &RING[0]] };

/// A pointer that does not lie in a whole word.
#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Packed(u8, &'static u32);

static PACKED: [Packed; 2] = [Packed(1, &LOOP.value), Packed(2, &RING[1].value)];

trait Score: Any {
    fn score(&self, x: u64) -> u64;
    fn twice(&self, x: u64) -> u64 {
        self.score(self.score(x))
    }
}

impl Score for u8 {
    fn score(&self, x: u64) -> u64 {
        x.rotate_left((*self).into())
    }
}

impl Score for [u64; 3] {
    fn score(&self, x: u64) -> u64 {
        self[x as usize % 3] ^ x
    }
}

fn ackermann(m: u32, n: u32) -> u32 {
    match (m, n) {
        (0, _) => n + 1,
        (_, 0) => ackermann(m - 1, 1),
        _ => ackermann(m - 1, ackermann(m, n - 1)),
    }
}

#[inline(never)]
fn even(n: u8, trail: &u64) -> u64 {
    if n == 0 { *trail } else { odd(n - 1, &trail.wrapping_mul(3)).rotate_left(1) }
}

#[inline(never)]
fn odd(n: u8, trail: &u64) -> u64 {
    if n == 0 { !*trail } else { even(n - 1, &trail.wrapping_add(7)) ^ trail }
}

struct Noisy<'a>(u64, &'a RefCell<u64>);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.replace_with(|order| *order * 10 + self.0);
    }
}

#[inline(never)]
fn scramble(mut words: [u64; 40], by: u64) -> u64 {
    words[by as usize % 40] = by;
    words.reverse();
    words.iter().fold(0, |sum, word| sum.rotate_left(3) ^ word)
}

#[inline(never)]
#[unsafe(export_name = "conformance.dotted.name")]
extern "C" fn dotted(x: u32) -> u32 {
    x ^ 0x55
}

#[inline(never)]
fn größe(x: u32) -> u32 {
    static 名前: [u32; 3] = [5, 6, 7];
    black_box(&名前)[x as usize % 3]
}

/// Passes `N` bytes by value, which is as an integer of that odd size.
#[inline(never)]
fn turned<const N: usize>(mut bytes: [u8; N], by: u8) -> [u8; N] {
    bytes.rotate_left(1);
    bytes.map(|byte| byte.wrapping_add(by))
}

cases! {
    fn enums_keep_their_variants_and_fields[512](log, choice: u8, other: u8, value: u128) {
        let (a, b) = (shape(choice, value), shape(other, !value));
        let result = if choice > other { Ok(a) } else { Err(Some(b)) };
        same!(log; a, a == b, a.partial_cmp(&b), black_box(result), size_of::<Option<Shape>>());
    }

    fn unions_reinterpret_their_bytes[256](log, wide: u128, at: usize) {
        let mut bits = Bits { wide };
        // SAFETY: every field is valid for any bits.
        unsafe {
            bits.bytes[at % 16] ^= 0x80;
            same!(log; bits.wide, bits.bytes);
            exact!(log; bits.pair);
        }
    }

    fn statics_point_at_each_other_and_themselves[256](log, path: u32) {
        let (mut node, mut value) = (&RING[0], path);
        for bit in 0..8 {
            node = node.next[path as usize >> bit & 1];
            value = (node.step)(value) ^ node.value;
        }
        let Packed(tag, pointer) = PACKED[path as usize % 2];
        same!(log; value, node.name, std::ptr::eq(node, &LOOP), tag, pointer);
    }

    fn trait_objects_call_upcast_and_downcast[256](log, small: u8, large: [u64; 3], x: u64) {
        let object: &dyn Score = if x % 2 == 0 { &small } else { &large };
        let (object, boxed): (_, Box<dyn FnOnce(u64) -> u64>) =
            black_box((object, Box::new(move |x| large.score(x))));
        let any: &dyn Any = object;
        same!(log; object.score(x), object.twice(x), size_of_val(object), boxed(x));
        same!(log; any.downcast_ref::<u8>(), any.type_id() == TypeId::of::<[u64; 3]>());
    }

    fn function_pointers_return_arrays_of_u128[256](log, a: u128, b: u128, choice: usize) {
        type Spread = fn(u128, u128) -> [u128; 3];
        static TABLE: [Spread; 2] = [|a, b| [a, b, a ^ b], |a, b| [a.wrapping_mul(b), !a, b >> 3]];
        let single: fn(u128) -> [u128; 1] = black_box(|a| [a.swap_bytes()]);
        let pair: fn(u8, u128) -> (u128, u8) = black_box(|tag, a| (!a, !tag));
        same!(log; TABLE[choice % 2](a, b), single(a), pair(choice as u8, b));
    }

    fn pointers_to_replaced_functions_work[256](log, x: f32, n: u8) {
        let table: [fn(f32) -> f32; 3] = black_box([f32::sqrt, f32::round, |x| x % 3.0]);
        let narrow: fn(i8, bool, u16) -> i16 = black_box(|a, b, c| if b { a.into() } else { c as i16 });
        exact!(log; table[usize::from(n) % 3](x));
        same!(log; narrow(n as i8, x > 0.0, x as u16));
    }

    fn functions_recurse_directly_and_through_each_other[256](log, n: u8, trail: u64) {
        same!(log; ackermann(2, u32::from(n % 5)), even(n % 20, &trail));
    }

    fn values_drop_once_and_in_order[64](log, early: bool, moved: bool) {
        let order = RefCell::new(0);
        'scope: {
            let (first, mut second) = (Noisy(1, &order), Box::new(Noisy(2, &order)));
            let _many = [Noisy(3, &order), Noisy(4, &order)];
            if moved {
                drop(first);
            }
            if early {
                break 'scope;
            }
            *second = Noisy(5, &order);
            std::mem::forget(Noisy(6, &order));
        }
        same!(log; order.into_inner());
    }

    fn a_callee_changes_only_its_copy_of_a_large_argument[128](log, words: [u64; 40], by: u64) {
        let by_pointer: fn([u64; 40], u64) -> u64 = black_box(scramble);
        same!(log; scramble(words, by), by_pointer(words, !by), words);
    }

    fn values_of_odd_sizes_cross_calls[256](log, a: [u8; 3], b: [u8; 5], c: [u8; 6], d: [u8; 7], by: u8) {
        same!(log; turned(a, by), turned(b, by), turned(c, by), turned(d, by), a < turned(a, by));
        let by_pointer: fn([u8; 7], u8) -> [u8; 7] = black_box(turned);
        let halves: fn([u16; 3]) -> [u16; 3] = black_box(|[a, b, c]| [c, a, b]);
        same!(log; by_pointer(d, by), halves(a.map(u16::from)), d == black_box(d));
    }

    fn locals_are_aligned_as_their_types_ask[64](log, x: u8) {
        #[repr(align(256))]
        struct Aligned(u8);
        #[inline(never)]
        fn deeper(x: u8) -> usize {
            std::ptr::from_ref(black_box(&Aligned(x))).addr() % 256
        }
        static ALIGNED: Aligned = Aligned(9);
        let (local, fixed) = (Aligned(x), black_box(&ALIGNED));
        same!(log; black_box(&raw const local).addr() % 256, local.0, deeper(x));
        same!(log; std::ptr::from_ref(fixed).addr() % 256, fixed.0);
    }

    fn statics_are_aligned_to_pages[4](log, i: u8) {
        #[repr(align(4096))]
        struct Page<const N: usize>([u8; N]);
        static SMALL: Page<256> = Page([7; _]);
        static LARGE: Page<80_000> = Page([9; _]);
        let (small, large) = (&black_box(&SMALL).0, &black_box(&LARGE).0);
        same!(log; small.as_ptr().addr() % 4096, large.as_ptr().addr() % 4096, small[usize::from(i)], large[usize::from(i)]);
    }

    fn symbols_may_have_dots_and_any_letters[64](log, x: u32) {
        same!(log; dotted(x), größe(x));
    }

    fn volatile_and_unaligned_accesses_and_compiler_fences_work[256](log, bytes: [u8; 32], at: usize) {
        let mut bytes = bytes;
        let (start, mut local) = (bytes[at % 16..].as_mut_ptr(), at as u128);
        // SAFETY: at least 16 bytes follow `start`.
        unsafe {
            (&raw mut local).write_volatile(start.cast::<u128>().read_unaligned());
            compiler_fence(Ordering::SeqCst);
            start.cast::<u32>().write_unaligned(at as u32);
            same!(log; (&raw const local).read_volatile(), start.cast::<[u8; 3]>().read_volatile(), bytes);
        }
    }

    fn one_index_into_arrays_of_two_strides_gives_two_elements[256](log, triples: [[u32; 3]; 8], at: u32) {
        let (triples, at) = (std::hint::black_box(&triples), (at % 8) as usize);
        same!(log; triples.as_flattened()[at], triples[at][0]);
    }

    fn iterators_patterns_and_futures_work[256](log, values: [i16; 12], step: u8) {
        let kind = |slice: &[i16]| match slice {
            [] | [_] => 0,
            [..=0, .., last] => *last,
            [first @ (1..=9 | 64), ..] => -first,
            [_, rest @ ..] => rest.len() as i16,
        };
        let stepped = values.iter().step_by(usize::from(step % 4) + 1).zip(1..).map(|(&x, i)| i32::from(x) * i);
        same!(log; kind(&values[usize::from(step) % 13..]), stepped.sum::<i32>(), values.windows(2).position(|w| w[0] > w[1]));
        let future = std::pin::pin!(async { async { values[3] }.await ^ values[4] });
        let polled = future.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
        same!(log; polled);
    }
}
