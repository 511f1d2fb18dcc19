//! Comparisons, and integer arithmetic that is never undefined.

use super::{Builder, Opcode, Place, Value, c};

/// The predicate of an `icmp`: `LLVMIntPredicate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate(u32);

impl Predicate {
    pub(crate) const EQUAL: Self = Self(32);
    pub(crate) const UNEQUAL: Self = Self(33);
    pub(crate) const ABOVE: Self = Self(34);
    pub(crate) const AT_LEAST: Self = Self(35);
    pub(crate) const BELOW: Self = Self(36);
    pub(crate) const AT_MOST: Self = Self(37);
    /// The distance from an unsigned predicate's number to its signed form's.
    const SIGNED: u32 = 4;

    /// Returns the predicate's unsigned form, and whether the predicate is signed.
    pub(crate) fn unsigned(self) -> (Self, bool) {
        if self.0 > Self::AT_MOST.0 { (Self(self.0 - Self::SIGNED), true) } else { (self, false) }
    }

    pub(crate) fn is_equality(self) -> bool {
        matches!(self, Self::EQUAL | Self::UNEQUAL)
    }

    /// The signed form of an unsigned order.
    pub(crate) fn signed(self) -> Self {
        Self(self.0 + Self::SIGNED)
    }

    /// Whether this unsigned predicate holds for operands that are ordered as `order`.
    pub(crate) fn accepts(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::EQUAL => order.is_eq(),
            Self::UNEQUAL => order.is_ne(),
            Self::ABOVE => order.is_gt(),
            Self::AT_LEAST => order.is_ge(),
            Self::BELOW => order.is_lt(),
            _ => order.is_le(),
        }
    }

    /// Returns the predicate's logical negation.
    pub(crate) fn inverse(self) -> Self {
        self.map([
            Self::UNEQUAL,
            Self::EQUAL,
            Self::AT_MOST,
            Self::BELOW,
            Self::AT_LEAST,
            Self::ABOVE,
        ])
    }

    /// The predicate that gives the same result when the operands are swapped.
    pub(crate) fn swapped(self) -> Self {
        self.map([
            Self::EQUAL,
            Self::UNEQUAL,
            Self::BELOW,
            Self::AT_MOST,
            Self::ABOVE,
            Self::AT_LEAST,
        ])
    }

    fn map(self, unsigned: [Self; 6]) -> Self {
        let (plain, signed) = self.unsigned();
        Self(unsigned[(plain.0 - Self::EQUAL.0) as usize].0 + if signed { Self::SIGNED } else { 0 })
    }
}

impl Value {
    /// The predicate, if this is an `icmp`.
    pub(crate) fn predicate(self) -> Option<Predicate> {
        self.is(Opcode::ICMP).then(|| Predicate(c!(LLVMGetICmpPredicate(self))))
    }

    /// The value of a constant float, rounded if need be.
    pub(crate) fn as_float(self) -> Option<f64> {
        let mut is_rounded = 0;
        c!(LLVMIsAConstantFP(self))
            .map(|constant| c!(LLVMConstRealGetDouble(constant, &raw mut is_rounded)))
    }

    /// Whether this is an `add`, or an `or` of values with no bit in common.
    pub(crate) fn is_sum(self) -> bool {
        self.is(Opcode::ADD) || self.is(Opcode::OR) && c!(LLVMGetIsDisjoint(self)) != 0
    }

    /// Whether an `add`, `sub`, `mul` or `shl` is marked `nsw`.
    pub(crate) fn has_no_signed_wrap(self) -> bool {
        self.is_instruction() && c!(LLVMGetNSW(self)) != 0
    }

    /// Whether an `add`, `sub`, `mul` or `shl` is marked `nuw`.
    pub(crate) fn has_no_unsigned_wrap(self) -> bool {
        self.is_instruction() && c!(LLVMGetNUW(self)) != 0
    }

    pub(crate) fn mark_no_signed_wrap(self) {
        c!(LLVMSetNSW(self, 1));
    }

    pub(crate) fn mark_no_unsigned_wrap(self) {
        c!(LLVMSetNUW(self, 1));
    }

    /// Removes the poison-generating flags, such as `nuw`, from arithmetic, a `zext`, a `getelementptr` or an
    /// `icmp`. A call loses its `noundef` and `range` attributes.
    pub(crate) fn drop_flags(self) {
        match self.opcode().filter(|_| self.is_instruction()) {
            Some(Opcode::ADD | Opcode::SUB | Opcode::MUL | Opcode::SHL) => {
                c!(LLVMSetNSW(self, 0));
                c!(LLVMSetNUW(self, 0));
            }
            Some(Opcode::ZEXT) => c!(LLVMSetNNeg(self, 0)),
            Some(Opcode::CALL) => {
                for place in (0..self.arguments().len()).map(Place::Param).chain([Place::Result]) {
                    ["noundef", "range"].into_iter().for_each(|name| self.detach(place, name));
                }
            }
            Some(Opcode::GEP) => c!(LLVMGEPSetNoWrapFlags(self, 0)),
            Some(Opcode::ICMP) => c!(LLVMSetICmpSameSign(self, 0)),
            _ => {}
        }
    }

    /// Whether a `zext` is marked `nneg`, and so is a `sext` too.
    pub(crate) fn is_non_negative_zext(self) -> bool {
        c!(LLVMGetNNeg(self)) != 0
    }

