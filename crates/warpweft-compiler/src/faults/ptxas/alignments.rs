//! The driver aligns a small variable to 256 bytes at most, whatever `.align` asks. It gives a variable of 2 MiB a page of its
//! own, so one that needs more alignment is padded to that size.

use crate::formats::ptx;
use crate::model::contract::PADDED_SIZE;

/// The greatest alignment that the driver gives any allocation.
const ASSURED: u64 = 256;

/// Pads each such variable in global memory. PTX fills what an initialiser leaves out with zeros.
pub(super) fn pad_variables(text: &str) -> String {
    ptx::edit(text, |statement| {
        let (head, rest) = statement.text.split_once('[')?;
        let mut words = head.split_once(".global .align ")?.1.split_whitespace();
        words.next()?.parse::<u64>().ok().filter(|&align| align > ASSURED)?;
        let bits: u64 = words.next()?.get(2..)?.parse().ok()?;
        let (count, rest) = rest.split_once(']')?;
        Some(format!("{head}[{}]{rest}", count.parse::<u64>().ok()?.max(PADDED_SIZE * 8 / bits)))
    })
}

#[test]
fn only_a_small_variable_with_a_great_alignment_is_padded() {
    let kept = ".global .align 256 .b8 a[256];\n.global .align 512 .b8 b[4194304];\n.const .align 512 .b8 c[512];\n";
    let text = format!("{kept}.visible .global .align 4096 .u64 d[512] = {{1, a}};\n");
    assert_eq!(pad_variables(&text), text.replace("d[512]", "d[262144]"));
}
