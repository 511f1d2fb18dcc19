//! The calls about sockets that the standard library lacks.

use std::ffi::{CStr, c_int};
use std::io;
use std::net::{IpAddr, Ipv6Addr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

/// The system's name for an open socket.
pub(crate) type Socket = RawFd;

pub(crate) fn socket_of(owner: &impl AsRawFd) -> Socket {
    owner.as_raw_fd()
}

/// Waits until one of `sockets` has input or has closed, for at most `timeout`. It may return early.
pub(crate) fn wait_for_input(sockets: &[Socket], timeout: Duration) {
    let mut polled = Vec::from_iter(sockets.iter().map(|&fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    }));
    let milliseconds = c_int::try_from(timeout.as_millis().max(1)).unwrap_or(c_int::MAX);
    // SAFETY: the pointer is to that many entries.
    unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, milliseconds) };
}

/// Has the system probe an idle connection, so that a firewall does not forget it. A failure does no harm.
pub(crate) fn keep_alive(socket: &TcpStream) {
    #[cfg(target_os = "linux")]
    const IDLE_SECONDS: c_int = libc::TCP_KEEPIDLE;
    #[cfg(target_os = "macos")]
    const IDLE_SECONDS: c_int = libc::TCP_KEEPALIVE;
    for (level, name, value) in
        [(libc::SOL_SOCKET, libc::SO_KEEPALIVE, 1 as c_int), (libc::IPPROTO_TCP, IDLE_SECONDS, 60)]
    {
        // SAFETY: the socket is open, and both options are integers.
        unsafe {
            libc::setsockopt(
                socket.as_raw_fd(),
                level,
                name,
                (&raw const value).cast(),
                size_of::<c_int>() as u32,
            )
        };
    }
}

/// The name and an address of each network interface that is up. Link-local addresses are left out.
pub(crate) fn interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is read only until it is freed, and each address has the type that its family says.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return Err(io::Error::last_os_error());
        }
        let describe = |entry: &libc::ifaddrs| {
            let address: IpAddr = match c_int::from(entry.ifa_addr.as_ref()?.sa_family) {
                libc::AF_INET => (*entry.ifa_addr.cast::<libc::sockaddr_in>())
                    .sin_addr
                    .s_addr
                    .to_ne_bytes()
                    .into(),
                libc::AF_INET6 => {
                    let address = Ipv6Addr::from(
                        (*entry.ifa_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr,
                    );
                    (!address.is_unicast_link_local()).then_some(address)?.into()
                }
                _ => return None,
            };
            let is_up = entry.ifa_flags & libc::IFF_UP as u32 != 0;
            is_up.then(|| (CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned(), address))
        };
        let found = std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref())
            .filter_map(describe)
            .collect();
        libc::freeifaddrs(first);
        Ok(found)
    }
}
