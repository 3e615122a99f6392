//! Turns: accepting a message, and keeping a session's turns going for as long as messages wait.

mod calls;
mod compaction;
mod conversation;
mod offer;
mod profile;
mod rounds;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::FutureExt;
use roost_model::{Choice, Image, Route};
use tokio_util::sync::CancellationToken;

pub(crate) use self::profile::{Profile, toolbox};
use crate::{
    Error, ErrorKind, Level, Result, detached,
    mounts::{Mount, Permit},
    sessions::{
        Ending, Exchange, Kind, Options, Reason, Session, UserMessage, Writer, closing, waiting, waits_for_owner,
    },
};

const MAX_IMAGES: usize = 20;
const MAX_WAITING: usize = 100;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub enum Target {
    New {
        scope: String,
    },
    /// The id of one of the mount's sessions.
    Session(String),
}

pub struct Input {
    pub text: String,
    pub images: Vec<Vec<u8>>,
    pub options: Options,
}

/// A message that is on disk.
pub struct Sent {
    pub seq: u64,
    pub exchange: Exchange,
}

struct Turn {
    mount: Arc<Mount>,
    session: Arc<Session>,
    permit: Permit,
    profile: Arc<Profile>,
    route: Route,
    options: Options,
    cancel: CancellationToken,
    /// The mount is stopping while the turn waits for the owner, so it is left open.
    is_put_down: AtomicBool,
}

impl Mount {
    /// Stores a message. It starts a turn or, if one is running, waits to join it or to follow it.
    pub async fn send(self: &Arc<Self>, target: Target, input: Input) -> Result<Sent> {
        let mount = self.clone();
        detached(async move {
            let mut message = checked(input)?;
            let session = match target {
                Target::New { scope } => mount.sessions().create(&mount.id, &scope),
                Target::Session(id) => mount.sessions().session(&id),
            };
            let mut writer = session.lock().await?;
            let turn = Turn::plan(&mount, &session, message.options)?;
            (message.options, message.queued) = (turn.options.clone(), writer.turn().is_some());

            let seq;
            if message.queued {
                if session.view(|view| waiting(&view.events).count()) >= MAX_WAITING {
                    return Err(Error::conflict(format!("{MAX_WAITING} messages are waiting in this session already")));
                }
                seq = writer.next_seq();
                writer.record(vec![Kind::User(message)]).await?;
            } else {
                let mut kinds = writer.closing_of_dead_turn();
                seq = writer.next_seq() + kinds.len() as u64;
                kinds.extend([Kind::User(message), turn.started(seq)]);
                writer.record(kinds).await?;
                *writer.turn() = Some(turn.cancel.clone());
                tokio::spawn(turn.run());
            }
            Ok(Sent { seq, exchange: Exchange::new(session, seq)? })
        })
        .await
    }

    /// Goes on with the turns that were waiting for the owner when the mount stopped.
    pub(crate) async fn take_up_turns(self: &Arc<Self>) {
        let take_up = async |id: &str| {
            let session = self.sessions().session(id);
            let mut writer = session.lock().await?;
            let Some(options) = session.view(|view| waits_for_owner(&view.events)).filter(|_| writer.turn().is_none())
            else {
                return Ok(());
            };
            match Turn::plan(self, &session, options) {
                Ok(turn) => {
                    *writer.turn() = Some(turn.cancel.clone());
                    tokio::spawn(turn.run());
                    Ok(())
                }
                Err(why) => writer.record(session.view(|view| closing(&view.events, why.into()))).await,
            }
        };
        for id in self.sessions().with_open_turn(&self.id).await.unwrap_or_default() {
            if let Err(error) = take_up(&id).await {
                self.journal.write(Level::Error, format_args!("session {id} cannot go on: {error}"));
            }
        }
    }
}

fn checked(Input { text, images, options }: Input) -> Result<UserMessage> {
    if text.trim().is_empty() && images.is_empty() {
        return Err(Error::invalid("the message is empty"));
    }
    if images.len() > MAX_IMAGES {
        return Err(Error::invalid(format!("a message takes up to {MAX_IMAGES} images")));
    }
    // Providers refuse an image whose stated type is wrong, so the bytes decide.
    let image = |(bytes, number): (Vec<u8>, usize)| {
        let media_type = infer::get(&bytes).map(|kind| kind.mime_type()).filter(|kind| IMAGE_TYPES.contains(kind));
        let media_type =
            media_type.ok_or_else(|| Error::invalid(format!("image {number} is not a PNG, JPEG, GIF or WebP")))?;
        Ok(Image { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) })
    };
    Ok(UserMessage {
        text,
        images: images.into_iter().zip(1..).map(image).collect::<Result<_>>()?,
        queued: false,
        options,
    })
}

