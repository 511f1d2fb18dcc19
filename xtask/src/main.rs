//! The project's own chores.

mod build_time;
mod bundle;
mod cxx;
mod fuzz;
mod install_check;
mod project;
mod ptx;
mod python;
mod rust_suite;
mod test;
mod toolchains;
mod twins;

use std::env;
use std::process::ExitCode;

use project::Project;

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  test           Install what the tests need, then run rustfmt, clippy and every test that needs no GPU
  test --quick   Run only rustfmt, clippy, the unit tests, and the kernel tests on the CPU
  test --toolchain  Run only the tests that depend most on the releases of Rust, LLVM and CUDA
  toolchains     Fetch other releases of those, and run `test --toolchain` under each. Then test for other hosts. After it:
                   RELEASE...     these releases of Rust, such as 1.99 or beta
                   HOST...        these hosts, of aarch64, windows and macos
                   --from LIST    fetch Rust only from these, of rustup, conda and debian
                   -- COMMAND     run this in place of the tests
  python         Only lint the Python code, and build and test the wheels. `--release` optimises them
  twins          Only check that no benchmark kernel has local memory or a call in a loop that its twin lacks
  build-time     Measure what device code adds to a build, beside nvcc and plain cargo
  loading        Write target/loading/, whose programs time a first launch on a GPU machine
  install-check  Install from git and from packaged crates, and use each outside the checkout
  bundle         Write target/bundle/, which runs the tests and benchmarks on a GPU machine without Rust
  rust-suite     Write target/rust-suite/gpu/, which runs the tests of Rust's core and alloc as kernels on a GPU machine. After it:
                   PROGRAM...     only these, such as core_iter or alloc_vec
                   --replay       also run them here, on the replay device
  fuzz A..B      Write target/fuzz/, which runs the kernels of those seeds on a GPU machine. Before the range:
                   --expressions  generate kernels of 50 short expressions each
                   --exports      with that, also check exported LLVM IR and LTO-IR
                   --replay       run the kernels here, on the replay device";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let args: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    let task: &dyn Fn(&Project) -> anyhow::Result<()> = match args[..] {
        ["test"] => &test::run,
        ["test", "--quick"] => &test::run_quick,
        ["test", "--toolchain"] => &test::run_for_toolchain,
        ["toolchains", ref rest @ ..] => {
            &move |project| toolchains::Toolchains::parse(rest)?.run(project)
        }
        ["python", ref profile @ ..] if matches!(profile, [] | ["--release"]) => {
            &move |project| python::run_alone(project, profile)
        }
        ["loading"] => &build_time::loading::run,
        ["build-time"] => &build_time::run,
        ["install-check"] => &install_check::run,
        ["twins"] => &twins::run,
        ["bundle"] => &bundle::run,
        ["fuzz", ref rest @ ..] => &move |project| fuzz::Fuzz::parse(rest)?.run(project),
        ["rust-suite", ref rest @ ..] => &move |project| rust_suite::run(project, rest),
        ["help" | "-h" | "--help"] => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match Project::find().and_then(|project| task(&project)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
