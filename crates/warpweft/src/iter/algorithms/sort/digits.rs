//! Recognises the types of key whose order is that of their bytes, so that a radix sort can follow it.
//!
//! A sort accepts any key that is `Ord`, and stable Rust cannot ask whether such a type implements another trait. So
//! this looks the key's `TypeId` up among those of the integers, of their `Reverse`s, and of tuples and arrays of those.

use std::any::TypeId;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::LazyLock;

/// The size of the largest key.
pub const MAX_BYTES: usize = 16;

/// One byte of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digit {
    /// Its offset in the key.
    pub byte: u8,
    /// The bits to flip in it, so that it ascends as the key does.
    pub flip: u8,
}

/// Whether a type of key can be among those that have digits.
pub const fn may_have<K>() -> bool {
    matches!(size_of::<K>(), 1..=MAX_BYTES) && !std::mem::needs_drop::<K>()
}

/// A key's digits, from the least significant. For a plain integer an optimised build knows that there are some, and so
/// leaves out the merge sort's kernels.
#[inline(always)]
pub fn of<K>() -> Option<Vec<Digit>> {
    macro_rules! integers {
        ($id:ident: $($type:ty),*) => {$(
            if $id == TypeId::of::<$type>() {
                return Some(<$type>::digits());
            }
        )*};
    }
    let id = type_id::<K>();
    integers!(id: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    OTHERS.get(&id).cloned()
}

/// The `TypeId` of a type that may have lifetimes, which then count as `'static`.
#[inline(always)]
fn type_id<T>() -> TypeId {
    trait Identified {
        fn id(&self) -> TypeId
        where
            Self: 'static;
    }
    impl<T> Identified for PhantomData<T> {
        #[inline(always)]
        fn id(&self) -> TypeId
        where
            Self: 'static,
        {
            TypeId::of::<T>()
        }
    }
    // SAFETY: only the lifetime changes, and the method makes no value of the type.
    unsafe {
        std::mem::transmute::<&dyn Identified, &(dyn Identified + 'static)>(&PhantomData::<T>)
    }
    .id()
}

trait Key: 'static {
    fn digits() -> Vec<Digit>;
}

macro_rules! numbers {
    ($sign:literal: $($type:ty),*) => {$(
        impl Key for $type {
            fn digits() -> Vec<Digit> {
                let last = size_of::<Self>() as u8 - 1;
                (0..=last).map(|byte| Digit { byte, flip: if byte == last { $sign } else { 0 } }).collect()
            }
        }
    )*};
}

numbers!(0: bool, char, u8, u16, u32, u64, u128, usize);
numbers!(0x80: i8, i16, i32, i64, i128, isize);

impl<K: Key> Key for Reverse<K> {
    fn digits() -> Vec<Digit> {
        K::digits().into_iter().map(|digit| Digit { flip: !digit.flip, ..digit }).collect()
    }
}

/// The digits of fields, each with its offset, of which the first is the most significant.
fn of_fields(fields: &[(usize, Vec<Digit>)]) -> Vec<Digit> {
    let moved = |(offset, digits): &(usize, Vec<Digit>)| {
        Vec::from_iter(
            digits.iter().map(|&digit| Digit { byte: digit.byte + *offset as u8, ..digit }),
        )
    };
    fields.iter().rev().flat_map(moved).collect()
}

impl<A: Key, B: Key> Key for (A, B) {
    fn digits() -> Vec<Digit> {
        of_fields(&[(offset_of!(Self, 0), A::digits()), (offset_of!(Self, 1), B::digits())])
    }
}

impl<K: Key> Key for (K, K, K) {
    fn digits() -> Vec<Digit> {
        of_fields(
            &[offset_of!(Self, 0), offset_of!(Self, 1), offset_of!(Self, 2)]
                .map(|at| (at, K::digits())),
        )
    }
}

impl<K: Key, const N: usize> Key for [K; N] {
    fn digits() -> Vec<Digit> {
        of_fields(&Vec::from_iter((0..N).map(|index| (index * size_of::<K>(), K::digits()))))
    }
}

static OTHERS: LazyLock<HashMap<TypeId, Vec<Digit>>> = LazyLock::new(|| {
    let mut all = HashMap::new();
    macro_rules! add {
        (each $($type:ty),*) => { $(all.insert(TypeId::of::<$type>(), <$type>::digits());)* };
        (pairs $seconds:tt $($first:ty),*) => { $(add!(with $first $seconds);)* };
        (with $first:ty [$($second:ty),*]) => { add!(each $(($first, $second)),*) };
        (forms $($type:ty),*) => { $(add!(each $type, Reverse<$type>, ($type, $type, $type), [$type; 2], [$type; 3], [$type; 4]);)* };
    }
    add!(each u128, i128, Reverse<u128>, Reverse<i128>, [u8; 8], [u8; 16]);
    add!(forms bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    add!(
        pairs [bool, u8, u16, u32, u64, usize, i32, i64, Reverse<u32>, Reverse<u64>]
        bool, u8, u16, u32, u64, usize, i32, i64, Reverse<u32>, Reverse<u64>
    );
    all
});

#[test]
fn the_digits_of_a_key_order_it_as_ord_does() {
    fn check<K: Ord + Copy + std::fmt::Debug>(make: impl Fn(&mut fastrand::Rng) -> K) {
        let (digits, mut random) = (of::<K>().unwrap(), fastrand::Rng::with_seed(1));
        let bytes = |key: &K| {
            // SAFETY: a digit is a byte of one of the key's integers.
            let byte = |digit: &Digit| unsafe {
                std::ptr::from_ref(key).cast::<u8>().add(digit.byte.into()).read()
            };
            Vec::from_iter(digits.iter().rev().map(|digit| byte(digit) ^ digit.flip))
        };
        for _ in 0..500 {
            let (a, b) = (make(&mut random), make(&mut random));
            assert_eq!(bytes(&a).cmp(&bytes(&b)), a.cmp(&b), "{a:?} and {b:?}");
        }
    }
    check(|random| random.i32(..));
    check(|random| Reverse(random.i64(..)));
    check(|random| (random.u8(..2), random.i64(..)));
    check(|random| (Reverse(random.u32(..3)), random.bool()));
    check(|random| (random.i16(-1..1), random.i16(-1..1), random.i16(..)));
    check(|random| [random.u8(..2), random.u8(..2), random.u8(..), random.u8(..)]);
    assert!(of::<&str>().is_none() && of::<Option<u32>>().is_none());
}
