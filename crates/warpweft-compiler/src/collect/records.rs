//! Finds the kernels, variables and exports, from the records that Warpweft's macros leave among a program's
//! constants.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use warpweft_image::record::{self, FunctionRecord, KernelRecord, ParamRecord, VariableRecord};
use warpweft_image::{self as image, Access, FpMode, Key, MemorySpace, paths};

use super::library::{Library, Symbol};
use super::portable;
use crate::analysis::graph;
use crate::llvm::{DebugNode, Pointer, Value};
use crate::model::{Function, Kernel, Param, Record, Variable};
use crate::{Diagnostic, Error, Job, Purpose};

/// Kernels or variables, each with the Rust function or static behind it.
pub(super) type Found<T> = Vec<(T, Symbol)>;

/// For each kernel, the type of each parameter that may hold pointers.
pub(super) type Types = HashMap<Key, Vec<Option<DebugNode>>>;

/// Every kernel that the job wants and every variable, each once. Their symbols are left unset.
pub(super) fn find(
    library: &mut Library,
    job: &Job,
) -> Result<(Found<Kernel>, Found<Variable>, Types), Error> {
    library.read_mentioning(None, record::NEEDLE)?;
    let (mut kernels, mut variables, mut types) = (Vec::new(), Vec::new(), Types::new());
    let mut seen: HashSet<Key> = job.skip.iter().copied().collect();
    for (index, magic, global) in
        candidates(library, &[record::LAUNCHED, record::DECLARED, record::VARIABLE])?
    {
        let malformed =
            || Error::internal("collect", format!("this record is malformed: {global}"));
        let symbol = |value| Symbol { module: index, value };
        let record = Record::at(&library.modules[index], global).ok_or_else(malformed)?;
        if magic == record::VARIABLE {
            let (mut variable, address) = variable(&record).ok_or_else(malformed)?;
            if seen.insert(variable.key) {
                if job.purpose == Purpose::Library {
                    let layout = record.u64(offset_of!(VariableRecord, layout));
                    variable.key = portable::variable_key(&variable, layout.ok_or_else(malformed)?);
                }
                variables
                    .push((variable, library.resolve(symbol(address))?.ok_or_else(malformed)?));
            }
        } else if magic == record::LAUNCHED || job.purpose != Purpose::Embed {
            let (mut kernel, body, witnesses) = kernel(&record).ok_or_else(malformed)?;
            let instance = record.pointer(offset_of!(KernelRecord, instance));
            let fingerprint =
                record.u64(offset_of!(KernelRecord, fingerprint)).ok_or_else(malformed)?;
            let settings =
                record.text(offset_of!(KernelRecord, build_settings)).ok_or_else(malformed)?;
            let is_librarys = kernel.spec.path.starts_with(paths::ITERATORS);
            let is_wanted = kernel.is_operator == job.operators
                && kernel.spec.name != record::HOST_ONLY
                && !(is_librarys && job.purpose == Purpose::Export);
            if is_wanted && seen.insert(kernel.key) {
                let instance = match instance {
                    Some(Pointer { global, .. }) => {
                        type_name(library, symbol(global))?.ok_or_else(malformed)?
                    }
                    None => String::new(),
                };
                if job.purpose == Purpose::Library {
                    kernel.key = portable::kernel_key(&kernel, &instance, fingerprint);
                    kernel.spec.build_settings = settings.lines().map(String::from).collect();
                }
                kernel.spec.path += generic_arguments(&instance, &kernel.spec.name);
                if kernel.is_operator {
                    kernel.spec.name = "operator".into();
                }
                let ty = |witness: Option<Value>| {
                    let found = witness.map(|witness| library.witnessed(symbol(witness)));
                    found.map(|found| found?.ok_or_else(|| without_types(&kernel))).transpose()
                };
                types.insert(kernel.key, witnesses.into_iter().map(ty).collect::<Result<_, _>>()?);
                kernels.push((kernel, library.resolve(symbol(body))?.ok_or_else(malformed)?));
            }
        }
    }
    Ok((kernels, variables, types))
}

