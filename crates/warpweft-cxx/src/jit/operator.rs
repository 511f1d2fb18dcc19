//! Operators, which define the device functions that a source only declares.

use std::path::Path;
use std::sync::Arc;

use warpweft::__private::{self as embedded, Operands, OperatorCode};
use warpweft::DeviceData;
use warpweft_image::Arch;

use super::build::Build;
use super::clang::Pass;
use super::task::Part;
use crate::cache::{Entry, Key};
use crate::error::{Result, ensure};
use crate::source::is_identifier;
use crate::{Source, session};

/// Device functions for a [`Jit`](crate::Jit) to link into its source, which declares them as
/// `extern "C" __device__`. Source, bitcode, IR and closures are inlined whatever their attributes.
#[derive(Clone, Debug)]
pub struct Operator(Form);

#[derive(Clone, Debug)]
enum Form {
    Source(Source),
    Code { name: String, bytes: Arc<[u8]> },
    Rust { name: String, code: embedded::Operator, convention: Convention },
}

/// The parameters of a closure's function, after the closure's own address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Convention {
    /// The addresses of this many arguments, followed by the address of the result.
    Plain(usize),
    /// The addresses of two arguments, of the result and of the launch's report.
    Reporting,
}

impl Operator {
    /// The device functions in a CUDA C++ source.
    pub fn source(source: Source) -> Operator {
        Operator(Form::Source(source))
    }

    /// LLVM bitcode or IR, LTO-IR, PTX or a relocatable cubin, which messages will call `name`.
    pub fn code(name: impl Into<String>, bytes: impl AsRef<[u8]>) -> Operator {
        Operator(Form::Code { name: name.into(), bytes: bytes.as_ref().into() })
    }

    /// Reads a file: CUDA C++ if its name ends in `.cu`, and otherwise [code](Self::code).
    pub fn read(path: impl AsRef<Path>) -> Result<Operator> {
        let path = path.as_ref();
        match path.extension().is_some_and(|ending| ending == "cu") {
            true => Source::read(path).map(Operator::source),
            false => Ok(Operator::code(path.to_string_lossy(), session::read(path)?)),
        }
    }

    /// A Rust function or closure, as `void name(const void* closure, const A* a, R* result)`.
    ///
    /// Only the code of `f` is used. The C++ passes the address of a copy of its bytes, so one library
    /// serves any captured values. A panic traps. The program must be built by `cargo warpweft`.
    pub fn unary<A, R, F>(name: impl Into<String>, f: F) -> Operator
    where
        A: DeviceData + Copy,
        R: DeviceData + Copy,
        F: Fn(A) -> R + Copy + Send + Sync + 'static,
    {
        // SAFETY: whoever calls the C++ vouches that it passes these addresses.
        let code = embedded::Operator::of(move |at: Operands| unsafe {
            at.result.cast::<R>().write(f(at.arguments[0].cast::<A>().read()))
        });
        Operator(Form::Rust { name: name.into(), code, convention: Convention::Plain(1) })
    }

    /// Like [`unary`](Self::unary), with two arguments:
    /// `void name(const void* closure, const A* a, const B* b, R* result)`.
    pub fn binary<A, B, R, F>(name: impl Into<String>, f: F) -> Operator
    where
        A: DeviceData + Copy,
        B: DeviceData + Copy,
        R: DeviceData + Copy,
        F: Fn(A, B) -> R + Copy + Send + Sync + 'static,
    {
        // SAFETY: whoever calls the C++ vouches that it passes these addresses.
        let code = embedded::Operator::of(move |at: Operands| unsafe {
            let [a, b] = at.arguments;
            at.result.cast::<R>().write(f(a.cast::<A>().read(), b.cast::<B>().read()))
        });
        Operator(Form::Rust { name: name.into(), code, convention: Convention::Plain(2) })
    }

    /// Makes a closure also take the address of the launch's report, through which it reports panics.
    pub(crate) fn reporting(mut self) -> Operator {
        if let Form::Rust { convention, .. } = &mut self.0 {
            *convention = Convention::Reporting;
        }
        self
    }

    /// The bitcode that the build embedded for a closure, or `None` for other operators.
    pub(crate) fn embedded(&self) -> Result<Option<OperatorCode>> {
        match &self.0 {
            Form::Rust { code, .. } => Ok(Some(code.code()?)),
            _ => Ok(None),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.0 {
            Form::Source(source) => source.check()?,
            Form::Code { .. } => {}
            Form::Rust { name, .. } => {
                ensure!(is_identifier(name), "{name:?} is not the name of a C function")
            }
        }
        Ok(())
    }

    pub(super) fn hash(&self, key: Key) -> Result<Key> {
        Ok(match &self.0 {
            Form::Source(source) => source.hash(key.with("source")).with("end"),
            Form::Code { bytes, .. } => key.with("code").with(bytes),
            // The adapter contains the closure's symbol, which is a hash of its code.
            Form::Rust { name, code, convention } => {
                key.with("Rust").with(adapter(name, &code.code()?, *convention))
            }
        })
    }

    /// Adds the operator's code to `parts`, and the result of any clang pass that it needs to `passes`.
    pub(super) fn add_parts(
        &self,
        build: &Build,
        arch: Arch,
        parts: &mut Vec<Part>,
        passes: &mut Vec<Entry>,
    ) -> Result<()> {
        let session = &build.session;
        match &self.0 {
            Form::Source(source) => {
                let pass = build.pass(source, Pass::Device(arch))?;
                parts.push(Part::new(session, &source.name, &pass.bytes, true)?);
                passes.push(pass);
            }
            Form::Code { name, bytes } => parts.push(Part::new(session, name, bytes, true)?),
            Form::Rust { name, code, convention } => {
                let code = code.code()?;
                let adapter = adapter(name, &code, *convention);
                parts.push(Part::new(
                    session,
                    &format!("the Rust operator {name}"),
                    adapter.as_bytes(),
                    true,
                )?);
                if !parts.iter().any(|part| part.name == code.symbol) {
                    parts.push(Part::new(session, code.symbol, code.bitcode, true)?);
                }
            }
        }
        Ok(())
    }
}

/// Generates IR that defines `name`, with the convention's parameters, as a call of the closure's code.
fn adapter(name: &str, code: &OperatorCode, convention: Convention) -> String {
    let (params, second, report) = match convention {
        Convention::Plain(1) => ("ptr %result", "null", "null"),
        Convention::Plain(_) => ("ptr %b, ptr %result", "%b", "null"),
        Convention::Reporting => ("ptr %b, ptr %result, ptr %report", "%b", "%report"),
    };
    let arguments = [
        (code.has_state, "ptr %closure"),
        (true, "ptr %operands"),
        (code.reports, "ptr addrspace(1) %global"),
    ];
    let arguments: Vec<_> =
        arguments.into_iter().filter(|argument| argument.0).map(|argument| argument.1).collect();
    let (symbol, arguments) = (code.symbol, arguments.join(", "));
    format!(
        "declare void @{symbol}({arguments})
         define void @{name}(ptr %closure, ptr %a, {params}) {{
           %operands = alloca [3 x ptr]
           %second = getelementptr inbounds ptr, ptr %operands, i64 1
           %third = getelementptr inbounds ptr, ptr %operands, i64 2
           store ptr %a, ptr %operands
           store ptr {second}, ptr %second
           store ptr %result, ptr %third
           %global = addrspacecast ptr {report} to ptr addrspace(1)
           call void @{symbol}({arguments})
           ret void
         }}"
    )
}
