//! The C header of an export: each kernel's symbol and parameters, and a function that launches it.

use std::collections::BTreeSet;

use warpweft_image::{Access, Kernel, Manifest, Owner, Param, Piece, Variable};

use super::launch;

/// Words that are valid names in Rust, but are reserved in C, in C++ or by the included headers.
const RESERVED: &str = "NULL alignas alignof and and_eq asm assert auto bitand bitor bool break case \
    catch char char16_t char32_t char8_t class co_await co_return co_yield compl concept const \
    const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast \
    else enum errno explicit export extern false float for friend goto if inline int linux long \
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert \
    static_cast struct switch template this thread_local throw true try typedef typeid typename \
    typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq";

/// The header for the export called `name`.
pub(super) fn render(name: &str, manifest: &Manifest) -> String {
    let prefix = identifier(name).to_lowercase();
    let guard = format!("WARPWEFT_{}_H", prefix.to_uppercase());
    let mut text = format!(
        "// The kernels and variables of {prefix}. Written by `cargo warpweft export`.\n\
         // Every pointer is an address in device memory, and must not be null.\n\n\
         #ifndef {guard}\n#define {guard}\n\n\
         #include <stdalign.h>\n#include <stdbool.h>\n#include <stdint.h>\n"
    );
    text += launch::ARITHMETIC;
    let mut names = Names::default();
    for kernel in &manifest.kernels {
        text += &declare_kernel(&names.fresh(&format!("{prefix}_{}", kernel.symbol)), kernel);
    }
    for variable in &manifest.variables {
        text += &declare_variable(&names.fresh(&format!("{prefix}_{}", variable.symbol)), variable);
    }
    text + "\n#endif\n"
}

fn declare_kernel(name: &str, kernel: &Kernel) -> String {
    let mut text = format!("\n// The kernel {}.\n", comment(&kernel.path));
    text += &format!("#define {name}_SYMBOL \"{}\"\n", kernel.symbol);
    if let Some(threads) = kernel.max_threads {
        text += &format!("#define {name}_MAX_THREADS {threads}\n");
    }
    if let Some(block) = kernel.threads {
        text += &format!("#define {name}_THREADS {}\n", block.iter().product::<u32>());
        for (axis, threads) in ('X'..='Z').zip(block) {
            text += &format!("#define {name}_THREADS_{axis} {threads}\n");
        }
    }
    let mut names = Names::default();
    let fields: Vec<_> =
        kernel.params.iter().flat_map(fields).map(|(ty, name)| (ty, names.fresh(&name))).collect();
    text += &format!("#define {name}_PARAM_COUNT {}\n", fields.len());
    if fields.is_empty() {
        return text;
    }
    for Param { name, size, align, .. } in kernel.params.iter().filter(|param| param.indirect) {
        let (name, align) = (identifier(name), align.max(&16));
        text += &format!("// {name} points at its {size} bytes, aligned to {align}.\n");
    }
    text.extend(kernel.params.iter().filter_map(describe_output));
    text += &format!("\ntypedef struct {name}_params {{\n");
    text.extend(fields.iter().map(|(ty, field)| format!("    {ty}{field};\n")));
    text += &format!(
        "}} {name}_params;\n\n\
         // Fills the array that cuLaunchKernel takes.\n\
         static inline void {name}_pack({name}_params *params, void *args[{name}_PARAM_COUNT]) {{\n"
    );
    let addresses = fields.iter().enumerate();
    text.extend(addresses.map(|(i, (_, field))| format!("    args[{i}] = &params->{field};\n")));
    text + "}\n" + &launch::declare(name, kernel, &fields)
}

/// For a multi-dimensional output, a C comment that names its size fields and the grid that covers it.
fn describe_output(param: &Param) -> Option<String> {
    let (sizes, grid) = match param.walk.map(|walk| (walk.owner, walk.axes))? {
        (Owner::Thread, 1) => return None,
        (Owner::Thread, 2) => ("width and height", "a thread along x and y for each element"),
        (Owner::Thread, _) => {
            ("width, height and depth", "a thread along x, y and z for each element")
        }
        (Owner::Warp, _) => ("width and height", "a warp along x for each row"),
        (Owner::Block, _) => ("width and height", "a block along x for each row"),
    };
    Some(format!("// {} is followed by its {sizes}. Launch {grid}.\n", identifier(&param.name)))
}

fn declare_variable(name: &str, variable: &Variable) -> String {
    let Variable { path, symbol, size, .. } = variable;
    let (path, space) = (comment(path), format!("{:?}", variable.space).to_lowercase());
    format!(
        "\n// The variable {path}, in {space} memory.\n\
         #define {name}_SYMBOL \"{symbol}\"\n#define {name}_SIZE {size}\n"
    )
}

/// The type and name of each of the entry's parameters that make up `param`.
fn fields(param: &Param) -> Vec<(String, String)> {
    if param.indirect {
        return vec![("const void *".into(), param.name.clone())];
    }
    let primitive = param.primitive.as_deref().and_then(c_type);
    let field = |(index, piece): (usize, &Piece)| {
        let ty = match (param.access, index, primitive) {
            (Some(Access::Read), 0, _) => format!("const {} *", primitive.unwrap_or("void")),
            (Some(_), 0, _) => format!("{} *", primitive.unwrap_or("void")),
            (Some(_), _, _) if piece.size == 8 => "uint64_t ".into(),
            (None, 0, Some(primitive)) => format!("{primitive} "),
            _ => format!(
                "struct {{ alignas({}) unsigned char bytes[{}]; }} ",
                piece.align, piece.size
            ),
        };
        let name = match (index, param.pieces.len()) {
            (0, _) => param.name.clone(),
            (1, 2) if piece.size == 8 => format!("{}_len", param.name),
            _ => format!("{}_{index}", param.name),
        };
        (ty, name)
    };
    param.pieces.iter().enumerate().map(field).collect()
}

fn c_type(primitive: &str) -> Option<&'static str> {
    Some(match primitive {
        "bool" => "bool",
        "u8" => "uint8_t",
        "u16" => "uint16_t",
        "u32" | "char" => "uint32_t",
        "u64" | "usize" => "uint64_t",
        "i8" => "int8_t",
        "i16" => "int16_t",
        "i32" => "int32_t",
        "i64" | "isize" => "int64_t",
        "f32" => "float",
        "f64" => "double",
        _ => return None,
    })
}

/// The names that are taken in one C scope.
#[derive(Default)]
struct Names(BTreeSet<String>);

impl Names {
    /// The nearest name to `wanted` that is valid and not yet taken.
    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = identifier(wanted);
        let is_integer_type = |name: &str| name.ends_with("_t") && name.contains("int");
        while RESERVED.split(' ').any(|word| word == name)
            || is_integer_type(&name)
            || !self.0.insert(name.clone())
        {
            name.push('_');
        }
        name
    }
}

fn identifier(text: &str) -> String {
    let letters = text.trim_start_matches("r#").chars();
    let name: String = letters.map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// Makes text safe for a one-line comment. A constant generic argument can hold any character.
fn comment(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[test]
fn an_output_with_a_width_is_described_with_its_grid() {
    let described = |owner, axes| {
        let mut param = Param::default();
        (param.name, param.walk) = ("out".into(), Some(warpweft_image::Walk::new(owner, axes, 1)));
        describe_output(&param).unwrap_or_default()
    };
    assert_eq!(described(Owner::Thread, 1), "");
    assert!(described(Owner::Thread, 3).contains("out is followed by its width, height and depth"));
    assert!(described(Owner::Warp, 1).contains("a warp along x for each row"));
}
