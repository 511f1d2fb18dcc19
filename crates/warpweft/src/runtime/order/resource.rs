//! The state of each allocation: the work that uses it, and whether a failure has poisoned it.

use smallvec::SmallVec;

use super::stream::{Mark, StreamId};
use crate::error::Error;

/// The key of a [`Resource`].
pub(crate) type ResourceId = usize;

/// A pseudo-resource for all the memory that kernels access by name. Every launch reads it and any other
/// use of such memory writes it, which orders that use against the launches of every stream.
pub(super) const STATICS: ResourceId = 0;

#[derive(Default)]
pub(super) struct Resource {
    /// The last work that wrote the allocation.
    pub writer: Option<Mark>,
    /// For each stream, the last work that has read it since.
    readers: SmallVec<[Mark; 2]>,
    /// The failure that has poisoned the contents, as of the work that has been retired.
    pub poison: Option<Error>,
    /// For a global array's header, its elements, as of the work that has been retired.
    pub elements: Option<ResourceId>,
    /// Set for a global array that was freed or replaced.
    pub revoked: bool,
    /// Set once [another library's graph](super::foreign_graphs) uses the allocation.
    pub is_in_foreign_graph: bool,
    /// For borrowed memory whose only uses so far are [not in the log](super::borrowed), the stream that has them.
    pub unlogged_on: Option<StreamId>,
}

impl Resource {
    /// The work that has to run before a read, or before a write.
    #[inline]
    pub fn conflicts(&self, write: bool) -> impl Iterator<Item = Mark> {
        let readers = if write { &self.readers[..] } else { &[] };
        self.writer.into_iter().chain(readers.iter().copied())
    }

    /// Whether no other stream has used it since it was last written, as is usual.
    #[inline(always)]
    pub fn is_only_on(&self, stream: StreamId) -> bool {
        self.writer.is_none_or(|mark| mark.stream == stream)
            && self.readers.iter().all(|mark| mark.stream == stream)
    }

    /// Records a use by work that has been ordered after all its conflicts.
    #[inline(always)]
    pub fn touch(&mut self, mark: Mark, write: bool) {
        if write {
            self.writer = Some(mark);
            self.readers.clear();
        } else if let Some(reader) = self.readers.iter_mut().find(|old| old.stream == mark.stream) {
            *reader = mark;
        } else {
            self.readers.push(mark);
        }
    }
}
