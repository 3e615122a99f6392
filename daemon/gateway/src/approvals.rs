//! Requests for the owner's say.
//!
//! A request is bound to one installation, one tool definition and exact arguments. An approval is spent by a write
//! that is on disk before the tool runs, so it runs at most once whatever races or crashes.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use roost_store::{Batch, Key, Range, Store, Vault};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    Call, Caller, Failure, Management, Result, Target, Verified, digest_of, secrets,
    settings::{Notice, Preferences},
};

const MAX_PENDING: usize = 200;
const QUESTION_LIFETIME: Duration = Duration::from_hours(30 * 24);
const MAX_TEXT_CHARS: usize = 2000;
/// How long a request can still be looked at after it has expired.
const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A stored format. The arguments are in the vault.
#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub integration: String,
    pub tool: String,
    pub description: String,
    pub info: Option<String>,
    pub caller: Caller,
    /// It was approved by allowing the tool from then on.
    pub always: bool,
    pub reason: Option<String>,
    pub requested_at: Timestamp,
    pub expires_at: Timestamp,
    state: State,
    installation: String,
    pub(crate) digest: String,
    /// Stands for the installation, the tool's definition and the arguments.
    binding: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Denied,
    Expired,
    Consumed,
}

#[derive(Clone)]
pub enum Verdict {
    Once(Verified),
    Always(Verified),
    /// A yes to a confirmation, with a note.
    Confirm(Option<String>),
    Deny(Option<String>),
}

pub(crate) struct Request<'a> {
    pub call: Call<'a>,
    pub installation: &'a str,
    pub digest: &'a str,
    pub description: &'a str,
}

impl Approval {
    pub fn state(&self) -> State {
        match self.state {
            State::Pending | State::Approved if self.expires_at <= Timestamp::now() => State::Expired,
            state => state,
        }
    }

    /// Whether its tool can be allowed from now on.
    pub fn can_always(&self) -> bool {
        self.integration != Management::ID && !self.is_confirmation()
    }

    /// An agent directory asks this for itself, so whoever is in its session may answer.
    pub fn is_confirmation(&self) -> bool {
        self.integration.is_empty()
    }

    /// How things stand, in words for the caller.
    pub fn message(&self) -> String {
        let who = if self.is_confirmation() { "the user" } else { "the owner" };
        match (self.state(), &self.reason) {
            (State::Pending, _) => format!("{who} has not decided yet"),
            (State::Approved, _) => format!("{who} approved this call"),
            (State::Denied, Some(reason)) => format!("{who} denied this call: {reason}"),
            (State::Denied, None) => format!("{who} denied this call"),
            (State::Expired, _) => "the request expired, and the call was not run".into(),
            (State::Consumed, _) => "the approval has been used, so the call is not run again".into(),
        }
    }

    /// Fails unless this verdict can be given now.
    pub(crate) fn admit(&self, verdict: &Verdict) -> Result<()> {
        let it = |why: &str| format!("request {} {why}", self.id);
        match (self.state(), verdict) {
            (State::Pending, Verdict::Always(_)) if !self.can_always() => {
                Err(Failure::Invalid(it("can only be approved one at a time")))
            }
            (_, Verdict::Confirm(_)) if !self.is_confirmation() => {
                Err(Failure::NotOwner(it("is a call to an integration, which only the owner can approve")))
            }
            (State::Pending, _) => Ok(()),
            // An approval that has not been spent can still be taken back.
            (State::Approved, Verdict::Deny(_)) if !self.always => Ok(()),
            _ => Err(Failure::Conflict(it(&format!("is not pending: {}", self.message())))),
        }
    }

    fn aged(&self, index: &str) -> Key {
        table(index).text(&format!("{:020}", self.requested_at.as_microsecond())).text(&self.id)
    }

    fn secret_name(&self) -> String {
        format!("approvals/{}", self.id)
    }

    fn save(&self, batch: Batch) -> Batch {
        let batch = batch.put(table("id").text(&self.id), self);
        if self.state() == State::Pending {
            batch.put(self.aged("pending"), &self.id)
        } else {
            batch.delete(self.aged("pending"))
        }
    }
}

fn table(name: &str) -> Key {
    Key::new("approval").text(name)
}

pub struct Approvals {
    store: Store,
    vault: Vault,
    settings: Arc<Preferences>,
    /// Held from reading a request to writing it.
    changing: Mutex<()>,
    /// Held by a person's decision, so that none comes between those of a batch.
    pub(crate) deciding: Mutex<()>,
}

impl Approvals {
    pub(crate) fn new(store: Store, vault: Vault, settings: Arc<Preferences>) -> Self {
        Self { store, vault, settings, changing: Mutex::default(), deciding: Mutex::default() }
    }

    pub fn url(&self, id: &str) -> String {
        format!("{}/approve/{id}", self.settings.public_url())
    }

