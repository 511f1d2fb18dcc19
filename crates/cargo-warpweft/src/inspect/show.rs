//! Formats a report as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpweft_compiler::inspect::{Kernel, Report, Variable};

/// How many kinds of instruction a summary names.
const COMMONEST: usize = 8;

pub fn summary(report: &Report) -> String {
    let mut lines = vec![format!("{}: {}", report.file, report.code.join(", "))];
    let isa = report.ptx_version.iter().map(|version| format!(", PTX ISA {version}"));
    lines.push(format!("figures for {}{}", report.arch, String::from_iter(isa)));
    if let Some(provenance) = &report.provenance {
        let pairs = |map: &BTreeMap<String, String>| {
            map.iter().map(|(key, value)| format!("{key} {value}")).collect::<Vec<_>>().join(", ")
        };
        lines.push(format!(
            "made by {}; {}",
            pairs(&provenance.compilers),
            pairs(&provenance.options)
        ));
    }
    for kernel in report.kernels.iter().chain(&report.fast_entries) {
        lines.push(format!("\nkernel {}({})", kernel.symbol, params(kernel)));
        let place = kernel.source.iter().map(|source| format!(" at {source}"));
        lines.extend(
            (kernel.path != kernel.symbol)
                .then(|| format!("  {}{}", kernel.path, String::from_iter(place))),
        );
        lines.extend(kernel.module.map(|number| format!("  in module {number}")));
        let known = figures(kernel)
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name} {}", value?)));
        lines.extend(
            Some(known.collect::<Vec<_>>().join(", "))
                .filter(|line| !line.is_empty())
                .map(|line| format!("  {line}")),
        );
        lines.extend(
            [mix("PTX", &kernel.ptx_instructions), mix("SASS", &kernel.sass_instructions)]
                .into_iter()
                .flatten(),
        );
    }
    let variables = report
        .variables
        .iter()
        .map(|variable| format!("variable {}: {}", variable.symbol, layout(variable)));
    let rest: Vec<_> = variables
        .chain(report.functions.iter().map(|name| format!("function {name}")))
        .chain(report.undefined.iter().map(|name| format!("undefined {name}")))
        .chain(report.notes.iter().map(|note| format!("note: {note}")))
        .collect();
    lines.extend((!rest.is_empty()).then(|| format!("\n{}", rest.join("\n"))));
    lines.join("\n") + "\n"
}

pub fn listing(report: &Report) -> String {
    let text: String =
        report.listing.iter().map(|(symbol, code)| format!("{symbol}:\n{code}\n\n")).collect();
    let has_lines = text.lines().any(|line| line.starts_with("// "));
    text + if has_lines {
        ""
    } else {
        "// Build with `--lineinfo` to see the source's lines here.\n"
    }
}

pub fn params(kernel: &Kernel) -> String {
    let params = kernel.params.iter().map(|param| match &param.name {
        Some(name) => format!("{name}: {}", param.ty),
        None => param.ty.clone(),
    });
    params.collect::<Vec<_>>().join(", ")
}

pub fn layout(variable: &Variable) -> String {
    format!("{} bytes of {:?} memory", variable.size, variable.space).to_lowercase()
}

pub fn figures(kernel: &Kernel) -> [(&'static str, Option<u64>); 5] {
    [
        ("registers", kernel.registers),
        ("shared bytes", kernel.shared_bytes),
        ("local bytes", kernel.local_bytes),
        ("spill store bytes", kernel.spill_store_bytes),
        ("spill load bytes", kernel.spill_load_bytes),
    ]
}

fn mix(title: &str, counts: &BTreeMap<String, u64>) -> Option<String> {
    let mut sorted = Vec::from_iter(counts);
    sorted.sort_by_key(|&(_, count)| Reverse(count));
    let named = sorted.iter().take(COMMONEST).map(|(name, count)| format!("{count} {name}"));
    let named: Vec<_> = named.chain((sorted.len() > COMMONEST).then(|| "…".into())).collect();
    let total: u64 = counts.values().sum();
    (total > 0).then(|| format!("  {total} {title} instructions: {}", named.join(", ")))
}
