//! Each algorithm's library, compiled once for each set of types and closures.

use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::{c_char, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

use warpweft::Device;
use warpweft_compiler::log::OrLog;
use warpweft_image::Arch;

use crate::error::{Error, Result};
use crate::{Jit, Library, Operator, Source, nvrtc};

/// `warpweft_run` in `prelude.cuh`.
type Entry =
    unsafe extern "C" fn(*mut u8, *mut usize, *const c_char, *mut c_void, *mut u8) -> *const c_char;

#[derive(Clone, Copy)]
pub(super) struct Compiled {
    pub entry: Entry,
    /// Whether a closure can panic.
    pub reports: bool,
}

/// The C++, the symbols of the closures, and the architecture.
type Identity = (String, Vec<&'static str>, Arch);

/// Compiles and loads the algorithm for a GPU. It is never unloaded, because its kernels may still be
/// running.
pub(super) fn for_device(
    name: &str,
    body: String,
    operators: &[Operator],
    device: &Device,
) -> Result<Compiled> {
    static LOADED: LazyLock<Mutex<HashMap<Identity, Compiled>>> = LazyLock::new(Mutex::default);
    let loaded = || LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let (identity, reports) = identify(body, operators, nvrtc::arch_of(device)?)?;
    if let Some(&compiled) = loaded().get(&identity) {
        return Ok(compiled);
    }
    let (body, _, arch) = &identity;
    let library = match compile(name, body, operators, *arch) {
        // Nothing can be compiled here, but the driver can use the PTX of an older architecture.
        Err(error @ Error::Tool(_)) => {
            let older =
                Vec::from_iter(Arch::all().filter(|other| other < arch && other.is_portable()));
            older
                .into_iter()
                .rev()
                .find_map(|older| {
                    compile(name, body, operators, older)
                        .or_log(format_args!("`{name}` has no code for {older}"))
                })
                .ok_or(error)?
        }
        library => library?,
    };
    // SAFETY: the library is `prelude.cuh`'s, which has this function, and it is never unloaded.
    let entry = unsafe { *Box::leak(Box::new(library.load()?)).get::<Entry>("warpweft_run")? };
    Ok(*loaded().entry(identity).or_insert(Compiled { entry, reports }))
}

/// Puts the algorithm in the cache for each architecture in `WARPWEFT_WARM`.
pub(super) fn warm(name: &str, body: &str, operators: &[Operator]) -> Result<()> {
    static WARMED: LazyLock<Mutex<HashSet<Identity>>> = LazyLock::new(Mutex::default);
    let warmed = || WARMED.lock().unwrap_or_else(PoisonError::into_inner);
    let list = env::var_os("WARPWEFT_WARM").unwrap_or_default();
    for arch in list.to_string_lossy().split_terminator(',') {
        let arch =
            arch.trim().parse().map_err(|why| Error::Invalid(format!("WARPWEFT_WARM: {why}")))?;
        let (identity, _) = identify(body.into(), operators, arch)?;
        if !warmed().contains(&identity) {
            compile(name, body, operators, identity.2)?;
            warmed().insert(identity);
        }
    }
    Ok(())
}

/// Returns the algorithm's identity, and whether a closure can panic. If a closure needs the GPU's
/// own instructions or its family's, the identity has the closure's architecture.
fn identify(body: String, operators: &[Operator], mut arch: Arch) -> Result<(Identity, bool)> {
    let (mut symbols, mut reports) = (Vec::new(), false);
    for code in operators.iter().filter_map(|operator| operator.embedded().transpose()) {
        let code = code?;
        symbols.push(code.symbol);
        reports |= code.reports;
        if !code.arch.is_portable() && code.arch.ptx_runs_on(arch.number()) {
            arch = code.arch;
        }
    }
    Ok(((body, symbols, arch), reports))
}

fn compile(name: &str, body: &str, operators: &[Operator], arch: Arch) -> Result<Library> {
    let text = format!(
        "{}\nstatic cudaError_t algorithm(void* temp, size_t& bytes, const char* values, cudaStream_t stream, \
         void* report) {{\n{body}\n}}\n",
        include_str!("prelude.cuh")
    );
    let jit = Jit::new(Source::new(format!("{name}.cu"), text)).arch(arch);
    operators.iter().cloned().fold(jit, Jit::operator).library()
}
