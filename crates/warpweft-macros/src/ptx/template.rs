//! Checks a literal template against its operands.

use super::parse::Operand;

/// Returns which operands the template uses, or an error if it is malformed.
pub fn used_operands(template: &str, operands: &[Operand]) -> Result<Vec<bool>, String> {
    let mut used = vec![false; operands.len()];
    let mut next_positional = 0;
    let mut rest = template;
    while let Some(at) = rest.find(['{', '}']) {
        rest = &rest[at..];
        if let Some(after) = rest.strip_prefix("{{").or_else(|| rest.strip_prefix("}}")) {
            rest = after;
            continue;
        }
        let hole = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let Some((name, after)) = hole.filter(|(name, _)| is_name(name)) else {
            return Err("a brace here marks an operand: write `{{` and `}}` for PTX's own".into());
        };
        let index = if name.is_empty() {
            next_positional += 1;
            Some(next_positional - 1)
        } else {
            let is_named = |operand: &Operand| operand.name.as_ref().is_some_and(|own| own == name);
            name.parse().ok().or_else(|| operands.iter().position(is_named))
        };
        match index.and_then(|index| used.get_mut(index)) {
            Some(used) => *used = true,
            None => return Err(format!("there is no operand for `{{{name}}}`")),
        }
        rest = after;
    }
    Ok(used)
}
