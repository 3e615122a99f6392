//! `roost.v1.Logins`.

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_gateway::{Failure, Result, Verified};
use roost_link::Visit;
use roost_proto::{
    GatewayRequest, HubRef, Link, LogInRequest, LogInStep, LogOutRequest, LoggedOut, Login, LoginCheck, ModelGateway,
    MountRef, SelectRequest, Standing, logins_server::Logins,
};
use tonic::{Request, Response};

use super::{Api, Replies, Reply, refusal, reply};

/// Every `dev` and `eval` of somebody who is logged in waits for this.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

pub(super) async fn in_time<T>(asking: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Failure::Upstream(format!("the hub has not answered within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, Box::pin(asking)).await.map_err(silent)?
}

impl Api {
    pub(super) async fn visit(&self, which: Option<HubRef>) -> Result<Visit> {
        let own = self.hub.hub().await.ok().map(|hub| hub.site.url.clone());
        self.logins.visit(which.unwrap_or_default(), own).await
    }

    async fn set_trust(&self, which: MountRef, owner: Option<Verified>) -> Reply<Link> {
        let mount = self.mount(Some(which))?;
        reply(async {
            let unlinked = || Failure::Conflict(format!("{} is not running with a link to a hub", mount.record().name));
            let link = mount.link().ok_or_else(unlinked)?;
            let (delegate, keeper) = (link.settings().delegate(&mount), &self.gateway().owner);
            match owner {
                Some(owner) => keeper.delegate(&delegate, &owner).await?,
                None => keeper.undelegate(&delegate).await?,
            }
            Ok(link.state().borrow().clone())
        })
        .await
    }
}

#[tonic::async_trait]
impl Logins for Api {
    type LogInStream = Replies<LogInStep>;

    async fn log_in(&self, request: Request<LogInRequest>) -> Reply<Self::LogInStream> {
        let LogInRequest { hub, name } = request.into_inner();
        let visit = self.visit(hub).await.map_err(refusal)?;
        let code = visit.begin_login(name).await.map_err(refusal)?;
        let first = code.as_ref().map(|code| {
            Ok(LogInStep {
                code: Some(code.user_code.clone()),
                url: Some(code.verification_uri_complete.clone()),
                login: None,
            })
        });
        let last = stream::once(async move { visit.finish_login(code).await });
        let last = last.map_ok(|login| LogInStep { login: Some(login), ..LogInStep::default() }).map_err(refusal);
        self.until_closing(stream::iter(first).chain(last))
    }

    async fn log_out(&self, request: Request<LogOutRequest>) -> Reply<LoggedOut> {
        let LogOutRequest { hub, all } = request.into_inner();
        let env = hub.as_ref().map(|hub| hub.env.clone()).unwrap_or_default();
        reply(async {
            let only = if all { None } else { Some(self.visit(hub).await?.endpoint().clone()) };
            self.logins.log_out(only.as_ref(), &env).await
        })
        .await
    }

    async fn get(&self, request: Request<HubRef>) -> Reply<Login> {
        reply(async { self.visit(Some(request.into_inner())).await?.login().await }).await
    }

    async fn check(&self, request: Request<HubRef>) -> Reply<LoginCheck> {
        let visit = self.visit(Some(request.into_inner())).await;
        let endpoint = visit.as_ref().ok().map(|visit| visit.endpoint().to_string());
        let (standing, outcome) = match visit.and_then(|visit| visit.client()) {
            Err(why) => (Standing::NoCredentials, Err(why)),
            Ok(client) => match client.me().await {
                Ok(identity) => (Standing::Accepted, Ok(identity)),
                Err(why @ Failure::Upstream(_)) => (Standing::Unreachable, Err(why)),
                Err(why) => (Standing::Rejected, Err(why)),
            },
        };
        let error = outcome.as_ref().err().map(ToString::to_string);
        Ok(Response::new(LoginCheck {
            status: standing.into(),
            ok: outcome.is_ok(),
            endpoint,
            identity: outcome.ok(),
            error,
        }))
    }

    async fn select(&self, request: Request<SelectRequest>) -> Reply<Login> {
        let SelectRequest { hub, org, agent, create } = request.into_inner();
        reply(async { self.visit(hub).await?.select(org.as_deref(), agent.as_deref(), create).await }).await
    }

    async fn gateway(&self, request: Request<GatewayRequest>) -> Reply<ModelGateway> {
        let GatewayRequest { hub, org, refresh } = request.into_inner();
        let resolving = async { self.visit(hub).await?.gateway(org.as_deref(), refresh).await };
        reply(in_time(resolving)).await
    }

    async fn trust(&self, request: Request<MountRef>) -> Reply<Link> {
        let owner = super::owner::owner(&request).map_err(refusal)?;
        self.set_trust(request.into_inner(), Some(owner)).await
    }

    async fn distrust(&self, request: Request<MountRef>) -> Reply<Link> {
        self.set_trust(request.into_inner(), None).await
    }
}
