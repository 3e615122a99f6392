//! Taking in the sessions and turns that were begun in an outside agent's own interface.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use roost_store::{Key, Store, Vault};

use super::Pieces;
use crate::{
    ErrorKind, Input, Result, Target, data_of, detached,
    mounts::Mount,
    sessions::{Ending, Kind, Options, Origin, Session, Summary, UserMessage, index},
    traces::Timeline,
};

/// A session of an outside agent.
pub struct Original {
    pub id: String,
    pub title: String,
    pub created: Timestamp,
}

/// What a mount has of one.
pub struct Mirror {
    pub session: Option<Summary>,
    /// Its mirror was deleted then, so what came before is not wanted.
    pub since: Timestamp,
}

pub struct PastTurn {
    pub pieces: Pieces,
    pub ending: Ending,
    pub ended: Timestamp,
}

impl Mount {
    /// The store, and the prefix of the records in it that go with the mount.
    pub fn engine_records(&self) -> (&Store, Key) {
        (&self.services.store, data_of(&self.id).text("engine"))
    }

    /// The vault, and the name of a secret in it that goes with the mount.
    pub fn engine_secret(&self) -> (&Vault, String) {
        (&self.services.vault, format!("mounts/{}-engine", self.id))
    }

    pub async fn mirror_of(&self, original: &str) -> Result<Mirror> {
        let store = &self.services.store;
        let session = match store.get::<String>(&index::by_original(&self.id, original)).await? {
            Some(id) => self.sessions().get(&id, &self.id, None).await.ok(),
            None => None,
        };
        Ok(Mirror { session, since: store.get(&index::forgotten(&self.id, original)).await?.unwrap_or_default() })
    }

    /// The ids of the outside agent's messages that a session has taken in.
    pub async fn mirrored_messages(&self, session: &str) -> Result<HashSet<String>> {
        let events = self.sessions().events(session).await?;
        let ids = events.iter().filter_map(|event| match &event.kind {
            Kind::User(UserMessage { options: Options { outside: Some(Origin::Mirrored(id)), .. }, .. }) => {
                Some(id.clone())
            }
            _ => None,
        });
        Ok(ids.collect())
    }

    async fn session_for(&self, original: &Original) -> Result<Arc<Session>> {
        Ok(match self.mirror_of(&original.id).await?.session {
            Some(known) => self.sessions().session(&known.id),
            None => self.sessions().create_from(Summary {
                original: Some(original.id.clone()),
                title: original.title.clone(),
                created_at: original.created,
                updated_at: original.created,
                ..Summary::new(&self.id, &self.record().flags.scope)
            }),
        })
    }

    /// Adds one message of the original. Unless its turn is `past`, or if the session is busy, the engine is then
    /// asked to follow that turn.
    pub async fn mirror(
        self: &Arc<Self>,
        original: &Original,
        id: String,
        text: String,
        past: Option<PastTurn>,
    ) -> Result<()> {
        let (mount, session) = (self.clone(), self.session_for(original).await?);
        let options =
            Options { agent: Some("default".into()), outside: Some(Origin::Mirrored(id)), ..Options::default() };
        detached(async move {
            let mut writer = session.lock().await?;
            let Some(PastTurn { mut pieces, ending, ended }) =
                past.filter(|_| writer.closing_of_dead_turn().is_empty())
            else {
                drop(writer);
                let sent =
                    mount.send(Target::Session(session.id.clone()), Input { text, images: Vec::new(), options }).await;
                return sent
                    .map(drop)
                    .or_else(|why| if matches!(why.kind, ErrorKind::Stopped) { Ok(()) } else { Err(why) });
            };
            // An earlier mount of the directory may have booked it, and it is not for this one's caps.
            if ended < mount.record().created_at {
                pieces.spent.clear();
            }
            let (timeline, through) = (Timeline::of_past(ended), writer.next_seq());
            let opening = [
                Kind::User(UserMessage { text, options, ..UserMessage::default() }),
                Kind::TurnStarted { agent: "default".into(), through },
            ];
            let pieces = pieces.into_kinds(&timeline, "default", || mount.services.ledger.prices.current());
            mount
                .write(
                    &mut writer,
                    opening.into_iter().chain(pieces).chain([Kind::TurnEnded(ending)]).collect(),
                    &timeline,
                )
                .await
        })
        .await
    }
}
