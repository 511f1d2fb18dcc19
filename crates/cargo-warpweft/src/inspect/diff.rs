//! Compares the reports of two builds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use warpweft_compiler::inspect::Report;

use super::show;

/// One fact that differs. `old` or `new` is null if that build lacks the item or the figure.
pub struct Change {
    item: String,
    fact: String,
    old: Value,
    new: Value,
}

/// The facts of each item, by name. The fact with the empty name is the item's signature or layout.
type Facts = BTreeMap<String, BTreeMap<String, Value>>;

fn facts(report: &Report) -> Facts {
    let mut items = Facts::new();
    let mut add = |item: String, fact: &str, value: Value| {
        items.entry(item).or_default().insert(fact.into(), value);
    };
    add("architecture".into(), "", json!(report.arch));
    for kernel in report.kernels.iter().chain(&report.fast_entries) {
        let item = || format!("kernel {}", kernel.symbol);
        add(item(), "", json!(format!("({})", show::params(kernel))));
        show::figures(kernel).into_iter().for_each(|(name, value)| add(item(), name, json!(value)));
        for (title, mix) in [("PTX", &kernel.ptx_instructions), ("SASS", &kernel.sass_instructions)]
        {
            let total = (!mix.is_empty()).then(|| mix.values().sum::<u64>());
            add(item(), &format!("{title} instructions"), json!(total));
            mix.iter()
                .for_each(|(name, count)| add(item(), &format!("{title} {name}"), json!(count)));
        }
    }
    report.variables.iter().for_each(|variable| {
        add(format!("variable {}", variable.symbol), "", json!(show::layout(variable)))
    });
    report.functions.iter().for_each(|name| add(format!("function {name}"), "", json!("defined")));
    items
}

pub fn changes(old: &Report, new: &Report) -> Vec<Change> {
    let (old, new) = (facts(old), facts(new));
    let mut changes = Vec::new();
    for item in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let sides = [old.get(item), new.get(item)];
        let names = BTreeSet::from_iter(sides.iter().flatten().flat_map(|facts| facts.keys()));
        // For an item that was added or removed, show only its signature or layout.
        for fact in names.into_iter().take(if sides.contains(&None) { 1 } else { usize::MAX }) {
            let [old, new] = sides
                .map(|facts| facts.and_then(|facts| facts.get(fact)).cloned().unwrap_or_default());
            changes.extend((old != new).then(|| Change {
                item: item.clone(),
                fact: fact.clone(),
                old,
                new,
            }));
        }
    }
    changes
}

pub fn to_json(changes: &[Change]) -> Value {
    let change = |Change { item, fact, old, new }: &Change| json!({ "item": item, "fact": fact, "old": old, "new": new });
    json!({ "changes": Vec::from_iter(changes.iter().map(change)) })
}

pub fn to_text(changes: &[Change]) -> String {
    let side = |value: &Value| match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    let line = |Change { item, fact, old, new }: &Change| {
        format!("{item}: {}\n", format!("{fact} {} -> {}", side(old), side(new)).trim_start())
    };
    if changes.is_empty() { "no differences\n".into() } else { changes.iter().map(line).collect() }
}
