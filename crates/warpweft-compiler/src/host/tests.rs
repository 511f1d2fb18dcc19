//! Checks that the paths which the compiler holds as strings still exist. A stand-in for a function that
//! has moved would silently stop applying.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use warpweft_image::paths;

use super::stand_ins::STD;
use super::{extensions, heap, intrinsics, scopes, support};
use crate::{path, testing};

/// Whether the source of the `warpweft` crate defines this path. A symbol never names a re-export.
fn is_defined(path: &str) -> bool {
    let mut folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../warpweft/src");
    let mut source = fs::read_to_string(folder.join("lib.rs")).unwrap();
    path.strip_prefix("warpweft::").unwrap().split("::").all(|name| {
        if source.contains(&format!("mod {name};")) {
            folder.push(name);
            let read = |file: PathBuf| fs::read_to_string(file);
            source = read(folder.with_extension("rs")).or(read(folder.join("mod.rs"))).unwrap();
            return true;
        }
        let heads = [
            format!("fn {name}("),
            format!("fn {name}<"),
            format!("struct {name}<"),
            format!("mod {name} {{"),
            format!("impl {name} {{"),
        ];
        heads.iter().any(|head| source.contains(head))
    })
}

/// Every replaced function, with its stand-in.
fn rows() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    STD.iter().chain(scopes::STAND_INS.iter().flat_map(|&(_, rows)| rows))
}

#[test]
fn every_path_into_the_library_is_defined() {
    let in_support = rows()
        .map(|&(_, stand_in)| stand_in)
        .chain(support::CALLED_LATE)
        .chain(support::GLOBALISATION)
        .chain(extensions::BUILD_FEATURES)
        .chain([
            support::PANIC_WITH_INDICES,
            support::PANIC_CPU_EXTENSION,
            support::PANIC_FOREIGN_EXTENSION,
            intrinsics::X86.trim_end_matches(':'),
            intrinsics::ARM.trim_end_matches(':'),
            "x86::assembly",
            "maths::libm",
            "libc",
        ]);
    let of_c = heap::DRIVER_C_ALLOCATOR.into_iter().chain(heap::OWN_C_ALLOCATOR);
    let of_c = of_c.map(|symbol| heap::c_stand_in(symbol).unwrap());
    let in_support = in_support.map(String::from).chain(heap::support_needed()).chain(of_c);
    let mut missing = Vec::from_iter(in_support.map(|path| format!("{}::{path}", paths::SUPPORT)));
    missing.extend(paths::ALL.iter().map(|&path| path.to_owned()));
    missing.retain(|path| !is_defined(path));
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn a_renamed_or_moved_item_is_not_defined() {
    for path in ["support::panic::inde", "support::os::index", "supports", "Device"] {
        assert!(!is_defined(&format!("warpweft::{path}")), "{path}");
    }
}

#[test]
fn every_replaced_function_of_the_standard_library_exists() {
    let mut symbols = HashSet::new();
    for entry in fs::read_dir(testing::rustc_path("target-libdir")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let crates = ["libcore-", "liballoc-", "libstd-", "libstd_detect-"];
        if name.ends_with(".rlib") && crates.iter().any(|start| name.starts_with(start)) {
            let bytes = fs::read(entry.path()).unwrap();
            let members = ArchiveFile::parse(&*bytes).unwrap().members();
            let members = members.map(|member| member.unwrap().data(&*bytes).unwrap());
            for file in members.filter_map(|member| object::File::parse(member).ok()) {
                symbols
                    .extend(file.symbols().map(|symbol| path::plain_item(symbol.name().unwrap())));
            }
        }
    }
    let is_elsewhere = |path| {
        [
            "llvm.",
            "half::",
            "num_cpus::",
            "once_cell::",
            "parking_lot_core::",
            "rayon_core::",
            "pthread_",
            "getrandom",
            "dlsym",
        ]
        .iter()
        .any(|start| str::starts_with(path, start))
    };
    let mut missing = Vec::from_iter(rows().map(|&(replaced, _)| replaced));
    // Each release of Rust has one of these names for the function.
    let renamed = ["std::env::_var", "std::env::var::inner"];
    let has_other_name =
        |path| renamed.contains(&path) && renamed.iter().any(|&name| symbols.contains(name));
    missing.retain(|&path| !is_elsewhere(path) && !symbols.contains(path) && !has_other_name(path));
    assert!(missing.is_empty(), "{missing:#?}");
}
