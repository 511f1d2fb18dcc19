//! Compares every generated expression with the host, in the program's own device code and in each
//! exported file that `WARPWEFT_FUZZ_EXPORTS` lists.

use std::error::Error;
use std::{env, fs};

use warpweft::{Device, Module};
use warpweft_fuzz_expressions::{Code, Comparison, KERNELS, PER_KERNEL};

#[test]
#[ignore = "needs a GPU or the replay device"]
fn every_expression_has_the_hosts_value() -> Result<(), Box<dyn Error>> {
    let device = Device::best()?;
    assert!(device != Device::cpu()?, "the CPU would be compared with itself");
    let mut codes = vec![Code::Embedded];
    for path in env::var_os("WARPWEFT_FUZZ_EXPORTS").iter().flat_map(env::split_paths) {
        // SAFETY: the file is an export of this package's kernels.
        let module = unsafe { Module::load(&device, fs::read(&path)?) }?;
        codes.push(Code::Exported(path.display().to_string(), module));
    }

    let (mut comparison, mut wrong) = (Comparison::new(&device)?, 0);
    for kernel in KERNELS {
        for finding in comparison.findings(kernel, &codes)? {
            println!("{finding}");
            wrong += 1;
        }
    }
    println!("{} expressions in {} forms: {wrong} wrong", KERNELS.len() * PER_KERNEL, codes.len());
    assert_eq!(wrong, 0);
    Ok(())
}

/// An expression that was constant, or that Rust left open, would agree and show nothing.
#[test]
fn most_expressions_take_several_values() -> warpweft::Result<()> {
    let (comparison, sample) =
        (Comparison::new(&Device::cpu()?)?, &KERNELS[..KERNELS.len().min(8)]);
    let varying: usize = sample.iter().map(|kernel| comparison.count_varying(kernel)).sum();
    assert!(10 * varying > 7 * sample.len() * PER_KERNEL, "only {varying} vary");
    Ok(())
}
