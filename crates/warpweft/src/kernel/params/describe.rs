//! The helpers with which the macros' expansions build records and read arguments.

use std::any::TypeId;

use warpweft_image::Owner;
use warpweft_image::record::{ParamRecord, Text};

use super::holder::{KernelArg, witness};
use super::layout;
use super::param::Param;

/// Describes a parameter that is passed by value.
pub const fn value<T: KernelArg>(name: &'static str) -> ParamRecord {
    let (primitive, layout) = (Text::new(T::__PRIMITIVE), T::__LAYOUT);
    let witness = if T::__MAY_BORROW { witness::<T>() } else { None };
    ParamRecord { witness, primitive, layout, ..closure::<T>(name) }
}

/// Describes a closure, whose captures only the compiler can list.
pub const fn closure<F>(name: &'static str) -> ParamRecord {
    ParamRecord {
        name: Text::new(name),
        size: size_of::<F>() as u64,
        align: align_of::<F>() as u64,
        access: None,
        witness: witness::<F>(),
        pointee_align: 1,
        element_size: 0,
        view_axes: 0,
        walk_axes: 0,
        walk_owner: Owner::Thread,
        walk_chunk: 1,
        primitive: Text::new(""),
        layout: layout::of_bytes::<F>(),
    }
}

/// Describes a parameter that borrows memory.
pub const fn borrowed<P: Param>(name: &'static str) -> ParamRecord {
    ParamRecord {
        name: Text::new(name),
        size: P::SIZE as u64,
        align: P::ALIGN as u64,
        access: P::ACCESS,
        witness: P::WITNESS,
        pointee_align: P::POINTEE_ALIGN as u64,
        element_size: P::ELEMENT_SIZE as u64,
        view_axes: P::VIEW_AXES,
        walk_axes: P::WALK_AXES,
        walk_owner: P::WALK_OWNER,
        walk_chunk: P::WALK_CHUNK as u64,
        primitive: Text::new(P::PRIMITIVE),
        layout: layout::mix(&[
            P::SIZE as u64,
            P::WALK_AXES as u64,
            P::WALK_OWNER as u64,
            P::WALK_CHUNK as u64,
            P::LAYOUT,
        ]),
    }
}

/// Checks a kernel's `max_threads`.
pub const fn max_threads(bound: i128) -> u32 {
    assert!(1 <= bound && bound <= 1024, "a kernel's `max_threads` must be from 1 to 1024");
    bound as u32
}

/// Checks a kernel's `threads`, given for each axis.
pub const fn threads([x, y, z]: [i128; 3]) -> [u32; 3] {
    let is_block = x >= 1 && y >= 1 && z >= 1 && x.saturating_mul(y).saturating_mul(z) <= 1024;
    assert!(
        is_block && z <= 64,
        "a kernel's `threads` must be from 1 to 1024, with up to 64 along z"
    );
    [x as u32, y as u32, z as u32]
}

/// Checks a kernel's `min_blocks`.
pub const fn min_blocks(bound: i128) -> u32 {
    assert!(1 <= bound && bound <= 32, "a kernel's `min_blocks` must be from 1 to 32");
    bound as u32
}

/// An identity for the source location and generic instance in which a closure is written. One that captures nothing
/// is `'static` even where the generic arguments are not.
pub const fn site_id<F: 'static>(_: &F) -> TypeId {
    TypeId::of::<F>()
}

/// The arguments of one thread's call. Borrows of them cannot outlive this value.
pub struct Arguments(pub *const *const u8);

impl Arguments {
    /// Copies out a value or a closure.
    ///
    /// # Safety
    ///
    /// The argument at `index` is an aligned `T`, which is `Copy` or a [`KernelArg`].
    #[inline(always)]
    pub unsafe fn value<T>(&self, index: usize) -> T {
        // SAFETY: the caller's contract.
        unsafe { self.0.add(index).read().cast::<T>().read() }
    }

    /// Makes a parameter that borrows memory.
    ///
    /// # Safety
    ///
    /// The contract of [`Param::read`] applies to the argument at `index`.
    #[inline(always)]
    pub unsafe fn borrowed<P: Param>(&self, index: usize) -> P::Borrowed<'_> {
        // SAFETY: the caller's contract.
        unsafe { P::read(self.0.add(index).read()) }
    }
}
