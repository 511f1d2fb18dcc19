//! The macros that print.

use std::io::Write;

use warpweft::Result;
use warpweft::prelude::*;
use warpweft_tests::Child;

#[test]
fn println_dbg_and_the_standard_streams_print_the_hosts_text() -> Result<()> {
    const LINE: u32 = line!() + 4;
    #[kernel]
    fn talk(x: f64) {
        println!("<{x:e} {:?} 100%s {:300}>", Some('ß'), 1);
        dbg!((x, 2));
        writeln!(std::io::stdout(), "<written {x}>").unwrap();
        std::io::stderr().write_all(b"<complaint>\n").unwrap();
    }

    let output = Child::new().output(|| {
        let device = Device::best()?;
        talk(0.25).launch(&device, Grid::new(1, 1))?;
        device.synchronize()
    })?;
    if let Some([stdout, stderr]) = output {
        let printed = format!("<2.5e-1 Some('ß') 100%s {:300}>\n<written 0.25>\n", 1);
        assert!(stdout.contains(&printed), "{stdout}");
        let debugged = format!("[{}:{LINE}:9] (x, 2) = {:#?}\n<complaint>\n", file!(), (0.25, 2));
        assert!(stderr.contains(&debugged), "{stderr}");
    }
    Ok(())
}
