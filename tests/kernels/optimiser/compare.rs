//! Runs a shape on one thread of the device and natively, and compares all that can be seen.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use super::cases::{Case, LONGEST, Numbers};
use super::entries::{Entry, has_fast_entries, note_entry, with_entry};

const CASES: usize = 80;

/// What a shape works on. The values in `b` are small, so they can index the others.
pub struct Inputs<'a> {
    pub a: &'a [u32],
    pub b: &'a [u32],
    pub out: &'a [DeviceCell<u32>],
    pub start: usize,
    pub end: usize,
    pub step: usize,
    pub stride: usize,
    pub base: usize,
    pub limit: usize,
}

/// Depends on each value that it is given, and on their order.
pub struct Digest(u32);

impl Digest {
    #[inline(always)]
    pub fn add(&mut self, value: u32) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(value);
    }
}

#[inline(always)]
fn call(
    shape: &impl Fn(Inputs, &mut Digest),
    numbers: Numbers,
    a: &[u32],
    b: &[u32],
    out: &[DeviceCell<u32>],
) -> u32 {
    let Numbers { start, end, step, stride, base, limit } = numbers;
    let mut digest = Digest(1);
    shape(Inputs { a, b, out, start, end, step, stride, base, limit }, &mut digest);
    digest.0
}

#[kernel]
fn run(
    shape: impl Fn(Inputs, &mut Digest),
    numbers: Numbers,
    a: &[u32],
    b: &[u32],
    out: &[DeviceCell<u32>],
    entry: &[DeviceCell<u32>],
    digest: Out<u32>,
) {
    note_entry(entry);
    for (_, digest) in digest {
        *digest = call(&shape, numbers, a, b, out);
    }
}

/// Reads a buffer behind the runtime's back, which would refuse after a panic.
#[kernel]
fn salvage(address: usize, copy: Out<u32>) {
    for (i, slot) in copy {
        // SAFETY: it is the address of a live buffer of this length, which nothing is writing.
        *slot = unsafe { std::ptr::with_exposed_provenance::<u32>(address).add(i).read() };
    }
}

/// What a buffer holds, even after a panic.
pub fn salvaged(buffer: &Buffer<u32>, stream: &Stream) -> Result<Vec<u32>> {
    let mut copy = stream.zeroed(buffer.len())?;
    salvage(buffer.as_raw().expose_provenance(), &mut copy).launch(stream, Grid::new(1, 1))?;
    copy.to_vec()
}

/// A panic's message, line and column.
pub type Panic = (String, u32, u32);

#[derive(Debug, PartialEq)]
struct Outcome {
    digest: Result<u32, Panic>,
    /// The index and value of each element of the output's whole buffer that was written.
    stores: Vec<(usize, u32)>,
}

impl Outcome {
    fn new(digest: Result<u32, Panic>, out: impl Iterator<Item = u32>) -> Self {
        Outcome { digest, stores: out.enumerate().filter(|&(_, value)| value != 0).collect() }
    }
}

/// Calls `code` here, and catches its panic without printing it.
pub fn natively<T>(code: impl FnOnce() -> T) -> Result<T, Panic> {
    thread_local! {
        static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
        static CAUGHT: Cell<Panic> = Cell::default();
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match (info.payload_as_str(), info.location()) {
            (Some(message), Some(at)) if IS_CATCHING.get() => {
                CAUGHT.set((message.to_owned(), at.line(), at.column()));
            }
            _ => previous(info),
        }));
    });
    IS_CATCHING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(code));
    IS_CATCHING.set(false);
    result.map_err(|_| CAUGHT.take())
}

/// The kernel's panic in an error, which must be one.
pub fn panic_in(error: &warpweft::Error) -> Panic {
    let panic = error.panic().unwrap_or_else(|| panic!("{error}"));
    let source = panic.source.as_ref().expect("a panic has a place");
    (panic.message.clone(), source.line, source.column)
}

