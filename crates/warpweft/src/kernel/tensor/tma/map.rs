//! Tensor maps, as kernels take them.

use std::fmt;
use std::marker::PhantomData;

use warpweft_image::Access;
use warpweft_image::record::TENSOR_MAP;

use super::run;
use crate::cache::Eviction;
use crate::kernel::emulate::needs_gpu;
use crate::kernel::intrinsics::shared_address;
use crate::kernel::params::layout;
use crate::kernel::params::param::Param;
use crate::{Mbarrier, ptx};

/// An array of `N` axes that a kernel loads in tiles. The argument is a `&`[`Tiled`](super::Tiled).
///
/// A tile is identified by the index of its first element, with the axes in the array's order. Along the
/// last, that must be a multiple of 16 bytes. What lies outside the array is filled in, and counts
/// towards the barrier's bytes.
pub struct TensorMap<'a, T, const N: usize> {
    map: Map,
    borrow: PhantomData<&'a [T]>,
}

/// An array of `N` axes that a kernel stores in tiles. The argument is a `&mut`
/// [`Tiled`](super::Tiled).
///
/// Tiles are identified as for a [`TensorMap`], but no index is negative. What lies outside the array is
/// left out.
pub struct OutTensorMap<'a, T, const N: usize> {
    map: Map,
    borrow: PhantomData<&'a [T]>,
}

#[derive(Clone, Copy)]
struct Map {
    /// The map's address among the kernel's parameters.
    address: *const u8,
    eviction: Eviction,
}

/// PTX names the innermost axis first.
#[inline(always)]
fn coordinates<const N: usize>(index: [i32; N]) -> [i32; N] {
    std::array::from_fn(|axis| index[N - 1 - axis])
}

impl<T, const N: usize> TensorMap<'_, T, N> {
    /// Starts to copy the tile at `index` to shared memory.
    ///
    /// # Safety
    ///
    /// See the [module](super). `to` has room for a tile, and is aligned to 128 bytes. With a
    /// [`Swizzle`](super::Swizzle), align it to 1024.
    #[inline(always)]
    pub unsafe fn load(self, to: *mut T, index: [i32; N], barrier: &Mbarrier) {
        run!(
            "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint",
            "[{}], [{}, {}], [{}], {};",
            const N, in(u32) shared_address(to.cast()), in(*const u8) self.map.address,
            in([i32; N]) coordinates(index), in(u32) barrier.address(), in(u64) self.map.eviction.policy()
        )
    }

    /// Like [`load`](Self::load), to the same place in each block of the cluster whose rank is a bit of
    /// `blocks`. Each block's copy of the barrier gets the bytes.
    ///
    /// # Safety
    ///
    /// The contract of `load` applies in each of those blocks.
    #[inline(always)]
    pub unsafe fn multicast(self, to: *mut T, index: [i32; N], barrier: &Mbarrier, blocks: u16) {
        run!(
            "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes\
             .multicast::cluster.L2::cache_hint [{}], [{}, {}], [{}], {}, {};",
            const N, in(u32) shared_address(to.cast()), in(*const u8) self.map.address,
            in([i32; N]) coordinates(index), in(u32) barrier.address(), in(u16) blocks,
            in(u64) self.map.eviction.policy()
        )
    }

    /// Starts to bring the tile at `index` into the L2 cache. The last index is rounded down to a
    /// multiple of 16 bytes.
    #[inline(always)]
    pub fn prefetch(self, mut index: [i32; N]) {
        index[N - 1] &= -const { 16usize.div_ceil(size_of::<T>()) as i32 };
        run!(
            "cp.async.bulk.prefetch.tensor.{}d.L2.global [{}, {}];",
            const N, in(*const u8) self.map.address, in([i32; N]) coordinates(index)
        )
    }
}

impl<T, const N: usize> OutTensorMap<'_, T, N> {
    /// Starts to copy a tile from shared memory to `index`.
    ///
    /// # Safety
    ///
    /// See the [module](super). `from` is aligned as for [`TensorMap::load`], holds a tile, and has been
    /// [`fence`](super::fence)d.
    #[inline(always)]
    pub unsafe fn store(self, index: [i32; N], from: *const T) {
        run!(
            "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group.L2::cache_hint [{}, {}], [{}], {};",
            const N, in(*const u8) self.map.address, in([i32; N]) coordinates(index),
            in(u32) shared_address(from.cast()), in(u64) self.map.eviction.policy()
        )
    }

    /// Like [`store`](Self::store), but adds each element to the array's, atomically.
    ///
    /// # Safety
    ///
    /// The contract of `store` applies, except that such additions may overlap. `T` is `u32`, `i32`,
    /// `u64`, `f16`, `bf16` or `f32`.
    #[inline(always)]
    pub unsafe fn add(self, index: [i32; N], from: *const T) {
        run!(
            "cp.reduce.async.bulk.tensor.{}d.global.shared::cta.add.bulk_group.L2::cache_hint",
            "[{}, {}], [{}], {};",
            const N, in(*const u8) self.map.address, in([i32; N]) coordinates(index),
            in(u32) shared_address(from.cast()), in(u64) self.map.eviction.policy()
        )
    }
}

macro_rules! maps {
    ($($name:ident),*) => {$(
        impl<T, const N: usize> $name<'_, T, N> {
            /// The same map, whose copies tell the L2 cache how long to keep their data.
            #[inline(always)]
            #[must_use]
            pub fn with_eviction(self, eviction: Eviction) -> Self {
                Self { map: Map { eviction, ..self.map }, ..self }
            }

            /// Fetches the map itself, so that the first copy need not wait for that.
            #[inline(always)]
            pub fn prepare(self) {
                run!("prefetch.tensormap [{}];", in(*const u8) self.map.address)
            }
        }

        impl<T, const N: usize> Copy for $name<'_, T, N> {}

        impl<T, const N: usize> Clone for $name<'_, T, N> {
            #[inline(always)]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T, const N: usize> fmt::Debug for $name<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }

        // SAFETY: the wire value is the driver's tensor map, through which safe code writes nothing.
        unsafe impl<T: 'static, const N: usize> Param for $name<'_, T, N> {
            type Borrowed<'a> = $name<'a, T, N>;

            const SIZE: usize = 128;
            const ALIGN: usize = 64;
            const ACCESS: Option<Access> = None;
            const POINTEE_ALIGN: usize = 1;
            const LAYOUT: u64 = layout::of_bytes::<T>();
            const PRIMITIVE: &'static str = TENSOR_MAP;

            #[inline(always)]
            unsafe fn read<'a>(address: *const u8) -> Self::Borrowed<'a> {
                $name { map: Map { address, eviction: Eviction::Normal }, borrow: PhantomData }
            }
        }
    )*};
}

maps!(TensorMap, OutTensorMap);