    /// Whether a `getelementptr` is marked `nuw`, so that no index is negative.
    pub(crate) fn only_steps_forward(self) -> bool {
        const NO_UNSIGNED_WRAP: u32 = 1 << 2;
        self.gep_flags() & NO_UNSIGNED_WRAP != 0
    }

    /// Whether a `getelementptr` stays within its object, so that its offset does not wrap.
    pub(crate) fn is_in_bounds(self) -> bool {
        self.gep_flags() & 1 != 0
    }

    pub(crate) fn mark_in_bounds(self) {
        const IN_BOUNDS_WITHOUT_SIGNED_WRAP: u32 = 0b11;
        c!(LLVMGEPSetNoWrapFlags(self, IN_BOUNDS_WITHOUT_SIGNED_WRAP));
    }

    /// The flags of a `getelementptr`, such as `inbounds`.
    pub(crate) fn gep_flags(self) -> u32 {
        c!(LLVMGEPGetNoWrapFlags(self))
    }
}

impl Builder {
    /// `left <= right` for floats, which is false if either is a NaN.
    pub(crate) fn float_at_most(&self, left: Value, right: Value) -> Value {
        const ORDERED_AT_MOST: u32 = 5;
        c!(LLVMBuildFCmp(self.raw, ORDERED_AT_MOST, left, right, c"".as_ptr()))
    }

    pub(crate) fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        c!(LLVMBuildICmp(self.raw, predicate.0, left, right, c"".as_ptr()))
    }

    pub(crate) fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        c!(LLVMBuildSelect(self.raw, condition, then, otherwise, c"".as_ptr()))
    }

    /// The value, or any fixed one if it is poison.
    pub(crate) fn freeze(&self, value: Value) -> Value {
        if value.as_int().is_some() {
            value
        } else {
            c!(LLVMBuildFreeze(self.raw, value, c"".as_ptr()))
        }
    }

    /// `first && second`, where `second` may be poison if `first` is false.
    pub(crate) fn and_then(&self, first: Value, second: Value) -> Value {
        self.select(first, second, first.ty().zero())
    }

    pub(crate) fn not(&self, value: Value) -> Value {
        self.binary(Opcode::XOR, value, value.ty().all_ones())
    }

    pub(crate) fn add(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::ADD, left, right)
    }

    pub(crate) fn sub(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::SUB, left, right)
    }

    pub(crate) fn mul(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::MUL, left, right)
    }

    pub(crate) fn negate(&self, value: Value) -> Value {
        self.sub(value.ty().zero(), value)
    }

    pub(crate) fn negate_float(&self, value: Value) -> Value {
        c!(LLVMBuildFNeg(self.raw, value, c"".as_ptr()))
    }

    /// An unsigned quotient, where a divisor of zero counts as one.
    pub(crate) fn div(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::UDIV, left, self.max(right, right.ty().constant(1)))
    }

    pub(crate) fn min(&self, left: Value, right: Value) -> Value {
        self.select(self.compare(Predicate::BELOW, left, right), left, right)
    }

    pub(crate) fn max(&self, left: Value, right: Value) -> Value {
        self.select(self.compare(Predicate::BELOW, left, right), right, left)
    }

    pub(crate) fn saturating_add(&self, left: Value, right: Value) -> Value {
        let sum = self.add(left, right);
        self.select(self.compare(Predicate::BELOW, sum, left), sum.ty().all_ones(), sum)
    }

    pub(crate) fn saturating_sub(&self, left: Value, right: Value) -> Value {
        self.sub(left, self.min(left, right))
    }

    /// An unsigned product, or all ones if it overflows. A 64-bit product saturates as soon as a factor
    /// exceeds 32 bits, unless the other is a constant, because that test is far cheaper than a wider
    /// product.
    pub(crate) fn saturating_mul(&self, left: Value, right: Value) -> Value {
        let (ty, most) = (left.ty(), left.ty().all_ones());
        if ty.int_bits() <= Some(32) && right.as_int().is_none() {
            let [left, right, most] =
                [left, right, most].map(|value| self.resize(value, ty.context().int(64)));
            return self.resize(self.min(self.mul(left, right), most), ty);
        }
        let fits = if right.as_int().is_some() {
            self.compare(Predicate::AT_MOST, left, self.div(most, right))
        } else {
            let half = self.binary(
                Opcode::LSHR,
                most,
                ty.constant(ty.int_bits().unwrap_or(0).div_ceil(2).into()),
            );
            self.compare(Predicate::AT_MOST, self.binary(Opcode::OR, left, right), half)
        };
        self.select(fits, self.mul(left, right), most)
    }

    /// Flips the sign bit, so that unsigned comparisons order values as signed ones do.
    pub(crate) fn flip_sign(&self, value: Value) -> Value {
        let ty = value.ty();
        self.binary(
            Opcode::XOR,
            value,
            self.not(self.binary(Opcode::LSHR, ty.all_ones(), ty.constant(1))),
        )
    }

    /// Converts a pointer to its address, and returns an integer unchanged.
    pub(crate) fn number(&self, value: Value) -> Value {
        if value.ty().is_pointer() {
            self.cast(Opcode::PTR_TO_INT, value, value.ty().context().int(64))
        } else {
            value
        }
    }

    /// Whether an address is a multiple of `align`.
    pub(crate) fn is_aligned(&self, address: Value, align: u64) -> Value {
        let address = self.number(address);
        let low_bits = self.binary(Opcode::AND, address, address.ty().constant(align - 1));
        self.compare(Predicate::EQUAL, low_bits, address.ty().zero())
    }
}
