//! The rewrites that more than one stage runs.

mod general_entry;
pub(crate) mod implicit;
pub(crate) mod libdevice;
pub(crate) mod spaces;
pub(crate) mod strides;
pub(crate) mod subnormals;

pub(crate) use self::general_entry::assume_general_entry;
