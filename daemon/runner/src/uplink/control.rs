//! `roost.link.v1.Runner`: what a hub may ask of a mount.

use std::{
    fmt::Display,
    sync::{Arc, atomic::Ordering},
};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use roost_gateway::{
    Caller, Failure, Lane, Verified,
    approvals::{Approval, Verdict},
};
use roost_link::wire::{self, Decision, File, Progress, State, runner_server::Runner};
use roost_proto::Empty;
use roost_runtime::{
    Delivered, Delivery, ErrorKind, Level, Taken,
    sessions::{self, Summary},
};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::{Uplink, files, replies};

/// A call with more is approved only where all of it can be read.
const MAX_ARGUMENT_BYTES: usize = 8 << 10;
const LATEST_SESSIONS: usize = 10;
const UNTRUSTED: &str =
    "Only the owner of the runner's machine can approve a call to an integration, until they run `roost hub trust`.";

pub(super) type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub(super) struct Control(pub Arc<Uplink>);

pub(super) fn refusal(why: impl Display) -> Status {
    Status::invalid_argument(format!("{why:.1500}"))
}

pub(super) fn later(why: impl Display) -> Status {
    Status::failed_precondition(format!("{why:.1500}"))
}

fn changes<T: Send + Sync + 'static>(receiver: watch::Receiver<T>) -> BoxStream<'static, ()> {
    stream::unfold(receiver, |mut receiver| async { receiver.changed().await.ok().map(|()| ((), receiver)) }).boxed()
}

impl Uplink {
    async fn owner(&self) -> roost_gateway::Result<Option<Verified>> {
        self.mount.gateway().owner.delegated(&self.settings.delegate(&self.mount)).await
    }

    /// An outside agent's calls come through `roost mcp`, which cannot be told from any other client of this user.
    /// So those are shown only to a hub that the owner trusts.
    async fn is_shown(&self, Approval { caller, .. }: &Approval) -> roost_gateway::Result<bool> {
        let may_be_own = caller.lane == Lane::Mcp && caller.key.is_none() && self.mount.gives_tools();
        Ok(match &caller.session {
            Some(session) => self.mount.sessions().get(session, &self.mount.id, None).await.is_ok(),
            None => may_be_own && self.owner().await?.is_some(),
        })
    }

    pub(super) async fn describe(&self, approval: &Approval) -> roost_gateway::Result<wire::Request> {
        let mut arguments = self.mount.gateway().approvals.shown_arguments(approval).await?.to_string();
        let mut barred = (!approval.is_confirmation() && self.owner().await?.is_none()).then_some(UNTRUSTED);
        if arguments.len() > MAX_ARGUMENT_BYTES {
            arguments.replace_range(arguments.floor_char_boundary(MAX_ARGUMENT_BYTES).., "…");
            barred =
                Some("Its arguments are too long to show here, so it can be approved only on the runner's machine.");
        }
        let tool = match approval.is_confirmation() {
            true => approval.tool.clone(),
            false => roost_gateway::offered_name(&approval.integration, &approval.tool),
        };
        let (id, description) = (approval.id.clone(), format!("{:.500}", approval.description));
        Ok(wire::Request {
            id,
            tool,
            description,
            arguments,
            barred: barred.map(Into::into),
            requested_at: Some(approval.requested_at.into()),
        })
    }

    fn report(&self) -> roost_proto::Runner {
        if let Some(engine) = self.mount.engine() {
            return roost_proto::Runner { url: None, pid: None, ..engine.report().borrow().clone() };
        }
        let status = self.mount.status();
        let model = status
            .serving
            .and_then(|serving| self.mount.route(&serving.version).err())
            .filter(|_| self.settings.hosting.is_none())
            .map(|why| why.to_string());
        let files = status.errors.first().map(|problem| format!("the last good version is serving: {problem}"));
        let warnings =
            [("model", model), ("files", files)].into_iter().filter_map(|(topic, text)| Some((topic.into(), text?)));
        roost_proto::Runner { warnings: warnings.collect(), ready: true, ..Default::default() }
    }

    async fn state(&self) -> roost_gateway::Result<State> {
        let mut requests = Vec::new();
        for approval in self.mount.gateway().approvals.pending().await? {
            if self.is_shown(&approval).await? {
                requests.push(self.describe(&approval).await?);
            }
        }
        let session = |session: Summary| wire::Session {
            title: format!("{:.100}", session.title),
            is_running: session.activity.state == sessions::State::Running,
            updated_at: Some(session.updated_at.into()),
        };
        let latest = self.mount.sessions().list(std::slice::from_ref(&self.mount.id), None, LATEST_SESSIONS).await?;
        Ok(State {
            mount_id: self.mount.id.clone(),
            hosts: self.settings.hosting.is_some(),
            sessions: latest.into_iter().map(session).collect(),
            mount: self.mount.record().name.clone(),
            report: Some(self.report()),
            requests,
            file_dirs: self.settings.file_dirs.iter().map(|dir| dir.display().to_string()).collect(),
            conversation: self.settings.conversation.clone(),
        })
    }

