//! The optimise stage. Device code is optimised in every profile: a dev build keeps its checks, but
//! unoptimised Rust would keep every value in local memory.

use crate::Error;
use crate::target::Program;

/// Address spaces are inferred last, so that the next stages see which memory each access is to.
const PASSES: &str = "default<O3>,function(infer-address-spaces),globaldce";

pub(crate) fn optimise(program: &Program) -> Result<(), Error> {
    program.run("optimise", PASSES)
}
