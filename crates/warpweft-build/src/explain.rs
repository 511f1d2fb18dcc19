//! Collects the compiler's performance findings for each kernel, for `cargo warpweft explain`.
//!
//! It runs the same build as `cargo warpweft build` with the same arguments, so the two share their
//! results. The saved bitcode always has line tables.

use std::io::{IsTerminal, stderr};

use warpweft_compiler::explain::Explanation;

use crate::backend::{Goal, Request};
use crate::cargo::Cargo;
use crate::error::{Error, Result};
use crate::message::Style;
use crate::settings::Overrides;

/// Builds the selected targets, and explains each kernel once. Each kernel's source path is made
/// absolute.
pub fn explain(cargo: &Cargo, overrides: &Overrides) -> Result<Vec<Explanation>> {
    let mut artifacts = cargo.build(cargo.embedding(overrides)?)?;
    // Programs come first, because a program's instance of a library's kernel is the one that runs.
    artifacts.sort_by_key(|artifact| (artifact.executable.is_none(), artifact.target.name.clone()));
    let mut all: Vec<Explanation> = Vec::new();
    for artifact in &artifacts {
        let Some(root) = artifact.requested_sidecar()? else { continue };
        let settings =
            cargo.workspace.settings(Some(&artifact.manifest_path))?.resolve(overrides)?;
        let is_program = artifact.executable.is_some();
        let mut request =
            Request { root, settings, goal: Goal::Explanation { is_program }, skip: Vec::new() };
        let mut reply = cargo.backend.compile(&request)?;
        // The program was built, so it never launches a kernel that is rejected.
        while is_program && reply.failed() {
            let rejected = reply.messages.iter().filter_map(|message| message.kernel);
            let rejected = Vec::from_iter(rejected.filter(|key| !request.skip.contains(key)));
            if rejected.is_empty() {
                break;
            }
            request.skip.extend(rejected);
            reply = cargo.backend.compile(&request)?;
        }
        let style = Style { colour: stderr().is_terminal(), short: false };
        reply
            .messages
            .iter()
            .for_each(|message| eprint!("{}", message.render(&cargo.workspace.root, style)));
        if reply.failed() {
            return Err(Error::Compile(format!("the kernels of `{}`", artifact.target.name)));
        }
        for mut new in reply.explanations {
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
