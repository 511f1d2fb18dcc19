//! Closures that the build embeds as bitcode, for `warpweft-cxx` to link into C++.

use warpweft_image::record::{self, KernelRecord};
use warpweft_image::{Arch, CodeKind, portable};

use crate::backend::images;
use crate::error::{Result, error};
use crate::{DeviceData, kernel};

/// The addresses of an operator's arguments and result, for one call.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operands {
    /// The addresses of the arguments.
    pub arguments: [*const u8; 2],
    /// The address of the result.
    pub result: *mut u8,
}

// SAFETY: addresses give no access by themselves.
unsafe impl Send for Operands {}
// SAFETY: as above.
unsafe impl Sync for Operands {}
// SAFETY: only device code makes a value whose addresses are dereferenced.
unsafe impl DeviceData for Operands {
    const INTERIOR_MUTABLE: bool = false;
}

/// The compiler knows this kernel by its name, [`record::OPERATOR`]. It is never launched.
#[kernel]
fn __warpweft_operator<F: Fn(Operands)>(f: F, operands: Operands) {
    f(operands);
}

/// The device code of one type of closure.
#[derive(Clone, Copy)]
pub struct Operator(&'static KernelRecord);

/// The compiled code of an [`Operator`].
#[derive(Clone, Copy, Debug)]
pub struct OperatorCode {
    /// The function's symbol, which is a hash of its code. Its parameters are the closure's address if
    /// `has_state`, the address of the [`Operands`], and the address of a report if `reports`.
    pub symbol: &'static str,
    /// A module that exports only that function.
    pub bitcode: &'static [u8],
    /// The oldest architecture that can run the code.
    pub arch: Arch,
    /// Whether the closure captures anything.
    pub has_state: bool,
    /// Whether the closure can panic.
    pub reports: bool,
}

impl Operator {
    /// Makes the build embed the device code of `f`.
    pub fn of<F: Fn(Operands) + Copy + Send + Sync + 'static>(f: F) -> Operator {
        let nowhere = Operands { arguments: [std::ptr::null(); 2], result: std::ptr::null_mut() };
        Operator(__warpweft_operator(f, nowhere).record)
    }

    /// Finds the code.
    pub fn code(self) -> Result<OperatorCode> {
        let all = || {
            images::images().map(|images| {
                images.iter().flat_map(|image| {
                    let bitcode = image.code.iter().filter(|code| code.kind == CodeKind::Bitcode);
                    image.manifest.operators.iter().zip(bitcode)
                })
            })
        };
        let find = |key| all().map(|mut all| all.find(|(spec, _)| spec.key == Some(key)));
        let found = match find(record::key(self.0.id))? {
            None => find(portable::kernel_key(self.0))?,
            found => found,
        };
        let (spec, code) = found.ok_or_else(|| {
            error!(
                NoDeviceCode,
                "this program was built without the device code of a closure that C++ is to call; \
                 build it with `cargo warpweft build`, `run` or `test`"
            )
        })?;
        Ok(OperatorCode {
            symbol: &spec.symbol,
            bitcode: &code.bytes,
            arch: code.arch,
            has_state: spec.params[0].size > 0,
            reports: spec.reports,
        })
    }
}

impl std::fmt::Debug for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.instance.map_or("Operator", |name| name()))
    }
}
