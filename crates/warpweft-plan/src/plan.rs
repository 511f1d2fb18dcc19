//! Cargo's unit graph: every compilation of a build, with its features and profile.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::PackageId;

/// The unit graph of one run of cargo.
#[derive(Debug, Deserialize)]
pub struct Plan {
    units: Vec<Unit>,
    roots: Vec<usize>,
}

/// One run of rustc, or of a build script.
#[derive(Debug, Deserialize)]
pub struct Unit {
    /// The package that it belongs to.
    #[serde(rename = "pkg_id")]
    pub package: PackageId,
    /// The features that are on.
    pub features: BTreeSet<String>,
    /// Its profile, after every override.
    pub profile: Profile,
    /// The target, if cargo was given one.
    pub platform: Option<String>,
    target: Target,
    mode: String,
    dependencies: Vec<Dependency>,
}

/// The settings of a profile that a crate or its build script can observe.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "these are cargo's own settings")]
pub struct Profile {
    pub name: String,
    pub opt_level: String,
    /// A numeric level, the name of a level, or null.
    pub debuginfo: Value,
    pub debug_assertions: bool,
    pub overflow_checks: bool,
    pub panic: String,
}

#[derive(Debug, Deserialize)]
struct Target {
    kind: Vec<String>,
}

#[derive(Debug, Deserialize)]
struct Dependency {
    index: usize,
}

/// Where a dependency's code runs. Cargo resolves features separately for the two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// In the program.
    Program,
    /// In a macro or a build script.
    Build,
}

impl Unit {
    fn is(&self, kind: &str) -> bool {
        self.target.kind.iter().any(|own| own == kind)
    }

    /// Whether it builds, tests or documents its package's library.
    fn is_of_library(&self) -> bool {
        ["lib", "rlib", "dylib", "proc-macro"].iter().any(|kind| self.is(kind))
    }

    fn is_library(&self) -> bool {
        self.is_of_library() && ["build", "check"].contains(&self.mode.as_str())
    }
}

impl Plan {
    /// Every package that has a unit in the build.
    pub fn packages(&self) -> BTreeSet<&PackageId> {
        self.units.iter().map(|unit| &unit.package).collect()
    }

    /// One of the packages that the command line selects.
    pub fn root(&self) -> Option<&PackageId> {
        Some(&self.units.get(*self.roots.first()?)?.package)
    }

    /// The unit that builds a package's library, for the program's side if there are two. If the
    /// library is only tested or documented, this is the unit that does that.
    pub fn library(&self, name: &str, version: &str) -> Option<&Unit> {
        let roots = self.roots.iter().filter_map(|&index| self.units.get(index));
        let all =
            roots.clone().map(|root| (root, Side::Program)).chain(self.below(roots, |_| true));
        let is_wanted = |unit: &Unit| {
            unit.is_of_library() && unit.package.name == name && unit.package.version == version
        };
        let found = all.filter(|(unit, _)| is_wanted(unit));
        found.min_by_key(|&(unit, side)| (side, !unit.is_library())).map(|(unit, _)| unit)
    }

    /// The libraries that `library` needs, directly or not.
    pub fn dependencies<'a>(&'a self, library: &'a Unit) -> Vec<(&'a Unit, Side)> {
        let mut units = self.below([library], |_| true);
        units.retain(|(unit, _)| unit.is_library());
        units
    }

    /// The settings that affect the code of the libraries and macros that `library` depends on, as
    /// lines of the form `package: setting`. It leaves out Warpweft's own crates, and those that only
    /// they need.
    pub fn dependency_settings(&self, library: &Unit) -> BTreeSet<String> {
        let counts = |unit: &Unit| unit.is_library() && unit.package.name != "warpweft";
        let mut lines = BTreeSet::new();
        for (unit, side) in self.below([library], |unit| counts(unit) && !unit.is("proc-macro")) {
            let Unit { package: PackageId { name, version, .. }, features, profile, .. } = unit;
            let checks = [
                ("debug-assertions", profile.debug_assertions),
                ("overflow-checks", profile.overflow_checks),
            ];
            let checks = checks.into_iter().filter(|&(_, is_on)| is_on && side == Side::Program);
            let settings = (features.iter().map(|feature| format!("feature=\"{feature}\"")))
                .chain(checks.map(|(check, _)| check.into()))
                .chain([format!("version={version}")]);
            lines.extend(
                settings.filter(|_| counts(unit)).map(|setting| format!("{name}: {setting}")),
            );
        }
        lines
    }

    /// The transitive dependencies of `starts`. The search goes below a unit only if `enters` accepts
    /// it.
    fn below<'a>(
        &'a self,
        starts: impl IntoIterator<Item = &'a Unit>,
        enters: impl Fn(&Unit) -> bool,
    ) -> Vec<(&'a Unit, Side)> {
        let mut pending: Vec<_> = starts.into_iter().map(|unit| (unit, Side::Program)).collect();
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        while let Some((parent, side)) = pending.pop() {
            for &Dependency { index } in &parent.dependencies {
                let Some(unit) = self.units.get(index) else { continue };
                let is_tool = unit.is("proc-macro") || unit.is("custom-build");
                let side = if is_tool { Side::Build } else { side };
                if seen.insert((index, side)) {
                    found.push((unit, side));
                    pending.extend(enters(unit).then_some((unit, side)));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unit(name: &str, kind: &str, feature: &str, dependencies: &[usize]) -> Value {
        json!({
            "pkg_id": format!("path+file:///{name}#1.0.0"), "target": { "kind": [kind] }, "mode": "build",
            "features": [feature], "dependencies": Vec::from_iter(dependencies.iter().map(|index| json!({ "index": index }))),
            "profile": {
                "name": "dev", "opt_level": "0", "debuginfo": 0, "debug_assertions": false,
                "overflow_checks": true, "panic": "unwind",
            },
        })
    }

    #[test]
    fn settings_are_those_of_the_programs_side_and_of_macros() {
        let units = [
            unit("app", "bin", "", &[1, 3]),
            unit("app", "custom-build", "", &[2]),
            unit("kernels", "lib", "script", &[]),
            unit("kernels", "lib", "program", &[4, 5, 7]),
            unit("word", "lib", "narrow", &[]),
            unit("derive", "proc-macro", "extra", &[6]),
            unit("syn", "lib", "full", &[]),
            unit("warpweft", "lib", "half", &[6]),
        ];
        let plan: Plan = serde_json::from_value(json!({ "units": units, "roots": [0] })).unwrap();
        let kernels = plan.library("kernels", "1.0.0").unwrap();
        let expected = [
            "derive: feature=\"extra\"",
            "derive: version=1.0.0",
            "word: feature=\"narrow\"",
            "word: overflow-checks",
            "word: version=1.0.0",
        ];
        assert_eq!(Vec::from_iter(plan.dependency_settings(kernels)), expected);
        assert_eq!(plan.dependencies(kernels).len(), 5);
    }
}
