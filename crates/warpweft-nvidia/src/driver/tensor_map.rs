//! Tensor maps, from which the copy engine of `sm_90` and later works.

use std::ffi::c_int;

use super::{Context, Result};

/// A `CUtensorMap`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(128))]
pub struct TensorMap(pub [u64; 16]);

/// The layout of the tensor that a tensor map describes. Axes go from the innermost outwards.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<const N: usize> {
    /// The first element.
    pub address: *mut u8,
    /// A `CUtensorMapDataType`.
    pub element: c_int,
    /// The length of each axis, in elements.
    pub sizes: [u64; N],
    /// The stride of each axis, in bytes. The first is not used.
    pub strides: [u64; N],
    /// The size of one copy, in elements.
    pub tile: [u32; N],
    /// A `CUtensorMapSwizzle`.
    pub swizzle: c_int,
    /// A `CUtensorMapL2promotion`.
    pub promotion: c_int,
    /// Whether elements outside the tensor read as NaN, and not as zero.
    pub fills_nan: bool,
}

impl Context {
    /// Encodes a tensor map. This needs CUDA 12.0.
    pub fn tensor_map<const N: usize>(self, tensor: &Tensor<N>) -> Result<TensorMap> {
        let &Tensor { address, element, sizes, strides, tile, swizzle, promotion, .. } = tensor;
        // SAFETY: each array has an entry for each axis that it covers, and the driver only records
        // the address.
        self.get(|api, map: &mut TensorMap| unsafe {
            api.cuTensorMapEncodeTiled(
                std::ptr::from_mut(map).cast(),
                element,
                N as u32,
                address,
                sizes.as_ptr(),
                strides[1..].as_ptr(),
                tile.as_ptr(),
                [1; N].as_ptr(),
                0,
                swizzle,
                promotion,
                tensor.fills_nan.into(),
            )
        })
    }
}
