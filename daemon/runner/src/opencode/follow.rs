//! One turn: delivering its message to OpenCode, and copying what comes of it until that is over.

use std::{collections::HashSet, pin::pin, time::Duration};

use futures_util::{
    FutureExt, TryStreamExt,
    future::{self, BoxFuture},
};
use roost_runtime::{
    Error, ErrorKind,
    engine::{Major, Outside, Pieces},
    sessions::{Ending, Reason},
};
use tokio::{sync::mpsc, time::Instant};

use super::{
    OpenCode,
    asking::Desk,
    client::{Client, Result, is_outage},
    events::{Answered, Signal},
    history::{self, Message},
};

const TAG: &str = "roost";
/// How often a turn looks for itself when no event says to.
const LOOK_EVERY: Duration = Duration::from_secs(15);
const LOOK_SOON: Duration = Duration::from_millis(200);
/// How long a session may be idle with a message unanswered. An error can come after the session has gone idle.
const GRACE: Duration = Duration::from_secs(2);
/// How long OpenCode may take to store a message that it has accepted.
const STORING: Duration = Duration::from_secs(180);

pub(super) fn is_from_roost(message: &str) -> bool {
    message.contains(TAG)
}

pub(super) fn is_from_session(message: &str, session: &str) -> bool {
    message.ends_with(&format!("{TAG}{session:.9}"))
}

/// OpenCode orders messages by their ids, which start with the time. This one is the same after a restart.
fn message_id(turn: &Outside) -> String {
    format!(
        "msg_{:012x}{TAG}{:.9}",
        (turn.claimed_at.as_millisecond() * 4096 + 4095) & ((1 << 48) - 1),
        turn.session_id()
    )
}

type Conclusion = Option<(Pieces, Ending)>;

struct Follower<'a> {
    engine: &'a OpenCode,
    turn: &'a Outside<'a>,
    session: String,
    message: String,
    /// The last message that is all in the log, and so need not be read again.
    anchor: String,
    recorded: HashSet<String>,
    /// The step whose text is being streamed from its start.
    streaming: Option<String>,
    /// A call has been announced whose step's text was not yet whole.
    is_behind: bool,
    /// A step has ended that was left unread, since it looked like the last.
    is_answered: bool,
    desk: Desk,
    failure: Option<Ending>,
    /// v1's reply to a message that it fails at. An event may say better why.
    refusal: Option<Ending>,
    idle_since: Option<Instant>,
    /// When it was handed over on this connection.
    delivered: Option<Instant>,
    is_aborting: bool,
}

pub(super) async fn answer<'a>(engine: &'a OpenCode, turn: &'a Outside<'a>) -> Result<Conclusion> {
    let message = turn.mirrored.map_or_else(|| message_id(turn), String::from);
    let mut follower = Follower {
        engine,
        turn,
        session: turn.original().unwrap_or_default(),
        anchor: message.clone(),
        message,
        recorded: turn.recorded(),
        streaming: None,
        is_behind: false,
        is_answered: false,
        desk: Desk::default(),
        failure: None,
        refusal: None,
        idle_since: None,
        delivered: None,
        is_aborting: false,
    };
    let mut is_fresh = turn.mirrored.is_none() && !turn.is_resumed;
    loop {
        tokio::select! {
            biased;
            () = engine.site.ready() => {}
            () = turn.cancelled() => return Ok(Some((Pieces::default(), Ending::CANCELLED))),
            () = turn.stopping() => return Ok(None),
        }
        match Box::pin(follower.connect(std::mem::take(&mut is_fresh))).await {
            Err(why) if is_outage(&why) => tokio::time::sleep(LOOK_SOON).await,
            Err(why) if matches!(why.kind, ErrorKind::NotFound) && !follower.session.is_empty() => {
                return Err(Error::not_found(format!("OpenCode no longer has this session, so start another ({why})")));
            }
            concluded => return concluded,
        }
    }
}

