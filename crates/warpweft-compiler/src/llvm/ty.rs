//! Types.

use std::fmt;

use super::{Context, c, fill, handle};

handle!(
    /// An LLVM type. Equal types have equal handles.
    Type
);

/// One of NVPTX's address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AddressSpace(pub(super) u32);

impl AddressSpace {
    pub(crate) const GENERIC: Self = Self(0);
    pub(crate) const GLOBAL: Self = Self(1);
    pub(crate) const SHARED: Self = Self(3);
    pub(crate) const CONSTANT: Self = Self(4);
    pub(crate) const LOCAL: Self = Self(5);
}

// `LLVMTypeKind`.
const VOID: i32 = 0;
const HALF: i32 = 1;
const FLOAT: i32 = 2;
const DOUBLE: i32 = 3;
const QUAD: i32 = 5;
const INTEGER: i32 = 8;
const STRUCT: i32 = 10;
const ARRAY: i32 = 11;
const POINTER: i32 = 12;
const VECTOR: i32 = 13;
const BFLOAT: i32 = 18;

impl Context {
    pub(crate) fn void(self) -> Type {
        c!(LLVMVoidTypeInContext(self))
    }

    pub(crate) fn int(self, bits: u32) -> Type {
        c!(LLVMIntTypeInContext(self, bits))
    }

    pub(crate) fn f32(self) -> Type {
        c!(LLVMFloatTypeInContext(self))
    }

    pub(crate) fn f64(self) -> Type {
        c!(LLVMDoubleTypeInContext(self))
    }

    /// A generic pointer.
    pub(crate) fn pointer(self) -> Type {
        self.pointer_in(AddressSpace::GENERIC)
    }

    pub(crate) fn pointer_in(self, space: AddressSpace) -> Type {
        c!(LLVMPointerTypeInContext(self, space.0))
    }

    /// `[len x i8]`.
    pub(crate) fn bytes(self, len: u64) -> Type {
        c!(LLVMArrayType2(self.int(8), len))
    }

    pub(crate) fn structure(self, fields: &[Type]) -> Type {
        c!(LLVMStructTypeInContext(self, fields.as_ptr(), fields.len() as _, 0))
    }
}

impl Type {
    fn kind(self) -> i32 {
        c!(LLVMGetTypeKind(self))
    }

    pub(crate) fn context(self) -> Context {
        c!(LLVMGetTypeContext(self))
    }

    pub(crate) fn is_void(self) -> bool {
        self.kind() == VOID
    }

    pub(crate) fn is_pointer(self) -> bool {
        self.kind() == POINTER
    }

    pub(crate) fn is_struct(self) -> bool {
        self.kind() == STRUCT
    }

    pub(crate) fn is_array(self) -> bool {
        self.kind() == ARRAY
    }

    pub(crate) fn is_vector(self) -> bool {
        self.kind() == VECTOR
    }

    pub(crate) fn is_bfloat(self) -> bool {
        self.kind() == BFLOAT
    }

    /// The width of an integer type.
    pub(crate) fn int_bits(self) -> Option<u32> {
        (self.kind() == INTEGER).then(|| c!(LLVMGetIntTypeWidth(self)))
    }

    /// The width of `float` or `double`.
    pub(crate) fn float_bits(self) -> Option<u32> {
        match self.kind() {
            FLOAT => Some(32),
            DOUBLE => Some(64),
            _ => None,
        }
    }

    /// The width of any kind of float that device code can hold.
    pub(crate) fn float_width(self) -> Option<u32> {
        match self.kind() {
            HALF | BFLOAT => Some(16),
            QUAD => Some(128),
            _ => self.float_bits(),
        }
    }

    /// A vector with lanes of this type.
    pub(crate) fn vector(self, len: u32) -> Type {
        c!(LLVMVectorType(self, len))
    }

    /// The width of an integer, a float or a vector of them.
    pub(crate) fn bits(self) -> Option<u32> {
        match self.kind() {
            VECTOR => Some(self.element(0).bits()? * self.len() as u32),
            _ => self.int_bits().or(self.float_bits()),
        }
    }

    /// The address space of a pointer type.
    pub(crate) fn address_space(self) -> AddressSpace {
        AddressSpace(c!(LLVMGetPointerAddressSpace(self)))
    }

    /// How many fields or elements it has; zero for a scalar.
    pub(crate) fn len(self) -> u64 {
        match self.kind() {
            STRUCT => c!(LLVMCountStructElementTypes(self)).into(),
            ARRAY => c!(LLVMGetArrayLength2(self)),
            VECTOR => c!(LLVMGetVectorSize(self)).into(),
            _ => 0,
        }
    }

    /// The type of a field or element of a struct, array or vector type.
    pub(crate) fn element(self, index: u64) -> Type {
        match self.kind() {
            STRUCT => c!(LLVMStructGetTypeAtIndex(self, index as _)),
            _ => c!(LLVMGetElementType(self)),
        }
    }

    /// The type of a function that returns this type.
    pub(crate) fn function(self, params: &[Type]) -> Type {
        c!(LLVMFunctionType(self, params.as_ptr(), params.len() as _, 0))
    }

    /// Returns a function type's return type.
    pub(crate) fn result(self) -> Type {
        c!(LLVMGetReturnType(self))
    }

    /// Returns a function type's parameter types.
    pub(crate) fn params(self) -> Vec<Type> {
        let params = fill(c!(LLVMCountParamTypes(self)), |out| c!(LLVMGetParamTypes(self, out)));
        params.into_iter().flatten().collect()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&c!(LLVMPrintTypeToString(*self)).text())
    }
}
