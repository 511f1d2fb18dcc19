//! Compiling a program's kernels into objects for its link.

pub(crate) mod archive;
mod object;

use std::path::PathBuf;

use memchr::memmem;
use warpweft_image::{Key, record};

use crate::backend::{Goal, Reply, Request};
use crate::error::Result;
use crate::files;
use crate::message::Message;
use crate::session::Embedding;
use crate::sidecar::Sidecar;

/// A program's device code.
#[derive(Default)]
pub(crate) struct Objects {
    /// What to add to the link, or `None` if the messages hold errors.
    pub files: Option<Vec<PathBuf>>,
    pub messages: Vec<Message>,
}

/// Compiles the kernels of `root`.
///
/// Bitcode also has launches in code that the program never reaches, and those must not fail its
/// build. So if a kernel is rejected, `trial` links the program without device code and returns its
/// bytes, or `None` if it does not link, and a kernel that the linker dropped is left out.
pub(crate) fn objects(
    embedding: &Embedding,
    root: &Sidecar,
    trial: impl FnOnce() -> Result<Option<Vec<u8>>>,
) -> Result<Objects> {
    let settings = embedding.settings().clone();
    let mut request =
        Request { root: root.clone(), settings, goal: Goal::Program, skip: Vec::new() };
    let mut reply = embedding.backend.compile(&request)?;
    if reply.failed()
        && reply.messages.iter().any(|message| message.kernel.is_some())
        && let Some(program) = trial()?
    {
        // A later stage finds its problems only once those of earlier stages are gone.
        while reply.failed() {
            let mut dropped: Vec<Key> = reply.messages.iter().filter_map(|message| message.kernel).collect();
            dropped.sort();
            dropped.dedup();
            dropped.retain(|&key| {
                !request.skip.contains(&key)
                    && memmem::find(&program, &record::launch_signature(key)).is_none()
            });
            if dropped.is_empty() {
                break;
            }
            request.skip.extend(dropped);
            reply = embedding.backend.compile(&request)?;
        }
    }
    if reply.failed() {
        return Ok(Objects { files: None, messages: reply.messages });
    }

    let mut paths = Vec::new();
    for (name, bytes) in host_objects(&reply, root.index()?.krate.rustc.target.as_deref())? {
        let path = root.scratch_dir().join(name);
        files::write(&path, &bytes)?;
        paths.push(path);
    }
    Ok(Objects { files: Some(paths), messages: reply.messages })
}

/// The names and bytes of the object files that carry the reply's code into a program.
pub(crate) fn host_objects(
    reply: &Reply,
    target: Option<&str>,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let image = reply.image.as_ref().map(|image| object::with_image(image, target)).transpose()?;
    let objects = [("image.o", image), ("replay.o", reply.replay.clone())];
    Ok(objects.into_iter().filter_map(|(name, bytes)| Some((name, bytes?))).collect())
}