impl Follower<'_> {
    async fn connect(&mut self, is_fresh: bool) -> Result<Conclusion> {
        if let Some(client) = self.engine.client().filter(|_| self.session.is_empty()) {
            let session = client.create(&self.turn.title()).await?;
            self.turn.set_original(&session).await?;
            self.session = session;
        }
        let (client, signals) = self.engine.subscribe(&self.session).await;
        (self.streaming, self.delivered, self.idle_since, self.refusal) = (None, None, None, None);
        let (session, message, mut reply) = (self.session.clone(), self.message.clone(), future::pending().boxed());
        if is_fresh || self.turn.mirrored.is_none() && self.read(&client).await?.is_none() {
            let opened = self.engine.opening.lock().take_if(|opening| opening.session == session);
            reply = client.prompt(&session, &message, self.turn, opened).fuse().boxed();
            self.delivered = Some(Instant::now());
        } else if let Some(concluded) = self.look(&client, false).await? {
            return Ok(Some(concluded));
        } else {
            self.desk.update(&client, &self.session, self.turn).await?;
        }
        self.follow(&client, signals, reply).await
    }

    async fn follow(
        &mut self,
        client: &Client,
        mut signals: mpsc::UnboundedReceiver<Signal>,
        mut reply: BoxFuture<'_, Result<Option<Answered>>>,
    ) -> Result<Conclusion> {
        let (turn, outlives) = (self.turn, self.engine.outlives_mount());
        // The last step, if the signal before has brought all of it.
        let mut answer: Option<Message> = None;
        loop {
            let patience = if self.is_aborting || self.idle_since.is_some() { LOOK_SOON } else { LOOK_EVERY };
            let signal = tokio::select! {
                signal = signals.recv() => Some(signal.ok_or_else(|| Error::new(ErrorKind::Stopped, "OpenCode's events have stopped"))?),
                replied = &mut reply => match replied {
                    Ok(answered) => match answered.and_then(|answered| self.last_step(answered)) {
                        Some(step) => return Ok(Some((self.pieces_of(&[step], true), Ending::COMPLETED))),
                        None => continue,
                    },
                    Err(why) if client.major == Major::V1 && matches!(why.kind, ErrorKind::Invalid) => {
                        (self.refusal, self.delivered) = (Some(why.into()), None);
                        None
                    }
                    Err(why) => return Err(why),
                },
                decided = self.desk.decided(turn), if !self.desk.is_empty() => {
                    self.desk.pass_on(client, turn, decided?).await?;
                    continue;
                }
                () = turn.cancelled(), if !self.is_aborting => {
                    self.is_aborting = true;
                    None
                }
                () = turn.stopping(), if !self.is_aborting && (outlives || !self.desk.is_empty()) => {
                    if outlives {
                        return Ok(None);
                    }
                    self.is_aborting = true;
                    turn.halt(Ending::new(Reason::Interrupted, "the mount stopped while OpenCode was waiting for an answer"));
                    None
                }
                () = tokio::time::sleep(patience) => None,
            };
            if let (Some(answer), Some(Signal::Idle)) = (answer.take(), &signal) {
                return Ok(Some((self.pieces_of(&[answer], true), Ending::COMPLETED)));
            }
            let is_idle = matches!(signal, Some(Signal::Idle | Signal::Failed(_)));
            match signal {
                Some(Signal::Opened(message)) => {
                    // The turn goes on after all, as when OpenCode compacts the session.
                    if std::mem::take(&mut self.is_answered) {
                        self.copy(client).await?;
                    }
                    // Events lag behind what is read, so all of its text may be in the log by now.
                    self.streaming = Some(message).filter(|id| !self.recorded.iter().any(|key| key.starts_with(id)));
                    continue;
                }
                Some(Signal::Delta { message, text, is_reasoning }) => {
                    if self.streaming.as_ref() == Some(&message) {
                        if is_reasoning { turn.stream("", &text) } else { turn.stream(&text, "") }
                    }
                    continue;
                }
                Some(Signal::Answered(answered)) => (self.is_answered, answer) = (true, self.last_step(answered)),
                Some(Signal::Written) if !self.is_behind => continue,
                Some(Signal::Written | Signal::Changed) => self.copy(client).await?,
                Some(Signal::Requests) => {
                    self.copy(client).await?;
                    self.desk.update(client, &self.session, turn).await?;
                }
                Some(Signal::Retrying(why)) => turn.notice(format!("{why:.300}; OpenCode tries again")).await?,
                signal @ (Some(Signal::Idle | Signal::Failed(_)) | None) => {
                    match signal {
                        Some(Signal::Failed(ending)) if ending.reason != Reason::Cancelled => {
                            _ = self.failure.get_or_insert(ending)
                        }
                        None if self.is_aborting => client.abort(&self.session).await?,
                        _ => {}
                    }
                    if let Some(concluded) = self.look(client, is_idle).await? {
                        return Ok(Some(concluded));
                    }
                }
            }
        }
    }

    /// The step, if it completes this turn and all before it is in the log.
    fn last_step(&self, Answered { asked, step }: Answered) -> Option<Message> {
        let is_all = asked == self.message && self.streaming.as_ref() == Some(&step.id) && !self.is_behind;
        let ending = history::stated_ending(std::slice::from_ref(&step))?;
        (is_all && self.failure.is_none() && ending.reason == Reason::Completed).then_some(*step)
    }

    /// The turn's messages from the anchor on, and whether another turn follows. `None` if the anchor is not there.
    async fn read(&self, client: &Client) -> Result<Option<(Vec<Message>, bool)>> {
        let (mut newest_first, mut found) = (pin!(client.messages(&self.session)), Vec::new());
        let earliest = self.turn.claimed_at - Duration::from_secs(60);
        while let Some(message) = newest_first.try_next().await? {
            let (is_anchor, is_too_old) =
                (message.id == self.anchor, message.created < earliest && self.turn.mirrored.is_none());
            found.push(message);
            if is_anchor {
                found.reverse();
                let next = found.iter().skip(1).position(Message::is_user);
                found.truncate(next.map_or(usize::MAX, |place| place + 1));
                return Ok(Some((found, next.is_some())));
            } else if is_too_old {
                break;
            }
        }
        Ok(None)
    }

    fn pieces_of(&mut self, messages: &[Message], is_over: bool) -> Pieces {
        let mut pieces = Pieces::default();
        messages.iter().for_each(|message| message.add_to(&mut pieces, &mut self.recorded, is_over));
        let steps = || messages.iter().filter_map(|message| Some((&message.id, message.step()?)));
        if let Some((id, _)) = steps().take_while(|(_, step)| step.ended.is_some()).last() {
            self.anchor.clone_from(id);
        }
        self.streaming.take_if(|id| steps().any(|(own, step)| own == id && step.is_written));
        self.is_behind = steps().any(|(_, step)| !step.is_written);
        pieces
    }

    async fn copy(&mut self, client: &Client) -> Result<()> {
        let Some((messages, _)) = self.read(client).await? else { return Ok(()) };
        self.turn.record(self.pieces_of(&messages, false)).await
    }

    /// Concludes the turn if it is over. `was_idle` is what an event has just said, which may be about the turn before.
    async fn look(&mut self, client: &Client, was_idle: bool) -> Result<Conclusion> {
        let mut read = self.read(client).await?;
        let is_stated = |read: &Option<(Vec<_>, bool)>| {
            read.as_ref().is_some_and(|(messages, _)| history::stated_ending(messages).is_some())
        };
        let is_followed = read.as_ref().is_some_and(|(messages, has_next)| {
            *has_next && messages.iter().filter_map(Message::step).all(|step| step.ended.is_some())
        });
        let mut is_over = is_followed || was_idle && is_stated(&read);
        if !is_over && client.busy().await?.contains(&self.session) {
            self.idle_since = None;
        } else if !is_over {
            let has_steps =
                read.as_ref().is_some_and(|(messages, _)| messages.iter().any(|message| message.step().is_some()));
            // It may have ended between the two requests, or have begun only after them.
            read = self.read(client).await?;
            let is_unstored = read.is_none() && self.delivered.is_some_and(|at| at.elapsed() < STORING);
            self.idle_since = (!is_unstored).then(|| self.idle_since.unwrap_or_else(Instant::now));
            is_over = has_steps
                || self.failure.is_some()
                || is_stated(&read)
                || self.idle_since.is_some_and(|since| since.elapsed() > GRACE);
        }
        let (messages, _) = read.unwrap_or_default();
        let pieces = self.pieces_of(&messages, is_over);
        if !is_over {
            return self.turn.record(pieces).await.map(|()| None);
        }
        let unstated = if is_followed { Some(Ending::COMPLETED) } else { self.failure.take().or(self.refusal.take()) };
        Ok(Some((pieces, history::stated_ending(&messages).or(unstated).unwrap_or_else(|| history::ending(&messages)))))
    }
}
