//! The kernels behind the ends. None of the functions here waits, unless it says so.

pub mod each;
pub mod expand;
pub mod histogram;
pub mod reduce;
pub mod scan;
pub mod search;
pub mod segments;
pub mod select;
pub mod sort;
