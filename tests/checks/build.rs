//! Looks for gdb, without which its test is ignored.

use std::env;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_gdb)");
    let path = env::var_os("PATH").unwrap_or_default();
    // This machine's gdb cannot run a program for another.
    let is_native = env::var_os("TARGET") == env::var_os("HOST");
    match env::split_paths(&path).map(|dir| dir.join("gdb")).find(|gdb| is_native && gdb.is_file())
    {
        Some(gdb) => {
            println!("cargo::rustc-cfg=has_gdb\ncargo::rerun-if-changed={}", gdb.display())
        }
        // A file that is missing counts as changed, so each build looks again.
        None => println!("cargo::rerun-if-changed=gdb"),
    }
}
