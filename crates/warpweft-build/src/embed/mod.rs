//! Compiles a program's kernels into objects for its link.

pub(crate) mod archive;
mod host_data;
mod object;

use std::path::PathBuf;

use memchr::memmem;
use warpweft_image::record;

use self::host_data::ImageObject;
use crate::backend::{Goal, Reply, Request};
use crate::error::Result;
use crate::files;
use crate::message::Message;
use crate::session::Session;
use crate::sidecar::Sidecar;

const IMAGE: &str = "image.o";

/// A program's device code.
#[derive(Default)]
pub(crate) struct Objects {
    /// The files to add to the link, or `None` if the messages hold errors.
    pub files: Option<Vec<PathBuf>>,
    /// The object among `files` that holds the image.
    pub image: Option<ImageObject>,
    pub messages: Vec<Message>,
}

/// Compiles the kernels of `root`.
///
/// The bitcode also has launches in dead code, which must not fail the build. So if a kernel is rejected,
/// `trial` links the program without device code, and returns its bytes or `None` if it does not link. A
/// rejected kernel is left out if the linker has removed all its launches.
pub(crate) fn objects(
    session: &Session,
    root: &Sidecar,
    trial: impl FnOnce() -> Result<Option<Vec<u8>>>,
) -> Result<Objects> {
    let Some(embedding) = &session.embedding else {
        return Ok(Objects { files: Some(Vec::new()), ..Objects::default() });
    };
    let settings = embedding.settings().clone();
    let request = Request::new(root.clone(), settings, Goal::Program, &session.build_dir);
    let mut reply = session.backend.compile(&request)?;
    if reply.failed()
        && reply.messages.iter().any(|message| message.kernel.is_some())
        && let Some(program) = trial()?
    {
        let is_unused = |key| memmem::find(&program, &record::launch_signature(key)).is_none();
        reply = session.backend.retry_without(request, reply, is_unused)?;
    }
    if reply.failed() {
        return Ok(Objects { messages: reply.messages, ..Objects::default() });
    }

    let (mut paths, target) = (Vec::new(), root.index()?.krate.rustc.target);
    for (name, bytes) in host_objects(&reply, target.as_deref())? {
        let path = root.scratch_dir().join(name);
        files::write(&path, &bytes)?;
        paths.push(path);
    }
    let image = reply.image.map(|image| ImageObject {
        image,
        file: root.scratch_dir().join(IMAGE),
        target,
    });
    Ok(Objects { files: Some(paths), image, messages: reply.messages })
}

/// The names and bytes of the object files that carry the reply's code into a program.
pub(crate) fn host_objects(reply: &Reply, target: Option<&str>) -> Result<Vec<(String, Vec<u8>)>> {
    let image = reply.image.as_ref().map(|image| object::with_image(image, target)).transpose()?;
    let replay = reply
        .replay
        .iter()
        .zip(0..)
        .map(|(object, index)| (format!("replay{index}.o"), object.clone()));
    Ok(image.map(|image| (IMAGE.into(), image)).into_iter().chain(replay).collect())
}
