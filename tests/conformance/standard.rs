//! The standard library's collections, text and cells.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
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
