//! Catches a kernel's panic, with its location and without printing it.
//!
//! Only a panic hook sees the location. So the emulator installs a hook in front of the program's, and
//! passes on every panic that is not a kernel's.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpweft_image::Source;

use super::{aborts, in_kernel};
use crate::sys::lock;

/// The message of a panic whose payload is not text.
const NO_TEXT: &str = "Box<dyn Any>";

/// A panic that ended a thread.
pub(super) struct Panic {
    pub message: String,
    pub source: Option<Source>,
}

thread_local! {
    static LAST_SOURCE: Cell<Option<Source>> = const { Cell::new(None) };
}

static INSTALLED: AtomicBool = AtomicBool::new(false);

/// The emulator's hook owns this, so it is dropped when the program replaces the hook.
struct Installation;

impl Drop for Installation {
    fn drop(&mut self) {
        INSTALLED.store(false, Relaxed);
    }
}

/// Puts our hook in front of the program's, unless it is there.
pub(super) fn install_hook() {
    static INSTALLING: Mutex<()> = Mutex::new(());
    // A panicking thread may not change the hook.
    if std::thread::panicking() {
        return;
    }
    let _installing = lock(&INSTALLING);
    if INSTALLED.swap(true, Relaxed) {
        return;
    }
    let (previous, installation) = (panic::take_hook(), Installation);
    panic::set_hook(Box::new(move |info| {
        let _ = &installation;
        if !in_kernel() || !can_be_caught(info) {
            return previous(info);
        }
        let source = info.location().map(|at| Source::new(at.file(), at.line(), at.column()));
        if aborts::ARE_CAUGHT {
            let message = info.payload_as_str().unwrap_or(NO_TEXT).to_owned();
            return aborts::expect(Panic { message, source });
        }
        LAST_SOURCE.set(source);
        super::current::prepare_to_unwind();
    }));
}

/// Whether the panic can be caught. One that aborts the process has to be printed, and stable Rust
/// tells them apart only in the `Debug` text.
fn can_be_caught(info: &PanicHookInfo<'_>) -> bool {
    (cfg!(panic = "unwind") || aborts::ARE_CAUGHT)
        && !format!("{info:?}").contains("can_unwind: false")
}

/// Runs one thread.
pub(super) fn catch(thread: &dyn Fn()) -> Result<(), Panic> {
    panic::catch_unwind(AssertUnwindSafe(thread)).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let text = literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Panic { message: text.unwrap_or(NO_TEXT).to_owned(), source: LAST_SOURCE.take() }
    })
}
