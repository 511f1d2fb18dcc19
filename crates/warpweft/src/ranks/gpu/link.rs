//! A TCP connection that carries one message of JSON on each line. No buffer's data passes through it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, TcpStream};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpweft_image::json;

use crate::sys::net;

/// The longest message of a rank, in bytes.
const LONGEST: usize = 16 << 20;

/// No method blocks, except those that take a deadline.
pub(super) struct Link {
    socket: TcpStream,
    incoming: Vec<u8>,
    /// How much of `incoming` has been parsed.
    parsed: usize,
    outgoing: Vec<u8>,
}

impl Link {
    pub fn new(socket: TcpStream) -> io::Result<Link> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        net::keep_alive(&socket);
        Ok(Link { socket, incoming: Vec::new(), parsed: 0, outgoing: Vec::new() })
    }

    /// The address of this end.
    pub fn local_address(&self) -> io::Result<IpAddr> {
        self.socket.local_addr().map(|address| address.ip())
    }

    pub fn descriptor(&self) -> net::Socket {
        net::socket_of(&self.socket)
    }

    /// Adds a message to those that [`flush`](Self::flush) sends.
    pub fn push(&mut self, message: &impl Serialize) {
        self.outgoing
            .extend(json::to_vec(message).expect("a message has only strings and integers"));
        self.outgoing.push(b'\n');
    }

    /// Sends as much as the socket takes, and returns whether that was all. Only reading reports a broken connection.
    pub fn flush(&mut self) -> bool {
        while !self.outgoing.is_empty() {
            match self.socket.write(&self.outgoing) {
                Ok(written) => drop(self.outgoing.drain(..written)),
                Err(why) if why.kind() == ErrorKind::Interrupted => {}
                Err(why) if why.kind() == ErrorKind::WouldBlock => return false,
                Err(_) => self.outgoing.clear(),
            }
        }
        true
    }

    /// The next message, if it has arrived. The end of the connection is an error.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.next_within(LONGEST)
    }

    /// Like [`next`](Self::next), but it is an error if more than `longest` bytes have come without the message's end.
    pub fn next_within<T: DeserializeOwned>(&mut self, longest: usize) -> io::Result<Option<T>> {
        loop {
            let rest = &self.incoming[self.parsed..];
            if let Some(len) = rest.iter().position(|&byte| byte == b'\n') {
                self.parsed += len + 1;
                return json::from_slice(&rest[..len]).map(Some);
            }
            if rest.len() > longest {
                return Err(io::Error::other("a message is too long"));
            }
            self.incoming.drain(..std::mem::take(&mut self.parsed));
            let mut chunk = [0; 8 << 10];
            match self.socket.read(&mut chunk) {
                Ok(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the connection has closed",
                    ));
                }
                Ok(len) => self.incoming.extend(&chunk[..len]),
                Err(why) if why.kind() == ErrorKind::Interrupted => {}
                Err(why) if why.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(why) => return Err(why),
            }
        }
    }

    pub fn send(&mut self, message: &impl Serialize, deadline: Instant) {
        self.push(message);
        while !self.flush() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Instant) -> io::Result<T> {
        loop {
            if let Some(message) = self.next()? {
                return Ok(message);
            }
            let left =
                deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            net::wait_for_input(&[self.descriptor()], left);
        }
    }

    pub fn close(&mut self) {
        self.outgoing.clear();
        _ = self.socket.shutdown(Shutdown::Both);
    }
}
