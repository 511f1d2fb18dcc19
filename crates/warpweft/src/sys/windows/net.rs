//! The calls about sockets that the standard library lacks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::os::windows::io::{AsRawSocket, RawSocket};
use std::time::Duration;

use windows_sys::Win32::Networking::WinSock::{
    POLLRDNORM, SO_KEEPALIVE, SOL_SOCKET, WSAPOLLFD, WSAPoll, setsockopt,
};

/// The system's name for an open socket.
pub(crate) type Socket = RawSocket;

pub(crate) fn socket_of(owner: &impl AsRawSocket) -> Socket {
    owner.as_raw_socket()
}

/// Waits until one of `sockets` has input or has closed, for at most `timeout`. It may return early.
pub(crate) fn wait_for_input(sockets: &[Socket], timeout: Duration) {
    if sockets.is_empty() {
        return std::thread::sleep(timeout);
    }
    let mut polled = Vec::from_iter(sockets.iter().map(|&socket| WSAPOLLFD {
        fd: socket as usize,
        events: POLLRDNORM,
        revents: 0,
    }));
    let milliseconds = i32::try_from(timeout.as_millis().max(1)).unwrap_or(i32::MAX);
    // SAFETY: the pointer is to that many entries.
    unsafe { WSAPoll(polled.as_mut_ptr(), polled.len() as u32, milliseconds) };
}

/// Has the system probe an idle connection. A failure does no harm.
pub(crate) fn keep_alive(socket: &TcpStream) {
    let on = 1i32.to_ne_bytes();
    // SAFETY: the socket is open, and the option is an integer.
    unsafe {
        setsockopt(
            socket_of(socket) as usize,
            SOL_SOCKET,
            SO_KEEPALIVE,
            on.as_ptr(),
            on.len() as i32,
        )
    };
}

/// There are no Unix sockets between MPICH's processes here.
pub(crate) fn peer_process(_: Socket) -> Option<i32> {
    None
}

/// The interfaces on which ranks can meet. There is no NCCL for Windows, so all ranks are on one machine.
pub(crate) fn interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    Ok(vec![("lo".into(), Ipv4Addr::LOCALHOST.into())])
}
