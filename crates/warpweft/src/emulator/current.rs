//! The block group that a worker is running, and the services that it gives the running kernel thread.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use corosensei::Yielder;
use warpweft_image::MemorySpace;
use warpweft_image::record::{self, VariableRecord};
use warpweft_image::replay::{Hooks, Use};

use super::check::{Checker, Running};
use super::locals::Locals;
use super::schedule::{Schedule, Wait};
use super::shared::{SharedId, SharedMemory};
use super::{Checks, Run, Shuffle, Site, Stop, device_memory};
use crate::abi::{
    Event, Hold, Lender, Loans, RawHandle, Request, Shape, StaticCopies, StaticUses, unravel,
    volume,
};

/// The kind of code that a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// Code from rustc. When its launch stops it is unwound, which releases its locks and memory.
    Host,
    /// Replay code, which cannot unwind and is abandoned.
    Replay,
}

/// Why a fibre hands control to its worker.
pub(super) enum Pause {
    /// The fibre has no thread, and none is left to start.
    Idle,
    /// The fibre's thread waits.
    Wait(Caller, Wait),
    /// The thread sleeps on a futex in its thread-locals, which must stay in place, so no other thread can run. The
    /// function sleeps for a short while, and returns whether the wait is over.
    Sleep(Box<dyn Fn() -> bool>),
    /// The thread has ended without returning, because it is replay code or has overflowed its stack.
    Exit,
    /// The thread stops the launch.
    Stop(Caller, Box<Stop>),
}

/// How a fibre is resumed.
pub(super) enum Resume {
    /// The thread continues, with the result of its wait.
    With(u32),
    /// The thread unwinds.
    Unwind,
}

/// The group of blocks that a worker is running.
pub(super) struct BlockGroup {
    shape: Shape,
    /// The ordinal of the group's first block.
    first: Cell<u64>,
    /// The running block's place in the group, and its index in the grid.
    member: Cell<usize>,
    pub index: Cell<[u32; 3]>,
    /// The running thread's rank in the group, and its index in its block.
    pub rank: Cell<usize>,
    pub thread: Cell<[u32; 3]>,
    /// The running fibre's yielder.
    pub yielder: Cell<*const Yielder<Resume, Pause>>,
    /// The address of the guard of the running fibre's stack, and whether a thread has reached it.
    pub guard: Cell<usize>,
    pub has_overflowed: Cell<bool>,
    /// The stack slot and the original value of a return address that the overflow handler has replaced.
    pub diverted: Cell<Option<(*mut usize, usize)>>,
    /// Whether the launch has stopped, and the worker is ending the threads that are left.
    pub is_stopped: Cell<bool>,
    /// Whether the running thread is dropping its thread-locals.
    is_ending: Cell<bool>,
    /// Whether a thread has waited so long for a lock that another one here may hold it.
    pub has_waited_for_lock: Cell<bool>,
    /// Whether a thread has resumed in `std::thread::park` and found that it must wait on, and whether one has found that it
    /// need not. The worker clears both when it sees progress.
    pub stays_parked: Cell<bool>,
    pub was_unparked: Cell<bool>,
    /// These three are `None` for replay code.
    statics: Option<&'static StaticCopies>,
    static_uses: Option<&'static StaticUses>,
    locals: Option<Locals>,
    loans: Option<Arc<Loans>>,
    /// The last few handles to named memory that `loans` has allowed, which need no lock again.
    claimed: RefCell<Vec<(std::ops::Range<usize>, Hold)>>,
    pub schedule: RefCell<Schedule>,
    /// The shared memory of each block in the group.
    shared: RefCell<Vec<SharedMemory>>,
    checker: Option<RefCell<Checker>>,
    /// The source location of the wait that the running thread is about to start, if it has reported
    /// one.
    call: Cell<Option<Site>>,
}

thread_local! {
    /// Set while one of the group's fibres runs.
    static GROUP: Cell<*const BlockGroup> = const { Cell::new(ptr::null()) };
}

/// The address of the one thread-local that says which kernel is running.
pub(super) fn group_address() -> usize {
    GROUP.with(|group| group.as_ptr().addr())
}

impl BlockGroup {
    /// The group of the calling thread, if that is a kernel's.
    ///
    /// # Safety
    ///
    /// The result is not kept beyond that thread's end.
    pub unsafe fn current<'a>() -> Option<&'a BlockGroup> {
        // SAFETY: a worker's group outlives its fibres, and they never move to another worker.
        unsafe { GROUP.get().as_ref() }
    }

