//! Leave to use one runner or the model gateway, which is decided once and withdrawn the moment that it no longer holds.

use std::{collections::HashMap, sync::Arc};

use hyper::header::HeaderValue;
use parking_lot::RwLock;
use roost_gateway::{Failure, digest};
use tokio_util::sync::CancellationToken;

use crate::{
    Hub, Result,
    accounts::{Access, Kind, Need, Role, Subject},
    records::missing,
};

const OPERATOR: Need = Need::Role(Role::Operator);

pub struct Pass {
    pub(super) runner: String,
    pub(super) member: Option<HeaderValue>,
    pub(crate) revoked: CancellationToken,
    hash: String,
    need: Need,
    pub(crate) access: Access,
}

#[derive(Default)]
pub(crate) struct Passes {
    /// Those of surfaces by the token's hash and the runner's slug, and the others by the hash and words that no slug is.
    all: RwLock<HashMap<(String, String), Arc<Pass>>>,
    /// Shared while a pass is made, and held alone by a review, so that none slips past one.
    reviewing: tokio::sync::RwLock<()>,
}

/// Keeps a runner's id from an outsider.
fn by_slug(slug: &str) -> impl Fn(Failure) -> Failure {
    move |failure| if matches!(failure, Failure::NotFound(_)) { missing("runner", slug) } else { failure }
}

impl Hub {
    async fn decide_pass(&self, hash: &str, runner: &str, need: Need) -> Result<Access> {
        let token = self.token(hash).await?;
        let stands_for = token.parent.filter(|_| token.kind == Kind::Surface && token.holder == runner);
        let subject = if need == Need::GatewayKey { Subject::None } else { Subject::Runner(runner) };
        self.admit_hash(stands_for.as_deref().unwrap_or(hash), need, subject).await
    }

    async fn new_pass(&self, key: (String, String), runner: String, need: Need) -> Result<Arc<Pass>> {
        let (_no_review, hash) = (self.passes.reviewing.read().await, key.0.clone());
        let access = self.decide_pass(&hash, &runner, need).await?;
        let member = access.user().ok().and_then(|user| user.email.parse().ok());
        let pass = Pass { runner, member, revoked: CancellationToken::new(), hash, need, access };
        Ok(self.passes.all.write().entry(key).or_insert(pass.into()).clone())
    }

    /// For a link or, with no runner, for the model gateway.
    pub(crate) async fn pass(&self, hash: String, runner: String, need: Need) -> Result<Arc<Pass>> {
        let key = (hash, format!("link to {runner}"));
        let known = self.passes.all.read().get(&key).cloned();
        if let Some(known) = known { Ok(known) } else { self.new_pass(key, runner, need).await }
    }

    /// For a request to a runner's origin. An outsider is told the same whether or not there is such a runner.
    pub async fn surface_pass(&self, secret: &str, slug: String) -> Result<Arc<Pass>> {
        let key = (digest(secret), slug);
        if let Some(pass) = self.passes.all.read().get(&key).filter(|pass| pass.need == OPERATOR) {
            return Ok(pass.clone());
        }
        let runner = self.record("slug", &key.1).await?.unwrap_or_default();
        let slug = key.1.clone();
        self.new_pass(key, runner, OPERATOR).await.map_err(by_slug(&slug))
    }

    /// The same credential, for a runner's surface.
    pub async fn readmit(&self, access: &Access, slug: &str) -> Result<Access> {
        let runner = self.runner_at(slug).await?;
        self.admit_hash(&access.token.hash, OPERATOR, Subject::Runner(&runner)).await.map_err(by_slug(slug))
    }

    async fn runner_at(&self, slug: &str) -> Result<String> {
        self.record("slug", slug).await?.ok_or_else(|| missing("runner", slug))
    }

    /// Trades a browser's ticket for a token that opens this one origin, for as long as it stays signed in at the hub.
    pub async fn enter(&self, ticket: &str, slug: &str) -> Result<String> {
        let (parent, runner) = self.redeem(ticket).await?;
        if self.runner_at(slug).await? != runner {
            return Err(Failure::Denied("this ticket is for another runner".into()));
        }
        self.admit_hash(&parent, Need::Browser, Subject::Runner(&runner)).await?;
        self.derive(Kind::Surface, &parent, &runner).await
    }

    /// Those of the model gateway stay, so that an agent which has been quiet can still answer while the store is down.
    pub(crate) fn forget_idle_passes(&self) {
        self.passes.all.write().retain(|_, pass| pass.need == Need::GatewayKey || Arc::strong_count(pass) > 1);
    }

    /// Decides every pass again.
    pub(crate) async fn review_passes(&self) {
        let _alone = self.passes.reviewing.write().await;
        let all = self.passes.all.read().clone();
        for (key, pass) in all {
            // A store that is out of reach revokes nothing, and passes are reviewed again when it is back.
            if !matches!(self.decide_pass(&pass.hash, &pass.runner, pass.need).await, Ok(_) | Err(Failure::Internal(_)))
            {
                self.passes.all.write().remove(&key);
                pass.revoked.cancel();
            }
        }
    }
}
