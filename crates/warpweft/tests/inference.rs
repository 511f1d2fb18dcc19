//! Depending on Warpweft does not change how a crate's own types are inferred.

use warpweft as _;

/// Each line is ambiguous once any linked crate adds an implementation for a primitive type.
#[test]
fn expressions_that_rely_on_a_single_implementation_compile() {
    assert_eq!(Vec::<u32>::new(), []);
    assert_eq!(6u32, (1..4).sum());
    assert_eq!(1.5f64, "1.5".parse().unwrap());
    assert_eq!(7usize, 7u8.into());
    assert!(-1i64 < Default::default());
}
