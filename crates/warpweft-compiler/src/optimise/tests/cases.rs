//! Runs the cases in `tests/passes/PASS/*.ll`. Each is a function that the pass changes, after these comments:
//!
//! | Comment | Meaning |
//! |---|---|
//! | `; RUN: PASS on ARCH` | The pass, which the folder is named for, and the architecture. |
//! | `; CHECK: TEXT` | The result has a line with this text, after that of the last `CHECK`. `{{.*}}` is any text. |
//! | `; CHECK-NOT: TEXT` | No line has it, between those of the `CHECK`s on either side. |
//! | `; LEAVE: REASON` | Starts a variant of the function that the pass must leave as it is. |
//! | `; EDIT: OLD => NEW` | The variant has `NEW` in place of `OLD`, which must occur once. |
//!
//! The pass changes the function without the edits, so it must be the edits that make it decline. The result
//! ends with a line `needs ...` for each precondition.

use std::fs;
use std::path::{Path, PathBuf};

use super::{names, optimise};
use crate::optimise::{LOOP_FORM, TIDY};
use crate::testing;

/// The results of LLVM's passes alone, with our pass off. A pass may run these even if it changes nothing.
const WITHOUT_PASS: [&[&str]; 3] = [&[], &[LOOP_FORM], &[LOOP_FORM, TIDY]];

#[derive(Default)]
struct Case<'a> {
    pass: &'a str,
    arch: &'a str,
    code: String,
    /// Each pattern, and whether a line must match it.
    checks: Vec<(&'a str, bool)>,
    /// Each variant's reason, and its edits.
    variants: Vec<(&'a str, Vec<(&'a str, &'a str)>)>,
}

impl<'a> Case<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let mut case = Case::default();
        for line in text.lines() {
            let malformed = || format!("`{line}` is malformed");
            match line
                .strip_prefix("; ")
                .map(|comment| comment.split_once(": ").unwrap_or_default())
            {
                Some(("RUN", run)) => {
                    (case.pass, case.arch) = run.split_once(" on ").ok_or_else(malformed)?
                }
                Some(("CHECK", pattern)) => case.checks.push((pattern, true)),
                Some(("CHECK-NOT", pattern)) => case.checks.push((pattern, false)),
                Some(("LEAVE", reason)) => case.variants.push((reason, Vec::new())),
                Some(("EDIT", edit)) => {
                    let (old, new) = edit.split_once(" =>").ok_or_else(malformed)?;
                    case.variants.last_mut().ok_or_else(malformed)?.1.push((old, new.trim_start()));
                }
                Some(_) if line.starts_with("; CHECK") => return Err(malformed()),
                Some(_) => {}
                None => case.code += &format!("{line}\n"),
            }
        }
        Ok(case)
    }

    fn result(&self, code: &str, steps: &[&str]) -> String {
        let device = testing::device_module(code, self.arch);
        device.module.verify().unwrap_or_else(|fault| panic!("{fault}\n{code}"));
        device.module.set_register_sizes("32");
        // A pass may leave behind what it computed before it declined.
        let preconditions = optimise(&device, &[steps, &["dce"]].concat()).preconditions;
        let needs =
            String::from_iter(preconditions.iter().map(|(_, text)| format!("needs {text}\n")));
        format!("{}{needs}", device.module.get("test").unwrap())
    }

    /// Returns the first of the case's `CHECK` lines that `result` fails.
    fn mismatch(&self, result: &str) -> Option<String> {
        let lines = Vec::from_iter(result.lines());
        let mut rest = &lines[..];
        for group in self.checks.split_inclusive(|&(_, is_wanted)| is_wanted) {
            let end = match group[group.len() - 1] {
                (pattern, true) => match rest.iter().position(|line| matches(pattern, line)) {
                    Some(end) => end,
                    None => return Some(format!("CHECK: {pattern}")),
                },
                _ => rest.len(),
            };
            let is_found = |(pattern, _): &&(&str, bool)| {
                rest[..end].iter().any(|line| matches(pattern, line))
            };
            if let Some((pattern, _)) = group.iter().find(is_found) {
                return Some(format!("CHECK-NOT: {pattern}"));
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        None
    }

    /// Runs the case, and describes each way in which the pass fails it.
    fn faults(&self) -> Vec<String> {
        let result = self.result(&self.code, &[self.pass]);
        let mut faults =
            Vec::from_iter(self.mismatch(&result).map(|check| format!("{check}\n{result}")));
        if WITHOUT_PASS.iter().any(|steps| self.mismatch(&self.result(&self.code, steps)).is_none())
        {
            faults.push("it passes with the pass off".into());
        }
        for (reason, edits) in &self.variants {
            let mut code = self.code.clone();
            for (old, new) in edits {
                faults.extend(
                    (code.matches(old).count() != 1).then(|| format!("`{old}` must occur once")),
                );
                code = code.replacen(old, new, 1);
            }
            let result = self.result(&code, &[self.pass]);
            if WITHOUT_PASS.iter().all(|steps| self.result(&code, steps) != result) {
                faults.push(format!("LEAVE: {reason}\n{result}"));
            }
        }
        faults
    }
}

fn matches(pattern: &str, line: &str) -> bool {
    let mut parts = pattern.split("{{.*}}");
    parts.try_fold(line, |rest, part| rest.split_once(part).map(|(_, after)| after)).is_some()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

#[test]
fn each_pass_changes_its_cases_and_leaves_their_variants() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    assert_eq!(
        entries(&root).len(),
        names().count(),
        "each pass has a folder, and no other is there"
    );
    let mut faults = Vec::new();
    for pass in names() {
        let mut variants = 0;
        for path in entries(&root.join(pass)) {
            // A crash of the pass is reported after this.
            println!("{}", path.display());
            let text = fs::read_to_string(&path).unwrap();
            let case = Case::parse(&text).unwrap();
            assert_eq!(case.pass, pass);
            variants += case.variants.len();
            faults.extend(case.faults().iter().map(|fault| format!("{}: {fault}", path.display())));
        }
        faults.extend(
            (variants == 0).then(|| format!("`{pass}` has no case with a variant to leave")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn checks_match_in_order_and_forbid_only_between_their_neighbours() {
    let case =
        Case::parse("; CHECK: a{{.*}}c\n; CHECK-NOT: x\n; CHECK: d\n; CHECK-NOT: y").unwrap();
    assert_eq!(case.mismatch("x y\nabc\ny\nd\nx"), None);
    assert_eq!(case.mismatch("d\nabc").as_deref(), Some("CHECK: d"));
    assert_eq!(case.mismatch("cba\nd").as_deref(), Some("CHECK: a{{.*}}c"));
    assert_eq!(case.mismatch("ac\nx\nd").as_deref(), Some("CHECK-NOT: x"));
    assert_eq!(case.mismatch("ac\nd\ny").as_deref(), Some("CHECK-NOT: y"));
    assert!(Case::parse("; CHECK-NEXT: a").is_err());
}
