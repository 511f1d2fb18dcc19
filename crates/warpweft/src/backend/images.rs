//! The device code that the build embedded in this program.

use std::sync::LazyLock;

use warpweft_image::record::{self, KernelRecord, VariableRecord};
use warpweft_image::replay::Program;
use warpweft_image::{
    self as image, Arch, CodeKind, Contents, Data, FormatError, Image, Key, Manifest, MemorySpace,
    Template, portable,
};

use super::fast_entry::FastEntry;
use super::passing::Passing;
use super::{Code, Kernel, Reporting, stack};
use crate::abi::StaticUses;
use crate::error::{Error, Result, ensure, error};
use crate::sys::section;

/// The program's images.
pub(crate) fn images() -> Result<&'static [Image]> {
    static IMAGES: LazyLock<Result<Vec<Image>, FormatError>> =
        LazyLock::new(|| Image::read_in_place(image_section()));
    IMAGES.as_deref().map_err(|why| error!(NoDeviceCode, "cannot read the device code: {why}"))
}

fn image_section() -> &'static [u8] {
    section!("warpweft_image", u8)
}

/// The initial value of a large variable of one of the program's images.
pub(crate) fn value(data: &'static Data) -> Result<&'static [u8]> {
    match data.contents {
        Contents::Bytes(ref bytes) => Ok(bytes),
        Contents::InProgram(0) => Err(lost_symbol(&data.symbol)),
        Contents::InProgram(distance) => {
            let start = image_section().as_ptr().addr().wrapping_add_signed(distance as isize);
            // SAFETY: the build found that many bytes there, in a segment of the program that is never written.
            Ok(unsafe {
                std::slice::from_raw_parts(
                    std::ptr::with_exposed_provenance(start),
                    data.size as usize,
                )
            })
        }
    }
}

/// The program's replay code.
pub(crate) fn replay_programs() -> &'static [Program] {
    section!("warpweft_replay", Program)
}

/// Finds a kernel, and returns the index of its image and its entry in the manifest.
pub(crate) fn find_kernel(record: &KernelRecord) -> Result<(usize, &'static image::Kernel)> {
    let keys = [record::key(record.id), portable::kernel_key(record)];
    let name = record.name.get();
    let found = find("kernel", name, keys, |all| &all.kernels, |one| (one.key, &one.name))?;
    let matching = found.iter().find(|(_, entry)| portable::differences(record, entry).is_empty());
    matching.copied().ok_or_else(|| {
        error!(
            NoDeviceCode,
            "a build script compiled the kernel `{name}` from other source or features than the host's \
             code: {}; cargo may have kept the script's output from another command, so run `cargo \
             clean --package` on the script's package, or build the program with `cargo warpweft`",
            portable::differences(record, found[0].1).join(", ")
        )
    })
}

/// The keys under which a manifest may list a static.
pub(crate) fn variable_keys(record: &VariableRecord) -> [Key; 2] {
    [record::key(record.id), portable::variable_key(record)]
}

/// Finds a static, and returns the index of its image and its entry in the manifest.
pub(crate) fn find_variable(record: &VariableRecord) -> Result<(usize, &'static image::Variable)> {
    let (keys, name) = (variable_keys(record), record.name.get());
    let found = find("static", name, keys, |all| &all.variables, |one| (one.key, &one.name))?;
    ensure!(
        found.len() == 1,
        NoDeviceCode,
        "several build scripts each compiled a copy of the static `{name}`; build the program with \
         `cargo warpweft`, which makes one"
    );
    Ok(found[0])
}

/// Finds every item with one of `keys`, and the index of its image. Finding none is an error.
fn find<T>(
    what: &str,
    name: &str,
    keys: [Key; 2],
    list: impl Fn(&Manifest) -> &[T],
    examine: impl Fn(&T) -> (Option<Key>, &String),
) -> Result<Vec<(usize, &'static T)>> {
    let images = images()?;
    ensure!(
        !images.is_empty(),
        NoDeviceCode,
        "cannot use the {what} `{name}`: this program was built without device code; build it with \
         `cargo warpweft build`, `run` or `test`, or set WARPWEFT_DEVICE=cpu to run it on the CPU"
    );
    let items = || {
        let lists = images.iter().map(|image| list(&image.manifest)).enumerate();
        lists.flat_map(|(index, list)| list.iter().map(move |item| (index, item)))
    };
    let is_wanted = |item| examine(item).0.is_some_and(|key| keys.contains(&key));
    let found: Vec<_> = items().filter(|(_, item)| is_wanted(item)).collect();
    let names = || items().map(|(_, item)| examine(item).1.as_str());
    // `cargo warpweft` compiles every kernel that is launched, so this image must come from a build
    // script.
    ensure!(
        !found.is_empty(),
        NoDeviceCode,
        "the device code lacks the {what} `{name}`{}; build the program with `cargo warpweft`",
        match names().any(|known| known == name) {
            true => " with these generic arguments, or has it from other source or features".into(),
            false => nearest(name, names()),
        }
    );
    Ok(found)
}

