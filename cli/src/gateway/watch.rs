//! `roost approvals watch`.

use std::{collections::BTreeSet, io, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use roost_proto::{Approval, ApproveRequest, DenyRequest, Empty};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use tokio::sync::mpsc;

use super::{
    approvals::{card, outcome},
    owner::Proof,
};
use crate::{
    caller::{self, Signals},
    daemon::Daemon,
    error::{Context, Error, Result},
    output::{self, Output, Paint, Stream},
};

/// A key that comes sooner than this after a request is shown was meant for the one before.
const READING_TIME: Duration = Duration::from_millis(300);

/// The pending requests after each change, across restarts of the daemon.
fn pending(daemon: Daemon) -> BoxStream<'static, Result<Vec<Approval>>> {
    let connections = futures_util::stream::once(async { Ok(daemon) })
        .chain(futures_util::stream::repeat(()).then(|()| Daemon::when_back()));
    let lists = connections.then(async |daemon: Result<Daemon>| {
        match async { Ok(daemon?.approvals().watch(Empty {}).await?) }.await {
            Ok(lists) => lists.into_inner().map(|list| Ok(list?.approvals)).boxed(),
            Err(error) => futures_util::stream::iter([Err(error)]).boxed(),
        }
    });
    lists.flatten().filter(|list| std::future::ready(!matches!(list, Err(Error::Disconnected)))).boxed()
}

pub async fn run(out: Output, daemon: Daemon) -> Result {
    if !(out.is_human() && caller::is_attended()) {
        let (mut lists, mut seen) = (pending(daemon), BTreeSet::new());
        while let Some(list) = lists.next().await.transpose()? {
            list.iter()
                .filter(|approval| !seen.contains(&approval.id))
                .try_for_each(|approval| out.item(approval, || card(approval) + "\n"))?;
            seen = list.into_iter().map(|approval| approval.id).collect();
        }
        return Ok(());
    }
    let signed_in = Proof::default().given(&daemon).await?.owner().sign_in(Empty {}).await?.into_inner();
    let mut signals = Signals::catch()?;
    let ended = tokio::select! {
        ended = decide_each(pending(daemon), &signed_in.token) => ended,
        _ = signals.next() => Ok(()),
    };
    Daemon::connect().await?.owner().sign_out(signed_in).await?;
    ended
}

async fn decide_each(mut lists: BoxStream<'static, Result<Vec<Approval>>>, token: &str) -> Result {
    let (mut keys, mut waiting, mut done) = (Keys::open()?, Vec::<Approval>::new(), BTreeSet::new());
    output::note("Waiting for requests. q leaves.");
    loop {
        let Some(approval) = waiting.iter().find(|approval| !done.contains(&approval.id)).cloned() else {
            tokio::select! {
                list = lists.next() => waiting = list.unwrap_or(Err(Error::Disconnected))?,
                key = keys.typed.recv() => if matches!(key, None | Some(b'q' | 4)) { return Ok(()) },
            }
            done.retain(|id| waiting.iter().any(|approval| approval.id == *id));
            continue;
        };
        let always = if approval.can_always { "  a always allow" } else { "" };
        let choices =
            Stream::Out.paint(Paint::Accent, &format!("y approve once{always}  n deny  r deny with a reason  s skip"));
        output::line(&format!("\n{}\n{choices}", card(&approval)))?;
        let shown = std::time::Instant::now();
        let key = loop {
            tokio::select! {
                list = lists.next() => waiting = list.unwrap_or(Err(Error::Disconnected))?,
                key = keys.typed.recv() => match key {
                    None | Some(b'q' | 4) => return Ok(()),
                    Some(key @ (b'y' | b'a' | b'n' | b'r' | b's')) if shown.elapsed() > READING_TIME => break key,
                    Some(_) => {}
                },
            }
            if waiting.iter().all(|other| other.id != approval.id) {
                output::note("That one has expired, or was decided elsewhere.");
                break b's';
            }
        };
        let (ids, reason) =
            (vec![approval.id.clone()], if key == b'r' { Some(keys.line("Reason: ").await?) } else { None });
        let mut approvals = Daemon::connect().await?.with_sign_in(token)?.approvals();
        let decided = match key {
            b's' => Ok(Vec::new()),
            b'y' | b'a' => approvals
                .approve(ApproveRequest { ids, always: key == b'a' })
                .await
                .map(|list| list.into_inner().approvals),
            _ => approvals.deny(DenyRequest { ids, reason }).await.map(|list| list.into_inner().approvals),
        };
        match decided {
            Ok(decided) => decided.iter().try_for_each(|approval| output::line(&outcome(approval)))?,
            Err(refusal) if refusal.code() == tonic::Code::Unauthenticated => return Err(refusal.into()),
            Err(refusal) => {
                Error::from(refusal).print();
                continue;
            }
        }
        done.insert(approval.id);
    }
}

/// The terminal, read a key at a time.
struct Keys {
    usual: Termios,
    typed: mpsc::Receiver<u8>,
}

impl Keys {
    fn open() -> Result<Self> {
        let (sender, typed) = mpsc::channel(256);
        let keys = Self { usual: termios::tcgetattr(io::stdin()).cannot("use the terminal")?, typed };
        keys.one_at_a_time()?;
        std::thread::spawn(move || {
            io::Read::bytes(io::stdin().lock()).map_while(io::Result::ok).try_for_each(|key| sender.blocking_send(key))
        });
        Ok(keys)
    }

    fn one_at_a_time(&self) -> Result {
        let mut modes = self.usual.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        (modes.special_codes[SpecialCodeIndex::VMIN], modes.special_codes[SpecialCodeIndex::VTIME]) = (1, 0);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes).cannot("use the terminal")
    }

    async fn line(&mut self, prompt: &str) -> Result<String> {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.usual).cannot("use the terminal")?;
        Stream::Out.write(prompt)?;
        let mut line = Vec::new();
        while let Some(key) = self.typed.recv().await.filter(|key| *key != b'\n') {
            line.push(key);
        }
        self.one_at_a_time().map(|()| String::from_utf8_lossy(&line).into())
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.usual);
    }
}
