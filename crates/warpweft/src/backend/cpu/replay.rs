//! The replay device's kernels, statics and heap.

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpweft_image::record::{self, KernelRecord, VariableRecord};
use warpweft_image::replay::{self, Hooks, Item, Program};
use warpweft_image::{Derived, Key, Param, Template};

use super::code::{CpuCode, Entry, STACK_SCALE, layout};
use super::{MAX_SHARED_MEMORY, MAX_THREADS};
use crate::backend::images::{self, lost_symbol, replay_programs};
use crate::backend::{Address, Kernel};
use crate::emulator::{self, device_memory};
use crate::error::{Result, ensure, error};
use crate::sys::memory;

/// Connects the program's replay code to the runtime. No replay code is running yet.
pub(super) fn start() -> Result<()> {
    static HOOKS: Hooks = emulator::hooks(malloc, free);
    ensure!(
        !replay_programs().is_empty(),
        NoDevice,
        "this program was built without replay code; build it with `cargo warpweft` and \
         WARPWEFT_DEVICE=replay"
    );
    for program in replay_programs() {
        // SAFETY: the program has this variable for the purpose, and nothing is reading it.
        unsafe { program.hooks.write(&HOOKS) };
        // SAFETY: the compiler made the list, with that many regions. One of them is that variable.
        let regions = unsafe { std::slice::from_raw_parts(program.regions, program.region_count) };
        regions.iter().for_each(|region| device_memory::add(region.start, region.size));
    }
    for data in images::images()?.iter().flat_map(|image| &image.data) {
        if let Some(variable) =
            find(data.key, |program| (program.variables, program.variable_count))
        {
            let value = images::value(data)?;
            // SAFETY: the compiler made the variable writable and at least that large, and nothing is using it.
            unsafe { variable.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        }
    }
    Ok(())
}

/// Finds the address of the item with this key. `items` selects a program's kernels or variables.
fn find(key: Option<Key>, items: impl Fn(&Program) -> (*const Item, usize)) -> Option<*mut u8> {
    let lists = replay_programs().iter().map(items).filter(|&(_, count)| count > 0);
    // SAFETY: the compiler made each list, with that many items.
    let mut items =
        lists.flat_map(|(first, count)| unsafe { std::slice::from_raw_parts(first, count) });
    items.find(|item| Some(record::key_from_words(item.key)) == key).map(|item| item.address)
}

pub(super) fn kernel(record: &KernelRecord) -> Result<Kernel> {
    let (index, entry) = images::find_kernel(record)?;
    images::with_entries(index, None, entry, |entry| load(entry, entry.key, &entry.derived))
}

/// A template's replay code, which reads from each launch the integers that a GPU's would have as constants.
pub(super) fn template(
    entry: &'static warpweft_image::Kernel,
    template: &Template,
) -> Result<Kernel> {
    load(entry, template.key, &template.derived)
}

fn load(
    entry: &'static warpweft_image::Kernel,
    key: Option<Key>,
    derived: &[Derived],
) -> Result<Kernel> {
    let address = find(key, |program| (program.kernels, program.kernel_count));
    let address = address.ok_or_else(|| {
        error!(Unsupported, "kernel `{}` has no replay code, so it needs a GPU", entry.name)
    })?;
    let word = Layout::new::<u64>();
    let pieces = |param: &Param| match param.indirect {
        true => vec![word],
        false => param.pieces.iter().map(|piece| layout(piece.size, piece.align)).collect(),
    };
    let extra = entry.reports.then_some(word).into_iter().chain(entry.stack_reserve.map(|_| word));
    let extra = extra.chain(entry.takes_heap.then_some(word)).chain(derived.iter().map(|_| word));
    let code = CpuCode {
        // SAFETY: a kernel's item is its entry.
        entry: Entry::Replay(unsafe { std::mem::transmute::<*mut u8, replay::Entry>(address) }),
        params: entry.params.iter().flat_map(pieces).chain(extra).collect(),
        stack_reserve: entry.stack_reserve.unwrap_or(0) as usize * STACK_SCALE,
    };
    Ok(Kernel {
        // Even a kernel that cannot panic can deadlock.
        reporting: Some(images::reporting(entry)),
        takes_stack: entry.stack_reserve.map(|_| STACK_SCALE as u64),
        ..images::compiled_kernel(entry, code, MAX_THREADS, MAX_SHARED_MEMORY)
    })
}

pub(super) fn variable(record: &VariableRecord) -> Result<Address> {
    let (_, entry) = images::find_variable(record)?;
    find(entry.key, |program| (program.variables, program.variable_count))
        .map(Address)
        .ok_or_else(|| lost_symbol(&entry.symbol))
}

/// Maps zeroed memory for the runtime's heap.
pub(super) fn map_heap(bytes: usize) -> Result<Address> {
    let start = memory::map_zeroed(bytes).map_err(|why| error!(OutOfMemory, "{why}"))?;
    device_memory::add(start, bytes);
    Ok(Address(start))
}

/// The size of the heap that `malloc` and `free` emulate, which defaults to the driver's.
static HEAP_SIZE: AtomicUsize = AtomicUsize::new(8 << 20);
static HEAP_USED: AtomicUsize = AtomicUsize::new(0);

/// The size of the header in which each block stores its size, and also the blocks' alignment.
const HEADER: usize = 16;

pub(super) fn set_heap_size(bytes: usize) {
    HEAP_SIZE.store(bytes, Relaxed);
}

extern "C" fn malloc(size: usize) -> *mut u8 {
    let Ok(layout) = Layout::from_size_align(size.saturating_add(HEADER), HEADER) else {
        return ptr::null_mut();
    };
    let grow = |used: usize| used.checked_add(size).filter(|&used| used <= HEAP_SIZE.load(Relaxed));
    if HEAP_USED.try_update(Relaxed, Relaxed, grow).is_err() {
        return ptr::null_mut();
    }
    // SAFETY: the size is not zero, and the block starts with room for its header.
    unsafe {
        let block = alloc::alloc(layout);
        if block.is_null() {
            HEAP_USED.fetch_sub(size, Relaxed);
            return block;
        }
        block.cast::<usize>().write(size);
        device_memory::add(block.add(HEADER), size);
        block.add(HEADER)
    }
}

unsafe extern "C" fn free(address: *mut u8) {
    if address.is_null() {
        return;
    }
    device_memory::remove(address);
    // SAFETY: the address came from `malloc`, which made the block with this layout.
    unsafe {
        let block = address.sub(HEADER);
        let size = block.cast::<usize>().read();
        alloc::dealloc(block, Layout::from_size_align_unchecked(size + HEADER, HEADER));
        HEAP_USED.fetch_sub(size, Relaxed);
    }
}
