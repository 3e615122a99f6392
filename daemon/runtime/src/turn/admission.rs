//! Taking a message in: the hooks and triggers that see it first, and storing it.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use roost_bundle::{Exposure, Point, Trigger};
use roost_gateway::{Arguments, Lane};
use roost_model::Image;

use super::Turn;
use crate::{
    Error, ErrorKind, Result,
    agent::Setting,
    detached,
    mounts::Mount,
    sessions::{Exchange, Fired, Kind, Options, Session, Source, UserMessage, waiting},
    traces::Timeline,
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
    /// `None` for one that answered a question, and so is not in the conversation.
    pub seq: Option<u64>,
    pub exchange: Exchange,
}

impl Mount {
    /// Stores a message. It starts a turn or, if one is running, waits to join it or to follow it.
    pub async fn send(self: &Arc<Self>, target: Target, input: Input) -> Result<Sent> {
        let mount = self.clone();
        detached(async move {
            let message = checked(input)?;
            let session = match target {
                Target::New { scope } => mount.sessions().create(&mount.id, &scope),
                Target::Session(id) => mount.sessions().session(&id),
            };
            let lane = if message.options.is_admin { Lane::Cli } else { Lane::Http };
            if message.options.outside.is_none()
                && let Some(exchange) = mount.answer(&session, &message.text, lane).await?
            {
                return Ok(Sent { seq: None, exchange });
            }
            let seq = mount.take_in(&session, message).await?;
            Ok(Sent { seq: Some(seq), exchange: Exchange::new(session, seq)? })
        })
        .await
    }

    /// Returns the number of its event. The future must be run to its end.
    pub(super) async fn take_in(self: &Arc<Self>, session: &Arc<Session>, mut message: UserMessage) -> Result<u64> {
        let timeline = Timeline::default();
        if message.options.fired.is_none() {
            Box::pin(self.screen(session, &mut message, &timeline)).await?;
        }
        let mut writer = session.lock().await?;
        let turn = Turn::plan(self, session, message.options)?;
        (message.options, message.queued) = (turn.options.clone(), writer.turn().is_some());

        let seq;
        if message.queued {
            if session.view(|view| waiting(&view.events).count()) >= MAX_WAITING {
                return Err(Error::conflict(format!("{MAX_WAITING} messages are waiting in this session already")));
            }
            seq = writer.next_seq();
            self.write(&mut writer, vec![Kind::User(message)], &timeline).await?;
        } else {
            let mut kinds = writer.closing_of_dead_turn();
            seq = writer.next_seq() + kinds.len() as u64;
            kinds.extend([Kind::User(message)].into_iter().chain(turn.opening(seq)));
            tokio::join!(biased; self.write(&mut writer, kinds, &timeline), async { turn.announce() }).0?;
            *writer.turn() = Some(turn.cancel.clone());
            tokio::spawn(turn.run());
        }
        Ok(seq)
    }

    /// A message that a hook blocks is never stored, so no later turn shows it to a model.
    async fn screen(&self, session: &Arc<Session>, message: &mut UserMessage, timeline: &Timeline) -> Result<()> {
        let permit = self.admit()?;
        if permit.version.bundle.tools.is_empty() && permit.version.bundle.hooks.is_empty() {
            return Ok(());
        }
        drop(session.lock().await?);
        let UserMessage { text, options, .. } = message;
        options.agent = options.agent.take().or_else(|| session.latest_agent());
        let scope = &session.view(|view| view.summary.scope.clone());
        let setting =
            Setting { mount: self, version: &permit.version, session: &session.id, scope, options, timeline, span: 0 };
        if setting.has_hooks(Point::PreInput) {
            *text =
                setting.hooked_text(Point::PreInput, text).await.map_err(|why| Error::new(ErrorKind::Blocked, why))?;
        }
        // What a webhook brings is a stranger's text, which must not pick a tool.
        if options.source != Source::Webhook {
            options.fired = setting.fired_by(text).await?;
        }
        Ok(())
    }

    /// Runs a tool that has an invoke trigger, in a session of its own.
    pub async fn invoke(
        self: &Arc<Self>,
        name: &str,
        input: Arguments,
        scope: String,
        options: Options,
    ) -> Result<Exchange> {
        let version = self.admit()?.version;
        let is_open = |tool: &&roost_bundle::Tool| {
            tool.exposure != Exposure::Off && tool.triggers.iter().any(|trigger| matches!(trigger, Trigger::Invoke))
        };
        let unknown = || Error::not_found(format!("there is no tool `{name:.80}` with an invoke trigger"));
        if !version.bundle.tools.get(name).filter(is_open).ok_or_else(unknown)?.is_durable {
            return Err(Error::invalid(format!(r#"`{name}` cannot be invoked without "execution": "durable""#)));
        }
        let options = Options { source: Source::Invoke, fired: Some(Fired::alone(name, input)), ..options };
        self.sessions().trim_runs(&self.id);
        Ok(self
            .send(Target::New { scope }, Input { text: format!("Run {name}"), images: Vec::new(), options })
            .await?
            .exchange)
    }
}

pub(super) fn checked(Input { text, images, options }: Input) -> Result<UserMessage> {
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
        options,
        ..UserMessage::default()
    })
}
