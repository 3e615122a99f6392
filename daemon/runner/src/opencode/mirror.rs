//! Taking in the turns that were begun in OpenCode's own interfaces.

use std::{collections::HashSet, pin::pin, sync::Arc};

use futures_util::TryStreamExt;
use roost_runtime::{
    ErrorKind, Level,
    engine::{Mirror, Original, PastTurn, Pieces},
    sessions::State,
};
use tokio::sync::mpsc;

use super::{
    OpenCode,
    client::{Client, Result},
    follow::is_from_session,
    history::{self, Body},
};

pub(super) enum Wanted {
    /// After a time without events.
    All,
    One(String),
}

impl OpenCode {
    pub(super) async fn keep_mirroring(self: Arc<Self>, mut wanted: mpsc::UnboundedReceiver<Wanted>) {
        while let Some(wanted) = wanted.recv().await {
            self.tell(match wanted {
                Wanted::All => self.mirror_all().await,
                Wanted::One(id) => self.persist(|client| self.mirror(client, &id, false)).await,
            });
        }
    }

    fn tell(&self, mirrored: Result<()>) {
        if let Some(why) = mirrored.err().filter(|why| !matches!(why.kind, ErrorKind::NotFound)) {
            self.site.log(Level::Warn, format_args!("a session of OpenCode is missing from roost's list: {why}"));
        }
    }

    async fn mirror_all(&self) -> Result<()> {
        for session in self.persist(async |client| client.sessions(false).await).await? {
            let Mirror { session: known, since } = self.site.mount.mirror_of(&session.id).await?;
            let is_current = known
                .is_some_and(|known| known.activity.state != State::Running && known.updated_at >= session.updated);
            if !is_current && session.updated > since {
                self.tell(self.persist(|client| self.mirror(client, &session.id, true)).await);
            }
        }
        Ok(())
    }

    /// Unless all of the session `is_read_whole`, a message has just come, and only the latest are.
    async fn mirror(&self, client: Client, id: &str, is_read_whole: bool) -> Result<()> {
        let session = client.session(id).await?;
        if session.directory != client.directory {
            return Ok(());
        }
        let is_idle = is_read_whole && !client.busy().await?.contains(id);
        let (mount, _alone) = (&self.site.mount, self.mirroring.lock().await);
        let Mirror { session: known, since } = mount.mirror_of(&session.id).await?;
        let taken = match &known {
            Some(known) => mount.mirrored_messages(&known.id).await?,
            None => HashSet::new(),
        };
        let is_known =
            |id: &str| taken.contains(id) || known.as_ref().is_some_and(|known| is_from_session(id, &known.id));
        let (mut newest_first, mut messages) = (pin!(client.messages(&session.id)), Vec::new());
        while let Some(message) = newest_first.try_next().await?.filter(|message| message.created > since) {
            if !is_read_whole && is_known(&message.id) {
                break;
            }
            messages.push(message);
        }
        messages.reverse();

        // Without a title, the first message makes one. This is what v1 has until a model has named the session.
        let title =
            Some(session.title.clone()).filter(|title| !title.starts_with("New session - ")).unwrap_or_default();
        let original = Original { id: session.id.clone(), title, created: session.created };
        let mut turns = messages.chunk_by(|_, next| !next.is_user()).peekable();
        while let Some(turn) = turns.next() {
            let (Body::User(text), false) = (&turn[0].body, is_known(&turn[0].id)) else { continue };
            let is_last = turns.peek().is_none();
            let past = (!is_last || is_idle).then(|| {
                // What a fork has copied was paid for in the session that it came from.
                let copied = turn.iter().filter(|message| message.created < session.created);
                let (mut pieces, mut recorded) =
                    (Pieces::default(), copied.map(|message| message.id.clone()).collect());
                turn.iter().for_each(|message| message.add_to(&mut pieces, &mut recorded, true));
                let ended =
                    turn.iter().map(|message| message.step().and_then(|step| step.ended).unwrap_or(message.created));
                PastTurn {
                    pieces,
                    ending: history::ending(turn),
                    ended: ended.chain(is_last.then_some(session.updated)).max().unwrap_or_default(),
                }
            });
            let text = if text.trim().is_empty() { "(files)".into() } else { text.clone() };
            mount.mirror(&original, turn[0].id.clone(), text, past).await?;
        }
        Ok(())
    }
}
