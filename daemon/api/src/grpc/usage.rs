//! `roost.v1.Spending`, `roost.v1.Traces` and `roost.v1.Retention`.

use roost_gateway::Verified;
use roost_model::Cost;
use roost_proto::{
    CapChange, CapList, Empty, History, Kept, ListTracesRequest, RetentionList, Trace, TraceList, TraceRef,
    UsageReport, UsageRequest, retention_server::Retention, spending_server::Spending, traces_server::Traces,
};
use roost_runtime::{
    Error,
    retention::{Limits, Policy},
    spend::{Cap, Limit, Period},
};
use tonic::{Request, Response, Status};

use super::{Api, Reply, limit_or, not_owner, refusal, sessions::ids, status};
use crate::reports::{self, PERIODS};

impl Api {
    /// The mount's id and the period of a change.
    fn capped(&self, change: &CapChange) -> Result<(Option<String>, Option<Period>), Status> {
        let mount = change.mount.clone().map(|which| self.mount(Some(which))).transpose()?;
        if mount.is_none() && change.agent.is_some() {
            return Err(Status::invalid_argument("an agent belongs to one mount"));
        }
        let period = PERIODS.iter().find(|(_, per)| change.per == Some((*per).into())).map(|(period, _)| *period);
        Ok((mount.map(|mount| mount.id.clone()), period))
    }
}

#[tonic::async_trait]
impl Spending for Api {
    async fn report(&self, request: Request<UsageRequest>) -> Reply<UsageReport> {
        reports::usage(&self.runtime, request.get_ref()).await.map(Response::new).map_err(status)
    }

    async fn list_caps(&self, _: Request<Empty>) -> Reply<CapList> {
        reports::caps(&self.runtime).await.map(Response::new).map_err(status)
    }

    async fn set_caps(&self, request: Request<CapChange>) -> Reply<CapList> {
        let change = request.into_inner();
        let (mount, period) = self.capped(&change)?;
        if change.usd.is_some_and(|usd| !(0.0..=1e9).contains(&usd)) {
            return Err(Status::invalid_argument("a cap in dollars is a number from 0 to a billion"));
        }
        if let Some(agent) = &change.agent {
            let version = self.mount(change.mount.clone())?.version().await.map_err(status)?;
            let unknown = || Status::not_found(format!("the mount has no agent `{agent:.80}`"));
            version.bundle.agents.get(agent).ok_or_else(unknown)?;
        }
        let limits = [change.usd.map(|usd| Limit::Cost(Cost::of_usd(usd))), change.tokens.map(Limit::Tokens)];
        let cap = |limit| Cap {
            mount: mount.clone(),
            agent: change.agent.clone(),
            period: period.unwrap_or(Period::Day),
            limit,
        };
        self.runtime.ledger().set_caps(limits.into_iter().flatten().map(cap).collect()).await.map_err(status)?;
        self.list_caps(Request::new(Empty {})).await
    }

    async fn unset_caps(&self, request: Request<CapChange>) -> Reply<CapList> {
        let ((mount, period), agent) = (self.capped(request.get_ref())?, request.into_inner().agent);
        let goes = move |cap: &Cap| {
            cap.mount == mount && cap.agent == agent && period.is_none_or(|period| period == cap.period)
        };
        if self.runtime.ledger().remove_caps(goes).await.map_err(status)? == 0 {
            return Err(status(Error::not_found("there is no such cap").hint("list them with `roost caps`")));
        }
        self.list_caps(Request::new(Empty {})).await
    }
}

#[tonic::async_trait]
impl Traces for Api {
    async fn list(&self, request: Request<ListTracesRequest>) -> Reply<TraceList> {
        let (ListTracesRequest { mount, session, limit }, sessions) = (request.into_inner(), self.runtime.sessions());
        let (mounts, session) = match session {
            Some(id) => sessions.find(&id).await.map(|found| (vec![found.mount], Some(found.id))).map_err(status)?,
            None => (ids(&self.mounts(mount)?), None),
        };
        let found = sessions.traces(&mounts, session.as_deref(), limit_or(limit, 50)).await.map_err(status)?;
        Ok(Response::new(TraceList { traces: reports::outlines(&self.runtime, found) }))
    }

    async fn get(&self, request: Request<TraceRef>) -> Reply<Trace> {
        let (TraceRef { id, mount }, sessions) = (request.into_inner(), self.runtime.sessions());
        let id = match id {
            Some(id) => id,
            None => {
                let latest = sessions.traces(&ids(&self.mounts(mount)?), None, 1).await.map_err(status)?.pop();
                latest
                    .ok_or_else(|| {
                        status(Error::not_found("no turn has ended yet").hint("start one with `roost chat`"))
                    })?
                    .id()
            }
        };
        Ok(Response::new(reports::trace(&self.runtime, sessions.trace(&id).await.map_err(status)?)))
    }
}

fn listed(Policy { sessions, traces, audit }: Policy) -> Response<RetentionList> {
    let kept = [(History::Sessions, sessions), (History::Traces, traces), (History::Audit, audit)];
    let convert = |(what, limits): (History, Limits)| Kept {
        what: what.into(),
        max_age: limits.age.map(Into::into),
        max_count: limits.count,
    };
    Response::new(RetentionList { kept: kept.map(convert).into() })
}

#[tonic::async_trait]
impl Retention for Api {
    async fn get(&self, _: Request<Empty>) -> Reply<RetentionList> {
        Ok(listed(self.runtime.retention().await))
    }

    async fn set(&self, request: Request<Kept>) -> Reply<RetentionList> {
        let kept = *request.get_ref();
        // Otherwise an agent with a shell could erase what it did.
        let is_guarded = kept.what() == History::Audit && self.gateway().owner.status().await.map_err(refusal)?.0;
        if is_guarded && request.extensions().get::<Verified>().is_none() {
            return Err(refusal(not_owner()));
        }
        let limits = Limits { age: kept.max_age.map(Into::into), count: kept.max_count };
        let edit = move |policy: &mut Policy| match kept.what() {
            History::Sessions => policy.sessions = limits,
            History::Traces => policy.traces = limits,
            History::Audit => policy.audit = limits,
        };
        self.runtime.change_retention(edit).await.map(listed).map_err(status)
    }
}
