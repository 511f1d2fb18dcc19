//! Lists of strings and of slices, each kept as one buffer with offsets.

use std::fmt;

use crate::error::{Result, ensure};
use crate::iter::plumbing::{Chain, LARGE, Yields, device_of, indexed, parts};
use crate::iter::{
    DeviceItem, DeviceIterator, IndexedDeviceIterator, IntoDeviceIterator, Position,
};
use crate::storage::Storage;
use crate::{Buffer, Device, DeviceSlice, KernelArg};

/// `str` or `[T]`: what each entry of a [`Lists`] is.
pub trait List: ToOwned + sealed::Sealed + 'static {
    /// What it is a sequence of.
    type Unit: DeviceItem;

    #[doc(hidden)]
    fn __units(&self) -> &[Self::Unit];

    /// # Safety
    ///
    /// The units are those of a `Self`.
    #[doc(hidden)]
    unsafe fn __from_units(units: &[Self::Unit]) -> &Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for str {}
    impl<T> Sealed for [T] {}
}

impl List for str {
    type Unit = u8;

    #[inline(always)]
    fn __units(&self) -> &[u8] {
        self.as_bytes()
    }

    #[inline(always)]
    unsafe fn __from_units(units: &[u8]) -> &str {
        // SAFETY: the caller's contract.
        unsafe { str::from_utf8_unchecked(units) }
    }
}

impl<T: DeviceItem> List for [T] {
    type Unit = T;

    #[inline(always)]
    fn __units(&self) -> &[T] {
        self
    }

    #[inline(always)]
    unsafe fn __from_units(units: &[T]) -> &[T] {
        units
    }
}

/// Strings or slices of any lengths on a device, from [`Device::upload_strings`] or [`Device::upload_lists`].
///
/// ```
/// # use warpweft::prelude::*;
/// # let device = Device::best()?;
/// let lines = device.upload_strings("ok\nERROR: disk\nok".lines())?;
/// let found = lines.par_iter().enumerate().filter(|(_, line)| line.contains("ERROR"));
/// let numbers: Buffer<usize> = found.map(|(number, _)| number).collect()?;
/// assert_eq!(lines.select(&numbers)?.to_vec()?, ["ERROR: disk"]);
/// # Ok::<(), warpweft::Error>(())
/// ```
pub struct Lists<L: List + ?Sized> {
    values: Buffer<L::Unit>,
    /// These start at zero, never fall, and end at the number of values. Each two neighbours bound an `L`.
    offsets: Buffer<usize>,
}

/// Strings on a device.
pub type Strings = Lists<str>;

impl Device {
    /// Copies strings to the device, as one buffer with offsets.
    pub fn upload_strings(
        &self,
        strings: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Strings> {
        Lists::upload(self, strings)
    }

    /// Copies slices to the device, as one buffer with offsets.
    pub fn upload_lists<T: DeviceItem>(
        &self,
        lists: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Result<Lists<[T]>> {
        Lists::upload(self, lists)
    }
}

impl<L: List + ?Sized> Lists<L> {
    fn upload(device: &Device, lists: impl IntoIterator<Item = impl AsRef<L>>) -> Result<Self> {
        let (mut values, mut offsets) = (Vec::new(), vec![0]);
        for list in lists {
            values.extend_from_slice(list.as_ref().__units());
            offsets.push(values.len());
        }
        Ok(Lists { values: device.upload(&values)?, offsets: device.upload(&offsets)? })
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The contents of all the entries, one after another.
    pub fn values(&self) -> &Buffer<L::Unit> {
        &self.values
    }

    /// The start of each entry among the [`values`](Self::values), and then the end of the last.
    pub fn offsets(&self) -> &Buffer<usize> {
        &self.offsets
    }

    /// A handle through which closures and [`KernelArg`](trait@KernelArg) structs read the entries.
    pub fn device_lists(&self) -> DeviceLists<'_, L> {
        DeviceLists { values: self.values.device_slice(), offsets: self.offsets.device_slice() }
    }

    /// A [parallel iterator](crate::iter) over the entries, as `&str` or `&[T]`. One thread takes each.
    pub fn par_iter(&self) -> ListsIter<'_, L> {
        ListsIter { lists: self.device_lists() }
    }

    /// Copies the entries to the host.
    pub fn to_vec(&self) -> Result<Vec<L::Owned>> {
        let (values, offsets) = (self.values.to_vec()?, self.offsets.to_vec()?);
        // SAFETY: each two neighbouring offsets bound an `L`.
        let entry =
            |&[start, end]: &[usize; 2]| unsafe { L::__from_units(&values[start..end]) }.to_owned();
        Ok(offsets.array_windows().map(entry).collect())
    }

    /// Copies the entries at some indices, in their order. An index that is out of bounds is an error.
    pub fn select<P: DeviceItem + Position>(
        &self,
        indices: &Buffer<P, impl Storage>,
    ) -> Result<Self> {
        let (lists, chosen) = (self.device_lists(), indices.device_slice());
        let len = |place| {
            chosen.get(place).map_or(0, |index: &P| lists[index.position()].__units().len())
        };
        let offsets =
            self.values.device().par_range(0..indices.len() + 1).map(len).exclusive_sum()?;
        let values = indices
            .par_iter()
            .flat_map_iter(|index| lists[index.position()].__units().iter().copied());
        Ok(Lists { values: values.collect()?, offsets })
    }
}

impl<T: DeviceItem> Lists<[T]> {
    /// Makes lists from their contents and their offsets, which must start at zero, never fall, and end at `values.len()`.
    pub fn from_parts(values: Buffer<T>, offsets: Buffer<usize>) -> Result<Self> {
        values.device().require_own("the buffer of offsets", offsets.device())?;
        ensure!(
            !offsets.is_empty(),
            InvalidInput,
            "there must be one more offset than there are lists, and there is none"
        );
        let (all, last, len) = (offsets.device_slice(), offsets.len() - 1, values.len());
        let wrong = offsets.par_iter().enumerate().position_first(|(index, &offset)| {
            (if index == 0 { offset != 0 } else { offset < all[index - 1] })
                || index == last && offset != len
        })?;
        ensure!(
            wrong.is_none(),
            InvalidInput,
            "offsets must start at zero, never fall, and end at the {len} values, and the one at index {} does not",
            wrong.unwrap_or(0)
        );
        Ok(Lists { values, offsets })
    }

