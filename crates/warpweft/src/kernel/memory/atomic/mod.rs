//! Atomics with a scope, on integers and floats.
//!
//! `core`'s atomics work in kernels too, and have the device's scope. These are views of a
//! [`DeviceCell`], and name the threads among which they are atomic.
//!
//! ```
//! # use warpweft::{atomic::DeviceScope, prelude::*};
//! #[kernel]
//! fn sum(values: &[f32], total: &DeviceCell<f32>) {
//!     for i in grid::indices(values.len()) {
//!         total.atomic(DeviceScope).accumulate(values[i]);
//!     }
//! }
//! ```

mod number;
mod scope;

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use bytemuck::cast;

use self::number::Word;
pub use self::number::{Integer, Number};
use self::scope::fence_as;
pub use self::scope::{BlockScope, ClusterScope, DeviceScope, Scope, SystemScope, fence};
use crate::abi::{Bytes, Operation};
use crate::kernel::check::note;
use crate::kernel::emulate::yield_on_cpu;
use crate::kernel::intrinsics;
use crate::{DeviceCell, ptx};

/// A cell whose operations are atomic within the scope `S`, from [`DeviceCell::atomic`].
///
/// The methods are those of `core`'s atomics, and take the same orderings. A compare-and-exchange
/// compares bits. On the CPU device, an operation that changes nothing lets other threads run, so a loop
/// that waits needs no hint.
#[derive(Clone, Copy)]
pub struct Atomic<'a, T, S>(&'a DeviceCell<T>, PhantomData<S>);

impl<T: Number> DeviceCell<T> {
    /// The same memory, as an atomic within `scope`.
    #[inline(always)]
    pub fn atomic<S: Scope>(&self, _scope: S) -> Atomic<'_, T, S> {
        Atomic(self, PhantomData)
    }
}

/// Runs the PTX instruction for an ordering. An address on the thread's own stack uses `$cpu` even on a
/// GPU, since atomic instructions are undefined there.
macro_rules! ordered {
    (
        $self:ident, $ordering:ident: $($pattern:pat => $semantics:literal),+; $operation:ident
        $instruction:literal $text:literal $operands:tt, $arch:expr, $cpu:expr
    ) => {
        if intrinsics::target() <= 1 || intrinsics::is_local($self.0.as_ptr().cast()) {
            note!(Atomic {
                bytes: Bytes::of($self.0, 1),
                operation: Operation::$operation,
                span: S::SPAN,
                ordering: $ordering,
            });
            $cpu;
            if const { matches!(Operation::$operation, Operation::Load | Operation::Exchange) } {
                note!(Loaded($ordering));
            }
        } else {
            if $ordering == SeqCst {
                fence_as::<S, true>();
            }
            match $ordering {
                $($pattern => ordered!(@ $self, $instruction $semantics $text $operands, $arch),)+
            }
        }
    };
    (@ $self:ident, $instruction:literal $semantics:literal $text:literal ($($operands:tt)*), $arch:expr) => {
        // SAFETY: the address is that of an aligned cell, in global or shared memory.
        unsafe {
            ptx!(
                concat!($instruction, ".", $semantics, ".{scope}.", $text),
                $($operands)*, scope = text S::NAME, cell = in(*mut T) $self.0.as_ptr(),
                options(nowait), arch = if S::ARCH.is_empty() { $arch } else { S::ARCH }, cpu = {
                    // SAFETY: the test above leads here only on a GPU.
                    std::hint::unreachable_unchecked()
                },
            )
        }
    };
}

macro_rules! read_modify_write {
    ($self:ident, $ordering:ident; $($rest:tt)*) => {
        ordered!(
            $self, $ordering: Relaxed => "relaxed", Acquire => "acquire", Release => "release", _ => "acq_rel";
            Exchange "atom" $($rest)*
        )
    };
}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: $text:ident, $combine:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[cfg_attr(debug_assertions, track_caller)]
        pub fn $name(self, value: T, ordering: Ordering) -> T {
            let combine: fn(T, T) -> T = $combine;
            if const { T::$text.is_empty() } {
                return self.update(ordering, |old| combine(old, value));
            } else if const { matches!(stringify!($text).as_bytes(), b"ADD") } && self.may_flush(value) {
                return self.add_tiny(value, ordering);
            }
            let old: T::Word;
            read_modify_write!(
                self, ordering;
                "{op} {old}, [{cell}], {value};"
                (op = text T::$text, old = out(T::Word) old, value = in(T::Word) cast(value)),
                T::ARCH, old = self.emulate(|old| cast(combine(cast(old), value)))
            );
            cast(old)
        }
    )*};
}

