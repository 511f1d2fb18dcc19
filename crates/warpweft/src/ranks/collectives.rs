//! The operations in which every rank takes part.

use bytemuck::AnyBitPattern;

use super::Communicator;
use super::call::{Call, LocalCopy, Operation, Part, Signature};
use super::reduction::{Reducible, Reduction, Scalar};
use crate::DeviceData;
use crate::error::{Result, ensure};
use crate::runtime::memory::Region;
use crate::runtime::order::{Effect, Use};
use crate::runtime::storage::{Mutable, Storage};
use crate::runtime::{AsStream, Buffer};

/// The memory of a collective operation on one rank.
enum Memory<'a> {
    FromTo(&'a Region, &'a Region),
    From(&'a Region),
    To(&'a Region),
    InPlace(&'a Region),
}

/// Each of these queues its work on a stream, or on a device's default stream, and returns. All ranks must call it with the
/// same type, lengths, reduction and root.
impl Communicator {
    /// Combines the ranks' `from`, element by element, into every rank's `to`.
    pub fn all_reduce<T: Reducible>(
        &self,
        on: &impl AsStream,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
        reduction: Reduction,
    ) -> Result<()> {
        require_multiple("all_reduce", ("to", to.len()), 1, ("from", from.len()))?;
        let signature = Signature::new::<T>(Operation::AllReduce(reduction), from.len());
        // SAFETY: both buffers have that many numbers.
        unsafe {
            self.collective(
                on,
                signature,
                Some(T::SCALAR),
                Memory::FromTo(from.region(), to.region()),
            )
        }
    }

    /// Like [`all_reduce`](Self::all_reduce), with the result in the place of the input.
    pub fn all_reduce_in_place<T: Reducible>(
        &self,
        on: &impl AsStream,
        values: &mut Buffer<T, impl Mutable>,
        reduction: Reduction,
    ) -> Result<()> {
        let signature = Signature::new::<T>(Operation::AllReduce(reduction), values.len());
        // SAFETY: the buffer has that many numbers.
        unsafe { self.collective(on, signature, Some(T::SCALAR), Memory::InPlace(values.region())) }
    }

    /// Combines the ranks' `from`, element by element, into the `to` of rank `root`. The other ranks' `to` is not used, and
    /// may be empty.
    pub fn reduce<T: Reducible>(
        &self,
        on: &impl AsStream,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
        reduction: Reduction,
        root: usize,
    ) -> Result<()> {
        self.require_rank("the root", root)?;
        let mut memory = Memory::From(from.region());
        if self.rank() == root {
            require_multiple("reduce", ("to", to.len()), 1, ("from", from.len()))?;
            memory = Memory::FromTo(from.region(), to.region());
        }
        let signature = Signature::new::<T>(Operation::Reduce { reduction, root }, from.len());
        // SAFETY: the buffers have that many numbers, and only the root writes.
        unsafe { self.collective(on, signature, Some(T::SCALAR), memory) }
    }

    /// Combines the ranks' `from`, element by element, and gives each rank its piece of the result. `from` is as long as
    /// all the ranks' `to` together.
    pub fn reduce_scatter<T: Reducible>(
        &self,
        on: &impl AsStream,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
        reduction: Reduction,
    ) -> Result<()> {
        require_multiple("reduce_scatter", ("from", from.len()), self.size(), ("to", to.len()))?;
        let signature = Signature::new::<T>(Operation::ReduceScatter(reduction), to.len());
        // SAFETY: `to` has that many numbers, and `from` has as many for each rank.
        unsafe {
            self.collective(
                on,
                signature,
                Some(T::SCALAR),
                Memory::FromTo(from.region(), to.region()),
            )
        }
    }

    /// Copies the `values` of rank `root` to those of the other ranks.
    pub fn broadcast<T: DeviceData + AnyBitPattern>(
        &self,
        on: &impl AsStream,
        values: &mut Buffer<T, impl Mutable>,
        root: usize,
    ) -> Result<()> {
        self.require_rank("the root", root)?;
        let signature = Signature::new::<T>(Operation::Broadcast { root }, values.len());
        let memory = if self.rank() == root { Memory::From } else { Memory::To }(values.region());
        // SAFETY: the buffer has that many elements, of which any bytes are valid, and the root only reads.
        unsafe { self.collective(on, signature, None, memory) }
    }

    /// Joins the ranks' `from`, in the order of the ranks, in every rank's `to`.
    pub fn all_gather<T: DeviceData + AnyBitPattern>(
        &self,
        on: &impl AsStream,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
    ) -> Result<()> {
        require_multiple("all_gather", ("to", to.len()), self.size(), ("from", from.len()))?;
        let signature = Signature::new::<T>(Operation::AllGather, from.len());
        // SAFETY: `from` has that many elements, and `to` has as many for each rank. Any bytes are valid in them.
        unsafe { self.collective(on, signature, None, Memory::FromTo(from.region(), to.region())) }
    }

    /// Divides `from` and `to` into an equal piece for each rank. Piece `j` of rank `i`'s `from` becomes piece `i` of rank
    /// `j`'s `to`. For pieces of different lengths, use a [`group`](Self::group).
    pub fn all_to_all<T: DeviceData + AnyBitPattern>(
        &self,
        on: &impl AsStream,
        from: &Buffer<T, impl Storage>,
        to: &mut Buffer<T, impl Mutable>,
    ) -> Result<()> {
        let (len, size) = (from.len(), self.size());
        require_multiple("all_to_all", ("to", to.len()), 1, ("from", len))?;
        ensure!(
            len % size == 0,
            InvalidInput,
            "`all_to_all` cannot divide {len} elements evenly among {size} ranks"
        );
        let signature = Signature::new::<T>(Operation::AllToAll, len / size);
        // SAFETY: both buffers have that many elements for each rank. Any bytes are valid in them.
        unsafe { self.collective(on, signature, None, Memory::FromTo(from.region(), to.region())) }
    }

    /// Blocks the host until every rank has called this, and has run the work on its default stream.
    pub fn barrier(&self) -> Result<()> {
        let token = self.device().zeroed::<u32>(1)?;
        let (signature, scalar) = (
            Signature::new::<u32>(Operation::Barrier, 1),
            <u32 as super::reduction::sealed::Sealed>::SCALAR,
        );
        // SAFETY: a barrier is a sum of one number, which the buffer has.
        unsafe {
            self.collective(self.device(), signature, Some(scalar), Memory::InPlace(token.region()))
        }?;
        token.region().wait()
    }

    /// # Safety
    ///
    /// `memory` is what the operation needs on this rank, and any bytes are valid in what it writes.
    unsafe fn collective(
        &self,
        on: &impl AsStream,
        signature: Signature,
        scalar: Option<Scalar>,
        memory: Memory<'_>,
    ) -> Result<()> {
        let mut call = Call::default();
        match memory {
            Memory::FromTo(from, to) => call.uses.extend([Use::reading(from), Use::replacing(to)]),
            Memory::From(from) => call.uses.push(Use::reading(from)),
            Memory::To(to) => call.uses.push(Use::replacing(to)),
            Memory::InPlace(both) => {
                call.uses.push(Use { region: both.clone(), effect: Effect::Exclusive })
            }
        }
        let [from, to] = [0, call.uses.len() - 1].map(|index| call.uses[index].region.address());
        match self.size() {
            1 => call.copies.push(LocalCopy { from, to, bytes: signature.bytes() }),
            _ => call.parts.push(Part { signature, from, to, scalar }),
        }
        // SAFETY: the caller's contract.
        unsafe { self.call(&on.as_stream(), &call) }
    }
}

/// Checks that the first buffer is `factor` times as long as the second. Each comes with its parameter's name.
fn require_multiple(
    call: &str,
    (whole, found): (&str, usize),
    factor: usize,
    (piece, len): (&str, usize),
) -> Result<()> {
    let each = if factor == 1 { "as many as" } else { "for each rank as many as" };
    ensure!(
        len.checked_mul(factor) == Some(found),
        InvalidInput,
        "`{call}` needs {} elements in `{whole}`, which is {each} `{piece}` has, and it has {found}",
        len as u128 * factor as u128
    );
    Ok(())
}
