//! Tests the allocator on host threads, with overflow checks on.

use super::arena::{Arena, ArenaLayout};
use super::owner::Owner;

/// The address of a new heap's arena.
fn heap(len: usize) -> usize {
    let layout = ArenaLayout::new(len);
    let base = vec![0u128; layout.size().div_ceil(16)].leak().as_mut_ptr().cast::<u8>();
    let top = layout.empty_top();
    // SAFETY: the allocation has the layout's size.
    unsafe {
        base.cast::<Arena>().write(layout.arena(base));
        base.add(ArenaLayout::WORDS_AT).cast::<u32>().copy_from(top.as_ptr(), top.len());
    }
    base.expose_provenance()
}

fn thread(heap: usize, rank: u32, crowd: u32) -> Owner {
    // SAFETY: the arena is never freed.
    let mut owner = Owner::new(unsafe { &*std::ptr::with_exposed_provenance(heap) }, 0);
    owner.join(rank, crowd);
    owner
}

fn is_empty(heap: usize, len: usize) -> bool {
    let mut owner = thread(heap, 0, 1);
    let whole = owner.allocate(len, 1);
    // SAFETY: nothing uses the block.
    unsafe { owner.free_private_blocks() };
    !whole.is_null()
}

#[test]
fn blocks_never_overlap_and_all_room_merges_again() {
    const LEN: usize = 256 << 20;
    let heap = heap(LEN);
    let work = move |rank: u32| {
        let (mut random, mut owner) =
            (fastrand::Rng::with_seed(rank.into()), thread(heap, rank, 2));
        let any_size = |random: &mut fastrand::Rng| {
            let bits = random.u32(1..23);
            random.usize(1..1 << bits)
        };
        let mut live: Vec<(*mut u8, usize, usize, u8)> = Vec::new();
        // Marking one byte in each of a block's slots is enough to reveal an overlap.
        let marks = |size: usize| (0..size).step_by(if size < 2048 { 64 } else { 2048 });
        for _ in 0..5000 {
            let (size, mark) = (any_size(&mut random), random.u8(..));
            // SAFETY: each block is used within its size, and until it is freed.
            unsafe {
                let (block, align) = if live.len() < random.usize(1..24) {
                    let align = 1 << if random.u8(..8) == 0 { random.u32(..23) } else { 3 };
                    (owner.allocate(size, align), align)
                } else {
                    let (block, old, align, mark) = live.swap_remove(random.usize(..live.len()));
                    assert!(marks(old).all(|at| block.add(at).read() == mark));
                    if !owner.resize_in_place(block, old, align, size) {
                        owner.deallocate(block, old, align);
                        continue;
                    }
                    (block, align)
                };
                assert!(!block.is_null() && block.addr() % align == 0, "{size} at {align}");
                assert!(owner.private_slot(block.addr() + size - 1).is_some());
                marks(size).for_each(|at| block.add(at).write(mark));
                live.push((block, size, align, mark));
            }
        }
        // SAFETY: nothing uses the blocks any more.
        unsafe { owner.free_private_blocks() };
    };
    std::thread::scope(|scope| (0..4).for_each(|rank| _ = scope.spawn(move || work(rank))));
    assert!(is_empty(heap, LEN));
}

#[test]
fn a_heap_fills_up_before_it_refuses() {
    const LEN: usize = 3 << 20;
    for size in [64, 1024, 2048, 16 << 10, 64 << 10, 1 << 20] {
        let heap = heap(LEN);
        let mut owner = thread(heap, 5, 1024);
        let count = (0..).take_while(|_| !owner.allocate(size, 8).is_null()).count();
        assert!((LEN * 95 / 100..=LEN).contains(&(count * size)), "{count} blocks of {size}");
    }
    assert!(thread(heap(0), 0, 1).allocate(1, 1).is_null());
    assert!(thread(heap(LEN), 0, 1).allocate(isize::MAX as usize, 1).is_null());
}

#[test]
fn publishing_keeps_what_a_block_leads_to_and_nothing_else() {
    const LEN: usize = 4 << 20;
    let heap = heap(LEN);
    let mut owner = thread(heap, 0, 1);
    let sizes = [100, 5000, 200_000, 8, 24];
    let [root, middle, large, leaf, lost] = sizes.map(|size| owner.allocate(size, 8));
    // SAFETY: each write lies in its block, and each block is freed once.
    unsafe {
        let point = |from: *mut u8, at, to: *mut u8| {
            from.add(at).cast::<usize>().write_unaligned(to.addr())
        };
        point(root, 88, middle.add(4999));
        point(middle, 4001, large.add(70_000));
        point(large, 199_992, leaf);
        point(leaf, 0, root);
        point(lost, 0, root);
        owner.publish(root.addr() + 99);
        let is_private = |block: *mut u8| owner.private_slot(block.addr()).is_some();
        assert_eq!(
            [root, middle, large, leaf, lost].map(is_private),
            [false, false, false, false, true]
        );
        owner.free_private_blocks();

        let mut other = thread(heap, 1, 1);
        for (block, size) in [root, middle, large, leaf].into_iter().zip(sizes) {
            assert!(!is_empty(heap, LEN));
            other.deallocate(block, size, 8);
            other.free_private_blocks();
        }
    }
    assert!(is_empty(heap, LEN));
}
