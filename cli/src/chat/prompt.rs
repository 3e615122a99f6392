//! The interactive prompt of `chat` and `attach`.

use roost_proto::{Choice, Home, SendRequest, Session, SessionRef, Update, update::Kind};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Follower, Transcript,
    terminal::{Line, Terminal},
    with_model,
};
use crate::{
    daemon::Daemon,
    error::Result,
    output::{self, Paint},
};

const KEYS: &str = "Ctrl-C cancels a turn; Ctrl-D or /exit leaves, and the session stays";

struct Prompt {
    transcript: Transcript,
    /// What each message is sent with.
    request: SendRequest,
    follower: Option<Follower>,
    is_running: bool,
    /// The messages that were typed here, and so are on the screen already.
    typed: Vec<u64>,
    /// What the agent last asked the user to pick from.
    choice: Option<Choice>,
}

pub async fn chat(request: SendRequest) -> Result {
    let daemon = Daemon::connect().await?;
    let Some(which) = request.session.clone() else {
        let mount = daemon.mounts().get(request.mount.clone().unwrap_or_default()).await?.into_inner();
        output::note(format_args!("Chatting with {}. {KEYS}.", mount.name));
        return Prompt::run(request, None).await;
    };
    let session = daemon.sessions().get(which).await?.into_inner();
    resume(daemon, session, 0, request).await
}

pub async fn attach(daemon: Daemon, session: Session, after: u64) -> Result {
    resume(daemon, session, after, SendRequest::default()).await
}

async fn resume(daemon: Daemon, session: Session, after: u64, request: SendRequest) -> Result {
    output::note(format_args!("Session {} of {}. {KEYS}.", session.id, session.mount));
    Prompt::run(request, Some(Follower::new(daemon, session.id, after))).await
}

/// The values of the options that a line names by their numbers.
fn picked(choice: &Choice, line: &str) -> Option<String> {
    let value = |number: &str| Some(choice.options.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.value.as_str());
    let values: Vec<_> =
        line.split([',', ' ']).filter(|number| !number.is_empty()).map(value).collect::<Option<_>>()?;
    (values.len() == 1 || choice.multi).then(|| values.join(", "))
}

impl Prompt {
    async fn run(request: SendRequest, follower: Option<Follower>) -> Result {
        let (terminal, printer) = Terminal::open(Home::from_env()?.state.join("prompt-history"))?;
        let mut prompt = Self {
            transcript: Transcript::above(printer),
            request,
            is_running: false,
            follower,
            typed: Vec::new(),
            choice: None,
        };
        prompt.converse(terminal).await?;
        if let Some(follower) = &prompt.follower {
            let turn = if prompt.is_running { "The turn goes on. " } else { "" };
            output::note(format_args!("{turn}Come back with `roost attach {}`.", follower.id));
        }
        Ok(())
    }

    async fn converse(&mut self, mut terminal: Terminal) -> Result {
        let mut terminate = signal(SignalKind::terminate())?;
        // The editor would be drawn again after each line of a long replay, so it starts afterwards.
        let mut is_replaying = self.follower.is_some();
        loop {
            let update = async {
                match &mut self.follower {
                    Some(follower) => follower.next().await,
                    None => std::future::pending().await,
                }
            };
            let line = tokio::select! {
                biased;
                line = terminal.line(), if !is_replaying => line?,
                _ = terminate.recv() => Line::End,
                update = update => {
                    let update = update?;
                    is_replaying &= update.as_ref().is_some_and(|update| !matches!(update.kind, Some(Kind::CaughtUp(_))));
                    self.show(update)?;
                    continue;
                }
            };
            self.transcript.start_anew();
            let outcome = match line {
                Line::Text(text) => match text.trim() {
                    "" => Ok(()),
                    "/exit" | "/quit" => return Ok(()),
                    "/help" => self.transcript.aside(Paint::Faint, KEYS),
                    _ => self.send(text).await,
                },
                Line::CtrlC => self.cancel().await,
                Line::End => return Ok(()),
            };
            outcome.unwrap_or_else(|error| error.print());
        }
    }

    fn show(&mut self, update: Option<Update>) -> Result {
        let Some(update) = update else {
            self.is_running = false;
            return self.transcript.disconnected();
        };
        match &update.kind {
            Some(Kind::User(message)) if self.typed.contains(&update.seq()) => {
                self.typed.retain(|seq| *seq != update.seq());
                return if message.queued { self.transcript.aside(Paint::Faint, "(queued)") } else { Ok(()) };
            }
            Some(Kind::Choice(choice)) => self.choice = Some(choice.clone()),
            Some(Kind::TurnStarted(_)) => (self.is_running, self.choice) = (true, None),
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
        let text = self.choice.as_ref().and_then(|choice| picked(choice, &text)).unwrap_or(text);
        let request = SendRequest { text, session: self.session(), ..self.request.clone() };
        let daemon = Daemon::connect().await?;
        let accepted = with_model(&daemon, async || daemon.sessions().send(request.clone()).await).await?.into_inner();
        self.request.images.clear();
        self.typed.extend(accepted.seq);
        self.is_running = true;
        self.follower.get_or_insert_with(|| Follower::new(daemon, accepted.session_id, 0));
        Ok(())
    }

    async fn cancel(&mut self) -> Result {
        match self.session().filter(|_| self.is_running) {
            Some(session) => Ok(Daemon::connect().await?.sessions().cancel(session).await.map(drop)?),
            None => self.transcript.aside(Paint::Faint, "No turn is running. Ctrl-D leaves."),
        }
    }
}
