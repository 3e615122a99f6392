//! A server's process, and what it last said on stderr.

use std::{collections::BTreeMap, path::Path, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use roost_os::Group;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStdin, ChildStdout, Command},
};
use tokio_util::sync::CancellationToken;

use crate::{Failure, Result};

const STDERR_BYTES: usize = 4096;
const STDERR_LINES: usize = 5;
/// Its pipes close a moment before its exit is known.
const EXIT_PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct Process {
    stderr: Arc<Mutex<Vec<u8>>>,
    exit: tokio::sync::watch::Receiver<Option<String>>,
}

impl Process {
    /// The process and all that it starts live until `ended` is cancelled, which its own exit does too.
    pub async fn spawn(
        words: &[String],
        cwd: &Path,
        variables: &BTreeMap<String, String>,
        ended: CancellationToken,
    ) -> Result<(Self, ChildStdout, ChildStdin)> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear().envs(variables).current_dir(cwd);
        let spawned = Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())).await;
        let (group, mut child) = spawned
            .map_err(|why| Failure::Upstream(format!("cannot run `{}` in {}: {why}", words[0], cwd.display())))?;
        let (Some(stdout), Some(stdin), Some(mut pipe)) =
            (child.stdout.take(), child.stdin.take(), child.stderr.take())
        else {
            return Err(Failure::Internal("the server has no pipes".into()));
        };
        let (stderr, (exited, exit)) = (Arc::<Mutex<Vec<u8>>>::default(), tokio::sync::watch::channel(None));
        let tail = stderr.clone();
        let reading = tokio::spawn(async move {
            let mut chunk = [0; STDERR_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                let mut tail = tail.lock();
                tail.extend(&chunk[..length]);
                let excess = tail.len().saturating_sub(STDERR_BYTES);
                tail.drain(..excess);
            }
        });
        tokio::spawn(async move {
            let status = ended.run_until_cancelled(child.wait()).await;
            drop(group);
            if let Some(Ok(status)) = status {
                let _ = tokio::time::timeout(EXIT_PATIENCE / 2, reading).await;
                exited.send_replace(Some(status.to_string()));
            }
            ended.cancel();
            child.wait().await
        });
        Ok((Self { stderr, exit }, stdout, stdin))
    }

    /// How it ended, if it has, and its last words.
    pub async fn postscript(&self) -> String {
        let mut exit = self.exit.clone();
        let _ = tokio::time::timeout(EXIT_PATIENCE, exit.wait_for(Option::is_some)).await;
        let ended = exit.borrow().as_ref().map(|status| format!(" ({status})")).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&self.stderr.lock()).into_owned();
        let lines: Vec<_> = stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(STDERR_LINES)..].iter().fold(ended, |text, line| format!("{text}\n  {line}"))
    }
}
