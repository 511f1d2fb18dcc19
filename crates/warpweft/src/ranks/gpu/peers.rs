//! What one rank tells the others about its calls, and what it knows of theirs.
//!
//! NCCL does not compare the ranks' arguments, and knows nothing of a kernel's panic. So before the host takes a call's
//! result for good, it *confirms* the call: it sends a probe to every rank, which answers that no call of its own has had a
//! poisoned input. The answer does not wait for that rank's GPU. All the work that led to the result has run by then, on
//! whichever rank, so its panics are already in its reports.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::error::{Error, Result, error};
use crate::ranks::call::Signature;
use crate::ranks::fault::Fault;
use crate::ranks::ledger::Ledger;
use crate::sys::net::Socket;

/// The time between two roll calls.
const ROLL_CALL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum Message {
    /// The sender has made a call, of which these parts involve the recipient.
    Call {
        number: u64,
        parts: Vec<Signature>,
    },
    /// Asks for an answer. It also says that the sender's calls up to its `collectives`th collective have run on good
    /// inputs, which spares the ranks that wait for the same call from waiting for answers.
    Probe {
        id: u64,
        collectives: u64,
    },
    Answer {
        id: u64,
    },
    /// Asks the recipient to pass on all its calls so far, and then to echo this.
    Ping {
        id: u64,
    },
    Echo {
        id: u64,
    },
    Failed(Fault),
    /// The sender has confirmed all its calls, and makes no more. This answers every probe.
    Leave,
}

struct Peer {
    rank: usize,
    link: Link,
    is_open: bool,
    has_left: bool,
    /// The latest probe that it has answered.
    answered: u64,
    /// How many collectives it has vouched for in its own probes.
    collectives: u64,
    /// Its latest probe, if that has no answer yet, and the first of this rank's pings that follows it.
    question: Option<(u64, u64)>,
    /// Its latest ping, if that has no echo yet.
    ping: Option<u64>,
    /// The latest ping that it has echoed, or that it did not need.
    echoed: u64,
    /// When it was asked for a sign of life that has not come yet.
    called: Option<Instant>,
}

pub(super) struct Peers {
    rank: usize,
    peers: Vec<Peer>,
    pub ledger: Ledger,
    probes: u64,
    pings: u64,
    last_roll_call: Option<Instant>,
    collectives: u64,
    /// The number of this rank's latest collective call.
    last_collective: u64,
}

/// A probe that awaits its answers.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    id: u64,
    /// Set if the call to confirm is a collective, to its place among those.
    collectives: Option<u64>,
}

impl Peers {
    pub fn new(rank: usize, links: Vec<Option<Link>>) -> Peers {
        let ledger = Ledger::new(rank, links.len());
        let peer = |(rank, link): (usize, Option<Link>)| {
            Some(Peer {
                rank,
                link: link?,
                is_open: true,
                has_left: false,
                answered: 0,
                collectives: 0,
                question: None,
                ping: None,
                echoed: 0,
                called: None,
            })
        };
        let peers = links.into_iter().enumerate().filter_map(peer).collect();
        Peers {
            rank,
            peers,
            ledger,
            probes: 0,
            pings: 0,
            last_roll_call: None,
            collectives: 0,
            last_collective: 0,
        }
    }

    fn open(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.peers.iter_mut().filter(|peer| peer.is_open)
    }

    pub fn sockets(&mut self) -> Vec<Socket> {
        self.open().map(|peer| peer.link.descriptor()).collect()
    }

    /// Sends the messages that are waiting, and returns whether the sockets took them all.
    pub fn flush(&mut self) -> bool {
        self.open().filter_map(|peer| (!peer.link.flush()).then_some(())).count() == 0
    }

    fn broadcast(&mut self, message: &Message) {
        self.open().for_each(|peer| peer.link.push(message));
        self.flush();
    }

    /// Enters one of this rank's calls, and prepares to tell the ranks that it involves.
    pub fn announce(&mut self, number: u64, parts: &[Signature]) -> Result<()> {
        if parts.iter().any(|part| part.operation.peer().is_none()) {
            (self.collectives, self.last_collective) = (self.collectives + 1, number);
        }
        for peer in self.open() {
            let parts =
                Vec::from_iter(parts.iter().filter(|part| part.involves(peer.rank)).cloned());
            if !parts.is_empty() {
                peer.link.push(&Message::Call { number, parts });
            }
        }
        self.ledger.add(self.rank, number, parts)
    }

    /// Handles the messages that have come. The error is the communicator's failure.
    pub fn receive(&mut self) -> Result<()> {
        let mut deaths = Ok(());
        for peer in &mut self.peers {
            while peer.is_open {
                match peer.link.next() {
                    Ok(None) => break,
                    Ok(Some(Message::Call { number, parts })) => {
                        self.ledger.add(peer.rank, number, &parts)?
                    }
                    Ok(Some(Message::Probe { id, collectives })) => {
                        peer.collectives = peer.collectives.max(collectives);
                        peer.question = Some((id, self.pings + 1));
                    }
                    Ok(Some(Message::Answer { id })) => peer.answered = id,
                    Ok(Some(Message::Ping { id })) => peer.ping = peer.ping.max(Some(id)),
                    Ok(Some(Message::Echo { id })) => {
                        (peer.echoed, peer.called) = (peer.echoed.max(id), None)
                    }
                    Ok(Some(Message::Failed(fault))) => return Err(fault.into_error()),
                    Ok(Some(Message::Leave)) => {
                        (peer.is_open, peer.has_left) = (false, true);
                        peer.link.close();
                        self.ledger.leave(peer.rank)?;
                    }
                    Err(why) => {
                        peer.is_open = false;
                        deaths = deaths.and(Err(error!(
                            RankFailed,
                            "rank {} has died, or cannot be reached: {why}", peer.rank
                        )));
                    }
                }
            }
        }
        deaths
    }

