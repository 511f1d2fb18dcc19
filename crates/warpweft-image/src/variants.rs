//! What the runtime needs to make variants of a fast entry, and the parameters that it derives for each launch.
//!
//! A *template* is the fast entry compiled in another way, in a module of its own. A *variant* is a template
//! into whose PTX the runtime has bound some of a launch's integers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Arch, Key, Step, holds};

/// A fast entry's templates for one architecture, or for the replay device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Templates {
    /// The architecture. The replay device has none.
    pub arch: Option<Arch>,
    /// The integers that are worth binding.
    pub bindings: Vec<Binding>,
    /// The templates, each of which takes the fast entry's parameters and has its preconditions.
    pub all: Vec<Template>,
}

impl Templates {
    /// Creates the list for one target.
    pub fn new(arch: Option<Arch>, bindings: Vec<Binding>, all: Vec<Template>) -> Self {
        Templates { arch, bindings, all }
    }
}

/// An integer of a launch that a variant may have as a constant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Binding {
    /// The step that reads the integer from a launch.
    pub input: Step,
    /// The name that a user knows it by.
    pub name: String,
}

impl Binding {
    /// Ends each line of a template's PTX that copies the integer, and is followed by the binding's index.
    const MARK: &str = "; // bind ";

    /// Creates a binding.
    pub fn new(input: Step, name: String) -> Self {
        Binding { input, name }
    }

    /// The inline PTX through which a template reads the binding with this index.
    pub fn marker(index: usize, bits: u32) -> String {
        format!("mov.b{bits} $0, $1{}{index}", Binding::MARK)
    }

    /// Whether a statement is a marker, given the text that follows its semicolon.
    pub fn is_marked(rest: &str) -> bool {
        rest.starts_with(&Binding::MARK[1..])
    }

    /// Replaces the source of each marker in a template's PTX by its binding's value, if that has one.
    pub fn bind(ptx: &str, values: &[Option<u64>]) -> String {
        let bound = |line: &str| {
            let (copy, index) = line.split_once(Binding::MARK)?;
            let value = (*values.get(index.trim().parse::<usize>().ok()?)?)?;
            Some(format!("{}, {value:#x};\n", copy.split_once(',')?.0))
        };
        ptx.split_inclusive('\n').map(|line| bound(line).unwrap_or_else(|| line.into())).collect()
    }
}

/// One way to compile a fast entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Template {
    /// The number of the image's module that holds it.
    pub module: usize,
    /// The key of its replay code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// How it differs from the fast entry.
    pub form: Form,
    /// The indices of the parameters whose pointers need no more than their own alignment.
    pub unaligned: Vec<usize>,
    /// The parameters that it takes in place of the fast entry's [derived ones](crate::Kernel::derived).
    pub derived: Vec<Derived>,
}

/// The way in which a template differs from its fast entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// Its loops are unrolled as the fast entry's are.
    #[default]
    Unrolled,
    /// The loops whose trip counts can be bound are left for the driver to unroll.
    Rolled,
    /// Those loops are rolled, and each thread does the work of several.
    Coarsened(Coarsening),
}

/// How the threads of a launch are shared among fewer real ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coarsening {
    /// The axis along which the grid shrinks.
    pub axis: u8,
    /// How many of the launch's threads each real one runs.
    pub factor: u32,
    /// Whether those threads are a block apart. Otherwise they are neighbours.
    pub is_strided: bool,
}

impl Coarsening {
    /// The most threads that a launch may have along the axis, so that every index fits 31 bits.
    pub const MAX_THREADS: u64 = (1 << 31) - (1 << 16);
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Form::Unrolled => f.write_str("unrolled loops"),
            Form::Rolled => f.write_str("rolled loops"),
            Form::Coarsened(Coarsening { axis, factor, is_strided }) => {
                let kind = if is_strided { "strided" } else { "adjacent" };
                let axis = ["x", "y", "z"].get(usize::from(axis)).unwrap_or(&"?");
                write!(f, "{factor} {kind} elements a thread along {axis}")
            }
        }
    }
}

/// A 64-bit parameter that the runtime computes from a launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Derived {
    /// The number of blocks along this axis, before [`Coarsening`] shrank it.
    Blocks(u8),
    /// The greatest unsigned integer of some width, divided by the magnitude of a divisor.
    Reciprocal {
        /// The steps that compute the divisor. The last one yields it.
        divisor: Vec<Step>,
        /// The width of the division.
        bits: u8,
        /// Whether the divisor is signed.
        is_signed: bool,
    },
}

impl Derived {
    /// The most steps that a divisor may have.
    pub const MAX_STEPS: usize = 16;

    /// Computes the parameter. `input` supplies the value of each step that reads the launch.
    pub fn value(&self, input: impl Fn(Step) -> u64) -> u64 {
        match *self {
            Derived::Blocks(axis) => input(Step::GridSize(axis)),
            Derived::Reciprocal { ref divisor, bits, is_signed } => {
                let (mut numbers, spare) = ([0; Derived::MAX_STEPS], 64 - u32::from(bits));
                assert!(holds(divisor, &mut numbers, input), "a divisor's steps require nothing");
                let number = numbers[divisor.len() - 1] << spare;
                let magnitude = match is_signed {
                    true => (number >> spare).unsigned_abs(),
                    false => number as u64 >> spare,
                };
                // A kernel tests for zero before it divides.
                (u64::MAX >> spare) / magnitude.max(1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_markers_that_have_values_are_bound() {
        let marker = |index, bits, operands: [&str; 2]| {
            Binding::marker(index, bits).replace("$0", operands[0]).replace("$1", operands[1])
        };
        let (unbound, wide) = (marker(0, 32, ["%r2", "%r1"]), marker(1, 64, ["%rd2", "%rd1"]));
        let ptx = format!("\t{unbound}\n\t{wide}\n\tret;\n");
        assert_eq!(
            Binding::bind(&ptx, &[None, Some(u64::MAX)]),
            format!("\t{unbound}\n\tmov.b64 %rd2, 0xffffffffffffffff;\n\tret;\n")
        );
        assert_eq!(Binding::bind(&ptx, &[]), ptx);
    }

    #[test]
    fn a_reciprocal_is_that_of_the_magnitude_at_the_width_of_the_division() {
        let reciprocal = |number: u64, bits, is_signed| {
            let divisor = vec![Step::Argument { param: 0, offset: 0, size: 8 }];
            Derived::Reciprocal { divisor, bits, is_signed }.value(|_| number)
        };
        assert_eq!(reciprocal(7 << 32 | 3, 32, false), 0x5555_5555);
        assert_eq!(reciprocal(-3i32 as u32 as u64, 32, true), 0x5555_5555);
        assert_eq!(reciprocal(-3i32 as u32 as u64, 32, false), 1);
        assert_eq!(reciprocal(i64::MIN as u64, 64, true), 1);
        assert_eq!([0, 1].map(|number| reciprocal(number, 64, false)), [u64::MAX; 2]);
    }
}
