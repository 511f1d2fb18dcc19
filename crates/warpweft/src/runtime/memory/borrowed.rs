//! Makes arrays of another library's memory, and keeps the writable ones apart from all others.

use smallvec::SmallVec;

use super::allocation::Borrow;
use super::overlap::{Layout, Overlap};
use super::storage::Storage;
use super::strides::Strides;
use super::{Array, Buffer, Region, layout_of};
use crate::backend::{ALIGN, Address};
use crate::error::{Result, ensure};
use crate::runtime::order::ResourceId;
use crate::{DeviceData, Stream};

/// Describes an array in another library's memory, for [`BorrowedStream::array`](crate::BorrowedStream::array).
#[derive(Clone, Copy, Debug)]
pub struct RawArray<T, const N: usize> {
    /// What errors call the array.
    pub name: &'static str,
    /// The address of the element at index zero. It is ignored if there are no elements.
    pub first: *mut T,
    /// The length along each axis.
    pub shape: [usize; N],
    /// The distance, in elements, between neighbours along each axis. It may be negative or zero.
    pub strides: [isize; N],
}

/// The arrays of one borrow.
#[derive(Default)]
pub(crate) struct BorrowedArrays(SmallVec<[Entry; 4]>);

struct Entry {
    name: &'static str,
    region: Region,
    layout: Layout,
    is_writable: bool,
}

impl BorrowedArrays {
    pub fn resources(&self) -> impl Iterator<Item = ResourceId> {
        self.0.iter().map(|entry| entry.region.allocation.resource)
    }

    /// Waits for the work that writes the arrays, and returns any failure that has poisoned one.
    pub fn wait(&self) -> Result<()> {
        self.0.iter().try_for_each(|entry| entry.region.wait())
    }

    /// # Safety
    ///
    /// The contract of the borrowed stream's `array` or `array_mut` applies. `S` is a borrow that ends before the
    /// stream's, and is mutable only if the array `is_writable`. Any bits are a `T`.
    pub unsafe fn add<T: DeviceData, const N: usize, S: Storage>(
        &mut self,
        stream: &Stream,
        RawArray { name, first, shape, strides }: RawArray<T, N>,
        is_writable: bool,
    ) -> Result<Array<T, N, S>> {
        let strides =
            Strides::any(shape, strides).map_err(|why| why.context(format_args!("`{name}`")))?;
        let len = strides.span().end;
        let bytes = layout_of::<T>(len)?.size();
        let lowest = match len {
            0 => std::ptr::without_provenance_mut(align_of::<T>().max(ALIGN)),
            _ => first.wrapping_sub(strides.first),
        };
        ensure!(len == 0 || !first.is_null(), InvalidInput, "`{name}` has no memory");
        ensure!(
            lowest.is_aligned(),
            InvalidInput,
            "`{name}` is at {first:p}, and its elements must be aligned to {} bytes",
            align_of::<T>()
        );

        let layout = Layout::new(lowest.addr(), size_of::<T>(), &strides);
        if is_writable {
            layout.require_distinct(format_args!("`{name}`"))?;
        }
        for other in self.0.iter().filter(|other| is_writable || other.is_writable) {
            let (output, rest) = if is_writable { (name, other.name) } else { (other.name, name) };
            let overlap = layout.overlap(&other.layout);
            ensure!(
                overlap == Overlap::No,
                InvalidInput,
                "`{output}` is written, and {overlap} `{rest}`"
            );
        }

        let (place, borrow) =
            ((Address(lowest.cast()), bytes), Borrow { name, has_gaps: layout.may_have_gaps() });
        // SAFETY: the caller's contract.
        let region = unsafe { Region::borrow(stream, place, borrow) }?;
        self.0.push(Entry { name, region: region.clone(), layout, is_writable });
        // SAFETY: the caller's contract. If the buffer has gaps, the array never gives it out.
        Ok(Array { buffer: unsafe { Buffer::from_region(region, len) }, layout: strides })
    }
}
