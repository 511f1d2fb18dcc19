//! Warpweft's macros. Use them through the `warpweft` and `warpweft-python` crates.
//!
//! An `unsafe` token in an expansion always has the macro's own span, so that it passes a user's
//! `#![forbid(unsafe_code)]`.

mod device_data;
mod foreign;
mod kernel;
mod kernel_arg;
mod memory_space;
mod ptx;
mod python;

use proc_macro::TokenStream;
use proc_macro2::Span;
use quote::{quote, quote_spanned};

/// Makes a function a kernel: each thread of a launch runs its body once.
///
/// Calling the function runs nothing. It builds a `Launch`, whose `launch` method takes a device and a
/// grid. The function may be generic over types, constants and closures.
///
/// | The kernel takes | The caller passes |
/// |---|---|
/// | a value that is `DeviceData + Copy` | the value |
/// | `impl Fn(..)`, or a generic type with such a bound | a closure that is `Copy + Send + Sync + 'static` |
/// | `&[T]`, `&T` | `&buffer` |
/// | `Out<T>`, `OutChunks<T, N>` | `&mut buffer` |
/// | `Out2d<T>`, `WarpRows<T>`, `BlockRows<T>`, `BlockChunks<T, N>` | `buffer.as_2d(width)?` |
/// | `Out3d<T>` | `buffer.as_3d(width, height)?` |
/// | `&[DeviceCell<T>]`, `&[AtomicU32]` and other atomics | `&mut buffer` of `T` or `u32` |
/// | `View<T, N>`, `OutView<T, N>` | `buffer.view(shape)?`, `buffer.view_mut(shape)?` |
/// | `TensorMap<T, N>`, `OutTensorMap<T, N>` | `&tiled`, `&mut tiled` |
/// | `DynamicShared<T>` | its length |
/// | `*const T`, `*mut T` | `&buffer`, `&mut buffer` |
///
/// | Option | Meaning |
/// |---|---|
/// | `threads = N`, `threads = [X, Y]` | Each block is exactly this. A grid that leaves the block open gets it, and any other block is an error. |
/// | `max_threads = N` | No block has more threads. A larger launch is an error. |
/// | `min_blocks = N` | Use few enough registers that `N` such blocks fit on a multiprocessor. |
/// | `fp = "exact"` | The default. Arithmetic is the host's, and transcendental functions are the same on every GPU. |
/// | `fp = "contract"` | A product and a sum may fuse, as with nvcc's default. |
/// | `fp = "fast"` | Also approximate division, roots and transcendental functions. |
///
/// `N` is a constant expression, and may use the kernel's generic parameters.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::expand(options.into(), item.into()))
}

/// Puts a `static` of type `Constant<T>` in each device's constant memory.
#[proc_macro_attribute]
pub fn constant(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(memory_space::expand("Constant", options.into(), item.into()))
}

/// Puts a `static` of type `Global<T>` or `GlobalArray<T>` in each device's global memory.
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(memory_space::expand("Global", options.into(), item.into()))
}

/// Puts a `static` of type `Managed<T>` in managed memory, with a copy for each device.
#[proc_macro_attribute]
pub fn managed(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(memory_space::expand("Managed", options.into(), item.into()))
}

/// Declares device functions that other code defines, such as CUDA C++, for kernels to call.
///
/// ```text
/// #[warpweft::foreign]
/// unsafe extern "C" {
///     fn warp_sum(value: f32) -> f32;
///     #[link_name = "_Z5scalef"]
///     #[cpu(scale_in_rust)]
///     fn scale(value: f32) -> f32;
/// }
/// ```
///
/// Each becomes an `unsafe fn`, so the host's link needs nothing. On the CPU and replay devices it
/// calls the function that `#[cpu(..)]` names, or else panics. The `link` setting names the files
/// that define them.
///
/// Numbers, `bool`, pointers and references are passed as C passes them, and any other type as a
/// struct of its size and alignment.
#[proc_macro_attribute]
pub fn foreign(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(foreign::import(options.into(), item.into()))
}

