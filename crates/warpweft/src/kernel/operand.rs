//! The operands of `ptx!`: the types that fit a register, and the records and slots that carry them.

use std::mem::MaybeUninit;

use warpweft_image::record::{OperandRecord, Register, Role, Text};

/// A type that fits one of PTX's registers.
///
/// # Safety
///
/// The type has the register's size, and is valid for any value that the register can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit a PTX register",
    note = "an operand is a `bool`, an integer of 16 to 64 bits, an `f32`, an `f64` or a thin raw pointer"
)]
pub unsafe trait Operand: Copy {
    /// The kind of register.
    const REGISTER: Register;
}

macro_rules! operands {
    ($($register:ident: $($type:ty),*;)*) => {$($(
        // SAFETY: the table pairs each type with its own kind of register.
        unsafe impl Operand for $type {
            const REGISTER: Register = Register::$register;
        }
    )*)*};
}

operands! {
    Pred: bool;
    B16: u16, i16;
    B32: u32, i32;
    B64: u64, i64, usize, isize;
    F32: f32;
    F64: f64;
}

// SAFETY: a thin pointer is a generic address.
unsafe impl<T> Operand for *const T {
    const REGISTER: Register = Register::Pointer;
}

// SAFETY: as above.
unsafe impl<T> Operand for *mut T {
    const REGISTER: Register = Register::Pointer;
}

/// Holds one operand's value in its first bytes.
#[repr(transparent)]
pub struct Slot(MaybeUninit<u64>);

impl Slot {
    /// The slot of an operand that has no input.
    pub const EMPTY: Slot = Slot(MaybeUninit::uninit());

    /// The slot of an input.
    #[inline(always)]
    pub fn new<T: Operand>(value: T) -> Self {
        let mut slot = Slot::EMPTY;
        // SAFETY: no register is larger or more aligned than a slot.
        unsafe { slot.0.as_mut_ptr().cast::<T>().write(value) };
        slot
    }

    /// The value of an output.
    ///
    /// # Safety
    ///
    /// A `T` has been written to the slot.
    #[inline(always)]
    pub unsafe fn get<T: Operand>(&self) -> T {
        // SAFETY: the caller's contract.
        unsafe { self.0.as_ptr().cast::<T>().read() }
    }
}

/// Describes an `in`, `out` or `inout` operand.
pub const fn register<T: Operand>(name: &'static str, role: Role) -> OperandRecord {
    OperandRecord {
        name: Text::new(name),
        role,
        register: T::REGISTER,
        value: 0,
        text: Text::new(""),
    }
}

/// An array whose elements each fit a register.
pub trait Vector {
    /// The type of the elements.
    type Element: Operand;
    /// The number of elements.
    const LEN: usize;
}

impl<T: Operand, const N: usize> Vector for [T; N] {
    type Element = T;
    const LEN: usize = N;
}

/// Describes an `in`, `out` or `inout` operand that is an array.
pub const fn registers<V: Vector>(name: &'static str, role: Role) -> OperandRecord {
    assert!(V::LEN > 0, "an array of registers cannot be empty");
    OperandRecord { value: V::LEN as i64, ..register::<V::Element>(name, role) }
}

/// Describes a `const` operand.
pub const fn constant(name: &'static str, value: i64) -> OperandRecord {
    OperandRecord { value, ..register::<i64>(name, Role::Const) }
}

/// Describes a `text` operand.
pub const fn text(name: &'static str, text: &'static str) -> OperandRecord {
    OperandRecord { text: Text::new(text), ..register::<i64>(name, Role::Text) }
}
