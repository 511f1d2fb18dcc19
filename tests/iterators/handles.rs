use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

#[kernel]
fn tabulate(f: impl Fn(usize) -> u32, out: Out<u32>) {
    for (i, slot) in out {
        *slot = f(i);
    }
}

fn table(device: &Device, f: impl Fn(usize) -> u32 + Copy + Send + Sync) -> Result<Vec<u32>> {
    let mut out = device.zeroed(4)?;
    tabulate(f, &mut out).launch(device, Grid::auto())?;
    out.to_vec()
}

#[kernel]
fn slowly_fill(value: u32, rounds: u32, out: Out<u32>) {
    for (_, slot) in out {
        assert!(value != 13, "unlucky");
        *slot = (0..rounds).fold(value, |value, _| std::hint::black_box(value));
    }
}

/// Plain data that is not `Copy`.
struct Settings {
    weights: [u32; 2000],
    offset: Option<u16>,
    name: String,
}

#[test]
fn a_closure_reads_plain_values_through_any_depth_of_borrows() -> Result<()> {
    let device = Device::best()?;
    let settings = Settings {
        weights: std::array::from_fn(|i| i as u32),
        offset: Some(5),
        name: "abc".into(),
    };
    let (scale, whole) = (3u8, &settings);
    let weigh = |i: usize| whole.weights[i * 600..].iter().take(2).sum::<u32>() * u32::from(scale);
    let f = |i| {
        let Settings { offset, name, .. } = whole;
        weigh(i) + u32::from(offset.unwrap_or(0)) + name.len() as u32
    };
    assert_eq!(table(&device, f)?, Vec::from_iter((0..4).map(f)));
    Ok(())
}

#[test]
fn a_borrowed_value_is_copied_at_the_launch() -> Result<()> {
    let device = Device::best()?;
    let (mut outs, mut value) = ([device.zeroed(1)?, device.zeroed(1)?], [1, 2]);
    for out in &mut outs {
        slowly_fill(0, 100_000, out).launch(&device, Grid::auto())?;
        tabulate(|i| value[i], out).launch(&device, Grid::auto())?;
        value = std::hint::black_box([7, 8]);
    }
    assert_eq!([outs[0].to_vec()?, outs[1].to_vec()?], [[1], [7]]);
    Ok(())
}

#[derive(Clone, Copy, KernelArg)]
struct Pair<'a, T: DeviceData> {
    sides: [DeviceSlice<'a, T>; 2],
}

#[derive(Clone, Copy, KernelArg)]
enum Bias<'a> {
    None,
    Constant(u64, u64),
    Each(DeviceSlice<'a, u32>),
}

#[derive(KernelArg)]
struct Scene<'a, 'b> {
    scale: u32,
    pair: Pair<'a, u32>,
    bias: Bias<'a>,
    mask: Option<DeviceSlice<'a, bool>>,
    visits: DeviceSlice<'b, AtomicU32>,
}

impl Scene<'_, '_> {
    fn at(&self, i: usize) -> u32 {
        self.visits[0].fetch_add(1, Relaxed);
        let bias = match self.bias {
            Bias::None => 0,
            Bias::Constant(a, b) => (a + b) as u32,
            Bias::Each(each) => each[i],
        };
        if self.mask.is_some_and(|mask| !mask[i]) {
            0
        } else {
            self.pair.sides[i % 2][i] * self.scale + bias
        }
    }
}

#[kernel]
fn render(scene: Scene<'_, '_>, out: Out<u32>) {
    for (i, slot) in out {
        *slot = scene.at(i);
    }
}

#[kernel]
fn add_sides<T: Copy + DeviceData + std::ops::Add<Output = T>>(
    pair: Pair<'_, T>,
    more: DeviceSlice<T>,
    out: Out<T>,
) {
    for (i, slot) in out {
        *slot = pair.sides[0][i] + pair.sides[1][i] + more[i];
    }
}

#[test]
fn structs_hold_handles_in_fields_arrays_and_enums() -> Result<()> {
    let device = Device::best()?;
    let (a, b) = (device.upload(&[1, 2, 3, 4])?, device.upload(&[0, 10, 20, 30, 40])?);
    let (mask, mut visits, mut out) =
        (device.upload(&[true, true, false, true])?, device.zeroed::<u32>(1)?, device.zeroed(4)?);
    let pair = Pair { sides: [a.device_slice(), b.device_slice().slice(1..)] };
    for (bias, mask, expected) in [
        (Bias::None, None, [2, 40, 6, 80]),
        (Bias::Constant(1, 8), Some(mask.device_slice()), [11, 49, 0, 89]),
        (Bias::Each(a.device_slice()), None, [3, 42, 9, 84]),
    ] {
        let scene = Scene { scale: 2, pair, bias, mask, visits: visits.device_atomics() };
        render(&scene, &mut out).launch(&device, Grid::auto())?;
        assert_eq!(out.to_vec()?, expected);
        assert_eq!(table(&device, |i| scene.at(i))?, expected);
    }
    assert_eq!(visits.to_vec()?, [24]);
    add_sides(pair, &a, &mut out).launch(&device, Grid::auto())?;
    assert_eq!(out.to_vec()?, [12, 24, 36, 48]);
    Ok(())
}