/// Makes a function an `extern "C" __device__` function, for CUDA C++ and other device code to call.
///
/// It stays an ordinary function in Rust. Its symbol is its name, or the one that
/// `#[warpweft::export(name = "..")]` gives. Values are passed as for [`macro@foreign`]. If it panics,
/// the kernel that called it traps.
#[proc_macro_attribute]
pub fn export(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(foreign::export(options.into(), item.into()))
}

/// Lets a struct, enum or union cross between the host and a device, if all its fields can and it has
/// no destructor.
#[proc_macro_derive(DeviceData)]
pub fn derive_device_data(item: TokenStream) -> TokenStream {
    finish(syn::parse(item).and_then(device_data::expand))
}

/// Lets a kernel take a struct or an enum that holds `DeviceSlice`s beside plain data. It may have no destructor.
#[proc_macro_derive(KernelArg)]
pub fn derive_kernel_arg(item: TokenStream) -> TokenStream {
    finish(syn::parse(item).and_then(kernel_arg::expand))
}

/// Inline PTX, in the manner of `asm!`. It needs an `unsafe` block.
///
/// ```text
/// ptx!(
///     "mad.lo.s32 {d}, {a}, {b}, 1;",
///     d = out(i32) result, a = in(i32) x, b = in(i32) y,
///     options(pure, nomem),
///     cpu = { result = x.wrapping_mul(y).wrapping_add(1) },
/// )
/// ```
///
/// The template is one or more string literals, a line each, or any constant `&str`. `{}`, `{0}` and
/// `{name}` stand for operands, and `{{` and `}}` for braces.
///
/// | Argument | Meaning |
/// |---|---|
/// | `in(T) value`, `out(T) place`, `inout(T) place`, `inout(T) value => place` | A register. `T` is `bool`, an integer of 16 to 64 bits, `f32`, `f64` or a raw pointer, which is a generic address. An output's place may be `_`. |
/// | the same, where `T` is written `[E; N]` | `N` registers, which the text gets as a vector in braces. |
/// | `const value`, `text value` | A constant integer or `&str`, written into the text. |
/// | `options(pure)` | It only computes its outputs, so it may be merged, moved or removed. |
/// | `options(nomem)`, `options(readonly)` | It touches no memory, or writes none. |
/// | `options(nowait)` | It never waits for another thread. |
/// | `options(nohang)` | It may wait for other threads, but neither hangs nor faults if they have ended. Without this, `nowait` or `pure`, a panic in the kernel is [fatal](struct.Error.html#method.is_fatal). |
/// | `arch = "sm_80"`, `isa = 70` | The architecture and the PTX ISA version (times ten) that it needs. With a list, such as `"sm_90a,sm_100f"`, any one will do. |
/// | `cpu = { .. }` | What runs in its place on the CPU and replay devices. Without one, they panic. |
///
/// With a `cpu` body, the operands' expressions are evaluated only on a GPU: keep them free of effects.
///
/// # Safety
///
/// The text must write each output, keep to its options, and do nothing that Rust code could not.
#[proc_macro]
pub fn ptx(input: TokenStream) -> TokenStream {
    finish(syn::parse(input).and_then(ptx::expand))
}

/// Makes a safe Rust function a Python function, once `module!` lists it.
///
/// It may take `&Caller` first, and then each type that is a `Parameter`. It returns a type that is `Returned`. Its doc
/// comment is its docstring.
///
/// | To | Write |
/// |---|---|
/// | export a generic function for several element types | `#[function(T = [f32, bf16])]` |
/// | give a parameter a default | `#[default = 1e-6] eps: f32` |
#[proc_macro_attribute]
pub fn function(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(python::expand(options.into(), item.into()))
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// A `record::Site` for the place of `span`.
fn site(span: Span) -> proc_macro2::TokenStream {
    let fields = quote_spanned! {span=>
        file: ::warpweft::__private::record::Text::new(::core::file!()),
        line: ::core::line!(),
        column: ::core::column!(),
    };
    quote!(::warpweft::__private::record::Site { #fields })
}

/// Whether any of `names` is among the tokens.
fn mentions(tokens: proc_macro2::TokenStream, names: &[&syn::Ident]) -> bool {
    tokens.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Ident(ident) => names.contains(&&ident),
        proc_macro2::TokenTree::Group(group) => mentions(group.stream(), names),
        _ => false,
    })
}
