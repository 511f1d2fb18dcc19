//! `completions`, whose scripts must extend cargo's own completion.

use crate::project::{Project, Run};

/// Completes the last of its arguments, as bash would, in a shell that completes cargo already.
const BASH: &str = r#"
_cargo() { COMPREPLY=(cargos-own); }
complete -F _cargo cargo
source ./script; source ./script
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
[[ $(complete -p "$1") =~ -F\ ([^ ]+) ]]
"${BASH_REMATCH[1]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo -n "${COMPREPLY[*]}"
"#;

#[test]
fn bash_completes_commands_flags_and_values_and_leaves_cargo_its_own() {
    let project = Project::empty();
    project.write("script", &project.warpweft("completions bash").succeeds().stdout);
    project.write("complete", BASH);
    for (line, expected) in [
        ("cargo warpweft sa", "sanitize"),
        ("cargo warpweft cl", "clippy"),
        ("cargo warpweft check --ar", "--arch"),
        ("cargo +stable warpweft run --line", "--lineinfo"),
        ("cargo warpweft sanitize --tool r", "racecheck"),
        ("cargo-warpweft export --out", "--out-dir"),
        ("cargo build --re", "cargos-own"),
        ("cargo warpweft", "cargos-own"),
    ] {
        let printed = project.command("bash", &format!("complete {line}")).succeeds();
        assert_eq!(printed.stdout, expected, "{line}");
    }
}

#[test]
fn zsh_and_fish_get_the_names_by_which_they_reach_a_subcommand_of_cargo() {
    let project = Project::empty();
    let zsh = project.warpweft("completions zsh").succeeds();
    zsh.says("#compdef cargo-warpweft\n").says("\n_cargo-warpweft() {").says("--lineinfo");
    let fish = project.warpweft("completions fish").succeeds();
    fish.says("complete -c cargo ").says("-l lineinfo").omits("__fish_cargo_needs_command");
}
