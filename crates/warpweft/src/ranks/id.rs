//! The id by which the ranks of a communicator find each other.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::str::FromStr;

use super::gpu::rendezvous;
use super::threads;
use crate::error::{Error, Result, error};
use crate::runtime::Device;

/// Names one communicator that has yet to start. One rank makes it, and passes it to the others by any means, as a value, as
/// text or as bytes. Then each calls [`Communicator::join`](super::Communicator::join).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommunicatorId {
    pub(super) token: u64,
    /// Where the ranks of GPUs meet.
    pub(super) address: Option<SocketAddr>,
}

pub(super) fn random_token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl CommunicatorId {
    /// The length of an id in bytes.
    pub const BYTES: usize = 128;

    /// Makes an id. Where there is a GPU, this process listens for the ranks until they have all joined, on the network
    /// interface that `NCCL_SOCKET_IFNAME` chooses.
    pub fn new() -> Result<CommunicatorId> {
        let mut id = CommunicatorId::for_threads();
        if !Device::gpus()?.is_empty() {
            id.address = Some(rendezvous::serve_on_network(id.token)?);
        }
        Ok(id)
    }

    pub(super) fn for_threads() -> CommunicatorId {
        let token = random_token();
        threads::register(token);
        CommunicatorId { token, address: None }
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
        write!(f, "{:016x}", self.token)?;
        self.address.map_or(Ok(()), |address| write!(f, "@{address}"))
    }
}

impl FromStr for CommunicatorId {
    type Err = Error;

    fn from_str(text: &str) -> Result<CommunicatorId> {
        let read = |text: &str| {
            let (token, address) = text.split_at_checked(16)?;
            let address = if address.is_empty() {
                None
            } else {
                Some(address.strip_prefix('@')?.parse().ok()?)
            };
            Some(CommunicatorId { token: u64::from_str_radix(token, 16).ok()?, address })
        };
        read(text.trim()).ok_or_else(|| error!(InvalidInput, "{text:?} is not a communicator's id"))
    }
}