    /// By its id, or by a start of it that no other has.
    pub async fn get(&self, id: &str) -> Result<Approval> {
        let mut found = self.store.range(&Range::new(table("id").text_starting(id)).limit(2)).await?.items;
        match (found.pop(), found.is_empty()) {
            (Some(only), true) if !id.is_empty() => Ok(only),
            (Some(_), false) => Err(Failure::Invalid(format!("`{id}` starts more than one request's id"))),
            _ => Err(Failure::NotFound(format!("there is no approval request `{id:.40}`"))),
        }
    }

    pub(crate) async fn arguments(&self, approval: &Approval) -> Result<Value> {
        // Kept as text, since a record's decoder and the vault's differ in how deep they go.
        let text: Option<String> = self.vault.get(&approval.secret_name()).await?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    /// The exact arguments, but for the token that an integration is to be installed with.
    pub async fn shown_arguments(&self, approval: &Approval) -> Result<Value> {
        let arguments = self.arguments(approval).await?;
        Ok(if approval.integration == Management::ID { secrets::masked(&arguments) } else { arguments })
    }

    async fn in_index(&self, index: &str, most: usize) -> Result<Vec<Approval>> {
        let ids = self.store.scan::<String>(Range::new(table(index)).limit(most)).take(most);
        Ok(ids.try_filter_map(|id| async move { self.store.get(&table("id").text(&id)).await }).try_collect().await?)
    }

    /// Oldest first.
    pub async fn pending(&self) -> Result<Vec<Approval>> {
        let mut listed = self.in_index("pending", usize::MAX).await?;
        listed.retain(|approval| approval.state() == State::Pending);
        Ok(listed)
    }

    /// Those of about the last week, oldest first.
    pub async fn all(&self) -> Result<Vec<Approval>> {
        self.in_index("all", usize::MAX).await
    }

    /// The id of the approval that lets this call run. Without one, the owner is asked.
    pub(crate) async fn require(
        &self,
        Request { call, installation, digest, description }: Request<'_>,
    ) -> Result<String> {
        let binding = digest_of(json!([installation, call.tool, digest, call.arguments]));
        let _changing = self.changing.lock().await;
        let latest: Option<String> = self.store.get(&table("binding").text(&binding)).await?;
        // Each call of an agent's own tool is confirmed by itself.
        let latest = latest.filter(|_| !matches!(call.target, Target::Own(_)));
        let known = match call.approval.or(latest.as_deref()) {
            Some(id) => Some(self.get(id).await?).filter(|known| known.binding == binding),
            None => None,
        };
        let is_awaited = call.approval.is_some();
        let approval = match known.map(|known| (known.state(), known)) {
            Some((State::Approved, known)) if is_awaited || !known.always => return Ok(known.id),
            Some((State::Pending, known)) => known,
            Some((State::Denied, known)) if is_awaited || known.expires_at > Timestamp::now() => {
                return Err(Failure::Denied(known.message()));
            }
            Some((State::Expired, known)) if is_awaited => return Err(Failure::Denied(known.message())),
            Some((State::Consumed, known)) if is_awaited => return Err(Failure::Conflict(known.message())),
            _ => {
                self.open(Request { call, installation, digest, description }, binding, self.settings.get().expiry)
                    .await?
            }
        };
        Err(Failure::NeedsApproval { url: self.url(&approval.id), id: approval.id })
    }

    /// Asks a session's user a durable tool's question, which may wait far longer than a call's.
    pub async fn ask(&self, call: Call<'_>, question: &str) -> Result<Approval> {
        let _changing = self.changing.lock().await;
        let request = Request { call, installation: &call.caller.mount_id, digest: "", description: question };
        self.open(request, roost_store::random_id(20), QUESTION_LIFETIME).await
    }

    async fn open(&self, request: Request<'_>, binding: String, lifetime: Duration) -> Result<Approval> {
        let (call, now) = (request.call, Timestamp::now());
        let (waiting, lapsed): (Vec<_>, Vec<_>) =
            self.in_index("pending", usize::MAX).await?.into_iter().partition(|old| old.state() == State::Pending);
        let is_confirmation = call.target.integration().is_empty();
        if waiting.iter().filter(|other| other.is_confirmation() == is_confirmation).count() >= MAX_PENDING {
            return Err(Failure::Throttled(format!("{MAX_PENDING} requests are waiting for the owner already")));
        }
        let approval = Approval {
            id: uuid::Uuid::new_v4().to_string(),
            integration: call.target.integration().to_owned(),
            tool: call.tool.to_owned(),
            description: format!("{:.MAX_TEXT_CHARS$}", request.description),
            info: call.info.map(|info| format!("{info:.MAX_TEXT_CHARS$}")),
            caller: call.caller.clone(),
            always: false,
            reason: None,
            requested_at: now,
            expires_at: now + lifetime,
            state: State::Pending,
            installation: request.installation.to_owned(),
            digest: request.digest.to_owned(),
            binding,
        };
        let mut batch = lapsed.iter().fold(Batch::new(), |batch, old| old.save(batch));
        for old in self.in_index("all", 4).await?.into_iter().filter(|old| old.expires_at + KEPT < now) {
            batch = self.forget(&old, batch).await?;
        }
        self.vault.put(&approval.secret_name(), &call.arguments.to_string()).await?;
        batch =
            batch.put(approval.aged("all"), &approval.id).put(table("binding").text(&approval.binding), &approval.id);
        self.store.commit(approval.save(batch)).await?;

        let url = self.url(&approval.id);
        let tool = if is_confirmation {
            approval.tool.clone()
        } else {
            crate::offered_name(&approval.integration, &approval.tool)
        };
        self.settings.notify(Notice {
            event: "approval_pending",
            text: format!("{tool} waits for your approval: {url}"),
            integration: approval.integration.clone(),
            tool: Some(approval.tool.clone()),
            url: Some(url),
        });
        Ok(approval)
    }

    async fn forget(&self, old: &Approval, mut batch: Batch) -> Result<Batch> {
        self.vault.delete(&old.secret_name()).await?;
        let binding = table("binding").text(&old.binding);
        if self.store.get(&binding).await? == Some(old.id.clone()) {
            batch = batch.delete(binding);
        }
        Ok(batch.delete(table("id").text(&old.id)).delete(old.aged("all")).delete(old.aged("pending")))
    }

    /// Marks an approval as used, and returns its id. Of two that race, one fails.
    pub(crate) async fn spend(&self, id: &str) -> Result<String> {
        let _changing = self.changing.lock().await;
        let approval = self.get(id).await?;
        if approval.state() != State::Approved {
            return Err(Failure::Conflict(approval.message()));
        }
        let unchanged = Batch::new().expect(table("id").text(id), Some(&approval));
        self.store.commit(Approval { state: State::Consumed, ..approval }.save(unchanged)).await?;
        Ok(id.to_owned())
    }

    /// `first` runs once the request is known to be open.
    pub(crate) async fn decide(
        &self,
        id: &str,
        verdict: &Verdict,
        first: impl Future<Output = Result<()>>,
    ) -> Result<Approval> {
        let _changing = self.changing.lock().await;
        let mut approval = self.get(id).await?;
        approval.admit(verdict)?;
        first.await?;
        (approval.state, approval.always) = (State::Approved, matches!(verdict, Verdict::Always(_)));
        if let Verdict::Deny(reason) | Verdict::Confirm(reason) = verdict {
            let reason = reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
            approval.reason = reason.map(|reason| format!("{reason:.MAX_TEXT_CHARS$}"));
        }
        if matches!(verdict, Verdict::Deny(_)) {
            approval.state = State::Denied;
        }
        self.store.commit(approval.save(Batch::new())).await?;
        Ok(approval)
    }

    /// Lets a request lapse that nothing waits for any more.
    pub async fn withdraw(&self, id: &str) -> Result<()> {
        let _changing = self.changing.lock().await;
        let approval = self.get(id).await?;
        if matches!(approval.state(), State::Pending | State::Approved) {
            self.store.commit(Approval { state: State::Expired, ..approval }.save(Batch::new())).await?;
        }
        Ok(())
    }

    /// Deletes the requests of one installation, or of all.
    pub async fn discard(&self, installation: Option<&str>) -> Result<()> {
        let _changing = self.changing.lock().await;
        let mut batch = Batch::new();
        for old in self.all().await?.iter().filter(|old| installation.is_none_or(|uid| uid == old.installation)) {
            batch = self.forget(old, batch).await?;
        }
        Ok(self.store.commit(batch).await?)
    }

    /// Waits until a request is no longer pending, or for `patience`, and returns it as it is then.
    pub async fn wait(&self, id: &str, patience: Duration) -> Result<Approval> {
        let (began, mut changes) = (tokio::time::Instant::now(), self.store.watch(table("id").text_starting(id)));
        loop {
            let approval = self.get(id).await?;
            let left = patience.saturating_sub(began.elapsed());
            if approval.state() != State::Pending || left.is_zero() {
                return Ok(approval);
            }
            let _ = tokio::time::timeout(left.min(until(approval.expires_at)), changes.changed()).await;
        }
    }

    /// The pending requests, at once and then whenever any request changes or one of them expires.
    pub fn watch(self: Arc<Self>) -> impl Stream<Item = Result<Vec<Approval>>> + Send {
        let start = (self.store.watch(table("id")), self, Duration::ZERO);
        futures_util::stream::try_unfold(start, |(mut changes, this, pause)| async move {
            let _ = tokio::time::timeout(pause, changes.changed()).await;
            let pending = this.pending().await?;
            let pause = pending.iter().map(|approval| until(approval.expires_at)).min().unwrap_or(Duration::MAX);
            Ok(Some((pending, (changes, this, pause))))
        })
    }
}

/// At most a minute, since timers stand still while a laptop sleeps and the clock does not.
fn until(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default().min(Duration::from_secs(60))
}