    pub fn new(run: &Run) -> Self {
        let (shape, is_strict) = (*run.shape, run.settings.checks == Checks::Strict);
        let checker = run.checks.clone().map(|launch| Checker::new(shape, is_strict, launch));
        let memories = (0..shape.group_size()).map(|_| SharedMemory::new(shape.dynamic_shared));
        BlockGroup {
            shape,
            first: Cell::default(),
            member: Cell::default(),
            index: Cell::default(),
            rank: Cell::default(),
            thread: Cell::default(),
            yielder: Cell::new(ptr::null()),
            guard: Cell::default(),
            has_overflowed: Cell::default(),
            diverted: Cell::default(),
            is_stopped: Cell::default(),
            is_ending: Cell::default(),
            has_waited_for_lock: Cell::default(),
            stays_parked: Cell::default(),
            was_unparked: Cell::default(),
            statics: run.statics,
            static_uses: run.static_uses,
            claimed: RefCell::default(),
            loans: run.loans.cloned(),
            locals: run.locals.map(Locals::new),
            schedule: RefCell::new(Schedule::new(&shape, run.settings)),
            shared: RefCell::new(memories.collect()),
            checker: checker.map(RefCell::new),
            call: Cell::default(),
        }
    }

    /// Resets the state for the group that starts with this block.
    pub fn begin(&self, first: u64) {
        self.first.set(first);
        self.stays_parked.set(false);
        self.select_member(0);
        self.schedule.borrow_mut().begin(first);
        self.shared.borrow_mut().iter_mut().for_each(SharedMemory::begin);
        self.checker.iter().for_each(|checker| checker.borrow_mut().begin());
    }

    pub fn select_member(&self, member: usize) {
        self.member.set(member);
        self.index.set(self.shape.block_index(self.first.get() + member as u64));
    }

    pub fn select_thread(&self, rank: usize) {
        let (size, whole) = (volume(self.shape.block) as usize, rank);
        let (member, rank) = if rank < size { (0, rank) } else { (rank / size, rank % size) };
        if member != self.member.get() {
            self.select_member(member);
        }
        self.rank.set(whole);
        self.thread.set(unravel(rank as u64, self.shape.block));
    }

    /// Ends the running thread's turn: it blocks on `wait`, or exits if that is `None`.
    pub fn end_turn(&self, wait: Option<Wait>) {
        let (rank, mut schedule) = (self.rank.get(), self.schedule.borrow_mut());
        if let Some(checker) = &self.checker {
            let spins = wait.is_some_and(Wait::is_spin);
            checker.borrow_mut().end_turn(rank, &mut schedule.clocks[rank], spins);
        }
        match wait {
            Some(wait) => schedule.wait(rank, wait, self.call.take()),
            None => schedule.end(rank),
        }
    }

    #[inline]
    pub fn locals(&self) -> Option<&Locals> {
        self.locals.as_ref()
    }

    /// Drops the thread-locals of the running thread, whose kernel has returned or unwound.
    #[inline]
    pub fn end_thread(&self) {
        if let Some(locals) = &self.locals {
            self.is_ending.set(true);
            locals.end_thread();
            self.is_ending.set(false);
        }
    }

    /// Whether the running thread can hand control to its worker while it waits on a futex.
    pub fn can_pause(&self) -> bool {
        // Whenever the emulator itself takes a lock, it has one of these cells borrowed.
        let is_in_kernels_code = self.schedule.try_borrow_mut().is_ok()
            && self.shared.try_borrow_mut().is_ok()
            && self.checker.iter().all(|checker| checker.try_borrow_mut().is_ok());
        is_in_kernels_code && self.locals.is_some()
    }

    /// Whether the running thread has its checks on.
    pub fn is_checked(&self) -> bool {
        self.checker.as_ref().is_some_and(|checker| !checker.borrow().is_exempt(self.rank.get()))
    }

    fn note(&self, event: Event, site: Site) -> Result<(), Stop> {
        let Some(checker) = &self.checker else { return Ok(()) };
        if let Event::Waits = event {
            self.call.set(Some(site));
            return Ok(());
        }
        let (rank, member) = (self.rank.get(), self.member.get());
        let (clock, memories) =
            (&mut self.schedule.borrow_mut().clocks[rank], &self.shared.borrow());
        // SAFETY: only the kernel API makes events, of memory that the thread has borrowed.
        unsafe { checker.borrow_mut().note(Running { rank, member, clock, memories }, event, site) }
    }

    /// Maps an address in the running block's shared memory to the same place in block `rank` of its
    /// cluster.
    fn map(&self, address: *mut u8, rank: u32) -> Result<*mut u8, Stop> {
        let (size, own) = (volume(self.shape.cluster) as usize, self.member.get());
        self.checker.iter().for_each(|checker| checker.borrow_mut().map(self.rank.get(), address));
        let mut shared = self.shared.borrow_mut();
        match shared[own].locate(address).filter(|_| (rank as usize) < size) {
            Some(place) => shared[own - own % size + rank as usize].at(place),
            None => Ok(ptr::null_mut()),
        }
    }

