//! A listening socket that any program may reach, so that no connection can hold it up or cost it much.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::link::Link;
use crate::sys::net;

/// The longest first message, in bytes.
const LONGEST_FIRST: usize = 4 << 10;
/// The most connections that have not sent their first message.
const MOST_SILENT: usize = 256;
/// How long one of so many may stay silent before it has to make room.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Door {
    listener: TcpListener,
    /// The connections that have not sent their first message, oldest first, each with the time at which it opened.
    silent: VecDeque<(Link, IpAddr, Instant)>,
}

impl Door {
    pub fn new(listener: TcpListener) -> io::Result<Door> {
        listener.set_nonblocking(true).map(|()| Door { listener, silent: VecDeque::new() })
    }

    /// Returns a connection with its first message, or `None` after waiting for at most `patience`. One that sends
    /// anything else is dropped. Each new connection is passed to `greet`.
    pub fn admit<T: DeserializeOwned>(
        &mut self,
        patience: Duration,
        greet: impl FnOnce(&mut Link),
    ) -> io::Result<Option<(Link, IpAddr, T)>> {
        if self.silent.len() == MOST_SILENT {
            self.silent.pop_front_if(|(.., since)| since.elapsed() > PATIENCE);
        }
        let has_room = self.silent.len() < MOST_SILENT;
        let sockets = self.silent.iter().map(|(link, ..)| link.descriptor());
        let sockets = sockets.chain(has_room.then(|| net::socket_of(&self.listener)));
        net::wait_for_input(&Vec::from_iter(sockets), patience);
        if has_room {
            self.accept(greet)?;
        }
        for index in 0..self.silent.len() {
            if let Some(first) = self.silent[index].0.next_within(LONGEST_FIRST).transpose() {
                let entry = self.silent.remove(index).zip(first.ok());
                return Ok(entry.map(|((link, host, _), first)| (link, host, first)));
            }
        }
        Ok(None)
    }

    fn accept(&mut self, greet: impl FnOnce(&mut Link)) -> io::Result<()> {
        match self.listener.accept() {
            Ok((socket, from)) => {
                if let Ok(mut link) = Link::new(socket) {
                    greet(&mut link);
                    self.silent.push_back((link, from.ip(), Instant::now()));
                }
                Ok(())
            }
            Err(why) => match why.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted | ErrorKind::ConnectionAborted => {
                    Ok(())
                }
                _ => Err(why),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{Ipv4Addr, TcpStream};

    use super::*;

    fn door() -> (Door, impl Fn() -> TcpStream) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        (Door::new(listener).unwrap(), move || TcpStream::connect(address).unwrap())
    }

    fn admit(door: &mut Door) -> Option<u32> {
        door.admit(Duration::from_millis(100), |_| {}).unwrap().map(|(.., first)| first)
    }

    #[test]
    fn a_long_first_message_is_dropped() {
        let (mut door, connect) = door();
        let mut stranger = connect();
        assert_eq!((admit(&mut door), door.silent.len()), (None, 1));
        stranger.write_all(&[b' '; LONGEST_FIRST + 1]).unwrap();
        assert!((0..100).any(|_| admit(&mut door).is_none() && door.silent.is_empty()));
    }

    #[test]
    fn silent_connections_are_limited_and_make_room() {
        let (mut door, connect) = door();
        let _strangers =
            Vec::from_iter((0..MOST_SILENT + 2).map(|_| (connect(), admit(&mut door))));
        assert!(door.silent.len() <= MOST_SILENT);
        let mut rank = connect();
        rank.write_all(b"7\n").unwrap();
        assert_eq!((0..600).find_map(|_| admit(&mut door)), Some(7));
    }
}
