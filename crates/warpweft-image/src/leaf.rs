//! The leaves of a parameter: the places in its value that lead to other memory.

use serde::{Deserialize, Serialize};

/// A handle to a buffer, or a borrow of a value, inside a closure or a struct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leaf {
    /// Its byte offset in the value.
    pub offset: u64,
    /// The index of the parameter that passes it. For a handle, that has an [`access`](crate::Param::access), and is
    /// the pointer and the length with which the handle starts. For a borrow, it is a copy of the value. A handle in an
    /// array or an enum has none, and is read where it lies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub param: Option<usize>,
    /// The tags of the enums that it lies in, from the outermost. It is there only if all of them match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
}

impl Leaf {
    /// Creates a leaf.
    pub fn new(offset: u64, param: Option<usize>, tags: Vec<Tag>) -> Self {
        Leaf { offset, param, tags }
    }
}

/// A test for one variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tag {
    /// The byte offset of the enum's tag in the parameter's value.
    pub offset: u64,
    /// The tag's size, which is from 1 to 8 bytes.
    pub size: u64,
    /// The values that select the variant or, if `is_other`, all those that do not.
    pub values: Vec<u64>,
    /// Whether the variant is the one that no value names.
    pub is_other: bool,
}

impl Tag {
    /// Creates a test. The values are cut to the tag's size.
    pub fn new(offset: u64, size: u64, mut values: Vec<u64>, is_other: bool) -> Self {
        values.iter_mut().for_each(|value| *value &= u64::MAX >> (64 - 8 * size.clamp(1, 8)));
        Tag { offset, size, values, is_other }
    }

    /// Whether a tag with this value selects the variant.
    pub fn matches(&self, value: u64) -> bool {
        self.values.contains(&value) != self.is_other
    }
}
