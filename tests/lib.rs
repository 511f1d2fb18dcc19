//! What the test programs share.

use std::path::Path;
use std::process::Command;

use warpweft::Result;
use warpweft::num::{Element, Packed};

/// Runs the calling test again in a process of its own. It is for tests that leave a GPU unusable, or
/// that depend on what the whole process shares.
pub struct Child(Command);

const MARKER: &str = "WARPWEFT_TEST_IN_OWN_PROCESS";

/// A command for a program of the tests' own host. Under an emulator, `WARPWEFT_TEST_RUNNER` names that.
pub fn command_for(program: &Path) -> Command {
    let Some(runner) = std::env::var_os("WARPWEFT_TEST_RUNNER") else {
        return Command::new(program);
    };
    let mut command = Command::new(runner);
    command.arg(program);
    command
}

impl Child {
    /// A process for the test that this thread is running.
    #[allow(clippy::new_without_default, reason = "it depends on the calling thread")]
    pub fn new() -> Child {
        Child::of(&std::env::current_exe().expect("the tests have a path"))
    }

    /// Like [`new`](Self::new), in a copy of this program.
    pub fn of(program: &Path) -> Child {
        let thread = std::thread::current();
        let name = thread.name().expect("a test's thread has the test's name");
        let mut command = command_for(program);
        command.args(["--exact", name, "--include-ignored", "--nocapture"]).env(MARKER, "1");
        Child(command)
    }

    /// Sets a variable in its environment.
    pub fn env(mut self, name: &str, value: &str) -> Child {
        self.0.env(name, value);
        self
    }

    /// Whether this is such a process.
    pub fn is_running() -> bool {
        std::env::var_os(MARKER).is_some()
    }

    /// The command that starts it.
    pub fn command(&mut self) -> &mut Command {
        &mut self.0
    }

    /// Runs `test` there, and fails if that does.
    pub fn run(self, test: impl FnOnce() -> Result<()>) -> Result<()> {
        self.output(test).map(drop)
    }

    /// Like [`run`](Self::run). In the parent, it gives the child's standard output and error.
    pub fn output(mut self, test: impl FnOnce() -> Result<()>) -> Result<Option<[String; 2]>> {
        if Child::is_running() {
            return test().map(|()| None);
        }
        let output = self.0.output().expect("the tests can start themselves");
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).into_owned());
        let passed = output.status.success() && stdout.contains(" 1 passed");
        assert!(passed, "{}\n{stdout}{stderr}", output.status);
        Ok(Some([stdout, stderr]))
    }
}

/// Two matrices of small integers, whose product is exact in every type that tensor cores have.
pub struct Matrices {
    /// It is `m` by `k`, in row-major order.
    pub a: Vec<i8>,
    /// It is `n` by `k`.
    pub b: Vec<i8>,
    k: usize,
}

impl Matrices {
    /// Seeded ones.
    pub fn new(m: usize, n: usize, k: usize) -> Matrices {
        let mut random = fastrand::Rng::with_seed((m * n * k) as u64);
        let mut matrix = |rows: usize| (0..rows * k).map(|_| random.i8(-4..=4)).collect();
        Matrices { a: matrix(m), b: matrix(n), k }
    }

    /// An element of `a` times the transpose of `b`.
    pub fn product(&self, row: usize, column: usize) -> i32 {
        let (a, b) = (&self.a[row * self.k..][..self.k], &self.b[column * self.k..]);
        a.iter().zip(b).map(|(&a, &b)| i32::from(a * b)).sum()
    }

    /// The registers that hold some values as `T`s.
    pub fn pack<T: Element>(values: &[i8], convert: fn(i8) -> T) -> Vec<Packed<T>> {
        let values: Vec<T> = values.iter().copied().map(convert).collect();
        let words = bytemuck::cast_slice(&values).chunks(4);
        words.map(bytemuck::pod_read_unaligned).collect()
    }
}

// Makes the manual's examples doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
mod kernels_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/from-rayon.md")]
mod from_rayon_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/hardware.md")]
mod hardware_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/debugging.md")]
mod debugging_page {}
