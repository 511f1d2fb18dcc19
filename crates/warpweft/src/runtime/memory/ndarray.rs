//! Arrays to and from the `ndarray` crate.

use ndarray::{ArrayRef, Dim, Dimension};

use super::Array;
use super::storage::Storage;
use crate::DeviceData;
use crate::error::Result;
use crate::runtime::Device;

impl Device {
    /// Uploads `values` as a row-major array, whatever their layout on the host.
    pub fn upload_ndarray<T, const N: usize>(
        &self,
        values: &ArrayRef<T, Dim<[usize; N]>>,
    ) -> Result<Array<T, N>>
    where
        T: DeviceData + Copy,
        Dim<[usize; N]>: Dimension,
    {
        let dense = values.as_standard_layout();
        let buffer = self.upload(dense.as_slice().expect("the standard layout is one slice"))?;
        buffer.into_array(std::array::from_fn(|axis| values.shape()[axis]))
    }
}

impl<T: DeviceData + Copy, const N: usize, S: Storage> Array<T, N, S> {
    /// Copies the elements to the host.
    pub fn to_ndarray(&self) -> Result<ndarray::Array<T, Dim<[usize; N]>>>
    where
        Dim<[usize; N]>: Dimension,
    {
        let mut shape = Dim::<[usize; N]>::zeros(N);
        shape.slice_mut().copy_from_slice(&self.shape());
        Ok(ndarray::Array::from_shape_vec(shape, self.to_vec()?).expect("the shape is the array's"))
    }
}
