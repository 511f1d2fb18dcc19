//! Lists the pointers and cells that a type holds, from its debug information.
//!
//! That is the only place where stable Rust says what a closure has captured.

use warpweft_image::{Access, Tag, paths};

use crate::llvm::DebugNode;
use crate::model::HostData;

/// The most elements of an array that are listed one by one. A longer array counts as one piece of host data.
const MAX_ELEMENTS: u64 = 256;

/// Something in a value that is not plain data.
#[derive(Clone)]
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) place: Place,
    pub(super) size: u64,
}

#[derive(Clone)]
pub(super) enum Kind {
    /// A handle to a buffer of such elements.
    Handle(Access, DebugNode),
    /// A reference to a value of this type, whose size is known.
    Borrow(DebugNode),
    /// Any other pointer.
    Pointer(HostData),
    /// An `UnsafeCell`.
    Cell,
}

/// Where an item lies.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub(super) offset: u64,
    /// The path by which the source names it, such as `self.positions`.
    pub(super) name: String,
    /// The tags that select it, for each enum that it lies in.
    pub(super) tags: Vec<Tag>,
    pub(super) is_in_array: bool,
    pub(super) is_in_union: bool,
    /// The kind of the outermost collection that it is a part of, whose name is then the item's.
    owner: Option<HostData>,
}

/// The items of a value that the source calls `name`.
pub(super) fn of(ty: &DebugNode, name: &str) -> Vec<Item> {
    let mut items = Vec::new();
    visit(ty, Place { name: name.into(), ..Place::default() }, &mut items);
    items
}

pub(super) fn has_cell(ty: &DebugNode) -> bool {
    of(ty, "").iter().any(|item| matches!(item.kind, Kind::Cell))
}

/// The primitive that a type is, or that a transparent wrapper such as an atomic holds.
pub(super) fn primitive(ty: &DebugNode) -> Option<String> {
    if ty.field("encoding").is_some() {
        return Some(ty.name()).filter(|_| ty.bytes("size") > 0);
    }
    let [only] = &ty.list("elements")[..] else { return None };
    primitive(&only.child("baseType")?).filter(|_| has_cell(ty))
}

fn visit(ty: &DebugNode, mut place: Place, items: &mut Vec<Item>) {
    let size = ty.bytes("size");
    let mut add = |kind, place| items.push(Item { kind, place, size });
    match ty.tag() {
        _ if size == 0 => {}
        "pointer_type" => add(pointer(ty, &place), place),
        "array_type" => visit_array(ty, place, items),
        "structure_type" | "union_type" => {
            let path = path(ty);
            let access = match path.as_str() {
                "core::cell::UnsafeCell" => return add(Kind::Cell, place),
                paths::SHARED_HANDLE => Some(Access::Read),
                paths::EXCLUSIVE_HANDLE => Some(Access::Exclusive),
                _ => None,
            };
            let element = || ty.list("templateParams").first()?.child("type");
            if let Some(access) = access.filter(|_| !place.is_in_union)
                && let Some(element) = element()
            {
                let is_shared = access == Access::Read && has_cell(&element);
                let access = if is_shared { Access::Shared } else { access };
                return add(Kind::Handle(access, element), place);
            }
            place.is_in_union |= ty.tag() == "union_type";
            place.owner = place.owner.or(collection(&path));
            let is_closure = ty.name().starts_with("{closure");
            for member in ty.list("elements") {
                visit_member(&member, place.clone(), is_closure, items);
            }
        }
        _ => {}
    }
}

fn visit_member(member: &DebugNode, mut place: Place, is_captured: bool, items: &mut Vec<Item>) {
    if member.tag() == "variant_part" {
        return visit_variants(member, &place, items);
    }
    let Some(ty) = member.child("baseType").filter(|_| member.tag() == "member") else { return };
    let name = member.name();
    place.offset += member.bytes("offset");
    if is_captured {
        // rustc calls a borrow of `self.a` `_ref__self__a`.
        place.name = name.strip_prefix("_ref__").unwrap_or(&name).replace("__", ".");
    } else if place.owner.is_none() {
        place.name = format!("{}.{}", place.name, name.trim_start_matches("__"));
    }
    visit(&ty, place, items);
}

/// A variant without a value of the tag is the one that all the other values select.
fn visit_variants(part: &DebugNode, place: &Place, items: &mut Vec<Item>) {
    let (tag, variants) = (part.child("discriminator"), part.list("elements"));
    for variant in &variants {
        let mut place = place.clone();
        if let Some(tag) = &tag {
            let (own, size) = (variant.number("extraData"), tag.bytes("size").min(8));
            let values = match own {
                Some(own) => vec![own],
                None => variants.iter().filter_map(|other| other.number("extraData")).collect(),
            };
            let offset = place.offset + tag.bytes("offset");
            place.tags.push(Tag::new(offset, size, values, own.is_none()));
        }
        variant.child("baseType").inspect(|fields| visit(fields, place, items));
    }
}

fn visit_array(ty: &DebugNode, place: Place, items: &mut Vec<Item>) {
    let Some(element) = ty.child("baseType") else { return };
    let (size, stride) = (ty.bytes("size"), element.bytes("size").max(1));
    let mut first = Vec::new();
    visit(&element, Place { is_in_array: true, ..place.clone() }, &mut first);
    if first.is_empty() {
    } else if first.iter().any(|item| matches!(item.kind, Kind::Cell)) {
        items.push(Item { kind: Kind::Cell, place, size });
    } else if size / stride > MAX_ELEMENTS {
        items.push(Item { kind: Kind::Pointer(HostData::Other), place, size });
    } else {
        for distance in (0..size).step_by(stride as usize) {
            items.extend(first.iter().cloned().map(|mut item| {
                item.place.offset += distance;
                item.place.tags[place.tags.len()..]
                    .iter_mut()
                    .for_each(|tag| tag.offset += distance);
                item
            }));
        }
    }
}

fn pointer(ty: &DebugNode, place: &Place) -> Kind {
    let (name, target) = (ty.name(), ty.child("baseType"));
    match (place.owner, target) {
        (Some(owner), _) => Kind::Pointer(owner),
        (None, Some(target)) if name.starts_with('&') => Kind::Borrow(target),
        _ if name.contains("fn(") => Kind::Pointer(HostData::Code),
        _ => Kind::Pointer(collection(&name).unwrap_or(HostData::Other)),
    }
}

/// What the pointers in a type lead to, if it is a collection or a wide reference.
fn collection(path: &str) -> Option<HostData> {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
    if starts_with(&["&dyn ", "&mut dyn ", "&(dyn ", "alloc::boxed::Box<dyn "]) {
        Some(HostData::Code)
    } else if starts_with(&[paths::BUFFERS]) {
        Some(HostData::Buffer)
    } else {
        starts_with(&["&", "alloc::", "std::collections::"]).then_some(HostData::Collection)
    }
}

/// A type's path, without its generic arguments unless it is in no module.
fn path(ty: &DebugNode) -> String {
    let scopes = std::iter::successors(ty.child("scope"), |scope| scope.child("scope"));
    let mut names = Vec::from_iter(scopes.map(|scope| scope.name()));
    if names.is_empty() {
        return ty.name();
    }
    names.reverse();
    names.extend(ty.name().split('<').next().map(String::from));
    names.join("::")
}
