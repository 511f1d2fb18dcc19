//! Keys that are stable across compilations.
//!
//! A `TypeId` changes with the profile and with any dependency's features. A build script compiles
//! its kernels apart from the program that launches them, so its image has these keys instead.

use std::collections::BTreeSet;

use crate::record::{KernelRecord, VariableRecord};
use crate::{Kernel, Key};

/// The fields that distinguish a kernel instance or a variable from every other.
pub struct Identity<'a> {
    /// Its module and name, as `module::name`.
    pub path: &'a str,
    pub line: u32,
    pub column: u32,
    /// The result of [`KernelRecord::instance`], or empty.
    pub instance: &'a str,
    /// [`KernelRecord::fingerprint`], or zero.
    pub fingerprint: u64,
    /// The hash of the layout of each parameter, or of the variable.
    pub layouts: &'a [u64],
}

impl Identity<'_> {
    /// The 128-bit FNV-1a hash of the fields.
    pub fn key(&self) -> Key {
        const BASIS: u128 = 0x6c62272e07bb014262b821756295c58d;
        const PRIME: u128 = 0x1000000000000000000013b;
        let Identity { path, line, column, instance, fingerprint, layouts } = self;
        let text = format!("{path} {line}:{column} {fingerprint} {layouts:?} {instance}");
        let hash =
            text.bytes().fold(BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME));
        Key([hash as u64, (hash >> 64) as u64])
    }
}

/// The key of this kernel in a build script's image.
pub fn kernel_key(record: &KernelRecord) -> Key {
    let identity = Identity {
        path: &format!("{}::{}", record.module.get(), record.name.get()),
        line: record.site.line,
        column: record.site.column,
        instance: record.instance.map_or("", |name| name()),
        fingerprint: record.fingerprint,
        layouts: &record.params.get().iter().map(|param| param.layout).collect::<Vec<_>>(),
    };
    identity.key()
}

/// The key of this variable in a build script's image.
pub fn variable_key(record: &VariableRecord) -> Key {
    let identity = Identity {
        path: &format!("{}::{}", record.module.get(), record.name.get()),
        line: record.site.line,
        column: record.site.column,
        instance: "",
        fingerprint: 0,
        layouts: &[record.layout],
    };
    identity.key()
}

/// Describes each setting that only one of a kernel's two compilations had.
pub fn differences(host: &KernelRecord, device: &Kernel) -> Vec<String> {
    let device = device.build_settings.iter().map(String::as_str).collect();
    compare(&host.build_settings.get().lines().collect(), &device)
}

/// A package that only one side lists is skipped: either cargo could not list the other side's dependencies,
/// or a feature added the package, and that feature is reported itself.
fn compare(host: &BTreeSet<&str>, device: &BTreeSet<&str>) -> Vec<String> {
    let mut differences = Vec::new();
    for (side, own, other) in [("host's", host, device), ("device's", device, host)] {
        for (package, setting) in own.difference(other).filter_map(|line| line.split_once(": ")) {
            if other.iter().any(|line| line.split(": ").next() == Some(package)) {
                differences.push(format!("only the {side} `{package}` has `{setting}`"));
            }
        }
    }
    differences
}

#[cfg(test)]
mod tests {
    #[test]
    fn settings_are_compared_for_the_packages_that_both_sides_list() {
        let host = ["a: version=1", "a: overflow-checks", "ab: version=1"].into();
        let device = ["a: version=1", "a: fast"].into();
        let expected =
            ["only the host's `a` has `overflow-checks`", "only the device's `a` has `fast`"];
        assert_eq!(super::compare(&host, &device), expected);
        assert!(super::compare(&host, &host).is_empty());
    }
}
