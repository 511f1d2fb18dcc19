//! Where a compiled entry's parameters are among a launch's argument bytes.
//!
//! Those are each argument's value with no gaps, and then the address of each indirect one's copy. All
//! the offsets are worked out as the kernel loads, which spares every launch that work.

use warpweft_image::Param;

use super::Address;

/// How an entry takes its arguments.
pub(crate) struct Passing {
    /// The index and alignment of each that is replaced by the address of a copy in device memory.
    pub indirect: Vec<(usize, usize)>,
    /// The offset of each of the entry's parameters.
    pub pieces: Vec<usize>,
    /// How many bytes there are in all.
    pub size: usize,
}

impl Passing {
    pub fn new(params: &[Param]) -> Passing {
        let size = params.iter().map(|param| param.size as usize).sum();
        let mut passing = Passing { indirect: Vec::new(), pieces: Vec::new(), size };
        for (index, (param, start)) in params.iter().zip(starts(params)).enumerate() {
            if param.indirect {
                passing.indirect.push((index, param.align as usize));
                passing.pieces.push(passing.size);
                passing.size += size_of::<Address>();
            } else {
                passing.pieces.extend(param.pieces.iter().map(|it| start + it.offset as usize));
            }
        }
        passing
    }
}

/// The offset of each argument.
pub(super) fn starts(params: &[Param]) -> impl Iterator<Item = usize> {
    params.iter().scan(0, |end, param| Some(std::mem::replace(end, *end + param.size as usize)))
}