fn without_types(kernel: &Kernel) -> Error {
    let message = format!(
        "the crate that launches `{}` was compiled without the debug information that says what its \
         arguments hold",
        kernel.spec.path
    );
    let help = Some("a rustc wrapper must pass `-Cdebuginfo=2` on to rustc".into());
    Error::Rejected(vec![Diagnostic { help, ..kernel.diagnostic(message) }])
}

/// The exported functions, sorted by name. There are none unless other code could call them.
pub(super) fn exports(library: &mut Library, job: &Job) -> Result<Found<Function>, Error> {
    let mut found = Vec::new();
    if job.purpose != Purpose::Export && job.inputs.is_empty() {
        return Ok(found);
    }
    for (module, _, global) in candidates(library, &[record::EXPORTED])? {
        let malformed =
            || Error::internal("collect", format!("this record is malformed: {global}"));
        let read = |record: Record| {
            Function::read(&record).zip(record.pointer(offset_of!(FunctionRecord, entry)))
        };
        let (function, entry) =
            Record::at(&library.modules[module], global).and_then(read).ok_or_else(malformed)?;
        let body = library.resolve(Symbol { module, value: entry.global })?;
        found.push((function, body.ok_or_else(malformed)?));
    }
    found.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    Ok(found)
}

/// The globals that start with a record's magic, each with its module.
fn candidates(
    library: &Library,
    magics: &[record::Magic],
) -> Result<Vec<(usize, record::Magic, Value)>, Error> {
    let mut found = Vec::new();
    for (index, module) in library.modules.iter().enumerate() {
        for global in module.variables() {
            let Some(start) = module.leading_bytes(global, 64) else { continue };
            let Some(&[ref kind @ .., version]) = start.first_chunk::<16>() else { continue };
            match magics.iter().copied().find(|magic| magic.starts_with(kind)) {
                Some(magic) if version == record::VERSION => found.push((index, magic, global)),
                Some(_) => return Err(other_version(version)),
                None => {}
            }
        }
    }
    Ok(found)
}

fn other_version(found: u8) -> Error {
    let message = format!(
        "the `warpweft` crate writes records of version {found}, and this compiler reads version {}",
        record::VERSION
    );
    let help = Some("use the same release of `warpweft` and `cargo-warpweft`".into());
    Error::Rejected(vec![Diagnostic { message, help, ..Diagnostic::default() }])
}

/// Reads a kernel, its Rust entry, and the witness of each parameter that has one.
fn kernel(record: &Record) -> Option<(Kernel, Value, Vec<Option<Value>>)> {
    let bound = |field| record.u32(field).map(|bound| (bound > 0).then_some(bound));
    let mut spec = image::Kernel::default();
    spec.name = record.text(offset_of!(KernelRecord, name))?;
    spec.path = format!("{}::{}", record.text(offset_of!(KernelRecord, module))?, spec.name);
    spec.source = record.site(offset_of!(KernelRecord, site))?;
    spec.max_threads = bound(offset_of!(KernelRecord, max_threads))?;
    let axis = |axis: usize| bound(offset_of!(KernelRecord, threads) + axis * size_of::<u32>());
    if let [Some(x), Some(y), Some(z)] = [axis(0)?, axis(1)?, axis(2)?] {
        spec.threads = Some([x, y, z]);
    }
    spec.min_blocks = bound(offset_of!(KernelRecord, min_blocks))?;
    let modes = [FpMode::Exact, FpMode::Contract, FpMode::Fast];
    spec.fp = record.variant(offset_of!(KernelRecord, fp), &modes, |mode| mode as u32)?;
    let (params, witnesses);
    (spec.params, (params, witnesses)) = record
        .list(offset_of!(KernelRecord, params), size_of::<ParamRecord>(), param)?
        .into_iter()
        .collect();
    let key = record.key(offset_of!(KernelRecord, id))?;
    let is_operator = spec.name == record::OPERATOR;
    Some((
        Kernel {
            spec,
            key,
            body: String::new(),
            params,
            fast_axes: None,
            keeps_checks: false,
            is_operator,
        },
        record.pointer(offset_of!(KernelRecord, entry))?.global,
        witnesses,
    ))
}

