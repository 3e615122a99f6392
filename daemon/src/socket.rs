//! Becoming a home's one daemon: its lock, and its socket.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::UnixListener,
    },
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use roost_proto::Home;

use crate::Fatal;

/// Commands take the lock for a moment to see whether it is free, and a daemon that was killed takes a moment to go.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Socket {
    listener: UnixListener,
    /// The file to remove at the end, unless the service manager made it.
    own_path: Option<PathBuf>,
    _lock: File,
}

impl Socket {
    pub fn claim(home: &Home, activated: Option<UnixListener>) -> Result<Self, Fatal> {
        let (lock, began) = (home.daemon_lock()?, Instant::now());
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(5)),
                TryLockError::WouldBlock => return Err(Fatal::AlreadyRunning(home.state.display().to_string())),
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        let own_path = activated.is_none().then(|| home.socket());
        let listener = activated.map_or_else(|| bind(home), Ok).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {}: {error}", home.socket().display()))
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, own_path, _lock: lock })
    }

    pub fn listener(&self) -> io::Result<tokio::net::UnixListener> {
        tokio::net::UnixListener::from_std(self.listener.try_clone()?)
    }
}

fn bind(home: &Home) -> io::Result<UnixListener> {
    let path = home.socket();
    match fs::symlink_metadata(&path) {
        // The lock is ours, so the daemon that made this is gone.
        Ok(left) if left.file_type().is_socket() => fs::remove_file(&path)?,
        Ok(_) => return Err(io::Error::other("something that is not a socket is in the way")),
        Err(_) => {}
    }
    let listener = home.with_socket_path(|path| UnixListener::bind(path))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(path) = &self.own_path {
            let _ = fs::remove_file(path);
        }
    }
}
