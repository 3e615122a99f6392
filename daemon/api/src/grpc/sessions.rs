//! `roost.v1.Sessions`.

use std::sync::Arc;

use futures_util::stream;
use jiff::Timestamp;
use roost_proto::{
    Accepted, AttachRequest, Cancelled, ForkRequest, ListSessionsRequest, PruneRequest, Pruned, SearchHit, SearchHits,
    SearchRequest, SendRequest, Session, SessionList, SessionRef, Update, sessions_server::Sessions,
};
use roost_runtime::{
    Error, Input, Sent, Target,
    mounts::Mount,
    sessions::{self, Options, Retention, Summary},
};
use tonic::{Request, Response, Status};

use super::{Api, Replies, Reply, limit_or, status};
use crate::wire;

#[tonic::async_trait]
impl Sessions for Api {
    type ChatStream = Replies<Update>;
    type AttachStream = Replies<Update>;

    async fn chat(&self, request: Request<SendRequest>) -> Reply<Self::ChatStream> {
        self.stream(wire::exchanged(self.accept(request.into_inner()).await?.exchange))
    }

    async fn send(&self, request: Request<SendRequest>) -> Reply<Accepted> {
        let sent = self.accept(request.into_inner()).await?;
        Ok(Response::new(Accepted { session_id: sent.exchange.session_id().into(), seq: sent.seq }))
    }

    async fn attach(&self, request: Request<AttachRequest>) -> Reply<Self::AttachStream> {
        let AttachRequest { id, after, no_follow, last } = request.into_inner();
        let sessions = self.runtime.sessions();
        let id = sessions.find(&id).await.map_err(status)?.id;
        if !no_follow {
            return self.stream(wire::followed(sessions.follow(&id, after).await.map_err(status)?));
        }
        let events = sessions.latest_events(&id, last).await.map_err(status)?;
        let events = events.into_iter().filter(move |event| event.seq > after);
        self.stream(stream::iter(events.map(move |event| Ok(wire::update(&id, sessions::Update::Event(event))))))
    }

    async fn list(&self, request: Request<ListSessionsRequest>) -> Reply<SessionList> {
        let ListSessionsRequest { mount, scope, limit } = request.into_inner();
        let mounts = ids(&self.mounts(mount)?);
        let found =
            self.runtime.sessions().list(&mounts, scope.as_deref(), limit_or(limit, 50)).await.map_err(status)?;
        Ok(Response::new(SessionList { sessions: found.into_iter().map(|summary| self.describe(summary)).collect() }))
    }

    async fn get(&self, request: Request<SessionRef>) -> Reply<Session> {
        Ok(Response::new(self.describe(self.session(request.into_inner()).await?)))
    }

    async fn cancel(&self, request: Request<SessionRef>) -> Reply<Cancelled> {
        let id = self.session(request.into_inner()).await?.id;
        Ok(Response::new(Cancelled { cancelled: self.runtime.sessions().cancel(&id).await.map_err(status)?, id }))
    }

    async fn fork(&self, request: Request<ForkRequest>) -> Reply<Session> {
        let ForkRequest { session, at } = request.into_inner();
        let id = self.session(session.unwrap_or_default()).await?.id;
        Ok(Response::new(self.describe(self.runtime.sessions().fork(&id, at).await.map_err(status)?)))
    }

    async fn search(&self, request: Request<SearchRequest>) -> Reply<SearchHits> {
        let SearchRequest { mount, mut words, limit } = request.into_inner();
        words.retain(|word| !word.trim().is_empty());
        if words.is_empty() {
            return Err(Status::invalid_argument("there is nothing to search for"));
        }
        let mounts = ids(&self.mounts(mount)?);
        let found = self.runtime.sessions().search(&mounts, None, &words, limit_or(limit, 20)).await.map_err(status)?;
        let hits = found.into_iter().map(|hit| SearchHit {
            session: Some(self.describe(hit.session)),
            seq: hit.seq,
            excerpt: hit.excerpt,
        });
        Ok(Response::new(SearchHits { hits: hits.collect() }))
    }

    async fn remove(&self, request: Request<SessionRef>) -> Reply<Session> {
        let id = request.into_inner().id.unwrap_or_default();
        let sessions = self.runtime.sessions();
        let id = sessions.find(&id).await.map_err(status)?.id;
        Ok(Response::new(self.describe(sessions.remove(&id).await.map_err(status)?)))
    }

    async fn prune(&self, request: Request<PruneRequest>) -> Reply<Pruned> {
        let PruneRequest { mount, older_than, keep, dry_run } = request.into_inner();
        if older_than.is_none() && keep.is_none() {
            return Err(Status::invalid_argument("say which sessions go: by age, or by how many to keep"));
        }
        let age = older_than.map(std::time::Duration::from);
        let idle_since_before = age.map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN));
        let retention = Retention { idle_since_before, keep: keep.unwrap_or(0) as usize };
        let mut removed = Vec::new();
        for mount in if mount.is_some() { vec![self.mount(mount)?] } else { self.runtime.mounts().all() } {
            removed.extend(self.runtime.sessions().prune(&mount.id, retention, dry_run).await.map_err(status)?);
        }
        Ok(Response::new(Pruned { removed }))
    }
}

pub(super) fn ids(mounts: &[Arc<Mount>]) -> Vec<String> {
    mounts.iter().map(|mount| mount.id.clone()).collect()
}

impl Api {
    fn describe(&self, summary: Summary) -> Session {
        let mount = self.runtime.mounts().with_id(&summary.mount).map(|mount| mount.record().name.clone());
        wire::session(summary, &mount.unwrap_or_default())
    }

    /// A session by id or else the mount's latest, which must be of the mount and the scope if those are named.
    async fn session(&self, which: SessionRef) -> Result<Summary, Status> {
        let (sessions, scope) = (self.runtime.sessions(), which.scope.as_deref());
        let Some(id) = which.id else {
            let mount = self.mount(which.mount)?;
            let scope = mount.scope(scope).map_err(status)?;
            let latest = sessions.latest(&mount.id, &scope).await.map_err(status)?;
            let none = || Error::not_found(format!("{} has no sessions in the scope `{scope}`", mount.record().name));
            return latest.ok_or_else(|| status(none().hint("start one with `roost chat`")));
        };
        let summary = sessions.find(&id).await.map_err(status)?;
        let mount = match which.mount.filter(|mount| mount.name.is_some()) {
            Some(named) => self.mount(Some(named))?.id.clone(),
            None => summary.mount,
        };
        sessions.get(&summary.id, &mount, scope).await.map_err(status)
    }

    async fn accept(&self, request: SendRequest) -> Result<Sent, Status> {
        let SendRequest { mount, session, text, images, agent, scope } = request;
        let (mount, target) = match session {
            Some(which) => {
                let summary = self
                    .session(SessionRef { mount: which.mount.or(mount), scope: which.scope.or(scope), ..which })
                    .await?;
                (self.runtime.mounts().with_id(&summary.mount).map_err(status)?, Target::Session(summary.id))
            }
            None => {
                let mount = self.mount(mount)?;
                let scope = mount.scope(scope.as_deref()).map_err(status)?;
                (mount, Target::New { scope })
            }
        };
        let images = images.into_iter().map(|image| image.data).collect();
        mount
            .send(target, Input { text, images, options: Options { agent, is_admin: true, ..Options::default() } })
            .await
            .map_err(status)
    }
}
