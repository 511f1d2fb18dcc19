//! gdb, stopped inside a kernel.

use std::process::Command;

use warpweft::Result;
use warpweft::prelude::*;

const BREAKPOINT: u32 = line!() + 3;
fn weigh(value: u32, rank: u32) -> u32 {
    let weight = rank * 10;
    value * weight
}

#[kernel]
fn mirror(input: &[u32], out: Out<u32>) {
    let tile = shared!([u32; 4]);
    for (i, slot) in out {
        tile[i].set(input[i]);
        block::sync();
        let opposite = tile[3 - i].get();
        *slot = weigh(opposite, thread::rank());
    }
}

#[test]
fn the_kernel_runs() -> Result<()> {
    let stream = Device::cpu()?.stream()?;
    let mut out = stream.zeroed(4)?;
    mirror(&stream.upload(&[5, 6, 7, 8])?, &mut out).launch(&stream, Grid::new(1, 4))?;
    assert_eq!(out.to_vec()?, [0, 70, 120, 150]);
    Ok(())
}

#[test]
#[cfg_attr(not(has_gdb), ignore = "needs gdb")]
fn gdb_stops_in_one_thread_and_shows_its_calls_and_locals() {
    let stop = format!("break debugger.rs:{BREAKPOINT} if rank == 2");
    let script =
        [&stop, "run", "backtrace", "info locals", "up", "info locals", "print *tile", "continue"];
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off"]);
    gdb.args(script.into_iter().flat_map(|command| ["-ex", command]));
    gdb.arg("--args").arg(std::env::current_exe().unwrap());
    let output = gdb.args(["--exact", "debugger::the_kernel_runs"]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();

    let frames = Vec::from_iter(said.lines().filter(|line| line.starts_with('#')));
    assert!(
        frames.first().is_some_and(|frame| frame.contains("weigh (value=6, rank=2)")),
        "{said}"
    );
    assert!(frames[1].contains("mirror (input=") && frames[1].contains("debugger.rs:"), "{said}");
    for wanted in
        ["weight = 20", "opposite = 6", "i = 2", "[5, 6, 7, 8]", "1 passed", "exited normally"]
    {
        assert!(said.contains(wanted), "`{wanted}` is not in: {said}");
    }
    assert!(
        !said.contains("corrupt stack") && !frames.iter().any(|frame| frame.contains("??")),
        "{said}"
    );
    println!("{said}");
}
