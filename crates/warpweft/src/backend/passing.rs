//! Maps a compiled entry's parameters to offsets in a launch's argument bytes.
//!
//! The bytes hold each argument's value without padding, followed by the device address of each argument
//! that is passed indirectly. The offsets are computed once, when the kernel is loaded.

use warpweft_image::Param;

use super::Address;

/// The convention by which an entry takes its arguments.
pub(crate) struct Passing {
    /// The index and alignment of each argument that is passed as the address of a copy in device
    /// memory.
    pub indirect: Vec<(usize, usize)>,
    /// The offset of each of the entry's parameters.
    pub pieces: Vec<usize>,
    /// The offset of each argument.
    pub starts: Vec<usize>,
    /// The total size of the argument bytes.
    pub size: usize,
}

impl Passing {
    pub fn new(params: &[Param]) -> Passing {
        let size = params.iter().map(|param| param.size as usize).sum();
        let mut passing = Passing {
            indirect: Vec::new(),
            pieces: Vec::new(),
            starts: starts(params).collect(),
            size,
        };
        for (index, (param, start)) in params.iter().zip(starts(params)).enumerate() {
            if param.indirect {
                passing.indirect.push((index, param.align as usize));
                passing.pieces.push(passing.size);
                passing.size += size_of::<Address>();
            } else {
                passing
                    .pieces
                    .extend(param.pieces.iter().map(|piece| start + piece.offset as usize));
            }
        }
        passing
    }
}

/// The offset of each argument.
pub(super) fn starts(params: &[Param]) -> impl Iterator<Item = usize> {
    params.iter().scan(0, |end, param| Some(std::mem::replace(end, *end + param.size as usize)))
}
