//! A test for each generated kernel.

use warpweft::Result;
use warpweft_fuzz::CASES;

macro_rules! tests {
    ($($name:ident $at:literal)*) => {$(
        #[test]
        #[ignore = "needs a GPU or the replay device"]
        fn $name() -> Result<()> {
            CASES[$at].compare()
        }
    )*};
}

include!(concat!(env!("OUT_DIR"), "/tests.rs"));

/// Kernels that always panicked early would agree, and show nothing.
#[test]
fn most_launches_finish_and_some_panic() -> Result<()> {
    let (mut finished, mut panicked) = (0, 0);
    for case in CASES {
        let [more_finished, more_panicked] = case.tally()?;
        (finished, panicked) = (finished + more_finished, panicked + more_panicked);
    }
    println!("{} kernels: {finished} launches finish, and {panicked} panic", CASES.len());
    assert!(CASES.len() < 20 || (finished > 2 * panicked && 20 * panicked > finished));
    Ok(())
}
