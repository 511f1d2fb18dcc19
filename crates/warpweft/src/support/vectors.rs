//! The form of the stand-ins for a processor's intrinsics.
//!
//! A stand-in computes one element of the result, and the compiler calls it for each, so one definition serves every
//! width. The optimiser then sees constant indices, and keeps the operands in registers.

use std::ops::Index;

/// Defines stand-ins that share a body. Each name is followed by the type of its result's elements,
/// which the body knows as `T`, and perhaps by a second type, `U`.
///
/// The body takes the element's index and then LLVM's operands: `[type]` for a vector, or a scalar's
/// type. It may ignore the last operands, and one that the intrinsic lacks is zero.
macro_rules! stand_ins {
    ($($(#[$doc:meta])* $($name:ident($($ty:ty),+))+
        |$index:pat_param $(, $operand:ident: $kind:tt)*| $body:expr;)*) => {$(
        stand_ins!(@each [$($name($($ty),+))+] ($index $(, $operand: $kind)*) $body);
    )*};
    (@each [$($name:ident $types:tt)+] $params:tt $body:expr) => {
        $(stand_ins!(@one $name $types $params $body);)+
    };
    (@one $name:ident($t:ty $(, $u:ty)?) ($index:pat_param $(, $operand:ident: $kind:tt)*) $body:expr) => {
        #[inline(never)]
        #[allow(clippy::unnecessary_cast, clippy::unused_unit, reason = "the body serves several types")]
        pub unsafe fn $name($index: usize $(, $operand: &[u8])*) -> $t {
            #[allow(dead_code)]
            type T = $t;
            $(type U = $u;)?
            // SAFETY: the compiler passes each operand in an aligned slot, as the type that the
            // intrinsic has, and extends a scalar to eight bytes.
            $(let $operand = unsafe { stand_ins!(@read $operand $kind) };)*
            $body
        }
    };
    (@read $bytes:ident [$element:ty]) => { $crate::support::vectors::Vector::<$element>::new($bytes) };
    (@read $bytes:ident $scalar:ty) => { *$bytes.as_ptr().cast::<$scalar>() };
}

/// Folds a value over `0..count`. Unlike an iterator, this instantiates nothing.
macro_rules! fold {
    ($value:ident = $start:expr, for $index:ident in $count:expr => $next:expr) => {{
        let (mut $value, mut $index) = ($start, 0usize);
        while $index < $count {
            $value = $next;
            $index += 1;
        }
        $value
    }};
}

/// Narrows a `U` to the nearest `T`.
macro_rules! saturate {
    ($wide:expr) => {
        Ord::min(Ord::max($wide, T::MIN as U), T::MAX as U) as T
    };
}

/// A vector operand. An index wraps around its length, as those of x86's permutations do.
#[derive(Clone, Copy)]
pub(super) struct Vector<T> {
    start: *const T,
    pub len: usize,
}

impl<T> Vector<T> {
    /// # Safety
    ///
    /// `bytes` are aligned, outlive the result, and hold a power of two of `T`s.
    #[inline(always)]
    pub unsafe fn new(bytes: &[u8]) -> Self {
        Vector { start: bytes.as_ptr().cast(), len: bytes.len() / size_of::<T>() }
    }
}

impl<T> Index<usize> for Vector<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        // SAFETY: the index is less than the length, for which the caller of `new` vouched.
        unsafe { &*self.start.wrapping_add(index & self.len.wrapping_sub(1)) }
    }
}
