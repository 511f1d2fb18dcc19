//! Arrays that kernels copy in tiles: the host's side of [`TensorMap`] and [`OutTensorMap`].

use std::fmt;

use bytemuck::Pod;
use warpweft_nvidia::driver::Tensor;

use super::Array;
use super::storage::{Mutable, Owned, Storage};
use super::strides::Strides;
use crate::DeviceData;
use crate::error::{DriverResult, Result, ensure, error};
use crate::runtime::arg::args;
use crate::runtime::arguments::Arguments;
use crate::runtime::order::Effect;
use crate::tma::{OutTensorMap, Swizzle, TensorMap};

/// The copy engine works in units of this many bytes.
const UNIT: usize = 16;

/// How an array is cut into tiles, and how a tile is laid out in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling<const N: usize> {
    shape: [usize; N],
    swizzle: Swizzle,
    fetch_bytes: usize,
    fills_nan: bool,
}

impl<const N: usize> Tiling<N> {
    /// Tiles of this shape, dense and in row-major order. Each side is from 1 to 256, and a row is a
    /// multiple of 16 bytes.
    pub fn new(shape: [usize; N]) -> Self {
        const { assert!(1 <= N && N <= 5, "a tensor map has 1 to 5 axes") };
        Tiling { shape, swizzle: Swizzle::None, fetch_bytes: 128, fills_nan: false }
    }

    /// Permutes each tile in shared memory. Its rows must have the swizzle's length.
    #[must_use]
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Tiling { swizzle, ..self }
    }

    /// Sets how much the L2 cache fetches at a time: 32, 64, 128 or 256 bytes. The default is 128.
    #[must_use]
    pub fn fetch_bytes(self, fetch_bytes: usize) -> Self {
        Tiling { fetch_bytes, ..self }
    }

    /// Makes floating-point elements outside the array load as NaN, and not as zero.
    #[must_use]
    pub fn fill_nan(self) -> Self {
        Tiling { fills_nan: true, ..self }
    }

    fn check(&self, element: usize, room: usize) -> Result<()> {
        let Tiling { shape, swizzle, fetch_bytes, .. } = *self;
        ensure!(
            shape.iter().all(|side| (1..=256).contains(side)),
            InvalidInput,
            "each side of a tile is from 1 to 256, and the tile is {shape:?}"
        );
        let (row, bytes) = (shape[N - 1] * element, shape.iter().product::<usize>() * element);
        ensure!(
            row.is_multiple_of(UNIT),
            InvalidInput,
            "a tile's rows have {row} bytes, which is not a multiple of {UNIT}"
        );
        ensure!(
            swizzle == Swizzle::None || row == swizzle.row_bytes() as usize,
            InvalidInput,
            "a tile's rows have {row} bytes, and `Swizzle::{swizzle:?}` is for rows of {}",
            swizzle.row_bytes()
        );
        ensure!(
            bytes <= room,
            Limit,
            "a tile of {bytes} bytes is past the {room} of shared memory"
        );
        ensure!(
            matches!(fetch_bytes, 32 | 64 | 128 | 256),
            InvalidInput,
            "the cache fetches 32, 64, 128 or 256 bytes at a time, not {fetch_bytes}"
        );
        Ok(())
    }
}

/// An [`Array`] with a tensor map: the argument for a [`TensorMap`] or an [`OutTensorMap`].
pub struct Tiled<T, const N: usize, S = Owned> {
    array: Array<T, N, S>,
    map: [u64; 16],
}

impl<T: DeviceData + Pod, const N: usize, S: Storage> Array<T, N, S> {
    /// Makes a tensor map of the array. It needs a GPU of `sm_90` or later.
    ///
    /// Elements have 1, 2, 4 or 8 bytes, and lie next to each other along the last axis. The first one's
    /// address, and each other stride, must be a multiple of 16 bytes.
    pub fn tiled(self, tiling: Tiling<N>) -> Result<Tiled<T, N, S>> {
        let map = self.encode(&tiling).map_err(|why| why.context("cannot make a tensor map"))?;
        Ok(Tiled { array: self, map })
    }