impl<T: Number, S: Scope> Atomic<'_, T, S> {
    /// Applies `change` without the GPU's instructions, and returns the old bits.
    #[inline(always)]
    fn emulate(self, change: impl Fn(T::Word) -> T::Word) -> T::Word {
        let word = self.0.as_ptr().cast::<T::Word>();
        // SAFETY: it is an aligned cell. On a GPU, it is one that only this thread can reach.
        unsafe {
            if intrinsics::target() > 1 {
                return word.replace(change(word.read()));
            }
            let old = T::Word::update(word, &change);
            if change(old) == old {
                yield_on_cpu();
            }
            old
        }
    }

    /// Reads the value.
    ///
    /// # Panics
    ///
    /// If the ordering is `Release` or `AcqRel`.
    #[inline(always)]
    #[track_caller]
    pub fn load(self, ordering: Ordering) -> T {
        assert!(!matches!(ordering, Release | AcqRel), "there is no such thing as a release load");
        let bits: T::Word;
        ordered!(
            self, ordering: Relaxed => "relaxed", _ => "acquire";
            Load "ld" "b{size} {bits}, [{cell}];" (size = const 8 * size_of::<T>(), bits = out(T::Word) bits),
            "", bits = self.emulate(|same| same)
        );
        cast(bits)
    }

    /// Writes the value.
    ///
    /// # Panics
    ///
    /// If the ordering is `Acquire` or `AcqRel`.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, value: T, ordering: Ordering) {
        assert!(
            !matches!(ordering, Acquire | AcqRel),
            "there is no such thing as an acquire store"
        );
        ordered!(
            self, ordering: Relaxed => "relaxed", _ => "release";
            Store "st" "b{size} [{cell}], {bits};" (size = const 8 * size_of::<T>(), bits = in(T::Word) cast(value)),
            "", _ = self.emulate(|_| cast(value))
        );
    }

    /// Writes `new` if the cell has the bits of `current`. Either way, it returns the old value.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn compare_exchange(
        self,
        current: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        let ordering = match (success, failure) {
            (_, SeqCst) => SeqCst,
            (Relaxed, Acquire) => Acquire,
            (Release, Acquire) => AcqRel,
            _ => success,
        };
        let (expected, wanted): (T::Word, T::Word) = (cast(current), cast(new));
        let old: T::Word;
        read_modify_write!(
            self, ordering;
            "cas.b{size} {old}, [{cell}], {current}, {new};"
            (
                size = const 8 * size_of::<T>(), old = out(T::Word) old,
                current = in(T::Word) expected, new = in(T::Word) wanted
            ),
            "", old = self.emulate(|old| if old == expected { wanted } else { old })
        );
        if old == expected { Ok(cast(old)) } else { Err(cast(old)) }
    }

    /// Replaces the value with the result of `change`, and returns the old one. `change` is called again
    /// whenever another thread has changed the value meanwhile.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn update(self, ordering: Ordering, mut change: impl FnMut(T) -> T) -> T {
        let mut old = self.0.guess();
        while let Err(found) = self.compare_exchange(old, change(old), ordering, Relaxed) {
            old = found;
        }
        old
    }

    /// A relaxed [`fetch_add`](Self::fetch_add) that returns nothing, and so need not wait: `red`.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn accumulate(self, value: T) {
        if const { T::ADD.is_empty() } {
            self.fetch_add(value, Relaxed);
            return;
        } else if self.may_flush(value) {
            self.add_tiny(value, Relaxed);
            return;
        }
        let ordering = Relaxed;
        ordered!(
            self, ordering: _ => "relaxed";
            Accumulate "red" "{op} [{cell}], {value};" (op = text T::ADD, value = in(T::Word) cast(value)),
            T::ARCH, _ = self.emulate(|old| cast(T::plus(cast(old), value)))
        );
    }

    /// Whether the GPU's instruction could flush a subnormal to zero when it adds this value. In shared
    /// memory it never does.
    #[inline(always)]
    fn may_flush(self, value: T) -> bool {
        let is_shared =
            || intrinsics::target() > 1 && intrinsics::is_shared(self.0.as_ptr().cast());
        value.may_flush() && !is_shared()
    }

    /// Adds a value that the GPU's instruction could flush to zero. Such a value almost never changes
    /// the sum, and then nothing is written.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn add_tiny(self, value: T, ordering: Ordering) -> T {
        std::hint::cold_path();
        let old = self.load(Relaxed);
        match ordering == Relaxed && cast::<T, T::Word>(old.plus(value)) == cast(old) {
            true => old,
            false => self.update(ordering, |old| old.plus(value)),
        }
    }

    /// Subtracts as [`fetch_add`](Self::fetch_add) adds.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn fetch_sub(self, value: T, ordering: Ordering) -> T {
        self.fetch_add(value.negated(), ordering)
    }

    operations! {
        /// Writes the value, and returns the old one.
        swap: SWAP, |_, new| new;
        /// Adds, and returns the old value. Integers wrap. For `bf16` it needs `sm_90`.
        fetch_add: ADD, T::plus;
        /// Keeps the lesser value, and returns the old one. If one is a NaN, the other is kept.
        fetch_min: MIN, |old, new| if new < old || old.partial_cmp(&old).is_none() { new } else { old };
        /// Keeps the greater value, and returns the old one. If one is a NaN, the other is kept.
        fetch_max: MAX, |old, new| if new > old || old.partial_cmp(&old).is_none() { new } else { old };
    }
}

impl<T: Integer, S: Scope> Atomic<'_, T, S> {
    operations! {
        /// A bitwise and, which returns the old value.
        fetch_and: AND, |a, b| a & b;
        /// A bitwise or, which returns the old value.
        fetch_or: OR, |a, b| a | b;
        /// A bitwise exclusive or, which returns the old value.
        fetch_xor: XOR, |a, b| a ^ b;
    }
}

impl<T: Number + std::fmt::Debug, S: Scope> std::fmt::Debug for Atomic<'_, T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Atomic").field(&self.load(Relaxed)).finish()
    }
}
