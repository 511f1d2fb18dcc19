//! Linkage, initialisers and the other properties of globals.

use super::{Type, Value, c, c_string};

/// LLVM's linkage type, which decides a global's visibility and how duplicate definitions are resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Linkage(u32);

impl Linkage {
    pub(crate) const EXTERNAL: Self = Self(0);
    /// A definition that only the optimiser uses. Another module provides the real one.
    pub(crate) const AVAILABLE_EXTERNALLY: Self = Self(1);
    /// Linked only where it is used and not yet defined.
    pub(crate) const LINK_ONCE: Self = Self(3);
    /// Kept even if unused, and merged with any other definition.
    pub(crate) const WEAK: Self = Self(6);
    pub(crate) const APPENDING: Self = Self(7);
    pub(crate) const INTERNAL: Self = Self(8);
    const PRIVATE: Self = Self(9);
    /// A declaration whose address is null if nothing defines it.
    pub(crate) const EXTERNAL_WEAK: Self = Self(12);

    /// Whether the linker drops it unless something already refers to it.
    pub(crate) fn is_discardable(self) -> bool {
        matches!(self, Self(2) | Self::LINK_ONCE)
    }

    /// Whether only its own module can name it.
    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::INTERNAL | Self::PRIVATE)
    }
}

impl Value {
    pub(crate) fn is_declaration(self) -> bool {
        c!(LLVMIsDeclaration(self)) != 0
    }

    pub(crate) fn linkage(self) -> Linkage {
        Linkage(c!(LLVMGetLinkage(self)))
    }

    /// Sets a global's linkage, with default visibility and no comdat.
    pub(crate) fn set_linkage(self, linkage: Linkage) {
        c!(LLVMSetVisibility(self, 0));
        c!(LLVMSetLinkage(self, linkage.0));
        if !self.is_alias() {
            c!(LLVMSetComdat(self, None));
        }
    }

    /// Puts a function or variable in a section; the empty name means the usual one.
    pub(crate) fn set_section(self, section: &str) {
        c!(LLVMSetSection(self, c_string(section).as_ptr()));
    }

    /// Returns a function's signature, or the type of a variable's contents.
    pub(crate) fn value_type(self) -> Type {
        c!(LLVMGlobalGetValueType(self))
    }

    pub(crate) fn aliasee(self) -> Value {
        c!(LLVMAliasGetAliasee(self))
    }

    /// A variable's initialiser.
    pub(crate) fn initialiser(self) -> Option<Value> {
        c!(LLVMGetInitializer(self))
    }

    /// Sets a variable's initialiser, which must have the variable's value type.
    pub(crate) fn set_initialiser(self, value: Option<Value>) {
        c!(LLVMSetInitializer(self, value));
    }

    /// Whether a variable is never written.
    pub(crate) fn is_read_only(self) -> bool {
        c!(LLVMIsGlobalConstant(self)) != 0
    }

    pub(crate) fn set_read_only(self, read_only: bool) {
        c!(LLVMSetGlobalConstant(self, read_only.into()));
    }

    /// Whether a global's address must differ from that of an equal one, as a static's must.
    pub(crate) fn has_identity(self) -> bool {
        const UNNAMED_ADDRESS: u32 = 2;
        c!(LLVMGetUnnamedAddress(self)) != UNNAMED_ADDRESS
    }

    pub(crate) fn is_thread_local(self) -> bool {
        c!(LLVMIsThreadLocal(self)) != 0
    }

    pub(crate) fn set_thread_local(self, thread_local: bool) {
        c!(LLVMSetThreadLocal(self, thread_local.into()));
    }

    /// Whether a variable may hold something other than its initialiser when a kernel starts.
    pub(crate) fn is_externally_initialised(self) -> bool {
        c!(LLVMIsExternallyInitialized(self)) != 0
    }

    pub(crate) fn set_externally_initialised(self, external: bool) {
        c!(LLVMSetExternallyInitialized(self, external.into()));
    }
}
