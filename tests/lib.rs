//! What the test programs share.

use std::process::Command;

use warpweft::Result;

/// Runs the calling test again in a process of its own. It is for tests that leave a GPU unusable, or
/// that depend on what the whole process shares.
pub struct Child(Command);

const MARKER: &str = "WARPWEFT_TEST_IN_OWN_PROCESS";

impl Child {
    /// A process for the test that this thread is running.
    #[allow(clippy::new_without_default, reason = "it depends on the calling thread")]
    pub fn new() -> Child {
        let thread = std::thread::current();
        let name = thread.name().expect("a test's thread has the test's name");
        let mut command = Command::new(std::env::current_exe().expect("the tests have a path"));
        command.args(["--exact", name, "--include-ignored", "--nocapture"]).env(MARKER, "1");
        Child(command)
    }

    /// Sets a variable in its environment.
    pub fn env(mut self, name: &str, value: &str) -> Child {
        self.0.env(name, value);
        self
    }

    /// Runs `test` there, and fails if that does.
    pub fn run(self, test: impl FnOnce() -> Result<()>) -> Result<()> {
        self.output(test).map(drop)
    }

    /// Like [`run`](Self::run). In the parent, it gives the child's standard output and error.
    pub fn output(mut self, test: impl FnOnce() -> Result<()>) -> Result<Option<[String; 2]>> {
        if std::env::var_os(MARKER).is_some() {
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

// Makes the manual's examples doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
mod kernels_page {}