    fn encode(&self, tiling: &Tiling<N>) -> Result<[u64; 16]> {
        let (device, (element, is_float)) = (self.buffer.device(), element_type::<T>()?);
        tiling.check(size_of::<T>(), device.properties().max_shared_memory)?;
        ensure!(
            is_float || !tiling.fills_nan,
            InvalidInput,
            "only floating-point types have a NaN"
        );
        let strides = byte_strides(&self.layout, size_of::<T>())?;
        let address = self.buffer.as_raw().wrapping_add(self.layout.first).cast::<u8>();
        ensure!(
            address.addr().is_multiple_of(UNIT),
            InvalidInput,
            "the array's first element is not aligned to {UNIT} bytes"
        );
        let cuda = device.require_gpu("it")?;
        ensure!(
            device.properties().compute_capability >= Some((9, 0)),
            Unsupported,
            "it needs sm_90 or later, and the device is {device}"
        );
        let inwards = |values: [usize; N]| std::array::from_fn(|axis| values[N - 1 - axis] as u64);
        let tensor = Tensor::<N> {
            address,
            element,
            sizes: inwards(self.layout.shape),
            strides: inwards(strides),
            tile: inwards(tiling.shape).map(|side| side as u32),
            swizzle: tiling.swizzle as _,
            promotion: (tiling.fetch_bytes / 32).ilog2() as _,
            fills_nan: tiling.fills_nan,
        };
        Ok(device.timeline().checked(cuda.context().tensor_map(&tensor).lift())?.0)
    }
}

/// The driver's `CUtensorMapDataType` for a type, and whether the type is floating-point.
fn element_type<T: DeviceData>() -> Result<(i32, bool)> {
    Ok(match (T::PRIMITIVE, size_of::<T>()) {
        ("i32", _) => (3, false),
        ("f16", _) => (6, true),
        ("f32", _) => (7, true),
        ("f64", _) => (8, true),
        ("bf16", _) => (9, true),
        (_, 1) => (0, false),
        (_, 2) => (1, false),
        (_, 4) => (2, false),
        (_, 8) => (4, false),
        (_, size) => {
            return Err(error!(InvalidInput, "elements have 1, 2, 4 or 8 bytes, not {size}"));
        }
    })
}

fn byte_strides<const N: usize>(layout: &Strides<N>, element: usize) -> Result<[usize; N]> {
    let mut strides = [UNIT; N];
    for (axis, (&len, &stride)) in layout.shape.iter().zip(&layout.strides).enumerate() {
        ensure!(
            (1..=i32::MAX as usize).contains(&len),
            InvalidInput,
            "axis {axis} has {len} elements, and must have from 1 to 2^31 - 1"
        );
        if len == 1 {
            continue;
        }
        let bytes = stride.saturating_mul(element as isize);
        if axis == N - 1 {
            ensure!(stride == 1, InvalidInput, "the last axis has a stride of {stride}, not 1");
        } else {
            ensure!(
                (1..1 << 40).contains(&bytes) && bytes.unsigned_abs().is_multiple_of(UNIT),
                InvalidInput,
                "axis {axis} has a stride of {bytes} bytes, not a positive multiple of {UNIT} below 2^40"
            );
        }
        strides[axis] = bytes.unsigned_abs();
    }
    Ok(strides)
}

impl<T: DeviceData, const N: usize, S: Storage> Tiled<T, N, S> {
    /// The array.
    pub fn array(&self) -> &Array<T, N, S> {
        &self.array
    }

    /// The array, without the map.
    pub fn into_array(self) -> Array<T, N, S> {
        self.array
    }

    fn bind(&self, effect: Effect, arguments: &mut Arguments) {
        let row = self.array.layout.shape[N - 1] * size_of::<T>();
        if effect == Effect::Exclusive && !row.is_multiple_of(UNIT) {
            arguments.refuse(error!(
                InvalidInput,
                "tiles are stored in units of {UNIT} bytes, and the array's rows have {row}"
            ));
        }
        self.array.describe(effect, arguments);
        arguments.value(self.map);
    }
}

args! {
    [T: DeviceData, const N: usize, S: Storage] &'a Tiled<T, N, S> => TensorMap<'static, T, N>,
        |tiled, to| tiled.bind(Effect::Read, to);
    [T: DeviceData, const N: usize, S: Mutable] &'a mut Tiled<T, N, S> => OutTensorMap<'static, T, N>,
        |tiled, to| tiled.bind(Effect::Exclusive, to);
}

impl<T, const N: usize, S> fmt::Debug for Tiled<T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tiled").field(&self.array).finish()
    }
}
