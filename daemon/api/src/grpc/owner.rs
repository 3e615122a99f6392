//! `roost.v1.Owner` and `roost.v1.Approvals`.

use futures_util::TryStreamExt;
use roost_gateway::{Caller, Failure, Lane, Result, Verified, approvals::Verdict, integrations::web_url};
use roost_proto::{
    ApiKey, Approval, ApprovalList, ApprovalRef, ApproveRequest, ChangeSettingsRequest, DenyRequest, Empty, KeyList,
    KeyName, ListApprovalsRequest, ListenRequest, NewKey, OwnerStatus, SetOwnerRequest, Settings, SignInToken, Totp,
    approvals_server::Approvals, owner_server::Owner,
};
use tonic::{Request, Response};

use super::{Api, Replies, Reply, not_owner, refusal, reply};
use crate::wire;

/// The guard has put this there for every call that declares that it needs the owner.
pub(super) fn owner<T>(request: &Request<T>) -> Result<Verified> {
    request.extensions().get().copied().ok_or_else(not_owner)
}

fn by() -> Caller {
    Caller::new(Lane::Cli, None)
}

impl Api {
    fn settings(&self) -> Settings {
        let settings = self.gateway().settings.get();
        Settings {
            expiry_seconds: settings.expiry.as_secs(),
            desktop: settings.desktop,
            webhook: settings.webhook.as_ref().map(|url| url.origin().ascii_serialization()),
            listen: settings.remote.as_ref().map(|remote| remote.listen.to_string()),
            public_url: settings.remote.as_ref().map(|_| self.gateway().settings.public_url()),
        }
    }

    async fn decide(&self, ids: &[String], verdict: Verdict) -> Result<ApprovalList> {
        let decided = self.gateway().decide_all(ids, verdict, by()).await?;
        wire::approvals(self.gateway(), decided).await
    }
}

#[tonic::async_trait]
impl Owner for Api {
    async fn status(&self, _: Request<Empty>) -> Reply<OwnerStatus> {
        reply(async { self.gateway().owner.status().await.map(|(owner_set, totp)| OwnerStatus { owner_set, totp }) })
            .await
    }

    async fn set(&self, request: Request<SetOwnerRequest>) -> Reply<Empty> {
        let (_, extensions, SetOwnerRequest { passphrase, env }) = request.into_parts();
        reply(async {
            let owner = self.gateway().owner.set(passphrase, extensions.get()).await?;
            self.gateway().settings.change(&owner, |settings| settings.take_variables(env)).await.map(|()| Empty {})
        })
        .await
    }

    async fn reset(&self, _: Request<Empty>) -> Reply<Empty> {
        reply(async {
            self.remote.stop().await?;
            self.gateway().reset(by()).await.map(|()| Empty {})
        })
        .await
    }

    async fn propose_totp(&self, _: Request<Empty>) -> Reply<Totp> {
        reply(async {
            Ok(Totp { url: Some(roost_gateway::factors::Factors::propose_totp("owner")?), code: String::new() })
        })
        .await
    }

    async fn set_totp(&self, request: Request<Totp>) -> Reply<Empty> {
        let Totp { url, code } = request.get_ref().clone();
        reply(async {
            self.gateway().owner.set_totp(url.map(|url| (url, code)), &owner(&request)?).await.map(|()| Empty {})
        })
        .await
    }

    async fn sign_in(&self, request: Request<Empty>) -> Reply<SignInToken> {
        reply(async { Ok(SignInToken { token: self.gateway().owner.sign_in(&owner(&request)?).await? }) }).await
    }

    async fn sign_out(&self, request: Request<SignInToken>) -> Reply<Empty> {
        reply(async { self.gateway().owner.sign_out(&request.get_ref().token).await.map(|()| Empty {}) }).await
    }

    async fn create_key(&self, request: Request<KeyName>) -> Reply<NewKey> {
        let name = request.get_ref().name.clone();
        reply(async { Ok(NewKey { key: self.gateway().keys.create(&name, &owner(&request)?).await?, name }) }).await
    }

