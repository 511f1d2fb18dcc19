//! SSE4.2's comparisons of two strings. The `pcmpe` forms are given the lengths, and the `pcmpi` forms
//! look for a zero.

use super::{Vector, bit};

/// Defines both forms of each result.
macro_rules! results {
    ($($explicit:ident $implicit:ident($ty:ty) |$index:pat_param, $search:ident| $body:expr;)*) => {
        stand_ins! {$(
            $explicit($ty) |$index, a: [u8], a_len: i32, b: [u8], b_len: i32, control: u64| {
                let $search = Search::new(Text::new(a, Some(a_len), control), Text::new(b, Some(b_len), control));
                $body
            };
            $implicit($ty) |$index, a: [u8], b: [u8], control: u64| {
                let $search = Search::new(Text::new(a, None, control), Text::new(b, None, control));
                $body
            };
        )*}
    };
}

results! {
    pcmpestri128 pcmpistri128(u32) |_, search| match search.found {
        0 => search.capacity as u32,
        found if search.is_alternative => found.ilog2(),
        found => found.trailing_zeros(),
    };
    pcmpestrm128 pcmpistrm128(u8) |i, search| match search.is_alternative {
        true => (bit(search.found, i * search.capacity / 16) as u8).wrapping_neg(),
        false => search.found.unbounded_shr(8 * i as u32) as u8,
    };
    pcmpestria128 pcmpistria128(bool) |_, search| search.found == 0 && !search.text_ends;
    pcmpestric128 pcmpistric128(bool) |_, search| search.found != 0;
    pcmpestrio128 pcmpistrio128(bool) |_, search| bit(search.found, 0);
    pcmpestris128 pcmpistris128(bool) |_, search| search.pattern_ends;
    pcmpestriz128 pcmpistriz128(bool) |_, search| search.text_ends;
}

/// An operand, whose characters are bytes or words and have a sign or not, as the control says.
#[derive(Clone, Copy)]
struct Text {
    bytes: Vector<u8>,
    control: u64,
    capacity: usize,
    len: usize,
}

impl Text {
    #[inline(always)]
    fn new(bytes: Vector<u8>, len: Option<i32>, control: u64) -> Text {
        let capacity = 16 >> (control & 1);
        let whole = Text { bytes, control, capacity, len: capacity };
        let len = match len {
            Some(len) => capacity.min(len.unsigned_abs() as usize),
            None => {
                fold!(len = capacity, for j in capacity => if whole.at(j) == 0 { len.min(j) } else { len })
            }
        };
        Text { len, ..whole }
    }

    #[inline(always)]
    fn at(self, index: usize) -> i32 {
        let word = u16::from_le_bytes([self.bytes[2 * index], self.bytes[2 * index + 1]]);
        match self.control & 3 {
            0 => self.bytes[index] as i32,
            1 => word as i32,
            2 => self.bytes[index] as i8 as i32,
            _ => word as i16 as i32,
        }
    }
}

struct Search {
    /// A bit for each place in the text.
    found: u64,
    capacity: usize,
    /// Whether an index is that of the last match, and a mask has whole characters in place of bits.
    is_alternative: bool,
    pattern_ends: bool,
    text_ends: bool,
}

impl Search {
    #[inline(always)]
    fn new(pattern: Text, text: Text) -> Search {
        let Text { control, capacity, .. } = text;
        let found = fold!(found = 0, for j in capacity => {
            // The fifth bit negates, and the sixth restricts that to the text.
            let is_negated = bit(control, 4) && (j < text.len || !bit(control, 5));
            found | ((matches(pattern, text, j) != is_negated) as u64) << j
        });
        let (pattern_ends, text_ends) = (pattern.len < capacity, text.len < capacity);
        Search { found, capacity, is_alternative: bit(control, 6), pattern_ends, text_ends }
    }
}

/// Whether the pattern matches at a place: as a set, as ranges, as a whole or as a substring.
#[inline(always)]
fn matches(pattern: Text, text: Text, place: usize) -> bool {
    let (is_inside, here) = (place < text.len, text.at(place));
    match text.control >> 2 & 3 {
        0 => is_inside && fold!(any = false, for j in pattern.len => any | (pattern.at(j) == here)),
        1 => {
            let is_in_range = |j: usize| pattern.at(2 * j) <= here && here <= pattern.at(2 * j + 1);
            is_inside && fold!(any = false, for j in pattern.len / 2 => any | is_in_range(j))
        }
        2 => is_inside == (place < pattern.len) && (!is_inside || pattern.at(place) == here),
        _ => fold!(all = true, for j in pattern.len.min(text.capacity - place) => {
            all & (place + j < text.len) & (pattern.at(j) == text.at(place + j))
        }),
    }
}
