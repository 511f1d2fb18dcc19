//! Graphs: work that is recorded once and launched many times.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::memory::Region;
use super::order::{Effect, Intent, Step, Use};
use super::{AsStream, Device, Stream};
use crate::error::Result;
use crate::sys::lock;

/// Recorded work, from [`Device::capture`], which one call launches as a whole.
///
/// It keeps the buffers that it uses alive. Each launch sees their contents, and those of statics, as
/// they are then; other arguments keep the values that they had in the capture. The launches of one
/// graph never overlap.
pub struct Graph {
    recording: Arc<Recording>,
    /// Held while a launch prepares the reports, which all launches share.
    launching: Mutex<()>,
}

struct Recording {
    /// An empty allocation that every launch of the graph writes, so that they run one after another.
    token: Region,
    commands: Option<Box<dyn Any + Send + Sync>>,
    steps: Vec<Step>,
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.token.device().timeline().discard(&self.steps);
    }
}

/// Ends the capture on drop, in case `record` fails or panics.
struct Capture<'a>(&'a Stream, &'a Region);

impl Capture<'_> {
    fn end(&self) -> Result<Recording> {
        let (steps, commands) = self.0.device().timeline().end_capture(self.0.id())?;
        let mut recording = Recording { token: self.1.clone(), commands: None, steps };
        recording.commands = Some(self.0.device().timeline().checked(commands)?);
        Ok(recording)
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        _ = self.end();
    }
}

impl Device {
    /// Records the launches, copies and fills that `record` queues on the stream that it is given,
    /// without running them.
    ///
    /// A buffer that is created during the capture is created at once, and not by each launch. The
    /// stream cannot be waited for, and has no events. Work that this thread sends to another of the
    /// device's streams meanwhile is an error, since it would be missing from the graph.
    pub fn capture(&self, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        let token = Region::token(&self.default_stream())?;
        let stream = self.stream()?;
        self.timeline().begin_capture(stream.id())?;
        let capture = Capture(&stream, &token);
        record(&stream)?;
        let mut recording = capture.end()?;
        let uses = vec![Use { region: token.clone(), effect: Effect::Exclusive }];
        recording.steps.push(Step::using(uses));
        Ok(Graph { recording: Arc::new(recording), launching: Mutex::new(()) })
    }
}

impl Graph {
    /// Queues the recorded work on a stream, or on a device's default stream.
    pub fn launch(&self, on: &impl AsStream) -> Result<()> {
        let (stream, recording) = (on.as_stream(), &self.recording);
        let Recording { token, commands, steps } = &**recording;
        stream.device().require_own("the graph", token.device())?;
        let commands = commands.as_deref().expect("a graph is made from a finished capture");

        token.device().timeline().require_unforked()?;
        let _launching = lock(&self.launching);
        if steps.iter().any(Step::needs_reset) {
            let _idle = token.lease(Intent::Overwrite)?;
            // SAFETY: no launch of the graph is in flight, and no other thread can start one.
            steps.iter().for_each(|step| unsafe { step.reset() });
        }
        let launch = || {
            stream.device().timeline().replay(stream.id(), steps, recording.clone(), |queue| {
                // SAFETY: the steps have the commands' uses, and the recording outlives this launch.
                unsafe { queue.replay(commands) }
            })
        };
        match steps.iter().find_map(Step::remote) {
            Some(work) => work.launch_graph(&stream, steps, &launch),
            None => launch(),
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", self.recording.token.device())
    }
}
