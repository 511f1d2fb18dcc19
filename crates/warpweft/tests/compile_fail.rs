//! Misuse that must not compile, with the error that it gets.

#[test]
fn misuse_is_a_clear_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
