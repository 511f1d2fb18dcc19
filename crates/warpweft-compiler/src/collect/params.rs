//! Decides how a kernel's parameters are passed to its entry.

use warpweft_image::{Param, Piece};

/// The 4 KiB of parameters that every driver allows, less the hidden ones for the report, the stack and the
/// heap.
const SPACE: u64 = 4096 - 24;

/// The most alignment that a parameter is given. A value that needs more is copied on entry.
const MAX_ALIGN: u64 = 64;

/// Cuts each parameter into pieces, then passes the largest by address until the rest fit.
pub(super) fn lay_out(params: &mut [Param]) {
    for param in &mut *params {
        param.pieces = match param.access {
            _ if param.size == 0 => Vec::new(),
            // The pointer is a parameter of its own, so that it can have aliasing attributes.
            Some(_) => (0..param.size / 8).map(|word| Piece::new(word * 8, 8, 8)).collect(),
            None => vec![Piece::new(0, param.size, param.align.min(MAX_ALIGN))],
        };
    }
    while size(params) > SPACE {
        let direct = params.iter_mut().filter(|param| !param.indirect);
        let Some(largest) = direct.max_by_key(|param| param.size) else { break };
        largest.indirect = true;
        largest.pieces.clear();
    }
}

fn size(params: &[Param]) -> u64 {
    let address = |param: &Param| param.indirect.then_some(Piece::new(0, 8, 8));
    let pieces = params.iter().flat_map(|param| param.pieces.iter().copied().chain(address(param)));
    pieces.fold(0, |end, piece| end.next_multiple_of(piece.align) + piece.size)
}

#[cfg(test)]
mod tests {
    use warpweft_image::Access;

    use super::*;

    fn laid_out(values: &[(u64, u64, Option<Access>)]) -> Vec<Param> {
        let mut params = vec![Param::default(); values.len()];
        for (param, &value) in params.iter_mut().zip(values) {
            (param.size, param.align, param.access) = value;
        }
        lay_out(&mut params);
        params
    }

    #[test]
    fn a_slice_is_two_words_and_an_empty_type_nothing() {
        let params = laid_out(&[(16, 8, Some(Access::Read)), (0, 1, None)]);
        assert_eq!(params[0].pieces, [Piece::new(0, 8, 8), Piece::new(8, 8, 8)]);
        assert_eq!(params[1].pieces, []);
    }

    #[test]
    fn only_the_largest_values_go_by_address() {
        let params = laid_out(&[(3000, 4, None), (1, 1, None), (3200, 64, None)]);
        assert_eq!(
            params.iter().map(|param| param.indirect).collect::<Vec<_>>(),
            [false, false, true]
        );
    }
}
