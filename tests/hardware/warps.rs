//! Tiles and masks, and what their lanes do together.

use warpweft::Result;
use warpweft::prelude::*;
use warpweft::warp::Lanes;

use crate::{Affine, affine, collectives, compose, noise, run};

const SPARSE: u32 = 0b1001_0000_0111_1010_0000_0001_1100_0110;

fn two_warps() -> Grid {
    Grid::new(1, 64)
}

/// The caller's side of `SPARSE`.
fn side(rank: u32) -> u32 {
    if SPARSE >> (rank % 32) & 1 == 1 { SPARSE } else { !SPARSE }
}

/// The ranks of the lanes of `mask`, in the warp of `rank`.
fn members(rank: u32, mask: u32) -> impl Iterator<Item = u32> + Clone {
    (0..32).filter(move |lane| mask >> lane & 1 == 1).map(move |lane| rank / 32 * 32 + lane)
}

fn mask_of(ranks: impl Iterator<Item = u32>) -> u32 {
    ranks.map(|rank| 1 << (rank % 32)).sum()
}

fn all_three<const WIDTH: u32>(lanes: Lanes<WIDTH>, value: Affine) -> [Affine; 3] {
    let before = lanes.exclusive_scan(value, compose).unwrap_or_default();
    [lanes.reduce(value, compose), lanes.scan(value, compose), before]
}

#[test]
fn shuffles_of_any_type_stay_within_a_tile() -> Result<()> {
    fn value(rank: u32) -> [u16; 3] {
        [rank as u16, noise(rank) as u16, !rank as u16]
    }
    fn check<const WIDTH: u32>() -> Result<()> {
        let found = run(two_warps(), 64, |rank| {
            let (tile, own) = (warp::tile::<WIDTH>(), value(rank));
            let sizes =
                [tile.rank() as u16, tile.count() as u16, tile.ballot(rank % 3 == 0) as u16];
            let (up, down) = (tile.shuffle_up(own, 3), tile.shuffle_down(own, 2));
            Some([tile.shuffle(own, 21), up, down, tile.shuffle_xor(own, 13), sizes])
        })?;
        for (rank, found) in (0..).zip(found) {
            let (first, own) = (rank / WIDTH * WIDTH, rank % WIDTH);
            let up = own.checked_sub(3 % WIDTH).unwrap_or(own);
            let down = Some(own + 2 % WIDTH).filter(|&other| other < WIDTH).unwrap_or(own);
            let sources = [21 % WIDTH, up, down, own ^ (13 % WIDTH)];
            assert_eq!(found[..4], sources.map(|lane| value(first + lane)), "{rank} of {WIDTH}");
            let votes = mask_of((0..WIDTH).filter(|lane| (first + lane) % 3 == 0));
            assert_eq!(found[4], [own, WIDTH, votes].map(|word| word as u16), "{rank} of {WIDTH}");
        }
        Ok(())
    }
    check::<1>().and(check::<8>()).and(check::<32>())
}

#[test]
fn each_side_of_a_mask_votes_and_matches_apart() -> Result<()> {
    fn key(rank: u32) -> u64 {
        u64::from(noise(rank) % 2) << 40 | u64::from(rank % 3)
    }
    let found = run(two_warps(), 64, |rank| {
        let lanes = Lanes::new(side(rank));
        let flags = [
            lanes.any(rank == 1),
            lanes.all(rank != 32),
            lanes.match_all([7, rank / 32]),
            lanes.match_all([7, rank / 40]),
        ];
        let [a, b, c, d] = flags.map(u32::from);
        let last = lanes.shuffle(rank, lanes.mask().ilog2());
        let masks = [lanes.ballot(rank % 5 < 2), lanes.match_any(key(rank))];
        Some([[a, b, c, d], [masks[0], masks[1], last, lanes.rank()]])
    })?;
    for (rank, found) in (0..).zip(found) {
        let own = || members(rank, side(rank));
        let flags =
            [own().any(|other| other == 1), own().all(|other| other != 32), true, rank < 32];
        let votes = mask_of(own().filter(|other| other % 5 < 2));
        let same = mask_of(own().filter(|&other| key(other) == key(rank)));
        let place = own().position(|other| other == rank).unwrap() as u32;
        assert_eq!(found, [flags.map(u32::from), [votes, same, own().last().unwrap(), place]]);
    }
    Ok(())
}

#[test]
fn a_lane_knows_its_neighbours_and_is_among_the_active() -> Result<()> {
    let found = run(two_warps(), 64, |rank| {
        let active = if rank % 2 == 0 { Lanes::active().mask() } else { 0 };
        Some([warp::lanes_below(), warp::lanes_above(), active])
    })?;
    for (rank, [below, above, active]) in (0..).zip(found) {
        let lane = rank % 32;
        assert_eq!([below, above], [mask_of(0..lane), mask_of(lane + 1..32)]);
        assert_eq!([active >> lane & 1, active & 0xaaaa_aaaa], [1 - rank % 2, 0]);
    }
    Ok(())
}