fn param(record: &Record) -> Option<(image::Param, (Param, Option<Value>))> {
    let mut spec = image::Param::default();
    spec.name = record.text(offset_of!(ParamRecord, name))?;
    spec.size = record.u64(offset_of!(ParamRecord, size))?;
    spec.align = record.u64(offset_of!(ParamRecord, align))?;
    let accesses = [Access::Read, Access::Exclusive, Access::Shared];
    spec.access =
        record.variant(offset_of!(ParamRecord, access), &accesses, |access| access as u32);
    spec.primitive =
        Some(record.text(offset_of!(ParamRecord, primitive))?).filter(|name| !name.is_empty());
    let witness = record.pointer(offset_of!(ParamRecord, witness)).map(|witness| witness.global);
    let pointee_align = record.u64(offset_of!(ParamRecord, pointee_align))?;
    let view_axes = record.u32(offset_of!(ParamRecord, view_axes))?;
    let walk_axes = record.u32(offset_of!(ParamRecord, walk_axes))?;
    let owners = [image::Owner::Thread, image::Owner::Warp, image::Owner::Block];
    let owner =
        record.variant(offset_of!(ParamRecord, walk_owner), &owners, |owner| owner as u32)?;
    let chunk = record.u64(offset_of!(ParamRecord, walk_chunk))?;
    spec.walk = (walk_axes > 0).then(|| image::Walk::new(owner, walk_axes, chunk));
    let element = record.u64(offset_of!(ParamRecord, element_size))?;
    let layout = record.u64(offset_of!(ParamRecord, layout))?;
    let is_closure = witness.is_some();
    let param = Param {
        is_closure,
        pointee_align,
        element,
        view_axes,
        walk_axes,
        layout,
        ..Param::default()
    };
    Some((spec, (param, witness)))
}

fn variable(record: &Record) -> Option<(Variable, Value)> {
    let mut spec = image::Variable::default();
    spec.name = record.text(offset_of!(VariableRecord, name))?;
    spec.path = format!("{}::{}", record.text(offset_of!(VariableRecord, module))?, spec.name);
    spec.source = record.site(offset_of!(VariableRecord, site))?;
    spec.size = record.u64(offset_of!(VariableRecord, size))?;
    spec.align = record.u64(offset_of!(VariableRecord, align))?;
    spec.writable = record.u64(offset_of!(VariableRecord, writable))? != 0;
    let spaces = [MemorySpace::Constant, MemorySpace::Global, MemorySpace::Managed];
    spec.space =
        record.variant(offset_of!(VariableRecord, space), &spaces, |space| space as u32)?;
    let key = record.key(offset_of!(VariableRecord, id))?;
    Some((
        Variable { spec, key, global: String::new() },
        record.pointer(offset_of!(VariableRecord, address))?.global,
    ))
}

/// The string that an instance of `type_name` returns, which is the one constant that it mentions. The
/// function is not `const`, so a record can hold only its address.
fn type_name(library: &mut Library, function: Symbol) -> Result<Option<String>, Error> {
    let Some(Symbol { module, value }) = library.resolve(function)? else { return Ok(None) };
    let module = &library.modules[module];
    module.read_body(value);
    let text = value
        .instructions()
        .into_iter()
        .flat_map(graph::mentions)
        .find(|global| global.is_variable());
    Ok(text.and_then(|text| String::from_utf8(module.data(text)?.bytes).ok()))
}

/// The generic arguments, as `<..>`, in the name of a type that is declared inside the kernel.
fn generic_arguments<'a>(type_name: &'a str, kernel: &str) -> &'a str {
    let inside = type_name.find(&format!("::{kernel}::")).unwrap_or(0);
    type_name[inside..].find('<').map_or("", |start| &type_name[inside + start..])
}