    /// A yes comes as `Confirm`, whatever it is a yes to. Returns a line that says what was decided.
    async fn decide(&self, id: &str, verdict: Verdict, member: &str) -> roost_gateway::Result<String> {
        let (gateway, unknown) = (self.mount.gateway(), || Failure::NotFound("this runner has no such request".into()));
        let approval = gateway.approvals.get(id).await.ok().filter(|approval| approval.id == id).ok_or_else(unknown)?;
        self.is_shown(&approval).await?.then_some(()).ok_or_else(unknown)?;
        let verdict = match (verdict, self.describe(&approval).await?.barred, self.owner().await?) {
            (no @ Verdict::Deny(_), ..) => no,
            (_, Some(why), _) => return Err(Failure::Denied(why)),
            (_, None, Some(owner)) if !approval.is_confirmation() => Verdict::Once(owner),
            (yes, ..) => yes,
        };
        let said = if matches!(verdict, Verdict::Deny(_)) { "No" } else { "Yes" };
        let by = Caller { member: Some(format!("{member:.260}")), ..Caller::new(Lane::Http, None) };
        let decided = gateway.decide(id, verdict, by).await?;
        Ok(decided
            .reason
            .map_or_else(|| format!("{said} to `{}`.", decided.tool), |words| format!("Noted: {words:.200}")))
    }
}

#[tonic::async_trait]
impl Runner for Control {
    type WatchStream = Replies<State>;
    type DeliverStream = Replies<Progress>;

    async fn watch(&self, _: Request<Empty>) -> Reply<Self::WatchStream> {
        let (this, gateway) = (self.0.clone(), self.0.mount.gateway());
        let sources = [
            gateway.approvals.clone().watch().map(drop).boxed(),
            changes(gateway.owner.watch_delegates()),
            this.mount.changes().boxed(),
        ];
        let report = this.mount.engine().map(|engine| changes(engine.report()));
        let news =
            stream::select_all(sources.into_iter().chain(report)).take_until(this.stop.clone().cancelled_owned());

        let states = news.then(move |()| {
            let this = this.clone();
            async move { this.state().await }
        });
        Ok(Response::new(states.map_err(later).boxed()))
    }

    async fn welcome(&self, _: Request<Empty>) -> Reply<Empty> {
        self.0.set_problem(None);
        Ok(Response::new(Empty {}))
    }

    async fn deliver(&self, request: Request<wire::Message>) -> Reply<Self::DeliverStream> {
        let (this, wire::Message { id, conversation, sender, text, answers }) = (&self.0, request.into_inner());
        if this.settings.hosting.is_some() {
            return Err(refusal("this runner hosts deployments, and takes no messages itself"));
        }
        let delivery = Delivery { delivered: Delivered { id, sender: sender.clone() }, conversation, text, answers };
        let taken = this.mount.receive(delivery).await.map_err(|error| match error.kind {
            ErrorKind::Stopped | ErrorKind::Conflict => later(error),
            _ => refusal(error),
        })?;
        let text = match taken {
            Taken::Message(seq, exchange) => {
                return Ok(Response::new(replies::of(this.clone(), seq, exchange).boxed()));
            }
            Taken::Answer(request, verdict) => this.decide(&request, verdict, &sender).await.map_err(refusal)?,
            Taken::Settled => String::new(),
        };
        Ok(Response::new(stream::iter([Ok(Progress { text, is_done: true, ..Progress::default() })]).boxed()))
    }

    async fn decide(&self, request: Request<Decision>) -> Reply<Empty> {
        let Decision { id, approve, words, member } = request.into_inner();
        let verdict = if approve { Verdict::Confirm(words) } else { Verdict::Deny(words) };
        self.0.decide(&id, verdict, &member).await.map(|_| Response::new(Empty {})).map_err(refusal)
    }

    async fn put_file(&self, request: Request<File>) -> Reply<Empty> {
        let (this, File { path, content }) = (self.0.clone(), request.into_inner());
        roost_store::unblock(move || {
            let outcome = files::put(&this.settings, &path, &content);
            match &outcome {
                Ok(()) => this.mount.journal.write(Level::Info, format_args!("the hub wrote {path}")),
                Err(why) => this.mount.journal.write(Level::Warn, format_args!("the hub may not write {path}: {why}")),
            }
            outcome.map(|()| Response::new(Empty {})).map_err(refusal)
        })
        .await
    }

    async fn dismiss(&self, _: Request<Empty>) -> Reply<Empty> {
        self.0.is_displaced.store(true, Ordering::Relaxed);
        Ok(Response::new(Empty {}))
    }
}