type Launcher<'a> = &'a dyn Fn(
    Numbers,
    [&warpweft::Slice<u32>; 2],
    &mut warpweft::SliceMut<u32>,
    [&mut Buffer<u32>; 2],
    &Stream,
    Grid,
) -> Result<()>;
type Caller<'a> = &'a dyn Fn(Numbers, [&[u32]; 2], &[DeviceCell<u32>]) -> u32;

/// Compares a shape on random cases. For each, it also finds the shortest length of one slice that does
/// not panic, and tries both sides of that. A case that takes the fast entry runs through the general one too.
pub fn check(shape: impl Fn(Inputs, &mut Digest) + Copy + Send + Sync + 'static) -> Result<()> {
    check_both(
        &|numbers, [a, b], out| call(&shape, numbers, a, b, out),
        &|numbers, [a, b], out, [entry, digest], stream, grid| {
            run(shape, numbers, a, b, out, entry, digest).launch(stream, grid)
        },
    )
}

fn check_both(call: Caller, launch: Launcher) -> Result<()> {
    let mut random = Rng::with_seed(6);
    let a: Vec<_> = (0..Case::BUFFER).map(|_| random.u32(1..)).collect();
    let b: Vec<_> = (0..Case::BUFFER).map(|_| random.u32(..100)).collect();
    let expect = |case: Case| {
        let out: Vec<_> = (0..Case::BUFFER).map(|_| DeviceCell::new(0)).collect();
        let [in_a, in_b, in_out] = case.windows();
        let digest = natively(|| call(case.numbers, [&a[in_a], &b[in_b]], &out[in_out]));
        Outcome::new(digest, out.iter().map(DeviceCell::get))
    };

    let device = Device::best()?;
    let stream = device.stream()?;
    let (a, b) = (stream.upload(&a)?, stream.upload(&b)?);
    let find = |case: Case, grid: Grid| -> Result<(Outcome, Entry)> {
        let (mut out, mut digest) = (stream.zeroed(Case::BUFFER)?, stream.zeroed(1)?);
        let [in_a, in_b, in_out] = case.windows();
        let (inputs, mut cells) = ([&a.slice(in_a)?, &b.slice(in_b)?], out.slice_mut(in_out)?);
        let (ended, entry) = with_entry(&device, |entry| {
            launch(case.numbers, inputs, &mut cells, [entry, &mut digest], &stream, grid)?;
            stream.synchronize()
        })?;
        let digest = match ended {
            Ok(()) => Ok(digest.to_vec()?[0]),
            Err(error) => Err(panic_in(&error)),
        };
        Ok((Outcome::new(digest, salvaged(&out, &stream)?.into_iter()), entry))
    };

    let (mut finished, mut panicked, mut fast) = (0, 0, 0);
    let lens = Vec::from_iter(0..LONGEST);
    for round in 0..CASES {
        let (case, slice) = (Case::new(&mut random), round % 3);
        let enough = lens.partition_point(|&len| expect(case.with_len(slice, len)).digest.is_err());
        let cases = [
            case.with_len(slice, enough),
            case.with_len(slice, enough.saturating_sub(1)),
            Case { lens: [(); 3].map(|()| random.usize(..120)), ..case },
        ];
        for case in cases {
            let expected = expect(case);
            let (found, entry) = find(case, Grid::new(1, 1))?;
            assert_eq!(found, expected, "{case:?}, {entry:?}");
            if entry != Entry::General {
                // The fast entry takes no grid with an axis to spare.
                assert_eq!(find(case, Grid::new(1, [1, 2]))?, (found, Entry::General), "{case:?}");
                fast += usize::from(entry == Entry::Fast);
            }
            *if expected.digest.is_ok() { &mut finished } else { &mut panicked } += 1;
        }
    }
    assert!(finished >= 10 && panicked >= 5, "{finished} cases finished, and {panicked} panicked");
    assert_eq!(fast > 0, has_fast_entries(&device)?, "{fast} cases took the fast entry");
    Ok(())
}