#[test]
fn one_instruction_reduces_signed_and_unsigned_words() -> Result<()> {
    let found = run(two_warps(), 64, |rank| {
        let (lanes, word) = (Lanes::new(side(rank)), noise(rank));
        let signed = [lanes.reduce_min(word as i32), lanes.reduce_max(word as i32)];
        Some([
            [
                lanes.reduce_add(word),
                lanes.reduce_min(word),
                lanes.reduce_max(word),
                signed[0] as u32,
            ],
            [
                lanes.reduce_and(!(1 << (word % 32))),
                lanes.reduce_or(1 << (word % 32)),
                lanes.reduce_xor(word),
                signed[1] as u32,
            ],
        ])
    })?;
    for (rank, found) in (0..).zip(found) {
        let words = || members(rank, side(rank)).map(noise);
        let bits = words().fold(0, |bits, word| bits | 1 << (word % 32));
        let [sum, xor] = [u32::wrapping_add, |a, b| a ^ b].map(|op| words().reduce(op));
        let signed =
            [words().min_by_key(|&word| word as i32), words().max_by_key(|&word| word as i32)];
        let expected = [
            [sum, words().min(), words().max(), signed[0]],
            [Some(!bits), Some(bits), xor, signed[1]],
        ];
        assert_eq!(found.map(|row| row.map(Some)), expected);
    }
    Ok(())
}

#[test]
fn the_same_one_lane_is_elected_each_time() -> Result<()> {
    let found = run(two_warps(), 64, |rank| {
        Some([warp::elect(), warp::elect(), Lanes::new(side(rank)).elect()].map(u32::from))
    })?;
    assert!(found.iter().all(|[first, second, _]| first == second));
    for (rank, mask, which) in [(0, !0, 0), (32, !0, 0), (0, SPARSE, 2), (32, !SPARSE, 2)] {
        assert_eq!(members(rank, mask).map(|other| found[other as usize][which]).sum::<u32>(), 1);
    }
    Ok(())
}

#[test]
fn reductions_and_scans_keep_the_order_of_any_lanes() -> Result<()> {
    for mask in [!0, 0xfff, 1 << 31, SPARSE] {
        let own = move |rank: u32| if mask >> (rank % 32) & 1 == 1 { mask } else { !mask };
        let found =
            run(two_warps(), 64, move |rank| Some(all_three(Lanes::new(own(rank)), affine(rank))))?;
        for (rank, mask) in [(0, mask), (0, !mask), (32, mask), (32, !mask)] {
            let theirs: Vec<_> = members(rank, mask).map(|other| found[other as usize]).collect();
            assert_eq!(theirs, collectives(members(rank, mask)), "{mask:#x}");
        }
    }
    Ok(())
}

#[test]
fn lanes_that_have_ended_or_do_not_exist_are_left_out() -> Result<()> {
    fn check<const WIDTH: u32>(stay: u32) -> Result<()> {
        let stays = move |rank: &u32| stay >> (rank % 32) & 1 == 1;
        let found = run(Grid::new(1, 45), 45, move |rank| {
            stays(&rank).then(|| all_three(warp::tile::<WIDTH>(), affine(rank)))
        })?;
        for first in (0..45).step_by(WIDTH as usize) {
            let ranks = (first..(first + WIDTH).min(45)).filter(stays);
            let theirs: Vec<_> = ranks.clone().map(|other| found[other as usize]).collect();
            assert_eq!(theirs, collectives(ranks), "{stay:#x} from {first}");
        }
        Ok(())
    }
    [!0, SPARSE].into_iter().try_for_each(|stay| check::<4>(stay).and(check::<32>(stay)))
}

#[test]
fn a_warps_barrier_shows_its_writes() -> Result<()> {
    let found = run(two_warps(), 64, |rank| {
        let tile = shared!([u32; 64]);
        tile[rank as usize % 64].set(noise(rank));
        warp::sync();
        Some(tile[(rank as usize ^ 31) % 64].get())
    })?;
    assert_eq!(found, Vec::from_iter((0..64).map(|rank| noise(rank ^ 31))));
    Ok(())
}

#[test]
fn a_mask_without_the_caller_is_a_panic() {
    let error = run(two_warps(), 64, |_| Some(Lanes::new(SPARSE).count())).unwrap_err();
    assert!(error.to_string().contains("must include the caller"), "{error}");
}

#[test]
fn a_branch_on_the_target_keeps_newer_instructions_from_older_code() -> Result<()> {
    let found = run(two_warps(), 64, |rank| {
        Some(match Target::current().is_at_least(80) {
            true => Lanes::ALL.reduce_add(rank),
            false => warp::reduce(rank, u32::wrapping_add),
        })
    })?;
    assert_eq!(found, [[496; 32], [1520; 32]].concat());
    Ok(())
}
