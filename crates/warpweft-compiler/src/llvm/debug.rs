//! Source locations.

use std::path::Path;

use warpweft_image::Source;

use super::sys::Metadata;
use super::{Context, Value, c, copy_text, debug_type};

// `LLVMMetadataKind`, and the operands of a `DIScope`.
const SUBPROGRAM: u32 = 17;
const PARENT: usize = 1;
const NAME: usize = 2;
const LINKAGE_NAME: usize = 3;

/// One frame of an instruction's source location.
pub(crate) struct Location {
    /// The function's symbol, or failing that its plain name.
    pub(crate) function: String,
    pub(crate) source: Source,
    /// The directory that the file's name is relative to.
    pub(crate) folder: String,
}

impl Value {
    /// Returns an instruction's debug locations: in its own function first, then in each call that was inlined there.
    pub(crate) fn locations(self) -> Vec<Location> {
        let context = self.ty().context();
        let innermost = c!(LLVMInstructionGetDebugLoc(self));
        let chain = std::iter::successors(innermost, |&at| c!(LLVMDILocationGetInlinedAt(at)));
        let mut locations: Vec<_> = chain.filter_map(|at| location(context, at)).collect();
        locations.reverse();
        locations
    }

    /// An instruction's debug location or, failing that, any other in its function, since a call must have
    /// one.
    pub(super) fn location_or_nearby(self) -> Option<Metadata> {
        let of = |instruction| c!(LLVMInstructionGetDebugLoc(instruction));
        of(self).or_else(|| {
            c!(LLVMGetSubprogram(self.function()))?;
            self.function().instructions().into_iter().find_map(of)
        })
    }
}

fn location(context: Context, at: Metadata) -> Option<Location> {
    let operands = |node| debug_type::operands(context, node);
    let mut scope = c!(LLVMDILocationGetScope(at));
    let file = c!(LLVMDIScopeGetFile(scope))?;
    while c!(LLVMGetMetadataKind(scope)) != SUBPROGRAM {
        scope = c!(LLVMValueAsMetadata((*operands(scope).get(PARENT)?)?));
    }
    let operands = operands(scope);
    let name = (*operands.get(LINKAGE_NAME)?).or(operands[NAME])?;
    let path = copy_text(|len| c!(LLVMDIFileGetFilename(file, len)));
    let folder = copy_text(|len| c!(LLVMDIFileGetDirectory(file, len)));
    Some(Location {
        function: copy_text(|len| c!(LLVMGetMDString(name, len))),
        folder: if Path::new(&path).is_absolute() { String::new() } else { folder },
        source: Source::new(path, c!(LLVMDILocationGetLine(at)), c!(LLVMDILocationGetColumn(at))),
    })
}
