//! Warns of kernels that spill registers, and of the other performance losses that ptxas reports. A build
//! that stops at PTX has no such warnings.

use warpweft_image::Arch;

use crate::Diagnostic;
use crate::model::{Kernel, Plan};

/// One warning for each kernel that ptxas's `log` shows to spill, in its general or its fast entry, and
/// one for each loss that it reports itself.
pub(crate) fn warnings(plan: &Plan, arch: Arch, log: &str) -> Vec<Diagnostic> {
    let warning = |entries: &[Kernel]| {
        let usual = entries.iter().filter(|entry| !entry.keeps_checks);
        let stores = usual.filter_map(|entry| spilled(log, &entry.spec.symbol, "stores"));
        let (kernel, bytes) = (&entries[0], stores.max().filter(|&bytes| bytes > 0)?);
        let help = match (kernel.spec.min_blocks, kernel.spec.max_threads) {
            (Some(_), _) => {
                "lower `min_blocks` or `max_threads`, or keep fewer values live at once"
            }
            (_, Some(_)) => "lower `max_threads`, or keep fewer values live at once",
            _ => "keep fewer values live at once: use smaller local arrays, or unroll less",
        };
        // The instances of a generic kernel have the same name and the same line.
        let name =
            if kernel.spec.path.ends_with('>') { &kernel.spec.path } else { &kernel.spec.name };
        let message = format!("kernel `{name}` spills registers on {arch}");
        Some(Diagnostic {
            notes: vec![format!(
                "ptxas added {bytes} bytes of stores to local memory, which is slow"
            )],
            help: Some(help.into()),
            ..kernel.diagnostic(message)
        })
    };
    let spills = plan.kernels.chunk_by(|_, next| next.fast_axes.is_some()).filter_map(warning);
    let losses = log.lines().filter_map(|line| line.split_once("Potential Performance Loss: "));
    let loss = |(_, cause): (_, &str)| Diagnostic {
        message: format!("code for {arch} is slower than it could be: {cause}"),
        ..Diagnostic::default()
    };
    spills.chain(losses.map(loss)).collect()
}

/// Reads `8 bytes spill stores` on the line after a function's name in ptxas's log.
pub(crate) fn spilled(log: &str, symbol: &str, what: &str) -> Option<u64> {
    let line = log.split_once(&format!("Function properties for {symbol}\n"))?.1.lines().next()?;
    line.split_once(&format!(" bytes spill {what}"))?.0.rsplit(' ').next()?.parse().ok()
}
