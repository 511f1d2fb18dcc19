//! Attributes of functions and calls.

use super::{Context, Type, Value, c, copy_text, fill, handle};

handle!(
    /// An attribute, with its value.
    Attribute
);

/// The part of a function or call that an attribute applies to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Function,
    Result,
    Param(usize),
}

impl Place {
    pub(super) fn index(self) -> u32 {
        match self {
            Place::Function => u32::MAX,
            Place::Result => 0,
            Place::Param(index) => index as u32 + 1,
        }
    }
}

/// How a function treats `f32` subnormals, where that is not as IEEE 754 says: `LLVMDenormalModeKind`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subnormals {
    /// Subnormals count as a zero of the same sign.
    Flushed = 1,
    /// The function treats subnormals as its caller does.
    Inherited = 3,
}

/// LLVM's number for one of its own attributes, or zero for a string attribute.
pub(super) fn kind(name: &str) -> u32 {
    c!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

impl Context {
    /// One of LLVM's own attributes, such as `align`. Those without a value take zero.
    pub(crate) fn attribute(self, name: &str, value: u64) -> Attribute {
        assert_ne!(kind(name), 0, "LLVM has no attribute `{name}`");
        c!(LLVMCreateEnumAttribute(self, kind(name), value))
    }

    /// The function attribute for a treatment of subnormals. It is a string before LLVM 23, which ignores
    /// that string.
    pub(crate) fn subnormals(self, mode: Subnormals) -> Attribute {
        const IEEE: u32 = 0;
        if kind("denormal_fpenv") != 0 {
            return c!(LLVMCreateDenormalFPEnvAttribute(self, IEEE, IEEE, mode as _, mode as _));
        }
        let value = match mode {
            Subnormals::Flushed => "preserve-sign,preserve-sign",
            Subnormals::Inherited => "dynamic,dynamic",
        };
        self.text_attribute("denormal-fp-math-f32", value)
    }

    /// A string attribute.
    pub(crate) fn text_attribute(self, key: &str, value: &str) -> Attribute {
        let (key_start, value_start) = (key.as_ptr().cast(), value.as_ptr().cast());
        c!(LLVMCreateStringAttribute(
            self,
            key_start,
            key.len() as _,
            value_start,
            value.len() as _
        ))
    }
}

impl Type {
    /// `byval` of this type.
    pub(crate) fn by_value(self) -> Attribute {
        c!(LLVMCreateTypeAttribute(self.context(), kind("byval"), self))
    }
}

impl Value {
    /// Adds an attribute to a function or call.
    pub(crate) fn attach(self, place: Place, attribute: Attribute) {
        if self.is_function() {
            c!(LLVMAddAttributeAtIndex(self, place.index(), attribute));
        } else {
            c!(LLVMAddCallSiteAttribute(self, place.index(), attribute));
        }
    }

    /// Adds a function attribute that has no value, such as `nounwind`, to a function or call.
    pub(crate) fn mark(self, name: &str) {
        self.attach(Place::Function, self.ty().context().attribute(name, 0));
    }

    /// Adds a string attribute to a function.
    pub(crate) fn mark_with(self, key: &str, value: &str) {
        self.attach(Place::Function, self.ty().context().text_attribute(key, value));
    }

    /// Whether a function's parameter has a string attribute.
    pub(crate) fn param_is_marked(self, index: usize, key: &str) -> bool {
        let (index, len) = (Place::Param(index).index(), key.len() as _);
        c!(LLVMGetStringAttributeAtIndex(self, index, key.as_ptr().cast(), len)).is_some()
    }

    /// Removes a function attribute from a function, or one of LLVM's own from a call.
    pub(crate) fn unmark(self, name: &str) {
        let index = Place::Function.index();
        match kind(name) {
            0 => c!(LLVMRemoveStringAttributeAtIndex(
                self,
                index,
                name.as_ptr().cast(),
                name.len() as _
            )),
            kind if self.is_function() => c!(LLVMRemoveEnumAttributeAtIndex(self, index, kind)),
            kind => c!(LLVMRemoveCallSiteEnumAttribute(self, index, kind)),
        }
    }

    /// Removes one of LLVM's own attributes from a place in a function's signature, or in a call.
    pub(crate) fn detach(self, place: Place, name: &str) {
        if self.is_function() {
            c!(LLVMRemoveEnumAttributeAtIndex(self, place.index(), kind(name)));
        } else {
            c!(LLVMRemoveCallSiteEnumAttribute(self, place.index(), kind(name)));
        }
    }

    /// One of LLVM's own function attributes, if the function or call has it.
    pub(crate) fn marking(self, name: &str) -> Option<Attribute> {
        let index = Place::Function.index();
        if self.is_function() {
            c!(LLVMGetEnumAttributeAtIndex(self, index, kind(name)))
        } else {
            c!(LLVMGetCallSiteEnumAttribute(self, index, kind(name)))
        }
    }

    /// Whether a function's parameter has an attribute, such as `byval`.
    pub(crate) fn param_has(self, index: usize, name: &str) -> bool {
        c!(LLVMGetEnumAttributeAtIndex(self, Place::Param(index).index(), kind(name))).is_some()
    }

    pub(crate) fn is_marked(self, name: &str) -> bool {
        self.marking(name).is_some()
    }

    /// The value of a function's string attribute.
    pub(crate) fn marked_with(self, key: &str) -> Option<String> {
        let index = Place::Function.index();
        let attribute =
            c!(LLVMGetStringAttributeAtIndex(self, index, key.as_ptr().cast(), key.len() as _))?;
        Some(copy_text(|len| c!(LLVMGetStringAttributeValue(attribute, len))))
    }

    /// Forces a function to be inlined at every call, overriding any `noinline` on it or on its calls.
    pub(crate) fn always_inline(self) {
        self.may_inline();
        self.mark("alwaysinline");
    }

    /// Leaves it to the optimiser whether to inline a function.
    pub(crate) fn may_inline(self) {
        self.unmark("noinline");
        self.calls().into_iter().for_each(|call| call.unmark("noinline"));
    }

    /// Keeps a function out of line.
    pub(crate) fn never_inline(self) {
        self.unmark("alwaysinline");
        self.mark("noinline");
    }

    /// Copies every attribute from another function or call, whose parameters are a prefix of this one's.
    pub(crate) fn copy_attributes(self, from: Value) {
        self.copy_attributes_at([Place::Function], from);
        self.copy_param_attributes(from);
    }

    /// Copies only the attributes of the result and the parameters.
    pub(crate) fn copy_param_attributes(self, from: Value) {
        let count = if from.is_function() { from.params().len() } else { from.arguments().len() };
        self.copy_attributes_at((0..count).map(Place::Param).chain([Place::Result]), from);
    }

    fn copy_attributes_at(self, places: impl IntoIterator<Item = Place>, from: Value) {
        for place in places {
            from.attributes(place).for_each(|attribute| self.attach(place, attribute));
        }
    }

    /// All the attributes at a place in a function or call. LLVM has one handle for equal attributes.
    pub(crate) fn attributes(self, place: Place) -> impl Iterator<Item = Attribute> {
        let index = place.index();
        let attributes = if self.is_function() {
            fill(c!(LLVMGetAttributeCountAtIndex(self, index)), |out| {
                c!(LLVMGetAttributesAtIndex(self, index, out))
            })
        } else {
            fill(c!(LLVMGetCallSiteAttributeCount(self, index)), |out| {
                c!(LLVMGetCallSiteAttributes(self, index, out))
            })
        };
        attributes.into_iter().flatten()
    }
}
