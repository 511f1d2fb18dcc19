//! Formats the compiler's explanations as text.

use std::collections::HashSet;
use std::path::Path;
use std::{env, fs};

use warpweft_compiler::explain::{
    CallCause, CheckKind, CheckRuns, Cost, Explanation, Finding, MemoryCause,
};
use warpweft_image::record::FAST_ENTRY_ALIGN;
use warpweft_image::{Kernel, Param, Source};

const SPILLS: &str =
    "note: to be warned of spilled registers too, add `--embed cubin` and your card's `--arch`\n";

/// Formats each kernel's findings, followed by the advice for them without repeats.
pub fn all(explanations: &[Explanation]) -> String {
    let mut sections = Vec::from_iter(explanations.iter().map(kernel));
    let mut helps = Vec::new();
    for help in
        explanations.iter().flat_map(usual_findings).filter_map(|finding| help(&finding.cost))
    {
        let line = format!("help: {help}\n");
        if !helps.contains(&line) {
            helps.push(line);
        }
    }
    sections.push(helps.concat() + SPILLS);
    sections.join("\n")
}

/// The findings of the entry that most launches take.
fn usual_findings(explanation: &Explanation) -> &[Finding] {
    explanation.fast.as_deref().unwrap_or(&explanation.general)
}

fn kernel(explanation: &Explanation) -> String {
    let Explanation { kernel, arch, general, .. } = explanation;
    let mut lines =
        vec![format!("kernel `{}` at {}, for {arch}", kernel.path, place(&kernel.source))];
    match (&kernel.fast_entry, &kernel.no_fast_entry) {
        (Some(fast), _) => {
            lines.push("  The fast entry needs:".into());
            lines.extend(needs(fast).into_iter().map(|need| format!("    {need}")));
            if fast.fast_entry.is_some() {
                lines.push(
                    "  A launch that misses one which stands for a check takes the checked entry."
                        .into(),
                );
            }
            lines.extend(entry("The fast entry has", usual_findings(explanation)));
            let is_extra = |finding: &&Finding| {
                !usual_findings(explanation).iter().any(|usual| {
                    usual.line() == finding.line() && is_same(&usual.cost, &finding.cost)
                })
            };
            let extra = Vec::from_iter(general.iter().filter(is_extra));
            if !extra.is_empty() {
                lines.push("  The general entry, which other launches take, also has:".into());
                lines.extend(extra.chunk_by(|first, next| first.line() == next.line()).map(
                    |same_line| {
                        let costs =
                            Vec::from_iter(same_line.iter().map(|finding| describe(finding)));
                        format!("    {}: {}", place_of(same_line[0]), costs.join("; "))
                    },
                ));
            }
        }
        (None, reason) => {
            lines.extend(reason.iter().map(|reason| format!("  It has no fast entry: {reason}.")));
            lines.extend(entry("Its one entry has", general));
        }
    }
    lines.join("\n") + "\n"
}

/// Whether two findings are the same cost. The general entry runs its whole body in a grid-stride loop,
/// so calls are compared without `is_in_loop`.
fn is_same(fast: &Cost, general: &Cost) -> bool {
    match (fast, general) {
        (Cost::Call { callee, .. }, Cost::Call { callee: other, .. }) => callee == other,
        _ => fast == general,
    }
}

/// Formats an entry's findings, grouped by source line.
fn entry(subject: &str, findings: &[Finding]) -> Vec<String> {
    if findings.is_empty() {
        return vec![format!("  {subject} no checks in loops, no local memory and no calls.")];
    }
    let mut lines = vec![format!("  {subject}:")];
    for same_line in findings.chunk_by(|first, next| first.line() == next.line()) {
        let code = same_line[0].source.as_ref().and_then(code).unwrap_or_default();
        lines.push(format!("    {}: {}", place_of(&same_line[0]), code.trim()).trim_end().into());
        lines.extend(same_line.iter().map(|finding| format!("      {}", describe(finding))));
    }
    lines
}

/// Formats the fast entry's preconditions. The limits that only a huge launch exceeds share one line,
/// and so do the unused axes.
fn needs(fast: &Kernel) -> Vec<String> {
    const SPARE_AXES: [&str; 4] = ["block.y <= 1", "block.z <= 1", "grid.y <= 1", "grid.z <= 1"];
    let is_huge = |text: &&str| {
        let mut words = text.split([' ', '(', ')', ',']);
        words.any(|word| word.parse::<u128>().is_ok_and(|number| number >= 1 << 30))
    };
    let all = fast.precondition_texts.iter().flat_map(|text| text.split(" and "));
    let mut seen = HashSet::new();
    let (huge, rest): (Vec<_>, Vec<_>) = all.filter(|&text| seen.insert(text)).partition(is_huge);
    let (spare, rest): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|text| SPARE_AXES.contains(text));
    let mut needs = Vec::from_iter(rest.into_iter().map(String::from));
    needs.extend((!spare.is_empty()).then(|| spare.join(", ")));

    let is_aligned = |&(index, param): &(usize, &Param)| {
        param.access.is_some() && !fast.unaligned.contains(&index)
    };
    let aligned = fast.params.iter().enumerate().filter(is_aligned);
    let aligned = Vec::from_iter(aligned.map(|(_, param)| format!("`{}`", param.name)));
    needs.extend(
        (!aligned.is_empty())
            .then(|| format!("{} aligned to {FAST_ENTRY_ALIGN} bytes", aligned.join(", "))),
    );
    let sizes = if huge.is_empty() { "" } else { "sizes and indices under about 2^31, and " };
    needs.push(format!("{sizes}no clusters or cooperative launch"));
    needs
}

