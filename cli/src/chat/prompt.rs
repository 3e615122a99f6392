//! The interactive prompt of `chat` and `attach`.

use roost_proto::{Home, SendRequest, Session, SessionRef, Update, update::Kind};

use super::{
    Follower, Transcript,
    terminal::{Line, Terminal},
    with_model,
};
use crate::{
    caller::{Interruption, Signals},
    daemon::Daemon,
    error::Result,
    output,
};

const KEYS: &str = "Ctrl-C cancels a turn; Ctrl-D leaves, and the session stays";

struct Prompt {
    terminal: Terminal,
    transcript: Transcript,
    /// What each message is sent with.
    request: SendRequest,
    follower: Option<Follower>,
    is_running: bool,
    /// The messages that were typed here, and so are on the screen already.
    typed: Vec<u64>,
}

pub async fn chat(request: SendRequest) -> Result {
    let daemon = Daemon::connect().await?;
    let Some(which) = request.session.clone() else {
        let mount = daemon.mounts().get(request.mount.clone().unwrap_or_default()).await?.into_inner();
        output::note(format_args!("Chatting with {}. {KEYS}.", mount.name));
        return Prompt::new(request, None)?.run().await;
    };
    let session = daemon.sessions().get(which).await?.into_inner();
    resume(daemon, session, 0, request).await
}

pub async fn attach(daemon: Daemon, session: Session, after: u64) -> Result {
    resume(daemon, session, after, SendRequest::default()).await
}

async fn resume(daemon: Daemon, session: Session, after: u64, request: SendRequest) -> Result {
    output::note(format_args!("Session {} of {}. {KEYS}.", session.id, session.mount));
    Prompt::new(request, Some(Follower::new(daemon, session.id, after)))?.run().await
}

impl Prompt {
    fn new(request: SendRequest, follower: Option<Follower>) -> Result<Self> {
        let terminal = Terminal::open(Home::from_env()?.state.join("prompt-history"))?;
        Ok(Self {
            terminal,
            transcript: Transcript::whole(),
            request,
            is_running: follower.is_some(),
            follower,
            typed: Vec::new(),
        })
    }

    async fn run(mut self) -> Result {
        let mut signals = Signals::catch()?;
        loop {
            self.terminal.show_prompt(!self.is_running)?;
            let update = async {
                match &mut self.follower {
                    Some(follower) => follower.next().await,
                    None => std::future::pending().await,
                }
            };
            let line = tokio::select! {
                biased;
                signal = signals.next() => if signal == Interruption::CtrlC { Line::CtrlC } else { Line::End },
                update = update => {
                    self.terminal.show_prompt(false)?;
                    self.show(update?)?;
                    continue;
                }
                key = Terminal::key() => key.and_then(|()| self.transcript.end_line()).and_then(|()| self.terminal.read_line())?,
            };
            self.terminal.show_prompt(false)?;
            let outcome = match line {
                Line::Text(text) if text.trim().is_empty() => Ok(()),
                Line::Text(text) if matches!(text.trim(), "/exit" | "/quit") => break,
                Line::Text(text) => self.send(text).await,
                Line::CtrlC => self.cancel().await,
                Line::End => break,
            };
            outcome.unwrap_or_else(|error| error.print());
        }
        self.transcript.end_line()?;
        if let Some(follower) = &self.follower {
            let turn = if self.is_running { "The turn goes on. " } else { "" };
            output::note(format_args!("{turn}Come back with `roost attach {}`.", follower.id));
        }
        Ok(())
    }

    fn show(&mut self, update: Option<Update>) -> Result {
        let Some(update) = update else {
            self.is_running = false;
            return self.transcript.disconnected();
        };
        match &update.kind {
            Some(Kind::User(message)) if self.typed.contains(&update.seq()) => {
                self.typed.retain(|seq| *seq != update.seq());
                if message.queued {
                    output::note("(queued)");
                }
                return Ok(());
            }
            Some(Kind::TurnStarted(_)) => self.is_running = true,
            Some(Kind::TurnEnded(_)) => self.is_running = false,
            Some(Kind::CaughtUp(state)) => self.is_running = state.running,
            _ => {}
        }
        self.transcript.show(&update)
    }

    fn session(&self) -> Option<SessionRef> {
        self.follower.as_ref().map(|follower| SessionRef { id: Some(follower.id.clone()), ..Default::default() })
    }

    /// Connects anew, which starts the daemon if it has gone.
    async fn send(&mut self, text: String) -> Result {
        let request = SendRequest { text, session: self.session(), ..self.request.clone() };
        let daemon = Daemon::connect().await?;
        let sending =
            with_model(&daemon, || self.terminal.release(), async || daemon.sessions().send(request.clone()).await);
        let accepted = sending.await;
        self.terminal.listen()?;
        let accepted = accepted?.into_inner();
        self.request.images.clear();
        self.typed.push(accepted.seq);
        self.is_running = true;
        self.follower.get_or_insert_with(|| Follower::new(daemon, accepted.session_id, 0));
        Ok(())
    }

    async fn cancel(&self) -> Result {
        match self.session().filter(|_| self.is_running) {
            Some(session) => Ok(Daemon::connect().await?.sessions().cancel(session).await.map(drop)?),
            None => {
                output::note("No turn is running. Ctrl-D leaves.");
                Ok(())
            }
        }
    }
}
