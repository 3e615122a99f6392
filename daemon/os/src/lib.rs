//! Supervised children, and what differs between Linux and macOS.
//!
//! Invariant: no other daemon crate has a `cfg(target_os)`. `linux` and `macos` export the same functions,
//! and both compile on Linux so that both are checked and tested there.

mod group;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod macos;

pub use group::Group;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use macos::*;

/// The user that the daemon runs as.
pub fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Leaves the terminal's session, and closes what the shell left open, on which a pipeline might wait for ever.
/// Call this before opening anything.
pub fn detach() -> std::io::Result<()> {
    rustix::process::setsid()?;
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // One of the numbers was the listing's own, and is closed by now.
    for fd in numbers.into_iter().filter(|fd| *fd > 2 && std::fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok()) {
        // SAFETY: the descriptor is open and was inherited, so nothing in this process owns it.
        #[allow(unsafe_code)]
        unsafe {
            rustix::io::close(fd)
        };
    }
    Ok(())
}

/// Has `malloc` map each block of that size or more by itself, so that freeing it gives the memory back. glibc
/// otherwise raises this limit at each such free, and then keeps the most that has ever been in use.
pub fn map_blocks_from(#[cfg_attr(not(target_env = "gnu"), expect(unused_variables))] bytes: usize) {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a limit, under the allocator's own lock.
    #[allow(unsafe_code)]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes.try_into().unwrap_or(libc::c_int::MAX))
    };
}

/// What the daemon tells its service manager.
#[derive(Clone, Copy, Debug)]
pub enum Report {
    Ready,
    Alive,
    Stopping,
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    /// Checks an implementation of `peer_is_own_user` on a live and on a closed connection.
    fn check(peer_is_own_user: fn(std::net::SocketAddr, std::net::SocketAddr) -> std::io::Result<bool>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_server, peer) = listener.accept().unwrap();
        assert!(peer_is_own_user(local, peer).unwrap());
        drop(client);
        assert!(!peer_is_own_user(local, peer).unwrap(), "a closed socket has no owner");
    }

    #[test]
    fn a_peer_is_ours_only_while_we_hold_its_socket() {
        check(crate::peer_is_own_user);
    }

    #[test]
    #[ignore = "needs lsof: run `make test-peers`"]
    fn the_macos_lookup_agrees() {
        check(crate::macos::peer_is_own_user);
    }
}
