//! What the running thread of a kernel can ask of its worker.

use std::cell::{Cell, RefCell};
use std::ptr;

use corosensei::Yielder;
use warpweft_image::replay::Hooks;

use super::schedule::{Schedule, Shuffle, Wait};
use super::shared::{SharedId, SharedMemory};
use super::{Shape, Stop, unravel, volume};

/// What kind of code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// Code from rustc. When its launch stops it is unwound, which releases its locks and memory.
    Host,
    /// Replay code, which cannot unwind and is abandoned.
    Replay,
}

/// Why a fibre hands control to its worker.
pub(super) enum Pause {
    /// It has no thread, and none is left to start.
    Idle,
    /// Its thread waits.
    Wait(Caller, Wait),
    /// Its thread, of replay code, has ended without returning.
    Exit,
    /// Its thread ends the launch.
    Stop(Caller, Stop),
}

/// How a fibre goes on.
pub(super) enum Resume {
    /// With the result of its wait.
    With(u32),
    /// By unwinding its thread.
    Unwind,
}

/// The block that a worker is running.
pub(super) struct Block {
    shape: Shape,
    pub index: Cell<[u32; 3]>,
    /// The running thread's rank and index.
    pub rank: Cell<usize>,
    pub thread: Cell<[u32; 3]>,
    /// The running fibre's.
    pub yielder: Cell<*const Yielder<Resume, Pause>>,
    pub schedule: RefCell<Schedule>,
    shared: RefCell<SharedMemory>,
}

thread_local! {
    /// Set while one of the block's fibres runs.
    static BLOCK: Cell<*const Block> = const { Cell::new(ptr::null()) };
}

impl Block {
    pub fn new(shape: Shape) -> Self {
        Block {
            shape,
            index: Cell::default(),
            rank: Cell::default(),
            thread: Cell::default(),
            yielder: Cell::new(ptr::null()),
            schedule: RefCell::new(Schedule::new(volume(shape.block) as usize)),
            shared: RefCell::new(SharedMemory::new(shape.dynamic_shared)),
        }
    }

    /// Becomes the block with this rank, none of whose threads has started.
    pub fn begin(&self, rank: u64) {
        self.index.set(unravel(rank, self.shape.grid));
        self.schedule.borrow_mut().begin();
        self.shared.borrow_mut().begin();
    }

    pub fn select_thread(&self, rank: usize) {
        self.rank.set(rank);
        self.thread.set(unravel(rank as u64, self.shape.block));
    }

    /// Makes this the current block while `resume` runs one of its fibres.
    pub fn enter<R>(&self, resume: impl FnOnce() -> R) -> R {
        let outer = BLOCK.replace(self);
        let result = resume();
        BLOCK.set(outer);
        result
    }

    /// Hands control from the running fibre to the worker.
    pub fn pause(&self, why: Pause) -> Resume {
        let yielder = self.yielder.get();
        // SAFETY: a fibre sets its own yielder whenever it gets control, and is the one running.
        let resume = unsafe { &*yielder }.suspend(why);
        self.yielder.set(yielder);
        resume
    }
}

/// Whether the caller is a thread of a kernel on the CPU or replay device.
pub(crate) fn in_kernel() -> bool {
    !BLOCK.get().is_null()
}

fn with_block<R>(what: &str, action: impl FnOnce(&Block) -> R) -> R {
    // SAFETY: a worker's block outlives its fibres, and they never move to another worker.
    match unsafe { BLOCK.get().as_ref() } {
        Some(block) => action(block),
        None => panic!("{what} can only be used inside a kernel"),
    }
}

fn pause(block: &Block, why: Pause) -> u32 {
    match block.pause(why) {
        Resume::With(value) => value,
        Resume::Unwind => std::panic::resume_unwind(Box::new(())),
    }
}

fn wait(what: &str, caller: Caller, wait: Wait) -> u32 {
    with_block(what, |block| {
        // The destructors of a thread that panicked wait for no one, since its launch is over.
        if std::thread::panicking() { 0 } else { pause(block, Pause::Wait(caller, wait)) }
    })
}

fn leave(block: &Block, why: Pause) -> ! {
    pause(block, why);
    unreachable!("a thread that has left is never resumed")
}

pub(crate) fn special_register(which: u32) -> u32 {
    with_block("thread and block indices", |block| {
        let register = match which / 3 {
            0 => block.thread.get(),
            1 => block.shape.block,
            2 => block.index.get(),
            _ => block.shape.grid,
        };
        register[which as usize % 3]
    })
}

pub(crate) fn barrier(caller: Caller) {
    wait("a barrier", caller, Wait::Barrier);
}

pub(crate) fn shuffle(caller: Caller, shuffle: Shuffle) -> u32 {
    wait("a shuffle", caller, Wait::Shuffle(shuffle))
}

pub(crate) fn spin(caller: Caller) {
    if in_kernel() {
        wait("a spin hint", caller, Wait::Spin);
    } else {
        std::hint::spin_loop();
    }
}

pub(crate) fn shared(caller: Caller, id: SharedId, size: usize, align: usize) -> *mut u8 {
    with_block("shared memory", |block| {
        let address = block.shared.borrow_mut().get(id, size, align);
        address.unwrap_or_else(|stop| leave(block, Pause::Stop(caller, stop)))
    })
}

pub(crate) fn dynamic_shared() -> *mut u8 {
    with_block("shared memory", |block| block.shared.borrow_mut().dynamic())
}

/// The hooks for replay code, given those of its heap.
pub(crate) const fn hooks(
    malloc: extern "C" fn(size: usize) -> *mut u8,
    free: unsafe extern "C" fn(ptr: *mut u8),
) -> Hooks {
    macro_rules! hook {
        (|$($name:ident: $type:ty),*| -> $result:ty $body:block) => {{
            extern "C" fn hook($($name: $type),*) -> $result $body
            hook
        }};
        (|| -> $result:ty $body:block) => { hook!(| | -> $result $body) };
    }
    use Caller::Replay;
    Hooks {
        special_register: hook!(|which: u32| -> u32 { special_register(which) }),
        barrier: hook!(|| -> () { barrier(Replay) }),
        shuffle: hook!(|mode: u32, mask: u32, value: u32, b: u32, c: u32| -> u32 {
            shuffle(Replay, Shuffle { mode, mask, value, b, c })
        }),
        shared: hook!(|id: usize, size: usize, align: usize| -> *mut u8 {
            shared(Replay, SharedId::Replay(id), size, align)
        }),
        dynamic_shared: hook!(|| -> *mut u8 { dynamic_shared() }),
        spin: hook!(|| -> () { spin(Replay) }),
        exit: hook!(|| -> ! { with_block("exit", |block| leave(block, Pause::Exit)) }),
        trap: hook!(|| -> ! {
            with_block("a trap", |block| leave(block, Pause::Stop(Replay, Stop::Trapped)))
        }),
        malloc,
        free,
    }
}
