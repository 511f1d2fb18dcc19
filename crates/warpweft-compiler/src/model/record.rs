//! Reads the fields of a record, which is a constant that one of Warpweft's macros leaves in the bitcode.

use std::mem::offset_of;

use warpweft_image::record::{self, Site};
use warpweft_image::{Key, Source};

use crate::llvm::{Data, Module, Pointer, Value};

/// A record, whose fields are read by offset. A reader returns `None` if its field is malformed.
pub(crate) struct Record<'a> {
    module: &'a Module,
    data: Data,
    start: usize,
}

impl<'a> Record<'a> {
    /// The record that a constant address points at.
    pub(crate) fn at(module: &'a Module, address: Value) -> Option<Record<'a>> {
        let (global, offset) = module.split_address(address);
        Record::behind(module, Pointer { global, offset: offset? })
    }

    fn behind(module: &'a Module, Pointer { global, offset }: Pointer) -> Option<Record<'a>> {
        let data = global.is_variable().then(|| module.data(global))??;
        Some(Record { module, data, start: offset.try_into().ok()? })
    }

    pub(crate) fn bytes<const N: usize>(&self, field: usize) -> Option<[u8; N]> {
        self.data.bytes.get(self.start + field..)?.first_chunk().copied()
    }

    pub(crate) fn u32(&self, field: usize) -> Option<u32> {
        self.bytes(field).map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&self, field: usize) -> Option<u64> {
        self.bytes(field).map(u64::from_le_bytes)
    }

    pub(crate) fn key(&self, field: usize) -> Option<Key> {
        Some(record::key_from_words([self.u64(field)?, self.u64(field + 8)?]))
    }

    /// Decodes a field as the member of `variants` that has its tag.
    pub(crate) fn variant<T: Copy>(
        &self,
        field: usize,
        variants: &[T],
        tag: fn(T) -> u32,
    ) -> Option<T> {
        let found = self.u32(field)?;
        variants.iter().copied().find(|&variant| tag(variant) == found)
    }

    pub(crate) fn pointer(&self, field: usize) -> Option<Pointer> {
        self.data
            .pointers
            .iter()
            .find(|(at, _)| *at == self.start + field)
            .map(|&(_, pointer)| pointer)
    }

    pub(crate) fn text(&self, field: usize) -> Option<String> {
        let len = self.u64(field + 8)? as usize;
        if len == 0 {
            return Some(String::new());
        }
        let text = Record::behind(self.module, self.pointer(field)?)?;
        String::from_utf8(text.data.bytes.get(text.start..)?.get(..len)?.to_vec()).ok()
    }

    pub(crate) fn site(&self, field: usize) -> Option<Source> {
        let (line, column) = (
            self.u32(field + offset_of!(Site, line))?,
            self.u32(field + offset_of!(Site, column))?,
        );
        Some(Source::new(self.text(field + offset_of!(Site, file))?, line, column))
    }

    /// Reads each record of a list, whose records have the given size.
    pub(crate) fn list<T>(
        &self,
        field: usize,
        size: usize,
        read: impl Fn(&Record) -> Option<T>,
    ) -> Option<Vec<T>> {
        let len = self.u64(field + 8)?;
        if len == 0 {
            return Some(Vec::new());
        }
        let mut item = Record::behind(self.module, self.pointer(field)?)?;
        (0..len).map(|_| read(&item).inspect(|_| item.start += size)).collect()
    }
}
