//! Collects the compiler's performance findings for each kernel, for `cargo warpweft explain`.
//!
//! It runs the same build as `cargo warpweft build` with the same arguments, so the two share their
//! results. The saved bitcode always has line tables.

use warpweft_compiler::explain::Explanation;

use crate::backend::Goal;
use crate::cargo::Cargo;
use crate::error::Result;
use crate::settings::Overrides;

/// Builds the selected targets, and explains each kernel once. Each kernel's source path is made
/// absolute.
pub fn explain(cargo: &Cargo, overrides: &Overrides) -> Result<Vec<Explanation>> {
    let mut artifacts = cargo.build(cargo.embedding(overrides)?)?;
    // Programs come first, because a program's instance of a library's kernel is the one that runs.
    artifacts.sort_by_key(|artifact| (artifact.executable.is_none(), artifact.target.name.clone()));
    let mut all: Vec<Explanation> = Vec::new();
    for artifact in &artifacts {
        let is_program = artifact.executable.is_some();
        let goal = Goal::Explanation { is_program };
        let Some(request) = cargo.request(artifact, goal, overrides)? else { continue };
        let reply = cargo.backend.compile(&request)?;
        // A program has just been built, so it never launches a kernel that is rejected.
        let reply = cargo.backend.retry_without(request, reply, |_| is_program)?;
        for mut new in cargo.report(artifact, reply)?.explanations {
            new.kernel.source.file =
                cargo.workspace.root.join(&new.kernel.source.file).display().to_string();
            if !all.iter().any(|old| {
                (&old.kernel.path, &old.kernel.source) == (&new.kernel.path, &new.kernel.source)
            }) {
                all.push(new);
            }
        }
    }
    all.sort_by(|first, second| first.kernel.source.cmp(&second.kernel.source));
    Ok(all)
}