    async fn list_keys(&self, _: Request<Empty>) -> Reply<KeyList> {
        let convert = |key: roost_gateway::keys::ApiKey| ApiKey {
            name: key.name,
            prefix: key.prefix,
            created_at: Some(key.created_at.into()),
        };
        reply(async { Ok(KeyList { keys: self.gateway().keys.list().await?.into_iter().map(convert).collect() }) })
            .await
    }

    async fn revoke_key(&self, request: Request<KeyName>) -> Reply<Empty> {
        reply(async { self.gateway().keys.revoke(&request.get_ref().name).await.map(|()| Empty {}) }).await
    }

    async fn get_settings(&self, _: Request<Empty>) -> Reply<Settings> {
        Ok(Response::new(self.settings()))
    }

    async fn change_settings(&self, request: Request<ChangeSettingsRequest>) -> Reply<Settings> {
        reply(async {
            let (owner, ChangeSettingsRequest { expiry, desktop, webhook, env }) =
                (owner(&request)?, request.into_inner());
            let webhook = webhook
                .map(|url| Some(url).filter(|url| !url.is_empty()).as_deref().map(web_url).transpose())
                .transpose()?;
            let changing = self.gateway().settings.change(&owner, |settings| {
                settings.expiry = expiry.map_or(settings.expiry, Into::into);
                settings.desktop = desktop.unwrap_or(settings.desktop);
                settings.webhook = webhook.unwrap_or(settings.webhook.take());
                settings.take_variables(env);
            });
            changing.await.map(|()| self.settings())
        })
        .await
    }

    async fn listen(&self, request: Request<ListenRequest>) -> Reply<Settings> {
        let ListenRequest { address, public_url } = request.get_ref();
        reply(async {
            let address = address.parse().map_err(|_| {
                Failure::Invalid(format!("`{address:.80}` is not an address and a port, such as 100.64.0.7:3845"))
            })?;
            self.remote
                .listen(address, public_url.as_deref().map(web_url).transpose()?, &owner(&request)?)
                .await
                .map(|()| self.settings())
        })
        .await
    }

    async fn stop_listening(&self, _: Request<Empty>) -> Reply<Settings> {
        reply(async { self.remote.stop().await.map(|()| self.settings()) }).await
    }
}

#[tonic::async_trait]
impl Approvals for Api {
    type WatchStream = Replies<ApprovalList>;

    async fn list(&self, request: Request<ListApprovalsRequest>) -> Reply<ApprovalList> {
        let approvals = &self.gateway().approvals;
        reply(async {
            wire::approvals(
                self.gateway(),
                if request.get_ref().all { approvals.all().await? } else { approvals.pending().await? },
            )
            .await
        })
        .await
    }

    async fn get(&self, request: Request<ApprovalRef>) -> Reply<Approval> {
        reply(async {
            wire::approval(self.gateway(), self.gateway().approvals.get(&request.get_ref().id).await?).await
        })
        .await
    }

    async fn watch(&self, _: Request<Empty>) -> Reply<Self::WatchStream> {
        self.until_closing(wire::pending(self.gateway().clone()).map_err(refusal))
    }

    async fn approve(&self, request: Request<ApproveRequest>) -> Reply<ApprovalList> {
        let ApproveRequest { ids, always } = request.get_ref();
        reply(async { self.decide(ids, if *always { Verdict::Always } else { Verdict::Once }(owner(&request)?)).await })
            .await
    }

    async fn confirm(&self, request: Request<roost_proto::ConfirmRequest>) -> Reply<ApprovalList> {
        let roost_proto::ConfirmRequest { ids, note } = request.into_inner();
        reply(self.decide(&ids, Verdict::Confirm(note))).await
    }

    async fn deny(&self, request: Request<DenyRequest>) -> Reply<ApprovalList> {
        let DenyRequest { ids, reason } = request.into_inner();
        reply(self.decide(&ids, Verdict::Deny(reason))).await
    }
}