#[test]
fn a_launch_follows_the_work_on_the_buffers_that_it_captures() -> Result<()> {
    let device = Device::best()?;
    let (other, mut source) = (device.stream()?, device.zeroed(4)?);
    for value in 1..4 {
        slowly_fill(value, 300_000, &mut source).launch(&other, Grid::auto())?;
        let (plain, maybe) = (source.device_slice(), Some(source.device_slice()));
        let found = match value {
            1 => table(&device, |i| plain[i]),
            2 => table(&device, move |i| plain[i]),
            _ => table(&device, |i| maybe.map_or(0, |all| all[i])),
        };
        assert_eq!(found?, [value; 4]);
    }
    Ok(())
}

#[test]
fn panics_pass_through_the_buffers_that_a_closure_captures() -> Result<()> {
    let device = Device::best()?;
    let (mut poisoned, mut scattered) = (device.zeroed(4)?, device.zeroed::<u32>(4)?);
    slowly_fill(13, 0, &mut poisoned).launch(&device, Grid::auto())?;
    assert_eq!(poisoned.to_vec().unwrap_err().kind(), ErrorKind::Panic);
    let input = poisoned.device_slice();
    assert!(table(&device, |i| input[i]).unwrap_err().to_string().contains("unlucky"));

    let cells = scattered.device_cells();
    assert!(device.par_range(0..4).for_each(|i| cells[3 - i].set(input[i])).is_err());
    assert!(scattered.to_vec().unwrap_err().to_string().contains("unlucky"));

    scattered.fill(0)?;
    let cells = scattered.device_cells();
    device.par_range(0..4).for_each(|i| cells[3 - i].set(i as u32))?;
    assert_eq!(scattered.to_vec()?, [3, 2, 1, 0]);
    let cells = scattered.device_cells();
    assert!(device.par_range(0..5).for_each(|i| cells[i].set(0)).is_err());
    assert!(scattered.to_vec().unwrap_err().to_string().contains("index out of bounds"));
    Ok(())
}

#[device]
static SHARED: GlobalArray<u32> = GlobalArray::new();

#[test]
fn two_buffers_of_a_global_array_cannot_alias_what_a_chain_writes() -> Result<()> {
    let device = Device::best()?;
    SHARED.upload(&device, &[1, 2, 3, 4])?;
    let (mut a, mut b) = (SHARED.on(&device)?, SHARED.on(&device)?);
    fn add(
        mut to: Buffer<u32, impl warpweft::storage::Mutable>,
        table: DeviceSlice<'_, u32>,
    ) -> Result<()> {
        to.par_iter_mut().for_each(|x| *x += table[0])
    }
    add(a.slice_mut(..2)?, b.device_slice().slice(2..))?;
    assert_eq!(b.to_vec()?, [4, 5, 3, 4]);
    let zipped = a.par_iter_mut().zip(&mut b).for_each(|(a, b)| std::mem::swap(a, b));
    for result in [zipped, add(a, b.device_slice())] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains("is passed twice"), "{error}");
    }
    Ok(())
}

/// Its lifetime is not written out.
type Numbers<'a> = DeviceSlice<'a, u32>;

#[kernel]
fn first_or_zero(numbers: Numbers, out: Out<u32>) {
    for (_, out) in out {
        *out = numbers.first().copied().unwrap_or(0);
    }
}

#[test]
fn a_parameter_may_leave_out_its_lifetime() -> Result<()> {
    let device = Device::best()?;
    let (numbers, mut out) = (device.upload(&[7])?, device.zeroed(1)?);
    first_or_zero(numbers.device_slice(), &mut out).launch(&device, Grid::auto())?;
    assert_eq!(out.to_vec()?, [7]);
    Ok(())
}

#[device]
static COUNTS: GlobalArray<u32> = GlobalArray::new();

#[kernel]
fn count_twice(counts: &[std::sync::atomic::AtomicU32], again: impl Fn()) {
    counts[0].fetch_add(1, Relaxed);
    again();
}

#[test]
fn a_slice_and_a_closure_may_have_copies_of_one_handle() -> Result<()> {
    let device = Device::best()?;
    COUNTS.allocate(&device, 1)?;
    let mut counts = COUNTS.on(&device)?;
    let handle = counts.device_atomics();
    count_twice(handle, move || _ = handle[0].fetch_add(1, Relaxed))
        .launch(&device, Grid::new(1, 32))?;
    assert_eq!(counts.to_vec()?, [64]);
    Ok(())
}