    /// Makes this the current group while `resume` runs one of its fibres.
    #[inline(always)]
    pub fn enter<R>(&self, resume: impl FnOnce() -> R) -> R {
        let outer = GROUP.replace(self);
        let result = resume();
        GROUP.set(outer);
        result
    }

    /// Hands control from the running fibre to the worker. The processor mispredicts each return that
    /// follows a switch of stacks, so this and its callers are inlined.
    #[inline(always)]
    pub fn pause(&self, why: Pause) -> Resume {
        let (yielder, guard, is_ending) =
            (self.yielder.get(), self.guard.get(), self.is_ending.take());
        // SAFETY: a fibre sets its own yielder whenever it gets control, and is the one running.
        let resume = unsafe { &*yielder }.suspend(why);
        self.yielder.set(yielder);
        self.guard.set(guard);
        self.is_ending.set(is_ending);
        resume
    }
}

/// Whether the caller is a thread of a kernel on the CPU or replay device.
#[inline]
pub(crate) fn in_kernel() -> bool {
    !GROUP.get().is_null()
}

/// Records that the running kernel uses a static, since host code has no manifest that lists them. Returns the address
/// of its device's copy.
pub(crate) fn note_use(variable: &VariableRecord) -> Option<*const u8> {
    // SAFETY: the group is not kept.
    let group = unsafe { BlockGroup::current() }?;
    let uses = group.static_uses;
    if let Some(uses) = uses.filter(|_| variable.space != MemorySpace::Constant) {
        uses.insert(record::key(variable.id), variable.writable != 0);
    }
    Some(group.statics?.of(variable))
}

/// Panics unless the caller is a kernel that may use an allocation through a handle, and records that it does.
#[inline]
#[track_caller]
pub(crate) fn use_handle(handle: &RawHandle, lender: &Lender, writes: bool) {
    const CLAIMS: usize = 8;

    #[cold]
    #[track_caller]
    fn first_use(
        group: Option<&BlockGroup>,
        handle: &RawHandle,
        lender: &Lender,
        writes: bool,
        user: u64,
    ) {
        let group = group.expect(
            "a `DeviceSlice` can be read only in a kernel or in a parallel iterator's closure; on the \
             host, use its buffer's `to_vec`",
        );
        assert!(lender.is_on_cpu, "the buffer of this `DeviceSlice` belongs to another device");
        if let Some(loans) = &group.loans {
            // Each handle to named memory may be from another buffer, so each is checked.
            let own = (handle.addresses(), handle.hold);
            if lender.is_named && group.claimed.borrow().contains(&own) {
                return;
            }
            loans.note(lender.allocation(), writes);
            if lender.is_named {
                assert!(
                    loans.claim(handle),
                    "a global array is passed twice, to be written once, and the parts overlap"
                );
                let mut claimed = group.claimed.borrow_mut();
                claimed.truncate(CLAIMS - 1);
                return claimed.insert(0, own);
            }
        }
        lender.last_user.store(user, Relaxed);
    }
    // SAFETY: the group is not kept.
    let group = unsafe { BlockGroup::current() };
    let id = |group: &BlockGroup| group.loans.as_ref().map_or(Loans::UNRECORDED, |loans| loans.id);
    let user = group.map_or(u64::MAX, |group| id(group) | u64::from(writes));
    if lender.last_user.load(Relaxed) != user {
        first_use(group, handle, lender, writes, user);
    }
}

/// Restores any return address that the overflow handler replaced, so that the calling thread can
/// unwind.
pub(super) fn prepare_to_unwind() {
    // SAFETY: the group is not kept, and the call whose return address that was has not returned.
    unsafe {
        if let Some((slot, address)) = BlockGroup::current().and_then(|group| group.diverted.take())
        {
            slot.write(address);
        }
    }
}

#[inline(always)]
fn with_group<R>(what: &str, action: impl FnOnce(&BlockGroup) -> R) -> R {
    // SAFETY: the group is not kept.
    match unsafe { BlockGroup::current() } {
        Some(group) => action(group),
        None => panic!("{what} can only be used inside a kernel"),
    }
}

#[inline(always)]
fn pause(group: &BlockGroup, why: Pause) -> u32 {
    match group.pause(why) {
        Resume::With(value) => value,
        Resume::Unwind => std::panic::resume_unwind(Box::new(())),
    }
}