    /// Gives back the contents and the offsets.
    pub fn into_parts(self) -> (Buffer<T>, Buffer<usize>) {
        (self.values, self.offsets)
    }

    /// A segmented scan: for each value, those of its list up to and with it, combined by an associative `op`. The threads
    /// share the values evenly, however long each list is.
    pub fn par_scan_each(&self, op: impl Fn(T, T) -> T + Sync) -> Result<Buffer<T>> {
        let lists =
            self.values.device().par_range(0..self.values.len()).upper_bound_in(&self.offsets);
        lists.zip(self.values.par_iter().copied()).inclusive_scan_by_key(op)
    }

    /// A segmented reduction: each list's values combined by an associative `op`, or `identity()` if it has none. The threads
    /// share the values evenly, however long each list is.
    pub fn par_reduce_each(
        &self,
        identity: impl Fn() -> T + Sync,
        op: impl Fn(T, T) -> T + Sync,
    ) -> Result<Buffer<T>> {
        let scanned = self.par_scan_each(op)?;
        let scanned = scanned.device_slice();
        let last = move |ends: &[usize]| {
            if ends[0] == ends[1] { identity() } else { scanned[ends[1] - 1] }
        };
        self.offsets.par_windows(2).map(last).collect()
    }
}

impl<L: List + ?Sized> fmt::Debug for Lists<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Lists({} of {} on {})",
            self.len(),
            std::any::type_name::<L>(),
            self.values.device()
        )
    }
}

/// A handle to [`Lists`], which device code indexes for a `str` or a `[T]`. It is to those what [`DeviceSlice`] is to a buffer.
#[derive(KernelArg)]
pub struct DeviceLists<'a, L: List + ?Sized> {
    values: DeviceSlice<'a, L::Unit>,
    offsets: DeviceSlice<'a, usize>,
}

impl<L: List + ?Sized> DeviceLists<'_, L> {
    /// The number of entries.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.offsets.len().wrapping_sub(1)
    }

    /// Whether there are no entries.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry at `index`, if there is one.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, index: usize) -> Option<&L> {
        // SAFETY: the parts are those of a `Lists`.
        (index < self.len()).then(|| unsafe { entry(&self.values, &self.offsets, index) })
    }
}

/// # Safety
///
/// The parts are those of a [`Lists`], and it has this index.
#[inline(always)]
unsafe fn entry<'a, L: List + ?Sized>(
    values: &'a [L::Unit],
    offsets: &[usize],
    index: usize,
) -> &'a L {
    // SAFETY: each two neighbouring offsets bound an `L` among the values.
    unsafe {
        let (start, end) =
            (*offsets.get_unchecked(index), *offsets.get_unchecked(index.wrapping_add(1)));
        L::__from_units(values.get_unchecked(start..end))
    }
}

impl<L: List + ?Sized> std::ops::Index<usize> for DeviceLists<'_, L> {
    type Output = L;

    #[inline(always)]
    fn index(&self, index: usize) -> &L {
        crate::kernel::params::view::check_index(index, self.len());
        // SAFETY: the parts are those of a `Lists`.
        unsafe { entry(&self.values, &self.offsets, index) }
    }
}

impl<L: List + ?Sized> Clone for DeviceLists<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: List + ?Sized> Copy for DeviceLists<'_, L> {}

impl<L: List + ?Sized> fmt::Debug for DeviceLists<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceLists({} of {})", self.len(), std::any::type_name::<L>())
    }
}

/// The iterator of [`Lists::par_iter`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct ListsIter<'a, L: List + ?Sized> {
    lists: DeviceLists<'a, L>,
}

parts!([L: List + ?Sized] DeviceLists<'_, L> => values, offsets);
parts!([L: List + ?Sized] ListsIter<'_, L> => lists);

indexed!(['a, L: List + ?Sized] ListsIter<'a, L> => &'a L, |self, index| {
    // SAFETY: the caller's contract, and the parts are those of a `Lists`.
    unsafe { entry(self.lists.values.elements(), self.lists.offsets.elements(), index) }
});

impl<L: List + ?Sized> Chain for ListsIter<'_, L> {
    const __YIELDS: Yields = Yields::One;
    const __STRIDE: usize = LARGE;

    #[inline(always)]
    fn __extent(&self) -> usize {
        self.lists.len()
    }

    fn __device(&self) -> Result<Device> {
        Ok(device_of(self.lists.offsets.raw()))
    }
}

impl<'a, L: List + ?Sized> IntoDeviceIterator for &'a Lists<L> {
    type Item = &'a L;
    type Iter = ListsIter<'a, L>;

    fn into_device_iter(self) -> ListsIter<'a, L> {
        self.par_iter()
    }
}
