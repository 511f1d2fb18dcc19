//! What kernels print.

use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

#[kernel]
fn greet(round: u32) {
    println!("round {round}");
    eprintln!("aside {round}");
}

#[test]
fn output_appears_in_order_by_the_next_wait() -> Result<()> {
    let printed = Child::new().output(|| {
        let device = Device::best()?;
        (0..40).try_for_each(|round| greet(round).launch(&device, Grid::new(1, 1)))?;
        let graph = device.capture(|stream| greet(40).launch(stream, Grid::new(1, 1)))?;
        (0..3).try_for_each(|_| graph.launch(&device))?;
        device.synchronize()?;
        println!("done");
        Ok(())
    })?;
    if let Some([stdout, stderr]) = printed {
        let lines =
            |word| -> String { (0..43).map(|n| format!("{word} {}\n", n.min(40))).collect() };
        assert!(stdout.contains(&(lines("round") + "done\n")), "{stdout}");
        assert!(stderr.contains(&lines("aside")), "{stderr}");
    }
    Ok(())
}

#[kernel]
fn chatter() {
    for _ in 0..200 {
        println!(
            "a line that is long enough for a few thousand of them to fill the console of one launch"
        );
    }
}

#[test]
fn output_that_does_not_fit_is_dropped_with_a_warning() -> Result<()> {
    let printed = Child::new().output(|| {
        let device = Device::best()?;
        chatter().launch(&device, Grid::new(2, 32))?;
        device.synchronize()
    })?;
    if let Some([stdout, stderr]) = printed {
        let lines = stdout.matches("the console of one launch\n").count();
        let warned = stderr.contains("kernel `chatter` printed") && stderr.contains("dropped");
        assert!(lines > 10_000 && warned == (lines < 12_800), "{lines} lines\n{stderr}");
    }
    Ok(())
}