#[inline(always)]
fn wait(what: &str, caller: Caller, wait: Wait) -> u32 {
    with_group(
        what,
        #[inline(always)]
        |group| {
            // The destructors of a thread that panicked do not wait, since its launch is over. The
            // destructors of thread-locals do not wait either, since they could not be unwound.
            if std::thread::panicking() || group.is_ending.get() {
                0
            } else {
                pause(group, Pause::Wait(caller, wait))
            }
        },
    )
}

fn leave(group: &BlockGroup, why: Pause) -> ! {
    pause(group, why);
    unreachable!("a thread that has left is never resumed")
}

pub(crate) fn special_register(which: u32) -> u32 {
    with_group("thread and block indices", |group| {
        let register = match which / 3 {
            0 => group.thread.get(),
            1 => group.shape.block,
            2 => group.index.get(),
            _ => group.shape.grid,
        };
        register[which as usize % 3]
    })
}

pub(crate) fn barrier(caller: Caller) {
    wait("a barrier", caller, Wait::Barrier(None));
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
    with_group("shared memory", |group| {
        let address = group.shared.borrow_mut()[group.member.get()].get(id, size, align);
        address.unwrap_or_else(|stop| leave(group, Pause::Stop(caller, stop.into())))
    })
}

pub(crate) fn dynamic_shared() -> *mut u8 {
    with_group("shared memory", |group| group.shared.borrow_mut()[group.member.get()].dynamic())
}

pub(crate) fn emulate(caller: Caller, request: &mut Request) {
    const WHAT: &str = "a warp, a block, a cluster or the grid";
    // Ignore events outside a kernel, where cells also work, and from a thread that is unwinding.
    if matches!(request, Request::Note(..)) && (!in_kernel() || std::thread::panicking()) {
        return;
    }
    let wait = |reason| wait(WHAT, caller, reason);
    let gather = |mask, value| {
        wait(Wait::Shuffle(Shuffle { mode: Shuffle::GATHER, mask, value, b: 0, c: 0 }))
    };
    with_group(WHAT, |group| match request {
        Request::Gather { mask, values } => {
            *mask = gather(*mask, values[0]);
            *values = group.schedule.borrow().gathered(group.rank.get());
        }
        Request::Count(votes) => *votes = wait(Wait::Barrier(Some(*votes != 0))),
        &mut Request::Named { id, threads, waits } => {
            let call = group.call.get();
            gather(u32::MAX, 0);
            group.call.set(call);
            wait(Wait::Named { id, threads, waits });
        }
        Request::ClusterArrive => _ = wait(Wait::ClusterArrive),
        Request::ClusterWait => _ = wait(Wait::Cluster),
        Request::ClusterSize(size) => *size = group.shape.cluster,
        Request::ClusterIsWhole(answer) => {
            *answer = group.schedule.borrow().is_cluster_whole(group.rank.get());
        }
        Request::Map { address, rank } => {
            let mapped = group.map(*address, *rank);
            *address = mapped.unwrap_or_else(|stop| leave(group, Pause::Stop(caller, stop.into())));
        }
        Request::IsCooperative(answer) => *answer = group.shape.cooperative,
        Request::GridSync => _ = wait(Wait::Grid),
        Request::Nanoseconds(now) => {
            static START: LazyLock<Instant> = LazyLock::new(Instant::now);
            *now = START.elapsed().as_nanos() as u64;
        }
        &mut Request::Note(event, site) => {
            group
                .note(event, site)
                .unwrap_or_else(|stop| leave(group, Pause::Stop(caller, stop.into())));
        }
    });
}

/// Ends the launch if replay code is about to use memory that a GPU would not have.
extern "C" fn check_address(address: usize, len: usize, kind: Use) {
    with_group("replay code", |group| {
        // A fibre's yielder lies at the top of its stack.
        let is_local = group.guard.get() <= address && address < group.yielder.get().addr();
        let is_shared =
            || group.shared.borrow().iter().any(|memory| memory.extent(address).is_some());
        if !(is_local || len == 0 || device_memory::contains(address) || is_shared()) {
            let fault = device_memory::fault(address, kind, group.index.get(), group.thread.get());
            leave(group, Pause::Stop(Caller::Replay, Box::new(fault)));
        }
    });
}

/// The hooks for replay code, with this `malloc` and `free`.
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
    unsafe extern "C" fn emulate_for_replay(request: *mut u8) {
        // SAFETY: replay code passes on the reference that the intrinsic was given.
        emulate(Replay, unsafe { &mut *request.cast() });
    }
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
        exit: hook!(|| -> ! { with_group("exit", |group| leave(group, Pause::Exit)) }),
        trap: hook!(|| -> ! {
            with_group("a trap", |group| leave(group, Pause::Stop(Replay, Stop::Trapped.into())))
        }),
        malloc,
        free,
        emulate: emulate_for_replay,
        check_address,
    }
}
