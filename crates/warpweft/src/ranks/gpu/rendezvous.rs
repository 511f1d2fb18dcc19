//! Brings the ranks of GPUs together.
//!
//! One process runs a server. Each rank tells it the port on which it listens, and rank 0 adds NCCL's id. Once all have come,
//! the server gives each the whole list and ends, and every rank connects to those before it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::door::Door;
use super::link::Link;
use crate::error::{Error, Result, error};
use crate::ranks::fault::{Fault, timed_out};
use crate::ranks::id::Token;
use crate::sys::net;

/// The ports for the servers of launched jobs. They are below those that Linux hands out, and below `torchrun`'s own.
const PORTS: Range<u16> = 20_000..29_000;
/// How many of them a job tries, since some may be taken.
const CANDIDATES: u16 = 4;
/// How long a connection may take to open, and a server to greet it.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

/// The server speaks first, so that a rank sends nothing to another program that has one of the ports.
#[derive(Serialize, Deserialize)]
struct Greeting {
    /// The token's name.
    name: u64,
    /// Whether the server listens only on the loopback interface, so that the ranks can too.
    is_local: bool,
}

#[derive(Serialize, Deserialize)]
struct Arrival {
    token: Token,
    rank: usize,
    size: usize,
    port: u16,
    milliseconds_left: u64,
    payload: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Reply {
    /// The address of each rank, and the payload of rank 0.
    Complete {
        addresses: Vec<String>,
        payload: Vec<u8>,
    },
    Absent(Vec<usize>),
    Failed(Fault),
}

/// What a rank sends first to another.
#[derive(Serialize, Deserialize)]
struct Introduction {
    token: Token,
    rank: usize,
}

/// The address on which to listen for connections like those to `like`.
fn listening_address(like: IpAddr, is_local: bool) -> IpAddr {
    match like {
        _ if is_local => like,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

/// The address on which a rank listens, given both ends of its connection to the server.
///
/// The others are told its own end. But if that is the loopback interface, each uses the address by which it knows the server.
fn rank_address(own: IpAddr, server: IpAddr, is_local: bool) -> IpAddr {
    if own.is_loopback() { listening_address(server, is_local) } else { own }
}

fn cannot_listen(why: io::Error) -> Error {
    error!(System, "cannot listen for the other ranks: {why}")
}

/// Starts a server for ranks on this machine, and returns its address.
pub(in crate::ranks) fn serve_locally(token: Token) -> Result<SocketAddr> {
    serve(&[(Ipv4Addr::LOCALHOST, 0).into()], token)
}

/// Starts a server for ranks on any machine, and returns its address.
pub(in crate::ranks) fn serve_on_network(token: Token) -> Result<SocketAddr> {
    let choice = std::env::var("NCCL_SOCKET_IFNAME").unwrap_or_default();
    let address = choose_interface(net::interfaces().map_err(cannot_listen)?, &choice);
    let address = address.ok_or_else(|| {
        error!(
            InvalidInput,
            "NCCL_SOCKET_IFNAME is {choice:?}, and no such network interface is up"
        )
    })?;
    serve(&[(address, 0).into()], token)
}

/// Picks an interface as NCCL does. `choice` lists prefixes of names, or whole names after `=`, and `^` negates it.
fn choose_interface(interfaces: Vec<(String, IpAddr)>, choice: &str) -> Option<IpAddr> {
    let (is_negated, list) = choice.strip_prefix('^').map_or((false, choice), |list| (true, list));
    let is_listed = |name: &str| match list.strip_prefix('=') {
        Some(names) => names.split(',').any(|listed| listed == name),
        None => list.split(',').any(|prefix| name.starts_with(prefix)),
    };
    let allowed = interfaces.into_iter().filter(|(name, _)| is_listed(name) != is_negated);
    let is_virtual = |name: &str| ["docker", "virbr"].iter().any(|prefix| name.starts_with(prefix));
    let best = allowed.min_by_key(|(name, address)| {
        (address.is_loopback(), is_virtual(name), address.is_ipv6(), !name.starts_with("ib"))
    });
    best.map(|(_, address)| address)
}

/// Starts a server at the first of `addresses` that is free.
fn serve(addresses: &[SocketAddr], token: Token) -> Result<SocketAddr> {
    let listener = TcpListener::bind(addresses).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let greeting = Greeting { name: token.name, is_local: address.ip().is_loopback() };
    let mut door = Door::new(listener).map_err(cannot_listen)?;
    let server = move || {
        let mut guests = Vec::new();
        let reply = gather(&mut door, &greeting, token, &mut guests);
        drop(door);
        guests.iter_mut().for_each(|(link, ..)| link.send(&reply, Instant::now() + PATIENCE));
    };
    let thread = std::thread::Builder::new().name("warpweft-rendezvous".into());
    thread.spawn(server).map_err(|why| error!(System, "cannot start a thread: {why}"))?;
    Ok(address)
}

/// Admits ranks until all have come, or one of them has waited long enough.
fn gather(
    door: &mut Door,
    greeting: &Greeting,
    token: Token,
    guests: &mut Vec<(Link, IpAddr, Arrival)>,
) -> Reply {
    let mut deadline = None::<Instant>;
    loop {
        let size = guests.first().map(|(.., first)| first.size);
        if size == Some(guests.len()) {
            guests.sort_by_key(|(.., arrival)| arrival.rank);
            let addresses = guests
                .iter()
                .map(|(_, host, arrival)| SocketAddr::new(*host, arrival.port).to_string());
            return Reply::Complete {
                addresses: addresses.collect(),
                payload: guests[0].2.payload.clone(),
            };
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            let is_absent = |rank: &usize| guests.iter().all(|(.., arrival)| arrival.rank != *rank);
            return Reply::Absent((0..size.unwrap_or(0)).filter(is_absent).take(16).collect());
        }
        let greet = |link: &mut Link| link.send(greeting, Instant::now());
        let (link, host, new) =
            match door.admit::<Arrival>(if guests.is_empty() { PATIENCE } else { PAUSE }, greet) {
                Ok(Some(guest)) if guest.2.token == token && guest.2.rank < guest.2.size => guest,
                Ok(_) => continue,
                Err(why) => {
                    return Reply::Failed(Fault::RankFailed(cannot_listen(why).to_string()));
                }
            };
        let own = Instant::now().checked_add(Duration::from_millis(new.milliseconds_left));
        deadline = deadline.into_iter().chain(own).min();
        let conflict = guests.iter().find_map(|(.., old)| match old {
            _ if old.size != new.size => Some(format!(
                "rank {} expects {} ranks, and rank {} expects {}",
                old.rank, old.size, new.rank, new.size
            )),
            _ => (old.rank == new.rank)
                .then(|| format!("two processes have joined as rank {}", new.rank)),
        });
        guests.push((link, host, new));
        if let Some(conflict) = conflict {
            return Reply::Failed(Fault::Mismatch(conflict));
        }
    }
}

/// Where the ranks of one communicator meet.
pub(in crate::ranks) struct Venue {
    /// The server is at one of these.
    addresses: Vec<SocketAddr>,
    token: Token,
}

impl Venue {
    pub fn at(address: SocketAddr, token: Token) -> Venue {
        Venue { addresses: vec![address], token }
    }

    /// The venue of a launched job, on `host` or else on this machine. The rank that `serves` starts the server.
    pub fn of_job(host: Option<&str>, job: &str, serves: bool) -> Result<Venue> {
        let name = host.unwrap_or("127.0.0.1");
        let found = (name, 0)
            .to_socket_addrs()
            .and_then(|all| all.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::NotFound.into()));
        let host = found
            .map_err(|why| error!(InvalidInput, "cannot find {name:?}, the host of rank 0: {why}"))?
            .ip();
        let token = Token::of_job(job);
        let first =
            PORTS.start + (token.name % u64::from(PORTS.end - PORTS.start - CANDIDATES)) as u16;
        let at = |host| {
            Vec::from_iter((first..first + CANDIDATES).map(|port| SocketAddr::new(host, port)))
        };
        if serves {
            // A machine's own name often leads to the loopback interface, though other machines know it too.
            let is_local =
                host.is_loopback() && (name == "localhost" || name.parse::<IpAddr>().is_ok());
            serve(&at(listening_address(host, is_local)), token)?;
        }
        Ok(Venue { addresses: at(host), token })
    }

    /// Meets the other ranks. Returns a link to each but this one, and the `payload` of rank 0.
    pub(super) fn meet(
        &self,
        rank: usize,
        size: usize,
        payload: Vec<u8>,
        timeout: Duration,
    ) -> Result<(Vec<Option<Link>>, Vec<u8>)> {
        let (token, deadline) = (self.token, Instant::now() + timeout);
        let (mut server, address, greeting) = self.find_server(deadline).map_err(|why| {
            timed_out(
                rank,
                timeout,
                format_args!(
                    "rank 0, or the maker of the id, to listen at {} ({why})",
                    self.addresses[0]
                ),
            )
        })?;
        let own = server.local_address().map_err(cannot_listen)?;
        let listener = TcpListener::bind((rank_address(own, address.ip(), greeting.is_local), 0))
            .map_err(cannot_listen)?;
        let port = listener.local_addr().map_err(cannot_listen)?.port();
        let milliseconds_left =
            deadline.saturating_duration_since(Instant::now()).as_millis() as u64;
        server.send(&Arrival { token, rank, size, port, milliseconds_left, payload }, deadline);
        let lost = |what: &str, why| {
            error!(
                RankFailed,
                "rank {rank} cannot reach {what} while the communicator starts: {why}"
            )
        };
        let (addresses, payload) = match server
            .receive(deadline + PATIENCE)
            .map_err(|why| lost("the process at which the ranks meet", why))?
        {
            Reply::Complete { addresses, payload } => (addresses, payload),
            Reply::Absent(ranks) => {
                return Err(timed_out(rank, timeout, format_args!("the ranks {ranks:?} to join")));
            }
            Reply::Failed(fault) => return Err(fault.into_error()),
        };

        let (mut links, deadline) =
            (Vec::from_iter((0..size).map(|_| None)), Instant::now() + timeout);
        for (peer, text) in addresses.iter().enumerate().take(rank) {
            let connect = || {
                let mut at: SocketAddr = text.parse().map_err(io::Error::other)?;
                // A rank that has reached the server through the loopback interface is on the server's machine.
                if at.ip().is_loopback() {
                    at.set_ip(address.ip());
                }
                Link::new(TcpStream::connect_timeout(&at, timeout)?)
            };
            let link: &mut Link = links[peer]
                .insert(connect().map_err(|why| lost(&format!("rank {peer} at {text}"), why))?);
            link.send(&Introduction { token, rank }, deadline);
        }
        let mut door = Door::new(listener).map_err(cannot_listen)?;
        while let Some(absent) = (rank + 1..size).find(|&peer| links[peer].is_none()) {
            if Instant::now() > deadline {
                return Err(timed_out(rank, timeout, format_args!("rank {absent} to connect")));
            }
            if let Some((link, _, new)) =
                door.admit::<Introduction>(PAUSE, |_| {}).map_err(cannot_listen)?
                && new.token == token
                && (rank + 1..size).contains(&new.rank)
            {
                links[new.rank] = Some(link);
            }
        }
        Ok((links, payload))
    }

    fn find_server(&self, deadline: Instant) -> io::Result<(Link, SocketAddr, Greeting)> {
        let knock = |address: &SocketAddr| {
            let mut link = Link::new(TcpStream::connect_timeout(address, PATIENCE)?)?;
            match link.receive::<Greeting>(Instant::now() + PATIENCE)? {
                greeting if greeting.name == self.token.name => Ok((link, *address, greeting)),
                _ => Err(io::Error::other("another job has that port")),
            }
        };
        loop {
            let first = knock(&self.addresses[0]);
            match first.or_else(|why| {
                self.addresses[1..].iter().find_map(|address| knock(address).ok()).ok_or(why)
            }) {
                Err(_) if Instant::now() < deadline => std::thread::sleep(PAUSE),
                result => return result,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has each of `ranks`, with the size that it expects, meet the others and pass its number to them.
    fn meet(ranks: &[(usize, usize)], timeout: Duration) -> Vec<Result<Vec<usize>>> {
        let token = Token::random();
        let venue = Venue::at(serve_locally(token).unwrap(), token);
        let mut stranger = Link::new(TcpStream::connect(venue.addresses[0]).unwrap()).unwrap();
        stranger.send(&"hello", Instant::now());
        let attend = |(rank, size): (usize, usize)| {
            let (mut links, payload) = venue.meet(rank, size, vec![rank as u8 + 5], timeout)?;
            assert_eq!(payload, [5]);
            let deadline = Instant::now() + timeout;
            links.iter_mut().flatten().for_each(|link| link.send(&rank, deadline));
            Ok(links.iter_mut().flatten().map(|link| link.receive(deadline).unwrap()).collect())
        };
        std::thread::scope(|scope| {
            let threads =
                Vec::from_iter(ranks.iter().map(|&rank| scope.spawn(move || attend(rank))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn every_rank_is_linked_to_every_other() {
        let heard = meet(&[(2, 3), (0, 3), (1, 3)], Duration::from_secs(60));
        assert_eq!(Vec::from_iter(heard.into_iter().map(Result::unwrap)), [[0, 1], [1, 2], [0, 2]]);
    }

    #[test]
    fn absent_and_conflicting_ranks_are_named() {
        for (ranks, milliseconds, words) in [
            (&[(1, 3)][..], 100, "the ranks [0, 2] to join"),
            (&[(0, 2), (1, 3)], 60_000, "expects 3"),
            (&[(1, 3), (1, 3)], 60_000, "joined as rank 1"),
        ] {
            for result in meet(ranks, Duration::from_millis(milliseconds)) {
                let message = result.unwrap_err().to_string();
                assert!(message.contains(words), "{message}");
            }
        }
    }

    #[test]
    fn the_greeting_is_not_enough_to_join() {
        let token = Token::random();
        let address = serve_locally(token).unwrap();
        let join =
            |token| Venue::at(address, token).meet(0, 1, Vec::new(), Duration::from_secs(60));
        assert!(join(Token { secret: token.name, ..token }).is_err());
        assert!(join(token).is_ok());
    }

    #[test]
    fn a_rank_listens_only_where_the_others_will_connect() {
        for (own, server, is_local, expected) in [
            ([10, 0, 0, 2], [10, 0, 0, 1], false, [10, 0, 0, 2]),
            ([127, 0, 0, 1], [127, 0, 0, 1], true, [127, 0, 0, 1]),
            ([127, 0, 0, 1], [127, 0, 1, 1], false, [0; 4]),
        ] {
            assert_eq!(rank_address(own.into(), server.into(), is_local), IpAddr::from(expected));
        }
    }

    #[test]
    fn the_interface_is_the_one_that_nccl_is_told_to_use() {
        let all = [("lo", 127), ("docker0", 172), ("eth0", 10), ("eth01", 11)];
        let all = Vec::from_iter(
            all.map(|(name, first)| (name.to_owned(), IpAddr::from([first, 0, 0, 1]))),
        );
        for (choice, first) in [
            ("", Some(10)),
            ("lo", Some(127)),
            ("=eth01", Some(11)),
            ("^eth,lo", Some(172)),
            ("ib", None),
        ] {
            assert_eq!(
                choose_interface(all.clone(), choice),
                first.map(|first| [first, 0, 0, 1].into()),
                "{choice}"
            );
        }
    }
}
