//! The messages of the race checker.

use warpweft_image::Source;

use super::shadow::{Kind, Record};
use crate::abi::{Shape, unravel, volume};
use crate::emulator::{Site, Stop};
use crate::error::{Access, ErrorKind};

const IF_MEANT: &str = "if that is meant, put it in `warpweft::without_checks`";

pub(crate) fn source(site: Site) -> Source {
    Source::new(site.file(), site.line(), site.column())
}

fn access(shape: &Shape, record: &Record) -> Access {
    let size = volume(shape.block);
    Access {
        writes: record.kind.writes(),
        source: source(record.site),
        block: shape.block_index(record.thread / size),
        thread: unravel(record.thread % size, shape.block),
    }
}

/// Describes a race at byte `offset` of an allocation.
pub(super) fn race(
    shape: &Shape,
    pair: [Record; 2],
    is_shared: bool,
    offset: usize,
    knows_statics: bool,
) -> Stop {
    let accesses = pair.map(|record| access(shape, &record));
    let [earlier, later] = &accesses;
    let advice = match pair.map(|record| record.kind) {
        _ if pair[0].time == Record::IN_FLIGHT => {
            "the first is an asynchronous copy, and its thread has not waited for it"
        }
        [Kind::Atomic { .. }, Kind::Atomic { .. }] => {
            "both are atomic, but not in a scope that holds both threads"
        }
        _ if earlier.block == later.block => "no barrier or atomic orders them",
        _ => "no atomic orders them, and `block::sync` orders only one block's threads",
    };
    let memory = if is_shared { "an allocation of shared memory" } else { "a buffer or static" };
    let limit = match knows_statics {
        true => "",
        false => {
            "\na lock or flag in a plain `static` may order them: the checks find those only in a \
             position-independent program that has its symbols"
        }
    };
    let text = format!(
        "has a race on byte {offset} of {memory}:\n  {earlier}\n  {later}\n{advice}; {IF_MEANT}{limit}"
    );
    Stop::Found { kind: ErrorKind::Race, text, accesses: accesses.into() }
}

pub(super) fn unwritten(shape: &Shape, record: &Record, offset: usize) -> Stop {
    let access = access(shape, record);
    let text = format!(
        "uses byte {offset} of an allocation of shared memory before any thread has written it:\n  \
         {access}\nshared memory starts with any bits, so a write or a barrier is missing; {IF_MEANT}"
    );
    Stop::Found { kind: ErrorKind::UnwrittenRead, text, accesses: vec![access] }
}
