//! Errors that capture a backtrace.

use anyhow::{Context, Result, ensure};

fn percentage(text: &str) -> Result<u8> {
    let number = text.parse().with_context(|| format!("cannot read `{text}`"))?;
    ensure!(number <= 100, "{number} is too large");
    Ok(number)
}

cases! {
    fn anyhow[64](log, number: u16) {
        match percentage(&(number % 400).to_string()).context("no share") {
            Ok(share) => same!(log; share),
            Err(error) => {
                // The host's report goes on to a backtrace if `RUST_BACKTRACE` is set.
                let report = format!("{error:?}");
                same!(log;
                    format!("{error:#}"), report.split("\n\nStack backtrace").next(), error.chain().count(),
                    error.root_cause().is::<std::num::ParseIntError>(),
                );
            }
        }
    }
}