/// A clause that lists the few `names` that are most like `wanted`, or nothing if there are none.
pub(crate) fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.map(|name| (strsim::levenshtein(wanted, name), name)).collect();
    names.sort_unstable();
    names.dedup();
    let names: Vec<_> = names.iter().take(5).map(|(_, name)| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!("; the nearest are {}", names.join(", ")) }
}

/// The error for a symbol that the manifest lists and the code lacks.
pub(crate) fn lost_symbol(symbol: &str) -> Error {
    error!(NoDeviceCode, "the device code lacks `{symbol}`, which its manifest lists; rebuild it")
}

/// The PTX of a template of the image with this index.
pub(crate) fn template(index: usize, template: &Template) -> Result<&'static str> {
    let is_own =
        |code: &&image::Code| code.kind == CodeKind::Template && code.module == template.module;
    let code =
        images()?[index].code.iter().find(is_own).and_then(|code| str::from_utf8(&code.bytes).ok());
    code.ok_or_else(|| lost_symbol(&format!("module {}", template.module)))
}

/// Loads a kernel's entries with `load`. `index` is the index of their image, and `arch` is the
/// architecture of their code, unless that is replay code.
pub(crate) fn with_entries(
    index: usize,
    arch: Option<Arch>,
    entry: &'static image::Kernel,
    load: impl Fn(&'static image::Kernel) -> Result<Kernel>,
) -> Result<Kernel> {
    let manifest = &images()?[index].manifest;
    let load = |entry| {
        load(entry).map(|kernel| Kernel {
            static_uses: (!entry.variables.is_empty()).then(|| static_uses(manifest, entry)),
            ..kernel
        })
    };
    // Each entry holds the next, so the last is loaded first.
    let mut next = None;
    for entry in Vec::from_iter(entry.entries()).into_iter().rev() {
        let mut kernel = load(entry)?;
        if let Some((fast, entry)) = next {
            kernel.fast_entry = Ok(Box::new(FastEntry::new(fast, entry, index, arch)));
        }
        next = Some((kernel, entry));
    }
    Ok(next.expect("there is a general entry").0)
}

/// The statics that an entry can use. Constants are left out, since no failed kernel can have written
/// them.
fn static_uses(manifest: &Manifest, entry: &image::Kernel) -> &'static StaticUses {
    let static_uses = StaticUses::leak();
    for variable in
        manifest.variables.iter().filter(|variable| entry.variables.contains(&variable.symbol))
    {
        if let Some(key) = variable.key.filter(|_| variable.space != MemorySpace::Constant) {
            static_uses.insert(key, variable.writable);
        }
    }
    static_uses
}

/// Describes loaded `code` from its entry in the manifest.
pub(crate) fn compiled_kernel(
    entry: &'static image::Kernel,
    code: impl Code,
    max_threads: u32,
    max_dynamic_shared: usize,
) -> Kernel {
    Kernel {
        name: entry.name.as_str().into(),
        code: Box::new(code),
        params: Some(Passing::new(&entry.params)),
        listed: Some(&entry.params),
        static_uses: None,
        reporting: entry.reports.then(|| reporting(entry)),
        takes_report: entry.reports,
        takes_stack: entry.stack_reserve.map(|_| 1),
        default_stack_size: stack::default_size(entry, usize::MAX),
        takes_heap: entry.takes_heap,
        derived: &entry.derived,
        launch_bound: entry.max_threads,
        block: entry.threads,
        fast_entry: Err(entry.no_fast_entry.as_deref().unwrap_or("its compiler made none")),
        max_threads,
        max_dynamic_shared,
    }
}

/// Returns a compiled kernel's requirements for its report.
pub(crate) fn reporting(entry: &'static image::Kernel) -> Reporting {
    let &image::Kernel { waits, spins, traps, locks, prints, .. } = entry;
    Reporting {
        kernel: &entry.name,
        traps,
        polls: entry.reports && waits && !traps,
        spins,
        locks,
        prints,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_names_come_first() {
        let hint = nearest("saxpi", ["reduce", "saxpy", "daxpy", "saxpy"].into_iter());
        assert_eq!(hint, "; the nearest are `saxpy`, `daxpy`, `reduce`");
        assert_eq!(nearest("saxpy", [].into_iter()), "");
    }
}
