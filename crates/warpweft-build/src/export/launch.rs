//! Generates the C functions that choose between a kernel's entries, as the runtime does, and launch
//! the chosen one.

use warpweft_compiler::log;
use warpweft_image::record::FAST_ENTRY_ALIGN;
use warpweft_image::{Kernel, Operation, Step};

/// The helper functions that the precondition tests use. The guard lets several headers be included
/// together.
pub(super) const ARITHMETIC: &str = "
#ifndef WARPWEFT_ARITHMETIC
#define WARPWEFT_ARITHMETIC

// The low bits of a number, as a signed one.
static inline int64_t warpweft_wrap(uint64_t number, int bits) {
    return (int64_t)(number << (64 - bits)) >> (64 - bits);
}

static inline int64_t warpweft_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t warpweft_max(int64_t a, int64_t b) { return a < b ? b : a; }

// An unsigned integer within an argument.
static inline uint64_t warpweft_read(const void *argument, int offset, int size) {
    uint64_t number = 0;
    while (size--) number = number << 8 | ((const unsigned char *)argument)[offset + size];
    return number;
}

#endif
";

/// Generates `NAME_entry` and `NAME_launch`. `fields` has the type and name of each member of the
/// kernel's parameter struct.
pub(super) fn declare(name: &str, kernel: &Kernel, fields: &[(String, String)]) -> String {
    let fast =
        kernel.fast_entry.as_deref().and_then(|fast| Some((fast, tests(name, fast, fields)?)));
    let choice = match fast {
        Some((fast, tests)) => format!("{tests}    return \"{}\";\n", fast.symbol),
        None => {
            if kernel.fast_entry.is_some() {
                log!("`{name}_entry` cannot test the preconditions, so it omits the fast entry");
            }
            format!("    return {name}_SYMBOL;\n")
        }
    };
    format!(
        "
// The symbol of the fastest entry that is right for a launch. All entries take the same parameters.
static inline const char *{name}_entry(
        const {name}_params *params, const unsigned grid[3], const unsigned block[3]) {{
    (void)params, (void)grid, (void)block;
{choice}}}

#ifdef CUDA_VERSION
// Launches that entry. Include cuda.h before this header to get this function.
static inline CUresult {name}_launch(
        CUmodule module, const unsigned grid[3], const unsigned block[3], unsigned shared_bytes,
        CUstream stream, {name}_params *params) {{
    const char *symbols[2] = {{{name}_entry(params, grid, block), {name}_SYMBOL}};
    void *args[{name}_PARAM_COUNT];
    CUfunction entry;
    CUresult result = CUDA_SUCCESS;
    {name}_pack(params, args);
    // The driver refuses a block that is too large for the fast entry before anything has run.
    for (int i = 0; i < 2; i++) {{
        result = cuModuleGetFunction(&entry, module, symbols[i]);
        if (result != CUDA_SUCCESS) continue;
        result = cuLaunchKernel(entry, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                shared_bytes, stream, args, 0);
        if (result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES && result != CUDA_ERROR_INVALID_VALUE) break;
    }}
    return result;
}}
#endif
"
    )
}

/// Generates the statements that return the general entry's symbol if a precondition of the fast entry
/// fails. Returns `None` if a precondition reads an argument that is passed in device memory.
fn tests(name: &str, fast: &Kernel, fields: &[(String, String)]) -> Option<String> {
    let mut names = fields.iter().map(|(_, name)| name);
    let names_of = |param: &warpweft_image::Param| {
        Vec::from_iter(names.by_ref().take(if param.indirect { 1 } else { param.pieces.len() }))
    };
    let names = Vec::from_iter(fast.params.iter().map(names_of));
    let read = |param: usize, offset: u64, size: u8| {
        let pieces = &fast.params.get(param).filter(|param| !param.indirect)?.pieces;
        let (piece, field) =
            pieces.iter().zip(&names[param]).rfind(|(piece, _)| piece.offset <= offset)?;
        Some(format!("warpweft_read(&params->{field}, {}, {size})", offset - piece.offset))
    };

    let mut text = String::new();
    for (index, param) in fast.params.iter().enumerate() {
        if param.access.is_some() && !fast.unaligned.contains(&index) {
            text += &format!(
                "    if ({} % {FAST_ENTRY_ALIGN}) return {name}_SYMBOL;\n",
                read(index, 0, 8)?
            );
        }
    }
    for (steps, words) in fast.preconditions.iter().zip(&fast.precondition_texts) {
        text +=
            &format!("    // {}\n    {{\n", words.replace(|c: char| !c.is_ascii_graphic(), " "));
        text += &format!("        uint64_t n[{}];\n", steps.len());
        for (index, &step) in steps.iter().enumerate() {
            let number = match step {
                Step::Constant(number) => format!("{number}u"),
                Step::Argument { param, offset, size } => read(param.into(), offset.into(), size)?,
                Step::BlockSize(axis) => format!("block[{axis}]"),
                Step::GridSize(axis) => format!("grid[{axis}]"),
                Step::Signed(operation, a, b, bits) => apply(operation, [a, b], bits)?,
                Step::Require(step) => {
                    text += &format!("        if (!n[{step}]) return {name}_SYMBOL;\n");
                    continue;
                }
                _ => return None,
            };
            text += &format!("        n[{index}] = {number};\n");
        }
        text += "    }\n";
    }
    Some(text)
}

/// A C expression for an operation on two earlier steps. Only unsigned arithmetic may wrap in C.
fn apply(operation: Operation, [a, b]: [u16; 2], bits: u8) -> Option<String> {
    let [left, right] = [a, b].map(|step| format!("warpweft_wrap(n[{step}], {bits})"));
    let modular = |operator: &str| format!("n[{a}] {operator} n[{b}]");
    let result = match operation {
        Operation::Add => modular("+"),
        Operation::Sub => modular("-"),
        Operation::Mul => modular("*"),
        Operation::And => modular("&"),
        Operation::Or => modular("|"),
        Operation::Xor => modular("^"),
        Operation::ShiftLeft => format!("n[{a}] << (n[{b}] & 63)"),
        Operation::ShiftRight => format!("{left} >> (n[{b}] & 63)"),
        Operation::Div => format!("{left} / warpweft_max({right}, 1)"),
        Operation::Min => format!("warpweft_min({left}, {right})"),
        Operation::Max => format!("warpweft_max({left}, {right})"),
        Operation::Below => format!("{left} < {right}"),
        Operation::Equal => format!("{left} == {right}"),
        _ => return None,
    };
    Some(format!("(uint64_t)warpweft_wrap((uint64_t)({result}), {bits})"))
}
