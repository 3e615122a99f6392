//! Deleting OpenCode's old sessions. OpenCode itself would delete a busy one, so every guard is here.

use std::{collections::HashMap, path::Path, pin::pin, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use roost_runtime::{ErrorKind, Level, engine::Cleanup, sessions::State};

use super::{
    OpenCode,
    client::{Client, Result, is_outage},
    history::{Body, Session},
};

const LARGE_BYTES: u64 = 500 << 20;
/// Another server may share the database, and only a session's last message shows what it is doing there. So one
/// that has an answer unfinished is spared for as long as a turn may take, and one between two steps for a moment.
const UNFINISHED: Duration = Duration::from_hours(6);
const BETWEEN_STEPS: Duration = Duration::from_secs(10);

/// Each session without a parent, followed by all that deleting it would delete. The latest active come first.
fn families(sessions: Vec<Session>) -> Vec<Vec<Session>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    sessions.into_iter().for_each(|session| children.entry(session.parent.clone()).or_default().push(session));
    let mut families: Vec<_> = children.remove(&None).into_iter().flatten().map(|root| vec![root]).collect();
    for family in &mut families {
        let mut place = 0;
        while let Some(id) = family.get(place).map(|member| member.id.clone()) {
            family.extend(children.remove(&Some(id)).into_iter().flatten());
            place += 1;
        }
    }
    families.sort_by_key(|family| std::cmp::Reverse(last_active(family)));
    families
}

fn last_active(family: &[Session]) -> Timestamp {
    family.iter().map(|member| member.updated).max().unwrap_or_default()
}

impl OpenCode {
    pub(super) async fn keep_cleaning(self: Arc<Self>) {
        let Some(rules) = self.options.cleanup else {
            let warning = |bytes: u64| {
                format!(
                    "OpenCode's session store has grown to {} MiB; --session-cleanup-max-age stops it growing, but does not shrink it",
                    bytes >> 20
                )
            };
            return self
                .site
                .warning("store", self.site.database_bytes().filter(|bytes| *bytes > LARGE_BYTES).map(warning));
        };
        loop {
            self.site.ready().await;
            if let Some(client) = self.client() {
                match self.clean(&client, rules).await {
                    Ok(0) => self.site.log(Level::Debug, "the cleanup found no session to delete"),
                    Ok(count) => {
                        self.site.log(Level::Info, format_args!("the cleanup deleted {count} of OpenCode's sessions"))
                    }
                    Err(why) => self.site.log(Level::Warn, format_args!("the cleanup stopped: {why}")),
                }
            }
            tokio::time::sleep(rules.interval).await;
        }
    }

    async fn clean(&self, client: &Client, Cleanup { max_age, max_count, .. }: Cleanup) -> Result<usize> {
        let horizon = max_age.and_then(|age| Timestamp::now().checked_sub(age).ok()).unwrap_or(Timestamp::MIN);
        let mut deleted = 0;
        for (rank, family) in families(client.sessions(true).await?).into_iter().enumerate() {
            if rank < max_count.unwrap_or(usize::MAX) && last_active(&family) >= horizon {
                continue;
            }
            match self.delete_unless_in_use(client, &family).await {
                Ok(was_deleted) => deleted += usize::from(was_deleted),
                Err(why) if is_outage(&why) => return Err(why),
                Err(why) => self.site.log(Level::Debug, format_args!("the cleanup leaves {}: {why}", family[0].id)),
            }
        }
        Ok(deleted)
    }

    /// Each is looked at just before it goes, since a sweep can be long.
    async fn delete_unless_in_use(&self, client: &Client, family: &[Session]) -> Result<bool> {
        let (mount, mut mirrors, _alone) = (&self.site.mount, Vec::new(), self.mirroring.lock().await);
        for member in family {
            let mirror = mount.mirror_of(&member.id).await?.session;
            if mirror.as_ref().is_some_and(|mirror| mirror.activity.state == State::Running)
                || is_in_use(client, member).await?
            {
                return Ok(false);
            }
            mirrors.extend(mirror);
        }
        // If only the reply is lost, no later sweep would come to its mirrors.
        match client.delete(&family[0].id).await {
            Err(why) if is_outage(&why) && is_gone(client, &family[0].id).await => {}
            deleted => deleted?,
        }
        for mirror in mirrors {
            mount.sessions().remove(&mirror.id).await?;
        }
        Ok(true)
    }
}

async fn is_gone(client: &Client, session: &str) -> bool {
    client.session(session).await.is_err_and(|why| matches!(why.kind, ErrorKind::NotFound))
}

async fn is_in_use(client: &Client, session: &Session) -> Result<bool> {
    let is_within = |time: Timestamp, span| time + span > Timestamp::now();
    let is_unfinished = pin!(client.messages(&session.id)).try_next().await?.is_some_and(|last| match &last.body {
        Body::Step(step) => step.ended.map_or(is_within(last.created, UNFINISHED), |ended| {
            step.ending.is_none() && is_within(ended, BETWEEN_STEPS)
        }),
        Body::User(_) | Body::Other => is_within(last.created, BETWEEN_STEPS),
        Body::End(_) => false,
    });
    let mut there = client.clone();
    there.directory.clone_from(&session.directory);
    let is_busy = match there.busy().await {
        Err(why) if !is_outage(&why) && !Path::new(&session.directory).exists() => false,
        busy => busy?.contains(&session.id),
    };
    Ok(is_unfinished || is_busy || client.session(&session.id).await?.updated != session.updated)
}
