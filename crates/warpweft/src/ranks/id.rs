//! The id by which the ranks of a communicator find each other.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::gpu::rendezvous;
use super::launcher::variable;
use super::threads;
use crate::error::{Error, Result, error};
use crate::runtime::Device;

/// Names one communicator that has yet to start. One rank makes it, and passes it to the others by any means, as a value, as
/// text or as bytes. Then each calls [`Communicator::join`](super::Communicator::join).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommunicatorId {
    pub(super) token: Token,
    /// Where the ranks of GPUs meet.
    pub(super) address: Option<SocketAddr>,
}

/// Tells one communicator from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Token {
    /// The part that a server tells to whoever connects.
    pub name: u64,
    /// The part that a rank must know in order to join.
    pub secret: u64,
}

impl Token {
    pub fn random() -> Token {
        let [name, secret] =
            [0, 1].map(|part| RandomState::new().hash_one((part, std::process::id())));
        Token { name, secret }
    }

    /// The token that every rank derives from the text that names its job.
    pub fn of_job(job: &str) -> Token {
        Token { name: hash(job.bytes()), secret: hash(job.bytes().rev()) }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.name, self.secret)
    }
}

/// FNV-1a, which gives the same value in every build.
fn hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl CommunicatorId {
    /// The length of an id in bytes.
    pub const BYTES: usize = 128;

    /// Makes an id. Where [`Device::best`] is a GPU, this process listens for the ranks until they have all joined, on the
    /// network interface that `NCCL_SOCKET_IFNAME` chooses. Whoever has the id can join.
    pub fn new() -> Result<CommunicatorId> {
        let mut id = CommunicatorId { token: Token::random(), address: None };
        let is_on_cpu = matches!(variable("WARPWEFT_DEVICE").as_deref(), Some("cpu" | "replay"));
        if !is_on_cpu && !Device::gpus()?.is_empty() {
            id.address = Some(rendezvous::serve_on_network(id.token)?);
        }
        threads::register(id.token);
        Ok(id)
    }

    /// The id as bytes, for example to broadcast with MPI.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let (mut bytes, text) = ([0; Self::BYTES], self.to_string());
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has written.
    pub fn from_bytes(bytes: &[u8]) -> Result<CommunicatorId> {
        String::from_utf8_lossy(bytes).trim_end_matches('\0').parse()
    }
}

impl fmt::Display for CommunicatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.token)?;
        self.address.map_or(Ok(()), |address| write!(f, "@{address}"))
    }
}

impl FromStr for CommunicatorId {
    type Err = Error;

    fn from_str(text: &str) -> Result<CommunicatorId> {
        let read = |text: &str| {
            let (name, rest) = text.split_at_checked(16)?;
            let (secret, address) = rest.split_at_checked(16)?;
            let [name, secret] = [name, secret].map(|part| u64::from_str_radix(part, 16).ok());
            let address = if address.is_empty() {
                None
            } else {
                Some(address.strip_prefix('@')?.parse().ok()?)
            };
            Some(CommunicatorId { token: Token { name: name?, secret: secret? }, address })
        };
        read(text.trim()).ok_or_else(|| error!(InvalidInput, "{text:?} is not a communicator's id"))
    }
}
