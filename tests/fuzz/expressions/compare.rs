//! Evaluates a kernel's expressions on the host and on a device, and describes those that differ.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{process, thread};

use fastrand::Rng;
use warpweft::prelude::*;
use warpweft::{Module, Result};

use crate::generate::{self, Expression, PER_KERNEL, Type};
use crate::support::{Results, Row, UNSPECIFIED, Uniform, Words, as_results};

/// Each launch has uniform operands of its own.
const LAUNCHES: usize = 32;
const THREADS: usize = 64;
/// A kernel's launches take milliseconds, once the driver has compiled it.
const PATIENCE: Duration = Duration::from_secs(120);

type Launcher = fn(Uniform, &Buffer<Row>, &mut Buffer<Words>, &Device, Grid) -> Result<()>;

/// The expressions of one seed.
pub struct Kernel {
    pub(crate) seed: u64,
    pub(crate) evaluate: fn(&Uniform, &Row, &mut Results),
    pub(crate) launch: Launcher,
}

/// Where the kernels' device code is.
pub enum Code {
    /// In this program.
    Embedded,
    /// In the file of this name.
    Exported(String, Module),
}

/// The operands, on the host and on a device.
pub struct Comparison {
    device: Device,
    uniforms: Vec<Uniform>,
    rows: Vec<Row>,
    /// The rows and the results of each launch.
    buffers: Vec<(Buffer<Row>, Buffer<Words>)>,
}

impl Comparison {
    /// Draws the operands, which are the same for every kernel, and uploads them.
    pub fn new(device: &Device) -> Result<Comparison> {
        let rng = &mut Rng::with_seed(1);
        let uniforms = (0..LAUNCHES).map(|_| Uniform::sample(rng)).collect();
        let rows: Vec<_> = (0..LAUNCHES * THREADS).map(|_| Row::sample(rng)).collect();
        let upload = |rows| Ok((device.upload(rows)?, device.zeroed(THREADS)?));
        let buffers = rows.chunks(THREADS).map(upload).collect::<Result<_>>()?;
        Ok(Comparison { device: device.clone(), uniforms, rows, buffers })
    }

    /// A line for each expression and form of the code that differs from the host.
    pub fn findings(&mut self, kernel: &Kernel, codes: &[Code]) -> Result<Vec<String>> {
        let (expected, expressions) = (self.on_host(kernel), generate::expressions(kernel.seed));
        let mut findings = Vec::new();
        for code in codes {
            let name = if let Code::Exported(name, _) = code { name } else { "embedded" };
            let _watch = watch(format!("{name}: seed {} does not end", kernel.seed));
            let found = self.on_device(kernel, code)?;
            for (index, expression) in expressions.iter().enumerate() {
                let values = |row: usize| [found[row][index], expected[row][index]];
                let mut wrong = (0..found.len()).filter(|&row| !agree(expression.ty, values(row)));
                let Some(row) = wrong.next() else { continue };
                let ([found, expected], count) = (values(row), 1 + wrong.count());
                findings.push(format!(
                    "{name}: seed {}, result {index}: {}: {} is {found:#x}, and {expected:#x} on the \
                     host, where {} ({count} rows differ)",
                    kernel.seed,
                    expression.text,
                    expression.ty,
                    self.show_operands(expression, row),
                ));
            }
        }
        Ok(findings)
    }

    /// How many of the kernel's expressions take several specified values on the host.
    pub fn count_varying(&self, kernel: &Kernel) -> usize {
        let results = self.on_host(kernel);
        let varies = |&index: &usize| {
            let mut values =
                results.iter().map(|row| row[index]).filter(|&bits| bits != UNSPECIFIED);
            values.next().is_some_and(|first| values.any(|other| other != first))
        };
        (0..PER_KERNEL).filter(varies).count()
    }

    fn on_host(&self, kernel: &Kernel) -> Vec<Words> {
        let evaluate = |(index, row)| {
            let mut words = [0; PER_KERNEL];
            (kernel.evaluate)(&self.uniforms[index / THREADS], row, as_results(&mut words));
            words
        };
        self.rows.iter().enumerate().map(evaluate).collect()
    }

    fn on_device(&mut self, kernel: &Kernel, code: &Code) -> Result<Vec<Words>> {
        let grid = Grid::new(1, THREADS);
        for (&uniform, (rows, words)) in self.uniforms.iter().zip(&mut self.buffers) {
            words.fill([0; PER_KERNEL])?;
            match code {
                Code::Embedded => (kernel.launch)(uniform, rows, words, &self.device, grid)?,
                Code::Exported(_, module) => {
                    let function = module.function(&format!("expressions_{}", kernel.seed))?;
                    let call = function.call().value(uniform).reads(rows).writes(words);
                    // SAFETY: those are the kernel's parameters, with an element for each thread.
                    unsafe { call.launch(&self.device, grid) }?;
                }
            }
        }
        let results = self.buffers.iter().map(|(_, words)| words.to_vec());
        Ok(results.collect::<Result<Vec<_>>>()?.concat())
    }

    fn show_operands(&self, expression: &Expression, row: usize) -> String {
        let shown = expression.operands.iter().map(|operand| {
            let (ty, column) = (operand.ty, operand.column);
            let (prefix, value) = match operand.is_uniform {
                true => ("uniform ", self.uniforms[row / THREADS].show(ty, column)),
                false => ("", self.rows[row].show(ty, column)),
            };
            format!("{prefix}{} = {value}{ty}", operand.name)
        });
        Vec::from_iter(shown).join(", ")
    }
}

/// Ends the process with `finding` unless the result is dropped in time. Nothing else stops a loop that was
/// compiled wrongly.
fn watch(finding: String) -> Sender<()> {
    let (guard, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            println!("{finding}");
            process::abort();
        }
    });
    guard
}

/// Any NaN stands for any other.
fn agree(ty: Type, [found, expected]: [u64; 2]) -> bool {
    let is_nan = |bits: u64| match ty {
        Type::Float(32) => f32::from_bits(bits as u32).is_nan(),
        Type::Float(_) => f64::from_bits(bits).is_nan(),
        _ => false,
    };
    found == expected || expected == UNSPECIFIED || is_nan(found) && is_nan(expected)
}
