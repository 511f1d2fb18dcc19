
# Completes `cargo warpweft`, and leaves the rest of `cargo` to the function that had it before.
_cargo_with_warpweft() {
    local at=1
    [[ ${COMP_WORDS[1]} == +* ]] && at=2
    if [[ ${COMP_WORDS[at]-} == warpweft && $COMP_CWORD -gt $at ]]; then
        local COMP_WORDS=(cargo-warpweft "${COMP_WORDS[@]:at+1}") COMP_CWORD=$((COMP_CWORD - at))
        compopt -o default 2>/dev/null
        _cargo_warpweft cargo-warpweft "$2" "$3"
    elif [[ -n $_cargo_without_warpweft ]]; then
        "$_cargo_without_warpweft" "$@"
    else
        compopt -o default 2>/dev/null
    fi
}

# bash-completion loads cargo's script on first use, unless `cargo` has a completion by then.
if ! complete -p cargo &>/dev/null && declare -F _completion_loader >/dev/null; then
    _completion_loader cargo
fi
if [[ $(complete -p cargo 2>/dev/null) =~ -F\ ([^ ]+) ]]; then
    [[ ${BASH_REMATCH[1]} == _cargo_with_warpweft ]] || _cargo_without_warpweft=${BASH_REMATCH[1]}
else
    _cargo_without_warpweft=
fi
complete -F _cargo_with_warpweft cargo
