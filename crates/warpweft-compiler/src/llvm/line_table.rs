//! Builds debug information that holds only line numbers.

use std::collections::HashMap;

use warpweft_image::Source;

use super::sys::Metadata;
use super::{Module, Value, c};

impl Module {
    /// Replaces the module's debug information by the line that `source` gives each instruction.
    pub(crate) fn set_lines(&self, source: impl Fn(Value) -> Option<Source>) {
        const C99: u32 = 11;
        /// Any fuller kind makes the PTX a debug build, which ptxas does not optimise.
        const DIRECTIVES_ONLY: u32 = 3;
        const WARNING: u32 = 1;
        let lines: HashMap<_, _> = self
            .instructions()
            .filter_map(|instruction| Some((instruction, source(instruction)?)))
            .collect();
        self.strip_debug_info();

        let (context, builder, none) =
            (self.context(), c!(LLVMCreateDIBuilder(self.raw)), c"".as_ptr());
        let file = |name: &str| -> Metadata {
            c!(LLVMDIBuilderCreateFile(builder, name.as_ptr().cast(), name.len(), none, 0))
        };
        let mut unit = None;
        for function in self.definitions() {
            let (name, instructions) = (function.name(), function.instructions());
            let Some(mut last) = instructions.iter().find_map(|instruction| lines.get(instruction))
            else {
                continue;
            };
            let (home, text, len) = (file(&last.file), name.as_ptr().cast(), name.len());
            unit.get_or_insert_with(|| {
                c!(LLVMDIBuilderCreateCompileUnit(
                    builder,
                    C99,
                    home,
                    none,
                    0,
                    1,
                    none,
                    0,
                    0,
                    none,
                    0,
                    DIRECTIVES_ONLY,
                    0,
                    0,
                    0,
                    none,
                    0,
                    none,
                    0
                ))
            });
            let ty = c!(LLVMDIBuilderCreateSubroutineType(builder, home, std::ptr::null(), 0, 0));
            let subprogram = c!(LLVMDIBuilderCreateFunction(
                builder, home, text, len, text, len, home, last.line, ty, 0, 1, last.line, 0, 1
            ));
            c!(LLVMSetSubprogram(function, subprogram));
            for instruction in instructions {
                last = lines.get(&instruction).unwrap_or(last);
                let scope = c!(LLVMDIBuilderCreateLexicalBlockFile(
                    builder,
                    subprogram,
                    file(&last.file),
                    0
                ));
                let at = c!(LLVMDIBuilderCreateDebugLocation(
                    context,
                    last.line,
                    last.column,
                    scope,
                    None
                ));
                c!(LLVMInstructionSetDebugLoc(instruction, Some(at)));
            }
        }
        c!(LLVMDIBuilderFinalize(builder));
        c!(LLVMDisposeDIBuilder(builder));
        let key = c"Debug Info Version";
        if c!(LLVMGetModuleFlag(self.raw, key.as_ptr(), key.count_bytes())).is_none() {
            let version = c!(LLVMValueAsMetadata(context.int(32).constant(3)));
            c!(LLVMAddModuleFlag(self.raw, WARNING, key.as_ptr(), key.count_bytes(), version));
        }
    }
}
