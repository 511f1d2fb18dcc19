//! The kinds of storage: the last type parameter of a [`Buffer`](crate::Buffer) or an
//! [`Array`](crate::Array).

use std::marker::PhantomData;

/// Any kind of storage.
pub trait Storage: Send + Sync + sealed::Sealed {}

/// Storage that can be written.
#[diagnostic::on_unimplemented(
    message = "this memory is borrowed for reading only",
    note = "`slice_mut` and `view_mut` borrow it for writing"
)]
pub trait Mutable: Storage {}

/// Storage that the host can access directly.
#[diagnostic::on_unimplemented(
    message = "the host cannot reach this memory in place",
    note = "copy it with `to_vec`, or allocate it with `Device::managed` or `Device::pinned`"
)]
pub trait HostVisible: Mutable {}

/// Owned device memory.
#[derive(Debug)]
pub enum Owned {}

/// Owned managed memory.
#[derive(Debug)]
pub enum Managed {}

/// Owned pinned host memory.
#[derive(Debug)]
pub enum Pinned {}

/// A shared borrow of another buffer's memory.
#[derive(Debug)]
pub struct Borrowed<'a>(PhantomData<&'a ()>);

/// An exclusive borrow of another buffer's memory.
#[derive(Debug)]
pub struct BorrowedMut<'a>(PhantomData<&'a mut ()>);

mod sealed {
    pub trait Sealed {}
}

macro_rules! implement {
    ($($trait:path: $($type:ty),*;)*) => {$($(impl $trait for $type {})*)*};
}

implement! {
    sealed::Sealed: Owned, Managed, Pinned, Borrowed<'_>, BorrowedMut<'_>;
    Storage: Owned, Managed, Pinned, Borrowed<'_>, BorrowedMut<'_>;
    Mutable: Owned, Managed, Pinned, BorrowedMut<'_>;
    HostVisible: Managed, Pinned;
}
