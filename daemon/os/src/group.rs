//! A child and all that it starts, which cannot outlive the daemon.
//!
//! They share a process group with a small shell that waits on a pipe from the daemon. When the pipe closes, which
//! the kernel sees to even after SIGKILL, the shell ends the group.

use std::{io, process::Stdio};

use tokio::process::{Child, Command};

const KEEPER: &str = "trap '' TERM; echo; read _; kill -TERM 0; sleep 2; kill -KILL 0";

/// Dropping it ends the group: SIGTERM at once, and SIGKILL two seconds later.
pub struct Group {
    _keeper: Child,
}

impl Group {
    pub async fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let mut keeper = Command::new("/bin/sh")
            .args(["-c", KEEPER])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // Its line says that the trap is set, so a child that signals its own group cannot end it.
        if let Some(mut ready) = keeper.stdout.take() {
            tokio::io::AsyncReadExt::read_u8(&mut ready).await?;
        }
        let group = keeper.id().ok_or(io::ErrorKind::NotFound)?;
        let child = command.process_group(group.cast_signed()).spawn()?;
        Ok((Self { _keeper: keeper }, child))
    }
}