    /// Echoes the pings that have come, and sends those that probes need. All calls so far have been announced.
    ///
    /// A receive that is not matched yet may have taken the wrong data, and passed that on. If it has, its sender has made a
    /// call that does not match. So a probe is answered only after such senders have passed on their calls.
    pub fn exchange_pings(&mut self) {
        let is_due =
            self.peers.iter().any(|peer| peer.question.is_some_and(|(_, ping)| ping > self.pings));
        self.pings += u64::from(is_due);
        for peer in self.peers.iter_mut().filter(|peer| peer.is_open) {
            if let Some(id) = peer.ping.take() {
                peer.link.push(&Message::Echo { id });
            }
            match (is_due, self.ledger.awaits_send(peer.rank, u64::MAX)) {
                (true, true) => peer.link.push(&Message::Ping { id: self.pings }),
                (_, false) => peer.echoed = self.pings,
                (false, true) => {}
            }
        }
    }

    /// Now and then asks each rank for a sign of life, so that a timeout can name one that has stopped.
    pub fn call_roll(&mut self) {
        if self.last_roll_call.is_none_or(|time| time.elapsed() > ROLL_CALL) {
            self.last_roll_call = Some(Instant::now());
            for peer in self.open().filter(|peer| peer.called.is_none()) {
                peer.called = Some(Instant::now());
                peer.link.push(&Message::Ping { id: 0 });
            }
        }
    }

    /// A rank that has not answered the roll call.
    pub fn unresponsive(&self) -> Option<usize> {
        let is_late = |peer: &&Peer| {
            peer.is_open && peer.called.is_some_and(|time| time.elapsed() > ROLL_CALL / 2)
        };
        self.peers.iter().find(is_late).map(|peer| peer.rank)
    }

    /// The latest ping that every rank has echoed.
    fn echoed(&self) -> u64 {
        self.peers.iter().filter(|peer| !peer.has_left).map(|peer| peer.echoed).min().unwrap_or(0)
    }

    /// Whether a probe is ready for its answer.
    pub fn has_questions(&self) -> bool {
        let echoed = self.echoed();
        self.peers
            .iter()
            .any(|peer| peer.is_open && peer.question.is_some_and(|(_, ping)| ping <= echoed))
    }

    /// Answers those probes. The caller has found, since they came, that no call has had a poisoned input.
    pub fn answer(&mut self) {
        let echoed = self.echoed();
        for peer in self.open() {
            if let Some((id, _)) = peer.question.take_if(|(_, ping)| *ping <= echoed) {
                peer.link.push(&Message::Answer { id });
            }
        }
    }

    /// Starts to confirm the calls up to `number`, which have run on good inputs.
    pub fn probe(&mut self, number: u64) -> Probe {
        self.probes += 1;
        let probe = Probe {
            id: self.probes,
            collectives: (number == self.last_collective).then_some(self.collectives),
        };
        let vouched = probe
            .collectives
            .filter(|_| !self.peers.iter().any(|peer| self.ledger.awaits_send(peer.rank, number)));
        self.broadcast(&Message::Probe { id: probe.id, collectives: vouched.unwrap_or(0) });
        probe
    }

    /// A rank for which `probe` still has to wait.
    pub fn silent(&self, probe: Probe) -> Option<usize> {
        let has_vouched =
            |peer: &Peer| probe.collectives.is_some_and(|needed| peer.collectives >= needed);
        let silent = self
            .peers
            .iter()
            .find(|peer| !(peer.has_left || peer.answered >= probe.id || has_vouched(peer)));
        silent.map(|peer| peer.rank)
    }

    /// Tells the others of the communicator's failure. Every rank repeats it, so that none seems to have died.
    pub fn fail(&mut self, error: &Error) {
        self.broadcast(&Message::Failed(Fault::of(self.rank, error)));
    }

    pub fn leave(&mut self) {
        self.broadcast(&Message::Leave);
    }

    /// Closes each link whose rank has taken note of this rank's end, and drops all other messages. Closing earlier could
    /// lose the last message. Returns whether none is left.
    pub fn wind_down(&mut self) -> bool {
        self.flush();
        for peer in self.open() {
            let mut messages = std::iter::from_fn(|| peer.link.next().transpose());
            if messages
                .any(|message| matches!(message, Err(_) | Ok(Message::Failed(_) | Message::Leave)))
            {
                peer.is_open = false;
                peer.link.close();
            }
        }
        self.open().next().is_none()
    }
}
