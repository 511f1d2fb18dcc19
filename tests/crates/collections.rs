//! Containers and small utilities.

use bytes::{Buf, BufMut};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Access: u8 {
        const READ = 1;
        const WRITE = 4;
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is too large")]
struct TooLarge(u8);

cases! {
    fn arrayvec[32](log, values: [u8; 12]) {
        let mut kept = arrayvec::ArrayVec::<u8, 8>::new();
        same!(log; values.map(|value| kept.try_push(value).is_ok()), kept);
    }

    fn bitflags[32](log, bits: u8) {
        let access = Access::from_bits_truncate(bits);
        same!(log; (!access).bits(), access.iter_names().next().map(|(name, _)| name));
    }

    fn bytes[32](log, a: u32, b: u64) {
        let mut buffer = bytes::BytesMut::new();
        buffer.put_u32(a);
        buffer.put_u64_le(b);
        let mut frozen = buffer.freeze();
        same!(log; frozen.split_to(3)[..], frozen.clone().get_u64());
    }

    fn indexmap[32](log, keys: [u8; 20]) {
        let mut set = indexmap::IndexSet::<_>::from_iter(keys);
        same!(log; set.swap_remove(&keys[3]), Vec::from_iter(set));
    }

    fn lru[32](log, keys: [u8; 20]) {
        let mut cache = lru::LruCache::new(4.try_into().unwrap());
        same!(log; keys.map(|key| cache.put(key % 7, key)), cache.pop_lru());
    }

    fn smallvec[32](log, values: [u8; 12]) {
        let odd = smallvec::SmallVec::<[u8; 6]>::from_iter(values.into_iter().filter(|value| value % 2 == 1));
        same!(log; odd.spilled(), odd);
    }

    fn thiserror[32](log, value: u8) {
        let error: Box<dyn std::error::Error> = TooLarge(value).into();
        same!(log; error.to_string());
    }
}