fn describe(finding: &Finding) -> String {
    let function = |path: &Option<String>| {
        path.as_ref().map_or("a function pointer".into(), |path| format!("`{path}`"))
    };
    match &finding.cost {
        Cost::Check(kind, runs) => {
            let kind = match kind {
                CheckKind::Bounds => "bounds check",
                CheckKind::Overflow => "overflow check",
                CheckKind::Division => "division check",
                CheckKind::Other => "check that can panic",
            };
            match runs {
                CheckRuns::Always => format!("{kind} in a loop"),
                CheckRuns::Deferred => format!("{kind}, deferred to the loop's end (cheap)"),
                CheckRuns::InSlowCopy => format!("{kind}, only in the loop's slow copy (cheap)"),
            }
        }
        Cost::LocalMemory(bytes, cause) => {
            let cause = match cause {
                MemoryCause::PassedTo(callee) => {
                    format!("its address is passed to {}", function(callee))
                }
                MemoryCause::Indexed(Some(source)) => {
                    format!("its index at {} is not a constant", place(source))
                }
                MemoryCause::Indexed(None) => "an index into it is not a constant".into(),
                MemoryCause::AddressTaken => "its address is stored or chosen at run time".into(),
            };
            let name = finding.source.as_ref().and_then(variable).unwrap_or("a value".into());
            format!("{name} takes {bytes} bytes of local memory: {cause}")
        }
        Cost::Call { callee, cause, is_in_loop } => {
            let cause = match cause {
                CallCause::Indirect | CallCause::Library => "",
                CallCause::External => ", whose code is linked later",
                CallCause::Recursive => ", which is recursive",
                CallCause::Marked => ", which is marked `#[inline(never)]` or `#[cold]`",
                CallCause::Large => ", which is too large to inline",
            };
            format!(
                "call{} to {}{cause}",
                if *is_in_loop { " in a loop" } else { "" },
                function(callee)
            )
        }
    }
}

fn help(cost: &Cost) -> Option<&'static str> {
    Some(match cost {
        Cost::Check(_, CheckRuns::Deferred | CheckRuns::InSlowCopy) => return None,
        Cost::Check(CheckKind::Bounds, _) => {
            "a bounds check leaves its loop if the index is made of counters and arguments, or if the loop walks an iterator"
        }
        Cost::Check(CheckKind::Overflow, _) => {
            "overflow checks go with `--release`, or with methods such as `wrapping_add`"
        }
        Cost::Check(CheckKind::Division, _) => {
            "a divisor needs no check if it is a constant or an unsigned `NonZero`"
        }
        Cost::Check(CheckKind::Other, _) => {
            "move an assertion out of its loop, or make it a `debug_assert!`"
        }
        Cost::LocalMemory(_, MemoryCause::Indexed(_)) => {
            "an array stays in registers if it has at most 1 KiB, and its indices are constants or count to a constant"
        }
        Cost::LocalMemory(_, MemoryCause::AddressTaken) => {
            "a variable stays in registers if values are chosen and stored, not references to it"
        }
        Cost::LocalMemory(_, MemoryCause::PassedTo(_)) => return None,
        Cost::Call { cause, .. } => match cause {
            CallCause::Indirect => {
                "a generic parameter or a `match` can be inlined, unlike `dyn` or a function pointer"
            }
            CallCause::Recursive => "a loop needs no stack, unlike recursion",
            CallCause::Marked | CallCause::Large => "`#[inline(always)]` removes a call",
            CallCause::Library => {
                "formatting, printing and allocation stay calls, so keep them out of hot code"
            }
            CallCause::External => return None,
        },
    })
}

fn place_of(finding: &Finding) -> String {
    finding.source.as_ref().map_or("an unknown line".into(), place)
}

/// Formats `file:line`, with the path relative to the working folder if it is inside that.
fn place(source: &Source) -> String {
    let file = Path::new(&source.file);
    let short = env::current_dir().ok().and_then(|folder| file.strip_prefix(folder).ok());
    format!("{}:{}", short.unwrap_or(file).display(), source.line)
}

fn code(source: &Source) -> Option<String> {
    let text = fs::read_to_string(&source.file).ok()?;
    text.lines().nth((source.line as usize).checked_sub(1)?).map(String::from)
}

/// Reads the name of the variable that is declared at this location from the source, because line
/// tables hold no names.
fn variable(source: &Source) -> Option<String> {
    let code = code(source)?;
    if code.trim_start().starts_with("#[kernel") {
        return Some("an argument".into());
    }
    let (before, rest) =
        code.split_at(code.char_indices().nth((source.column as usize).checked_sub(1)?)?.0);
    let pattern = before.rsplit_once("let ").map(|(_, pattern)| pattern)?;
    // The location is that of the name, or of the first store, which may be the initialiser.
    let start = match pattern.split_once('=') {
        Some((name, between)) => between.trim().is_empty().then_some(name)?,
        None => rest,
    };
    let name = start
        .trim_start_matches("mut ")
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .next()?;
    (!name.is_empty()).then(|| format!("`{name}`"))
}
