//! Splits each closure, and each struct that holds handles, into its *leaves*.
//!
//! A handle to a buffer becomes a parameter like a slice's, and a borrowed value becomes a parameter that is a copy
//! of it. The entry puts those back into the value. So the later stages see only plain parameters, and aliasing,
//! alignment and the fast entry work for these as for any. Every other pointer leads to host memory, and the check
//! stage refuses a use of it.

use warpweft_image::{self as image, Access, Leaf};

use super::contents::{self, Item, Kind};
use super::identity::Addresses;
use crate::Diagnostic;
use crate::llvm::DebugNode;
use crate::model::{HostData, HostPointer, Kernel, Param};

/// The most parameters that a kernel's leaves may add, which bounds the time to compile it.
const MAX_ADDED: usize = 128;

/// A value whose leaves are still to be found.
struct Holder {
    /// The index of its parameter.
    index: usize,
    ty: DebugNode,
    /// The index of the source's parameter that leads to it, and the offset of each reference on the way.
    way: (usize, Vec<u64>),
    /// The types of the values on that way, none of which is followed again.
    outer: Vec<DebugNode>,
}

/// Splits the parameters that have a type in `types`, and adds those of their leaves after the source's. Returns
/// the error, if the kernel is refused.
pub(super) fn split(
    kernel: &mut Kernel,
    types: Vec<Option<DebugNode>>,
    addresses: &mut Addresses,
) -> Option<Diagnostic> {
    let most = kernel.params.len() + if kernel.is_operator { 0 } else { MAX_ADDED };
    let holder = |(index, ty): (usize, Option<DebugNode>)| {
        Some(Holder { index, ty: ty?, way: (index, Vec::new()), outer: Vec::new() })
    };
    let mut holders = Vec::from_iter(types.into_iter().enumerate().filter_map(holder));
    // The launch adds the parameters in this order too: those of each holder, in the order of the holders.
    let mut next = 0;
    while let Some(Holder { index, ty, way, outer }) = holders.get(next) {
        let (index, way, outer) = (*index, way.clone(), [outer, &[ty.clone()][..]].concat());
        for item in contents::of(ty, &kernel.spec.params[index].name.clone()) {
            let place = &item.place;
            let is_fixed = place.tags.is_empty() && !place.is_in_union && place.offset % 8 == 0;
            let can_add = is_fixed && kernel.params.len() < most;
            let way = (way.0, [&way.1[..], &[place.offset]].concat());
            let data = match &item.kind {
                Kind::Cell => return Some(captured_cell(kernel, &item)),
                Kind::Pointer(data) => *data,
                Kind::Handle(..) if kernel.is_operator => HostData::Other,
                // An array that is indexed at run time would go to local memory if the entry changed it.
                Kind::Handle(access, element) => {
                    let param = (can_add && !place.is_in_array)
                        .then(|| add_handle(kernel, &item, *access, element));
                    let leaf = Leaf::new(place.offset, param, place.tags.clone());
                    kernel.spec.params[index].leaves.push(leaf);
                    continue;
                }
                Kind::Borrow(target) if contents::has_cell(target) => HostData::Cell,
                Kind::Borrow(target) if target.bytes("size") == 0 => HostData::Other,
                Kind::Borrow(target) if !can_add || outer.contains(target) => HostData::Other,
                Kind::Borrow(_) if addresses.is_compared(&kernel.body, &way) => HostData::Other,
                Kind::Borrow(target) => {
                    let param = add_copy(kernel, &item, target);
                    let leaf = Leaf::new(place.offset, Some(param), Vec::new());
                    kernel.spec.params[index].leaves.push(leaf);
                    let outer = outer.clone();
                    holders.push(Holder { index: param, ty: target.clone(), way, outer });
                    continue;
                }
            };
            kernel.spec.params[index].has_host_pointers = true;
            kernel.params[index].pointers.push(HostPointer {
                bytes: place.offset as i64..(place.offset + item.size) as i64,
                name: place.name.clone(),
                data,
                is_certain: place.tags.is_empty() && !place.is_in_union,
            });
        }
        next += 1;
    }
    None
}

fn add_handle(kernel: &mut Kernel, item: &Item, access: Access, element: &DebugNode) -> usize {
    let mut spec = image::Param::default();
    (spec.size, spec.align, spec.access) = (16, 8, Some(access));
    spec.primitive = contents::primitive(element);
    let (element, pointee_align) = (element.bytes("size"), align(element));
    add(kernel, item, spec, Param { element, pointee_align, ..Param::default() })
}

fn add_copy(kernel: &mut Kernel, item: &Item, ty: &DebugNode) -> usize {
    let mut spec = image::Param::default();
    (spec.size, spec.align) = (ty.bytes("size"), align(ty));
    spec.primitive = contents::primitive(ty);
    add(kernel, item, spec, Param { pointee_align: 1, is_copy: true, ..Param::default() })
}

fn add(kernel: &mut Kernel, item: &Item, mut spec: image::Param, param: Param) -> usize {
    spec.name.clone_from(&item.place.name);
    kernel.spec.params.push(spec);
    kernel.params.push(param);
    kernel.params.len() - 1
}

/// A primitive's debug information leaves its alignment out, since that is its size.
fn align(ty: &DebugNode) -> u64 {
    ty.bytes(if ty.field("align").is_some() { "align" } else { "size" }).max(1)
}

fn captured_cell(kernel: &Kernel, item: &Item) -> Diagnostic {
    let name = &item.place.name;
    let message = format!(
        "a closure of kernel `{}` owns `{name}`, which is an atomic, a lock or a cell, and each thread \
         would change a copy of its own",
        kernel.spec.path
    );
    Diagnostic { help: Some(HostData::Cell.advice(name)), ..kernel.diagnostic(message) }
}
