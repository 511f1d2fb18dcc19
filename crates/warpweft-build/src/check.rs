//! Finds the errors of device code, for `cargo warpweft check` and `clippy`.
//!
//! The device compiler reads bitcode, which `cargo check` does not produce. So this builds the same
//! targets as `cargo warpweft build`, into the same folder, which compiles each program's kernels. A
//! library is never linked, so its kernels are compiled separately, as for an export.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write, stderr};
use std::process::Stdio;

use serde::Deserialize;
use serde_json::{Value, json};
use warpweft_compiler::Kind;

use crate::backend::Goal;
use crate::cargo::{Artifact, Cargo, CargoArgs};
use crate::error::{Context, Result};
use crate::message::{Style, TOOL};
use crate::settings::Overrides;

/// Builds the targets that `args` select, and prints the diagnostics that `cargo check` cannot have
/// printed. Returns whether there were no errors. The arguments are those of `cargo build`.
pub fn check_device_code(mut args: CargoArgs, overrides: &Overrides) -> Result<bool> {
    let mut printer = Printer::take_from(&mut args);
    let cargo = Cargo::new(args)?;
    let mut command = cargo.command("build", overrides)?;
    command.arg(printer.message_format()).stdout(Stdio::piped());
    let mut child = command.spawn().cannot("run", "cargo")?;
    let lines = BufReader::new(child.stdout.take().expect("it is a pipe")).split(b'\n');
    let mut artifacts = Vec::new();
    for line in lines.map_while(io::Result::ok) {
        let Ok(line) = serde_json::from_slice::<Value>(&line) else { continue };
        if line["message"]["level"] == "error" || line["message"]["tool"] == TOOL {
            printer.print(&line);
        }
        artifacts.extend(Artifact::deserialize(&line).ok().map(|artifact| (artifact, line)));
    }
    if !child.wait().cannot("wait for", "cargo")?.success() {
        return Ok(false);
    }

    let mut has_passed = true;
    for (library, line) in artifacts.iter().filter(|(artifact, _)| artifact.executable.is_none()) {
        let goal = Goal::Export(vec![Kind::Ptx]);
        let Some(request) = cargo.request(library, goal, overrides)? else { continue };
        let reply = cargo.backend.compile(&request)?;
        has_passed &= !reply.failed();
        for message in &reply.messages {
            printer.print(&json!({
                "reason": "compiler-message",
                "package_id": line["package_id"],
                "manifest_path": line["manifest_path"],
                "target": line["target"],
                "message": message.to_json(&cargo.workspace.root, printer.style),
            }));
        }
    }
    Ok(has_passed)
}

/// Prints each distinct `compiler-message` once, in the style that `--message-format` and `--color`
/// choose.
struct Printer {
    is_json: bool,
    style: Style,
    printed: HashSet<String>,
}

impl Printer {
    fn take_from(args: &mut CargoArgs) -> Printer {
        let formats = args.take("message-format").join(",".as_ref());
        let has = |word| formats.to_string_lossy().contains(word);
        let is_json = has("json") && !has("json-render-diagnostics");
        let colour = if is_json { has("ansi") } else { args.wants_colour() };
        Printer { is_json, style: Style { colour, short: has("short") }, printed: HashSet::new() }
    }

    fn message_format(&self) -> String {
        let colour = if self.style.colour { ",json-diagnostic-rendered-ansi" } else { "" };
        let short = if self.style.short { ",json-diagnostic-short" } else { "" };
        format!("--message-format=json{colour}{short}")
    }

    fn print(&mut self, line: &Value) {
        let text = line["message"]["rendered"].as_str().unwrap_or_default();
        if self.printed.insert(text.into()) {
            // A closed pipe does not change the result of the check.
            _ = match self.is_json {
                true => writeln!(io::stdout(), "{line}"),
                false => write!(stderr(), "{text}"),
            };
        }
    }
}
