//! Sets of byte offsets, as precise as pointer arithmetic allows.

use std::ops::Range;

/// A range of bytes. After a variable index, the range repeats with the size of the element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Span {
    start: i64,
    len: i64,
    /// Zero if the range does not repeat.
    period: i64,
}

impl Span {
    pub(super) const POINTER: Span = Span { start: 0, len: 8, period: 0 };
    pub(super) const ANYWHERE: Span = Span { start: 0, len: 1, period: 1 };

    pub(super) fn of(bytes: Range<i64>) -> Span {
        Span { start: bytes.start, len: bytes.end - bytes.start, period: 0 }
    }

    pub(super) fn repeats(self) -> bool {
        self.period > 0
    }

    /// The span moved by `bytes`.
    pub(super) fn shifted(self, bytes: i64) -> Span {
        Span { start: self.start.wrapping_add(bytes), ..self }.repeated(0)
    }

    /// The span moved by every multiple of `stride`.
    pub(super) fn repeated(self, stride: i64) -> Span {
        match gcd(self.period, stride.saturating_abs()) {
            0 => self,
            period if period <= self.len => Span::ANYWHERE,
            period => Span { start: self.start.rem_euclid(period), len: self.len, period },
        }
    }

    /// A span that also covers every further step of the size that led from `first` to this one.
    pub(super) fn extrapolated(self, first: Span) -> Span {
        self.repeated(self.start.wrapping_sub(first.start))
    }

    /// The part that lies in the first `size` bytes, or in any number of bytes if the size is unknown.
    pub(super) fn within(self, size: Option<i64>) -> Option<Span> {
        let clip = |start: i64| {
            let end = start.saturating_add(self.len).min(size.unwrap_or(i64::MAX));
            Some(start.max(0)..end).filter(|bytes| !bytes.is_empty())
        };
        match size {
            _ if !self.repeats() => clip(self.start).map(Span::of),
            Some(size) if self == Span::ANYWHERE => Some(Span::of(0..size)),
            Some(size) if size <= self.period => {
                let runs = [self.start - self.period, self.start].into_iter().filter_map(clip);
                runs.reduce(|first, second| first.start..second.end).map(Span::of)
            }
            _ => Some(self),
        }
    }
}

/// The offsets that a pointer may have in an object: from `first` to `last`, in steps of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Offsets {
    first: i64,
    last: i64,
    stride: i64,
}

impl Offsets {
    pub(super) const ZERO: Offsets = Offsets { first: 0, last: 0, stride: 0 };

    pub(crate) fn is_exact(self) -> bool {
        self.first == self.last
    }

    pub(super) fn shifted(self, bytes: i64) -> Option<Offsets> {
        let (first, last) = (self.first.checked_add(bytes)?, self.last.checked_add(bytes)?);
        Some(Offsets { first, last, ..self })
    }

    /// The offsets of `count` elements of `stride` bytes, which start at these.
    pub(super) fn indexed(self, stride: i64, count: i64) -> Option<Offsets> {
        let last = self.last.checked_add(stride.checked_mul(count - 1)?)?;
        Some(Offsets { last, stride: gcd(self.stride, stride), ..self })
    }

    /// Whether `size` bytes at these offsets may overlap `other_size` bytes at the others.
    pub(crate) fn overlap(self, size: i64, other: Offsets, other_size: i64) -> bool {
        let period = gcd(self.stride, other.stride);
        let gap = other.first.wrapping_sub(self.first).checked_rem_euclid(period);
        self.first < other.last.saturating_add(other_size)
            && other.first < self.last.saturating_add(size)
            && gap.is_none_or(|gap| gap < size || period - gap < other_size)
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::Span;

    #[test]
    fn an_index_keeps_the_fields_of_an_element_apart() {
        let first_field = Span::POINTER.shifted(32).repeated(16);
        assert_eq!(first_field.within(Some(8)), Some(Span::POINTER));
        assert_eq!(first_field.shifted(-8).within(Some(8)), None);
        assert_eq!(first_field.repeated(8).shifted(-8).within(Some(8)), Some(Span::POINTER));
    }

    #[test]
    fn a_copy_takes_only_the_bytes_in_its_range() {
        assert_eq!(Span::of(-4..12).within(Some(8)), Some(Span::POINTER));
        assert_eq!(Span::of(8..16).within(Some(8)), None);
        assert_eq!(Span::of(-8..0).within(None), None);
    }
}