impl Turn {
    /// Settles the version, agent and model of a turn, or says why there can be none.
    fn plan(mount: &Arc<Mount>, session: &Arc<Session>, mut options: Options) -> Result<Self> {
        let permit = mount.admit()?;
        let latest_agent = session.view(|view| Some(view.summary.activity.agent.clone()).filter(|id| !id.is_empty()));
        let (agent, profile) = permit.version.agent(options.agent.or(latest_agent).as_deref())?;
        options.agent = Some(agent.id.clone());
        let requested =
            options.model.clone().map(|model| Choice { provider: options.provider.clone(), ..Choice::of_model(model) });
        let route = permit
            .version
            .route(&mount.services.default_model.get(), agent.model_tier, requested.as_ref())
            .map_err(|why| {
                let message = why.to_string();
                Error::new(ErrorKind::NoModel { mount: mount.record().name.clone(), why: why.into() }, message)
            })?;
        let (profile, cancel) = (profile.clone(), permit.interrupt.child_token());
        Ok(Self {
            mount: mount.clone(),
            session: session.clone(),
            permit,
            profile,
            route,
            options,
            cancel,
            is_put_down: AtomicBool::default(),
        })
    }

    fn started(&self, through: u64) -> Kind {
        Kind::TurnStarted { agent: self.options.agent.clone().unwrap_or_default(), through }
    }

    async fn run(mut self) {
        loop {
            let began = Instant::now();
            let (last, ending) = AssertUnwindSafe(self.rounds()).catch_unwind().await.unwrap_or_else(|_| {
                (None, Ending::new(Reason::Failed, "roost failed during this turn; see `roost logs --daemon`"))
            });
            if self.is_put_down.load(Ordering::Relaxed) {
                let _ = self.session.lock().await.map(|mut writer| writer.turn().take());
                return self.log(Level::Info, "the turn waits for the owner, and goes on when the mount does");
            }
            let (level, outcome) = match &ending.error {
                Some(why) => (Level::Error, format!("failed: {why}")),
                None if ending.reason == Reason::Cancelled => (Level::Info, "cancelled".into()),
                None => (Level::Info, format!("answered in {:.2} s", began.elapsed().as_secs_f32())),
            };
            self.log(level, outcome);
            self.mount.sessions().keep(&self.session);
            let Ok(mut writer) = self.session.lock().await else { return };
            match self.finish(&mut writer, last, ending).await {
                Ok(Some(next)) => self = next,
                Ok(None) => return,
                Err(error) => {
                    self.log(Level::Error, format_args!("the end of a turn could not be stored: {error}"));
                    return writer.give_up_turn(&error);
                }
            }
        }
    }

    /// Ends this turn and, in the same write, starts the one that the waiting messages need.
    async fn finish(&self, writer: &mut Writer, last: Option<Kind>, ending: Ending) -> Result<Option<Self>> {
        let mut kinds: Vec<_> =
            last.into_iter().chain(self.session.view(|view| closing(&view.events, ending))).collect();
        let mut next = None;
        let mut refused = None;
        while next.is_none()
            && let Some((through, options)) = self.next_waiting(refused)
        {
            match Self::plan(&self.mount, &self.session, options.clone()) {
                Ok(turn) => {
                    kinds.push(turn.started(through));
                    next = Some(turn);
                }
                // They stay waiting, and the session's next turn takes them.
                Err(Error { kind: ErrorKind::Stopped, .. }) => break,
                Err(error) => {
                    let started = Kind::TurnStarted { agent: options.agent.unwrap_or_default(), through };
                    kinds.extend([started, Kind::TurnEnded(Ending::new(Reason::Failed, error))]);
                    refused = Some(through);
                }
            }
        }
        writer.record(kinds).await?;
        *writer.turn() = next.as_ref().map(|turn| turn.cancel.clone());
        Ok(next)
    }

    /// The last of the first waiting messages that ask for the same, and what they ask for.
    fn next_waiting(&self, after: Option<u64>) -> Option<(u64, Options)> {
        self.session.view(|view| {
            let mut messages = waiting(&view.events).filter(|(seq, _)| Some(*seq) > after).peekable();
            let options = &messages.peek()?.1.options;
            messages
                .take_while(|(_, message)| message.options == *options)
                .last()
                .map(|(seq, _)| (seq, options.clone()))
        })
    }

    fn log(&self, level: Level, message: impl std::fmt::Display) {
        self.mount.journal.write(level, format_args!("session {}: {message}", self.session.id));
    }
}
