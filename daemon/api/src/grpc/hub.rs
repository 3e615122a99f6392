//! `roost.v1.Hub`.

use std::{net::SocketAddr, path::Path, sync::Arc};

use roost_gateway::{Failure, Result, integrations::web_url};
use roost_hub::{
    Database, Hub as Running, Settings,
    accounts::{Kind, Provider},
    runners::Runner,
};
use roost_proto::{
    Caller, Empty, HubRunner, HubRunnerList, HubRunnerRequest, HubStatus, HubToken, HubTokenList, HubTokenRequest,
    HubUser, HubUserList, HubUserRequest, OidcRequest, StartHubRequest, hub_server::Hub,
};
use tonic::Request;

use super::{Api, Reply, reply};

/// A bare port is on loopback.
async fn address_of(text: &str) -> Result<SocketAddr> {
    let spelled = match text.trim() {
        port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
        other => other.replacen("localhost:", "127.0.0.1:", 1),
    };
    let found = tokio::net::lookup_host(spelled).await.ok().and_then(|mut found| found.next());
    found.ok_or_else(|| Failure::Invalid(format!("`{text:.80}` is not an address and a port, such as 0.0.0.0:443")))
}

impl Api {
    async fn runner(&self, request: Request<HubRunnerRequest>) -> Result<(Arc<Running>, Runner)> {
        let (hub, HubRunnerRequest { name, org }) = (self.hub.hub().await?, request.into_inner());
        let runner = hub.runner(&hub.org(org.as_deref()).await?.id, &name).await?;
        Ok((hub, runner))
    }
}

#[tonic::async_trait]
impl Hub for Api {
    async fn start(&self, request: Request<StartHubRequest>) -> Reply<HubStatus> {
        let StartHubRequest {
            caller,
            listen,
            public_url,
            tls_cert,
            tls_key,
            runner_domain,
            reset,
            database_url,
            vault_key,
            replica_address,
            allow_private,
            own_host,
        } = request.into_inner();
        let (Caller { cwd, env }, host) = (caller.unwrap_or_default(), self.hub.clone());
        let starting = async move {
            let listen =
                futures_util::future::OptionFuture::from(listen.as_deref().map(address_of)).await.transpose()?;
            let public_url = public_url.as_deref().map(web_url).transpose()?;
            let tls =
                tls_cert.zip(tls_key).map(|(chain, key)| (Path::new(&cwd).join(chain), Path::new(&cwd).join(key)));
            let replica_address = futures_util::future::OptionFuture::from(replica_address.as_deref().map(address_of))
                .await
                .transpose()?;
            let database =
                database_url.zip(vault_key).map(|(url, key)| Database { url, key_file: Path::new(&cwd).join(key) });
            let change = |settings: &mut Settings| {
                settings.listen = listen.unwrap_or(settings.listen);
                settings.public_url = public_url.or(settings.public_url.take());
                settings.runner_domain = runner_domain.or(settings.runner_domain.take());
                settings.tls = tls.or(settings.tls.take());
                settings.database = database.or(settings.database.take());
                settings.replica_address = replica_address.or(settings.replica_address);
                settings.allow_private = allow_private.unwrap_or(std::mem::take(&mut settings.allow_private));
                settings.has_no_own_host = own_host.map_or(settings.has_no_own_host, |is_wanted| !is_wanted);
                settings.variables.extend(env.into_iter().filter(|(name, _)| Settings::needs_variable(name)));
            };
            host.start(reset, change).await?;
            host.status().await
        };
        self.runtime.mounts().outlast_commands();
        reply(async { tokio::spawn(starting).await.map_err(|why| Failure::Internal(why.to_string()))? }).await
    }

    async fn stop(&self, _: Request<Empty>) -> Reply<HubStatus> {
        reply(async { self.hub.stop().await.map(|()| HubStatus::default()) }).await
    }

    async fn status(&self, _: Request<Empty>) -> Reply<HubStatus> {
        reply(self.hub.status()).await
    }

