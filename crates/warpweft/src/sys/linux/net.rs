//! The calls about sockets that the standard library lacks.

pub(crate) use crate::sys::unix::net::*;

/// The id of the process at the other end of a Unix socket.
pub(crate) fn peer_process(socket: Socket) -> Option<i32> {
    let (mut peer, mut len) =
        (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the pointers are valid, and the call changes nothing, whatever the descriptor is.
    let status = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    (status == 0).then_some(peer.pid)
}
