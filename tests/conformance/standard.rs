//! The standard library's collections, text and cells.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::ffi::c_void;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::collect;

#[derive(Debug)]
#[allow(dead_code)]
enum Tree {
    Leaf(i16),
    Pair { left: Box<Tree>, label: Option<char> },
}

cases! {
    fn vectors_grow_shrink_and_sort[128](log, values: [u16; 48], len: u8) {
        let mut list: Vec<_> = values.iter().copied().filter(|x| x % 3 != 0).collect();
        list.extend_from_slice(&values[..usize::from(len) % 48]);
        list.insert(list.len() / 2, 7);
        list.drain(..list.len() / 8);
        let mut stable = list.clone();
        stable.sort_by_key(|x| x % 8);
        list.sort_unstable();
        list.dedup();
        list.shrink_to_fit();
        same!(log; list, stable, list.binary_search(&values[0]), vec![0u64; usize::from(len % 9)]);
    }

    fn queues_and_heaps[128](log, values: [i32; 20]) {
        let mut queue = VecDeque::new();
        values.iter().for_each(|&x| if x % 2 == 0 { queue.push_back(x) } else { queue.push_front(x) });
        same!(log; queue.pop_back(), queue, BinaryHeap::from(values).into_sorted_vec());
    }

    fn boxes_are_aligned_as_their_types_ask[128](log, x: u8) {
        #[derive(Clone)]
        #[repr(align(512))]
        struct Aligned(u8);
        let mut list = black_box(vec![Aligned(x)]);
        let first = list.as_ptr().addr();
        list.resize(9, Aligned(1));
        same!(log; first % 512, black_box(&list).as_ptr().addr() % 512, list[0].0, list[8].0);
    }

    fn the_system_allocator_aligns_zeroes_and_resizes[128](log, size: u8, new_size: u16, shift: u8) {
        let (size, new_size) = (usize::from(size) + 1, usize::from(new_size % 600) + 1);
        let layout = Layout::from_size_align(size, 1 << (shift % 10)).unwrap();
        // SAFETY: no layout is empty, each block is checked for null, and only its initialised bytes are read.
        unsafe {
            let (zeros, old) = (black_box(System.alloc_zeroed(layout)), black_box(System.alloc(layout)));
            assert!(!zeros.is_null() && !old.is_null());
            (0..size).for_each(|at| old.add(at).write(at as u8));
            let new = black_box(System.realloc(old, layout, new_size));
            assert!(!new.is_null());
            let sum = |block, len| std::slice::from_raw_parts::<u8>(block, len).iter().map(|&x| u32::from(x)).sum::<u32>();
            same!(log; zeros.addr() % layout.align(), new.addr() % layout.align());
            same!(log; sum(zeros, size), sum(new, size.min(new_size)));
            System.dealloc(zeros, layout);
            System.dealloc(new, Layout::from_size_align(new_size, layout.align()).unwrap());
        }
    }

    #[cfg(unix)]
    fn the_allocator_of_c_takes_null_and_refuses_what_cannot_be[16](log, x: u8) {
        unsafe extern "C" {
            fn malloc(size: usize) -> *mut c_void;
            fn calloc(count: usize, size: usize) -> *mut c_void;
            fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
            fn posix_memalign(out: &mut *mut c_void, align: usize, size: usize) -> i32;
            fn free(block: *mut c_void);
        }
        let (mut aligned, huge) = (std::ptr::null_mut(), black_box(usize::MAX - 8));
        // SAFETY: a block is used only if it is not null, within its size, and until it is freed or moved.
        unsafe {
            free(black_box(aligned));
            let block = realloc(black_box(aligned), 1);
            assert!(!block.is_null());
            block.cast::<u8>().write(x);
            let refused = [malloc(huge), calloc(huge / 2, 4), realloc(block, huge)];
            same!(log; black_box(refused).map(|block| block.is_null()), block.cast::<u8>().read());
            same!(log; [24, 4, 64].map(|align| posix_memalign(&mut aligned, black_box(align), 0)));
            [block, aligned].into_iter().for_each(black_box(|block| free(block)));
        }
    }

    fn the_memory_functions_of_c_copy_move_and_fill[64](log, bytes: [u8; 16], len: u8) {
        unsafe extern "C" {
            fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
            fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
            fn memset(to: *mut c_void, byte: i32, len: usize) -> *mut c_void;
        }
        let (mut out, len) = ([0u8; 24], usize::from(len % 17));
        // SAFETY: no range goes past 19 of the 24 bytes, and the first copy is between two arrays.
        unsafe {
            let start = memcpy(out.as_mut_ptr().cast(), bytes.as_ptr().cast(), len);
            memset(memmove(start.byte_add(3), start, len), 0x1ab, len / 4);
        }
        same!(log; out);
    }

    fn btree_maps_split_and_merge[128](log, keys: [u16; 60]) {
        let mut map = BTreeMap::new();
        keys.iter().zip(0u8..).for_each(|(&key, i)| *map.entry(key).or_insert(0) ^= i);
        keys.iter().step_by(3).for_each(|key| _ = map.remove(key));
        same!(log; map, map.range(100..).next());
    }

    fn hash_maps_grow_and_find[128](log, keys: [u32; 40]) {
        let mut map = HashMap::new();
        keys.iter().for_each(|&key| *map.entry(key).or_insert(0u32) += 1);
        let mut hasher = DefaultHasher::new();
        keys.hash(&mut hasher);
        same!(log; map.remove(&keys[0]), map.len(), map.values().sum::<u32>(), hasher.finish());
        keys.iter().for_each(|key| same!(log; map.get(key)));
    }

    fn strings_search_and_change[128](log, letters: [char; 12], n: u8) {
        let mut text = String::from_iter(letters);
        text.push_str(" two words, 42");
        text.insert(0, letters[3]);
        same!(log; text.to_uppercase(), text.find("words"), text.contains("o w"), text.chars().count());
        same!(log; text.replace(letters[3], "ab"), text.split(' ').next_back().map(str::parse::<u8>).map(|parsed| parsed.ok()));
        same!(log; String::from_utf8_lossy(&text.as_bytes()[usize::from(n) % 20..]), text.trim());
    }

    fn integers_and_structures_format[128](log, a: i128, b: u32, c: char) {
        let tree = Tree::Pair { left: Box::new(Tree::Leaf(a as i16)), label: Some(c) };
        same!(log; format!("{a} {b:#010x} {b:b} {c:?} {c:*^7} {:+1$}", a as i8, b as usize % 9));
        same!(log; format!("{tree:?} {tree:#?} {:?}", [("a\n", b)]));
    }

    fn floats_format_and_parse[512](log, a: f64, b: f32) {
        let text = format!("{a:e}");
        same!(log; text, format!("{b} {b:?} {:10.3}", a % 1e9));
        exact!(log; text.parse::<f64>().unwrap(), text.parse::<f32>().unwrap());
    }

    fn shared_owners_and_cells[64](log, x: u32) {
        let counted = black_box(Rc::new(RefCell::new(x)));
        let (other, weak) = (Rc::clone(&counted), Rc::downgrade(&counted));
        *other.borrow_mut() ^= 1;
        same!(log; Rc::strong_count(&counted), counted.try_borrow().map(|value| *value).ok());
        drop((counted, other));
        let (locked, once) = black_box((Arc::new(Mutex::new(x)), OnceLock::new()));
        let guard = locked.lock().unwrap();
        same!(log; weak.upgrade().is_none(), *guard, locked.try_lock().is_err());
        same!(log; once.get(), once.get_or_init(|| x), once.set(3));
    }

    fn readers_and_writers_in_memory[64](log, bytes: [u8; 9], room: u8) {
        let (mut into, mut cursor) = ([0; 16], io::Cursor::new(Vec::new()));
        cursor.write_all(&bytes).unwrap();
        cursor.set_position(2);
        let result = cursor.read_exact(&mut into[..usize::from(room) % 16]);
        same!(log; result.map_err(|error| error.kind()), cursor.into_inner());
    }

    fn thread_locals_start_with_their_values[128](log, x: u64) {
        thread_local! {
            static PLAIN: Cell<u64> = const { Cell::new(7) };
            static LAZY: RefCell<Vec<u64>> = RefCell::new(vec![1, 2]);
        }
        #[inline(never)]
        fn swap(x: u64) -> (u64, u64) {
            (PLAIN.replace(x), LAZY.with_borrow_mut(|list| std::mem::replace(&mut list[1], x)))
        }
        // The host's threads are used again, so this leaves the values as it found them.
        let (plain, lazy) = black_box::<fn(_) -> _>(swap)(x);
        same!(log; plain, lazy, swap(lazy), PLAIN.replace(plain));
    }
}

#[test]
fn each_thread_of_a_device_has_its_own_thread_locals() -> Result<()> {
    thread_local!(static MINE: Cell<u32> = const { Cell::new(5) });
    #[kernel]
    fn keep(out: Out<u32>) {
        for (i, slot) in out {
            let (start, own) = (MINE.replace(i as u32), Target::current() != Target::Host);
            // The CPU device's threads share those of the thread that runs them.
            if own {
                block::sync();
            }
            *slot = MINE.replace(start) + start;
        }
    }

    let found = collect(128, |out, stream| keep(out).launch(stream, Grid::new(2, 64)))?;
    assert_eq!(found, (5..133).collect::<Vec<_>>());
    Ok(())
}
