//! Compares the decoder with a full one. This is a separate file because the fuzz targets include
//! `code.rs`.

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use super::code as x86;

#[test]
fn lengths_and_addresses_are_those_of_a_full_decoder() {
    const START: usize = 0x4000_0000_0000;
    let starts: [&[u8]; 10] = [
        &[],
        &[0x66],
        &[0x48],
        &[0x66, 0x4C],
        &[0x0F],
        &[0x66, 0x0F],
        &[0xF2, 0x0F],
        &[0x66, 0x0F, 0x3A],
        &[0xC4],
        &[0x62],
    ];
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for first in starts.iter().cycle().take(300_000) {
        let mut code = [0; 16];
        random.fill(&mut code);
        code[..first.len()].copy_from_slice(first);
        let full = Decoder::with_ip(64, &code, START as u64, DecoderOptions::NONE).decode();
        // No compiler emits `xbegin`, or an EIP-relative address.
        if full.is_invalid()
            || full.mnemonic() == Mnemonic::Xbegin
            || full.memory_base() == iced_x86::Register::EIP
        {
            continue;
        }
        let is_far = full.is_call_near() || full.is_jmp_near() || full.is_jcc_near();
        let wanted = (full.is_ip_rel_memory_operand().then(|| full.ip_rel_memory_address()))
            .or(is_far.then(|| full.near_branch_target()));
        let (code, wanted) =
            (&code[..full.len()], Vec::from_iter(wanted.map(|address| address as usize)));
        assert_eq!(x86::decode(code).map(|(length, _)| length), Some(code.len()), "{code:02X?}");
        assert_eq!(x86::mentions(code, START), wanted, "{code:02X?}");
        if let [0x48 | 0x4C, 0x8D, ..] = code {
            assert_eq!(x86::addresses_taken(code, START), wanted, "{code:02X?}");
        }
        compared += 1;
    }
    assert!(compared > 100_000, "{compared}");
}
