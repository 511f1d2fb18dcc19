//! A block's shared memory.

use std::any::TypeId;
use std::ops::Range;
use std::sync::Mutex;

use super::Stop;
use crate::sys::lock;

/// A GPU's limit on the total size of a kernel's static shared memory.
const STATIC_LIMIT: usize = 48 << 10;
/// The byte that shared memory starts with. It is not zero, so that a missing write shows on the CPU
/// too.
pub(super) const UNWRITTEN: u8 = 0xA5;

/// Identifies a static allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SharedId {
    Site(TypeId),
    Replay(usize),
}

/// A static allocation's identity, size and alignment.
type Allocation = (SharedId, usize, usize);

/// A location that exists in every block: an offset into a static allocation, or into the dynamic
/// memory.
pub(super) struct Place(Option<Allocation>, usize);

#[derive(Clone, Copy)]
#[repr(C, align(1024))]
struct Page([u8; 1024]);

/// Room for the static allocations, and as much again for the padding between them. An arena is never
/// freed, so even a borrow that a suspended future took out of its kernel does not dangle.
struct Arena(*mut u8);

// SAFETY: only the worker that holds an arena hands out its memory.
unsafe impl Send for Arena {}

const ARENA_SIZE: usize = 2 * STATIC_LIMIT;

static SPARE_ARENAS: Mutex<Vec<Arena>> = Mutex::new(Vec::new());

/// The shared memory of the block that a worker is running.
pub(super) struct SharedMemory {
    arena: *mut u8,
    allocations: Vec<(Allocation, *mut u8)>,
    /// The total size of the allocations.
    allocated: usize,
    /// The offset in the arena at which the last allocation ends.
    end: usize,
    dynamic: Vec<Page>,
}

impl SharedMemory {
    pub fn new(dynamic_size: usize) -> Self {
        let spare = lock(&SPARE_ARENAS).pop();
        SharedMemory {
            arena: spare.map_or_else(|| vec![0; ARENA_SIZE].leak().as_mut_ptr(), |arena| arena.0),
            allocations: Vec::new(),
            allocated: 0,
            end: 0,
            dynamic: vec![Page([UNWRITTEN; _]); dynamic_size.div_ceil(size_of::<Page>())],
        }
    }

    /// Resets shared memory for a new block, discarding the last block's writes.
    pub fn begin(&mut self) {
        self.allocations.clear();
        (self.allocated, self.end) = (0, 0);
        self.dynamic.fill(Page([UNWRITTEN; _]));
    }

    pub fn dynamic(&mut self) -> *mut u8 {
        self.dynamic.as_mut_ptr().cast()
    }

    /// The address of a static allocation, which is made on its first use.
    pub fn get(&mut self, id: SharedId, size: usize, align: usize) -> Result<*mut u8, Stop> {
        if let Some(&(_, address)) = self.allocations.iter().find(|(known, _)| known.0 == id) {
            return Ok(address);
        }
        let start = (self.arena.addr() + self.end).next_multiple_of(align) - self.arena.addr();
        self.allocated += size;
        if self.allocated > STATIC_LIMIT || start + size > ARENA_SIZE {
            return Err(Stop::Exhausted(format!(
                "it needs at least {} bytes of static shared memory, and the limit is \
                 {STATIC_LIMIT}; use dynamic shared memory for more",
                self.allocated
            )));
        }
        self.end = start + size;
        let address = self.arena.wrapping_add(start);
        // SAFETY: the bytes lie in the arena, past every other allocation.
        unsafe { address.write_bytes(UNWRITTEN, size) };
        self.allocations.push(((id, size, align), address));
        Ok(address)
    }

    /// Converts an address to a place, if it is in this block's shared memory.
    pub fn locate(&self, address: *mut u8) -> Option<Place> {
        let offset =
            |start: usize, size| address.addr().checked_sub(start).filter(|&offset| offset < size);
        let fixed = self.allocations.iter().find_map(|&(allocation, start)| {
            Some(Place(Some(allocation), offset(start.addr(), allocation.1)?))
        });
        let dynamic = offset(self.dynamic.as_ptr().addr(), self.dynamic.len() * size_of::<Page>());
        fixed.or(dynamic.map(|offset| Place(None, offset)))
    }

    /// The range of the allocation that contains this address, if it is in this block's shared memory.
    pub fn extent(&self, address: usize) -> Option<Range<usize>> {
        let fixed = self.allocations.iter().map(|&((_, size, _), start)| (start.addr(), size));
        let dynamic = (self.dynamic.as_ptr().addr(), size_of_val(&self.dynamic[..]));
        fixed
            .chain([dynamic])
            .map(|(start, size)| start..start + size)
            .find(|range| range.contains(&address))
    }

    /// The address of a place in this block.
    pub fn at(&mut self, Place(allocation, offset): Place) -> Result<*mut u8, Stop> {
        let start = match allocation {
            Some((id, size, align)) => self.get(id, size, align)?,
            None => self.dynamic(),
        };
        Ok(start.wrapping_add(offset))
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        lock(&SPARE_ARENAS).push(Arena(self.arena));
    }
}
