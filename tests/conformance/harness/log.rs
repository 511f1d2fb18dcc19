//! What a case computed, as a list of words.

use std::hash::{Hash, Hasher};

use warpweft::prelude::*;

/// One word of the native run, with how to judge the kernel's.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub label: &'static str,
    pub bits: u64,
    pub ulps: u64,
    kind: Kind,
}

#[derive(Clone, Copy, Default)]
enum Kind {
    #[default]
    Bits,
    F32,
    F64,
}

impl Expected {
    /// How many floats apart the two are. Only another NaN is near a NaN, and no zero near the other.
    pub fn distance(&self, found: u64) -> u64 {
        let value = |bits: u64| match self.kind {
            Kind::Bits => 0.0,
            Kind::F32 => f32::from_bits(bits as u32).into(),
            Kind::F64 => f64::from_bits(bits),
        };
        match (value(self.bits).is_nan(), value(found).is_nan()) {
            (true, true) => 0,
            (false, false) => self.bits.abs_diff(found),
            _ => u64::MAX,
        }
    }
}

/// Takes a case's results. A kernel's go to its part of a buffer, and the native run's to a list.
pub struct Log<'a> {
    words: std::slice::Iter<'a, DeviceCell<u64>>,
    native: Option<&'a mut Native>,
}

#[derive(Default)]
struct Native {
    next: Expected,
    list: Vec<Expected>,
}

impl<'a> Log<'a> {
    pub fn new(words: &'a [DeviceCell<u64>]) -> Self {
        Log { words: words.iter(), native: None }
    }

    pub fn expect(case: impl FnOnce(&mut Log<'_>)) -> Vec<Expected> {
        let mut native = Native::default();
        case(&mut Log { words: [].iter(), native: Some(&mut native) });
        native.list
    }

    /// A value's `Hash` spells out all of it, enums and collections included.
    #[inline(never)]
    pub fn same<T: Hash + ?Sized>(&mut self, label: &'static str, value: &T) {
        self.describe(label, 0, Kind::Bits);
        value.hash(self);
    }

    #[inline(never)]
    pub fn floats<T: Floats>(&mut self, label: &'static str, ulps: u64, value: T) {
        self.describe(label, ulps, if T::IS_DOUBLE { Kind::F64 } else { Kind::F32 });
        value.write(self);
    }

    fn describe(&mut self, label: &'static str, ulps: u64, kind: Kind) {
        if let Some(native) = self.native() {
            native.next = Expected { label, bits: 0, ulps, kind };
        }
    }

    /// Asking for the target leaves the list's code out of device code.
    fn native(&mut self) -> Option<&mut Native> {
        self.native.as_deref_mut().filter(|_| Target::current() == Target::Host)
    }
}

macro_rules! widen {
    ($($method:ident $ty:ty),*) => {$(
        fn $method(&mut self, value: $ty) {
            self.write_u64(value as u64);
        }
    )*};
}

impl Hasher for Log<'_> {
    #[inline(never)]
    fn write_u64(&mut self, bits: u64) {
        if let Some(native) = self.native() {
            native.list.push(Expected { bits, ..native.next });
        } else if let Some(word) = self.words.next() {
            word.set(bits);
        }
    }

    widen!(write_u8 u8, write_u16 u16, write_u32 u32, write_usize usize);

    fn write_u128(&mut self, value: u128) {
        self.write_u64(value as u64);
        self.write_u64((value >> 64) as u64);
    }

    #[inline(never)]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            self.write_u64(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    fn finish(&self) -> u64 {
        unreachable!("a log is read as a list")
    }
}

/// A float, or an array of them.
pub trait Floats {
    const IS_DOUBLE: bool;
    fn write(self, log: &mut Log<'_>);
}

impl Floats for f32 {
    const IS_DOUBLE: bool = false;
    fn write(self, log: &mut Log<'_>) {
        log.write_u32(self.to_bits());
    }
}

impl Floats for f64 {
    const IS_DOUBLE: bool = true;
    fn write(self, log: &mut Log<'_>) {
        log.write_u64(self.to_bits());
    }
}

impl<T: Floats, const N: usize> Floats for [T; N] {
    const IS_DOUBLE: bool = T::IS_DOUBLE;
    fn write(self, log: &mut Log<'_>) {
        self.into_iter().for_each(|value| value.write(log));
    }
}

#[test]
fn only_a_nan_matches_a_nan_and_zeros_keep_their_signs() {
    let distance =
        |a: f32, b: f32| Log::expect(|log| log.floats("", 0, a))[0].distance(b.to_bits().into());
    assert_eq!((distance(f32::NAN, -f32::NAN), distance(1.0, 1f32.next_down())), (0, 1));
    assert!(distance(0.0, -0.0) > 1 << 30 && distance(f32::INFINITY, f32::NAN) > 1 << 30);
}
