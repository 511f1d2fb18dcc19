//! The signature of a device function that crosses between Rust and another language.

use std::mem::offset_of;

use warpweft_image::record::{FunctionRecord, Passing, ValueRecord};

use crate::formats::{Binding, Class, Item, Signature, Slot, Symbol};
use crate::model::Record;

/// A function of `#[foreign]` or `#[export]`.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// For an export, the Rust function that takes the addresses of the arguments and the result.
    pub(crate) body: String,
    pub(crate) params: Vec<Passed>,
    pub(crate) result: Option<Passed>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Passed {
    pub(crate) how: Passing,
    pub(crate) size: u64,
    pub(crate) align: u64,
}

impl Function {
    pub(crate) fn read(record: &Record) -> Option<Function> {
        let passed = |record: &Record| {
            Some(Passed {
                how: record.variant(
                    offset_of!(ValueRecord, passing),
                    &Passing::ALL,
                    |passing| passing as u32,
                )?,
                size: record.u64(offset_of!(ValueRecord, size))?,
                align: record.u64(offset_of!(ValueRecord, align))?,
            })
        };
        let mut params =
            record.list(offset_of!(FunctionRecord, values), size_of::<ValueRecord>(), passed)?;
        let result = Some(params.pop()?).filter(|result| result.size > 0);
        Some(Function {
            name: record.text(offset_of!(FunctionRecord, name))?,
            body: String::new(),
            params,
            result,
        })
    }

    pub(crate) fn with_body(self, body: String) -> Function {
        Function { body, ..self }
    }

    pub(crate) fn symbol(&self) -> Symbol {
        let signature = Signature {
            params: self.params.iter().map(Passed::slot).collect(),
            result: self.result.as_ref().map(Passed::slot),
        };
        let binding = if self.body.is_empty() { Binding::Undefined } else { Binding::Strong };
        Symbol { name: self.name.clone(), binding, item: Item::Function(Some(signature)) }
    }
}

impl Passed {
    fn slot(&self) -> Slot {
        let class = match self.how {
            Passing::Signed | Passing::Unsigned | Passing::Bool => Class::Integer,
            Passing::Float => Class::Float,
            Passing::Pointer => Class::Pointer,
            Passing::Bytes => Class::Aggregate,
        };
        Slot { class, size: self.size, align: Some(self.align) }
    }
}
