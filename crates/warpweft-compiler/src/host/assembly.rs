//! Splits the host's inline assembly into instructions.

/// The instructions in some assembly, without comments.
pub(crate) fn instructions(text: &str) -> Vec<String> {
    let mut pieces = text.split("/*");
    let mut code = pieces.next().unwrap_or_default().to_owned();
    code.extend(pieces.filter_map(|piece| Some(piece.split_once("*/")?.1)));
    let lines = code.lines().filter_map(|line| line.split('#').next()?.split("//").next());
    let statements = lines.flat_map(|line| line.split(';')).map(str::trim);
    statements.filter(|statement| !statement.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_are_not_instructions() {
        assert!(super::instructions(" /* ${0:q} */\n # $1\n// x").is_empty());
        assert_eq!(super::instructions("mov a, b /* c */; cpuid # d"), ["mov a, b", "cpuid"]);
    }
}