    async fn set_oidc(&self, request: Request<OidcRequest>) -> Reply<HubStatus> {
        let OidcRequest { issuer, client_id, client_secret } = request.into_inner();
        let provider = issuer.map(|issuer| Provider { issuer: issuer.trim().into(), client_id, client_secret });
        reply(async {
            self.hub.hub().await?.set_provider(provider).await?;
            self.hub.status().await
        })
        .await
    }

    async fn add_user(&self, request: Request<HubUserRequest>) -> Reply<HubUser> {
        let HubUserRequest { email, org, role } = request.into_inner();
        let role = role.as_deref().map(str::parse).transpose();
        reply(async { self.hub.hub().await?.add_user(&email, org.as_deref(), role?).await }).await
    }

    async fn reset_user(&self, request: Request<HubUserRequest>) -> Reply<HubUser> {
        reply(async { self.hub.hub().await?.reset_user(&request.get_ref().email).await }).await
    }

    async fn remove_user(&self, request: Request<HubUserRequest>) -> Reply<HubUser> {
        reply(async { self.hub.hub().await?.remove_user(&request.get_ref().email).await }).await
    }

    async fn list_users(&self, _: Request<Empty>) -> Reply<HubUserList> {
        reply(async {
            let (hub, mut users) = (self.hub.hub().await?, Vec::new());
            for user in hub.users().await? {
                users.push(hub.describe_user(&user).await?);
            }
            Ok(HubUserList { users })
        })
        .await
    }

    async fn create_token(&self, request: Request<HubTokenRequest>) -> Reply<HubToken> {
        let HubTokenRequest { email, kind, org, name } = request.into_inner();
        reply(async {
            let (hub, kind) = (self.hub.hub().await?, kind.parse()?);
            if kind == Kind::Cli && org.is_some() {
                return Err(Failure::Invalid(
                    "a cli token is for all of its user's organisations, so it takes no --org".into(),
                ));
            }
            let (user, org) = (hub.user(&email).await?, hub.org(org.as_deref()).await?);
            hub.create_token(&user, kind, Some(&org.id), name.as_deref().unwrap_or("Made by the hub's owner")).await
        })
        .await
    }

    async fn list_tokens(&self, request: Request<HubUserRequest>) -> Reply<HubTokenList> {
        reply(async {
            let hub = self.hub.hub().await?;
            let tokens = hub.tokens_of(&hub.user(&request.get_ref().email).await?.id).await?;
            Ok(HubTokenList { tokens: tokens.into_iter().map(|token| token.described(None)).collect() })
        })
        .await
    }

    async fn revoke_token(&self, request: Request<HubTokenRequest>) -> Reply<HubToken> {
        let request = request.into_inner();
        reply(async {
            let hub = self.hub.hub().await?;
            Ok(hub.revoke_token(&hub.user(&request.email).await?.id, request.name()).await?.described(None))
        })
        .await
    }

    async fn create_runner(&self, request: Request<HubRunnerRequest>) -> Reply<HubRunner> {
        let HubRunnerRequest { name, org } = request.into_inner();
        reply(async {
            let hub = self.hub.hub().await?;
            hub.rekey(&hub.create_runner(&hub.org(org.as_deref()).await?.id, &name, "", None).await?).await
        })
        .await
    }

    async fn rekey_runner(&self, request: Request<HubRunnerRequest>) -> Reply<HubRunner> {
        reply(async {
            let (hub, runner) = self.runner(request).await?;
            hub.rekey(&runner).await
        })
        .await
    }

    async fn remove_runner(&self, request: Request<HubRunnerRequest>) -> Reply<HubRunner> {
        reply(async {
            let (hub, runner) = self.runner(request).await?;
            hub.remove_runner(&runner).await.map(|()| HubRunner { online: false, ..hub.describe(&runner) })
        })
        .await
    }

    async fn list_runners(&self, request: Request<HubRunnerRequest>) -> Reply<HubRunnerList> {
        reply(async {
            let hub = self.hub.hub().await?;
            let runners = hub.runners(&hub.org(request.get_ref().org.as_deref()).await?.id).await?;
            Ok(HubRunnerList { runners: runners.iter().map(|runner| hub.describe(runner)).collect() })
        })
        .await
    }
}
