//! Moves `N` neighbouring elements of a row at once, where the row may end early, be misaligned or have a stride.

/// The elements of a row that one chunk covers.
#[derive(Debug)]
pub(super) struct Chunk<T, const N: usize> {
    first: *mut T,
    stride: isize,
    /// How many elements the row has from `first` on, which is at least one.
    left: usize,
}

#[repr(C, align(16))]
struct Aligned16<V>(V);

#[repr(C, align(8))]
struct Aligned8<V>(V);

#[repr(C, align(4))]
struct Aligned4<V>(V);

impl<T, const N: usize> Chunk<T, N> {
    /// The widest access, up to the GPU's 16 bytes, that divides a chunk.
    const ALIGN: usize = {
        assert!(N > 0, "a chunk has at least one element");
        1 << (size_of::<[T; N]>() | 16).trailing_zeros()
    };

    /// The chunk at `index` in a row of `len` elements.
    ///
    /// # Safety
    ///
    /// The chunk starts within the row.
    #[inline(always)]
    pub unsafe fn new(row: *mut T, stride: isize, len: usize, index: usize) -> Self {
        let start = index.wrapping_mul(N);
        // SAFETY: the caller's contract.
        let first = unsafe { row.offset((start as isize).wrapping_mul(stride)) };
        Chunk { first, stride, left: len.wrapping_sub(start) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.left.min(N)
    }

    #[inline(always)]
    fn is_wide(&self) -> bool {
        (self.stride == 1) & (self.left >= N) & self.first.addr().is_multiple_of(Self::ALIGN)
    }

    /// Reads the elements, with `fill` in place of those past the row's end.
    ///
    /// # Safety
    ///
    /// The elements may be read.
    #[inline(always)]
    pub unsafe fn read(&self, fill: T) -> [T; N]
    where
        T: Copy,
    {
        // SAFETY: the caller's contract. A wide chunk is whole and aligned, and its size is a multiple of that alignment.
        unsafe {
            if self.is_wide() {
                return match Self::ALIGN {
                    16 => self.first.cast::<Aligned16<[T; N]>>().read().0,
                    8 => self.first.cast::<Aligned8<[T; N]>>().read().0,
                    4 => self.first.cast::<Aligned4<[T; N]>>().read().0,
                    _ => self.first.cast::<[T; N]>().read(),
                };
            }
            std::array::from_fn(|index| if index < self.left { self.element(index).read() } else { fill })
        }
    }

    /// Writes the elements that lie within the row.
    ///
    /// # Safety
    ///
    /// The elements may be written.
    #[inline(always)]
    pub unsafe fn write(&self, values: [T; N]) {
        // SAFETY: as in `read`.
        unsafe {
            if self.is_wide() {
                return match Self::ALIGN {
                    16 => self.first.cast::<Aligned16<[T; N]>>().write(Aligned16(values)),
                    8 => self.first.cast::<Aligned8<[T; N]>>().write(Aligned8(values)),
                    4 => self.first.cast::<Aligned4<[T; N]>>().write(Aligned4(values)),
                    _ => self.first.cast::<[T; N]>().write(values),
                };
            }
            for (index, value) in values.into_iter().enumerate() {
                if index < self.left {
                    self.element(index).write(value);
                }
            }
        }
    }

    /// # Safety
    ///
    /// The element is within the row.
    #[inline(always)]
    unsafe fn element(&self, index: usize) -> *mut T {
        // SAFETY: the caller's contract.
        unsafe { self.first.offset((index as isize).wrapping_mul(self.stride)) }
    }
}
