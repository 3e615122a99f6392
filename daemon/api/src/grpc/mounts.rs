//! `roost.v1.Mounts`.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use roost_proto::{
    self as proto, AgentDir, ChangeEnvRequest, CheckReport, DevRequest, Empty, LogLine, LogsRequest, MountList,
    MountRef, VariableList, mounts_server::Mounts,
};
use roost_runtime::{
    Error, Level, Line,
    mounts::{Dev, Flags, Mount, Mounted},
};
use roost_store::unblock;
use tokio::sync::broadcast::error::RecvError;
use tonic::{Request, Response};

use super::{
    Api, Replies, Reply,
    models::{choice, through},
    status,
};
use crate::wire;

#[tonic::async_trait]
impl Mounts for Api {
    type DevStream = Replies<proto::Mounted>;
    type RunStream = Replies<proto::Mounted>;
    type LogsStream = Replies<LogLine>;

    async fn check(&self, request: Request<AgentDir>) -> Reply<CheckReport> {
        let (dir, mut loaded) = self.load(Some(request.into_inner()), false).await?;
        let bundle = loaded.bundle;
        for corpus in bundle.corpora.values() {
            let (dir, corpus) = (dir.clone(), corpus.clone());
            loaded.warnings.extend(roost_store::unblock(move || roost_runtime::corpus::problems(&dir, &corpus)).await);
        }
        fn names<T>(named: BTreeMap<String, T>) -> Vec<String> {
            named.into_keys().collect()
        }
        Ok(Response::new(CheckReport {
            ok: loaded.errors.is_empty(),
            errors: wire::problems(&loaded.errors),
            warnings: wire::problems(&loaded.warnings),
            agents: names(bundle.agents),
            tools: names(bundle.tools),
            skills: names(bundle.skills),
            knowledge: [names(bundle.knowledge), names(bundle.corpora)].concat(),
            stores: names(bundle.stores),
            hooks: bundle.hooks.into_iter().map(|hook| hook.name).collect(),
            connections: names(bundle.connections),
            evals: names(bundle.evals),
            automations: names(bundle.automations),
        }))
    }

    async fn dev(&self, request: Request<DevRequest>) -> Reply<Self::DevStream> {
        let link = request.get_ref().link.clone();
        let (hub_use, mut hub_problem) = match request.get_ref().hub_use.clone() {
            Some(asked) => self.hub_use(asked).await.map_err(super::refusal)?,
            None => (None, None),
        };
        let dev = Dev { hub_use, ..parse_dev(request.into_inner()).await.map_err(status)? };
        let Mounted { mount, key, tie, since } = self.mount_as(dev, link).await?;
        let mut shown = wire::mount(&mount);
        if let Err(why) = super::logins::in_time(mount.probe_hub()).await {
            (shown.hub_traces, shown.hub_sessions) = (None, None);
            hub_problem = Some(format!("traces and sessions are kept here until the hub takes them: {why}"));
        }
        let ready =
            proto::Mounted { mount: Some(shown), tied: tie.is_some(), key, since: Some(since.into()), hub_problem };
        // The stream owns the tie, so the mount stops when the caller goes away.
        let held = stream::unfold(tie, |tie| async {
            tie?.stopped().await;
            None
        });
        self.stream(stream::iter([Ok(ready)]).chain(held))
    }

    async fn run(&self, request: Request<proto::RunRequest>) -> Reply<Self::RunStream> {
        let link = request.get_ref().link.clone();
        let Mounted { mount, tie, since, .. } = self.mount_as(super::run::parse(request.into_inner())?, link).await?;
        let is_new = mount.status().serving.is_some_and(|serving| serving.number == 1);
        if let Some(why) = mount.link_tried().await.filter(|_| is_new) {
            self.runtime.mounts().stop(mount).await.map_err(status)?;
            return Err(status(Error::conflict(format!("the link to the hub does not open: {why}"))));
        }
        mount.engine_started().await.map_err(status)?;
        let ready = proto::Mounted {
            mount: Some(wire::mount(&mount)),
            tied: tie.is_some(),
            key: None,
            since: Some(since.into()),
            hub_problem: None,
        };
        let held = stream::unfold((tie, mount), |(tie, mount)| async move {
            match &tie {
                Some(tie) => tie.stopped().await,
                None => mount.stopped().await,
            }
            None
        });
        self.stream(stream::iter([Ok(ready)]).chain(held))
    }

    async fn host(&self, request: Request<proto::HostRequest>) -> Reply<proto::Mount> {
        let mount = Box::pin(self.mount_host(request.into_inner())).await.map_err(super::refusal)?;
        mount.link_tried().await;
        Ok(Response::new(wire::mount(&mount)))
    }

    async fn interface(&self, request: Request<proto::InterfaceRequest>) -> Reply<proto::Invocation> {
        let proto::InterfaceRequest { mount, session } = request.into_inner();
        let (mount, original) = match session {
            Some(id) => {
                let session = self.runtime.sessions().find(&id).await.map_err(status)?;
                (self.runtime.mounts().with_id(&session.mount).map_err(status)?, session.original)
            }
            None => (self.mount(mount)?, None),
        };
        let record = mount.record();
        let none = || {
            status(
                Error::conflict(format!("{} is not running an outside agent", record.name))
                    .hint("start OpenCode with `roost run -d`"),
            )
        };
        let (command, env) = mount.engine().ok_or_else(none)?.interface(original.as_deref()).map_err(status)?;
        Ok(Response::new(proto::Invocation {
            command,
            cwd: record.dir.display().to_string(),
            env: env.into_iter().collect(),
        }))
    }

    async fn list(&self, _: Request<Empty>) -> Reply<MountList> {
        Ok(Response::new(MountList {
            mounts: self.runtime.mounts().all().iter().map(|mount| wire::mount(mount)).collect(),
        }))
    }

    async fn get(&self, request: Request<MountRef>) -> Reply<proto::Mount> {
        self.act(Some(request.into_inner()), |_| async { Ok(()) }).await
    }

    async fn start(&self, request: Request<MountRef>) -> Reply<proto::Mount> {
        self.act(Some(request.into_inner()), |mount| self.start_mount(mount, false)).await
    }

    async fn stop(&self, request: Request<MountRef>) -> Reply<proto::Mount> {
        self.act(Some(request.into_inner()), |mount| self.runtime.mounts().stop(mount)).await
    }

    async fn restart(&self, request: Request<MountRef>) -> Reply<proto::Mount> {
        self.act(Some(request.into_inner()), |mount| self.start_mount(mount, true)).await
    }

    async fn remove(&self, request: Request<MountRef>) -> Reply<proto::Mount> {
        self.act(Some(request.into_inner()), |mount| self.runtime.mounts().remove(mount)).await
    }

    async fn logs(&self, request: Request<LogsRequest>) -> Reply<Self::LogsStream> {
        let request = request.into_inner();
        let least =
            wire::LEVELS.iter().find(|(_, level)| *level == request.level()).map_or(Level::Info, |(level, _)| *level);
        let after = request.after.map(jiff::Timestamp::from);
        let journal = match request.mount {
            Some(mount) => self.mount(Some(mount))?.journal.clone(),
            None => self.journal.clone(),
        };
        let wanted = move |line: &Line| line.level >= least && Some(line.at) > after;
        let (past, later) = unblock(move || journal.read(request.lines as usize, wanted)).await;
        let later = stream::unfold(request.follow.then_some(later), move |later| async move {
            let mut later = later?;
            loop {
                let line = match later.recv().await {
                    Ok(line) if line.level < least => continue,
                    Ok(line) => line,
                    Err(RecvError::Closed) => return None,
                    Err(RecvError::Lagged(count)) => {
                        let message =
                            format!("{count} lines were written faster than they were read, and are left out here");
                        Arc::new(Line { at: jiff::Timestamp::now(), level: Level::Warn, message })
                    }
                };
                return Some((line, Some(later)));
            }
        });
        self.stream(stream::iter(past).map(Arc::new).chain(later).map(|line| Ok(log_line(&line))))
    }

    async fn list_env(&self, request: Request<MountRef>) -> Reply<VariableList> {
        let version = self.mount(Some(request.into_inner()))?.version().await.map_err(status)?;
        let describe = |variable: roost_bundle::Variable| proto::Variable {
            name: variable.name.into(),
            source: variable.file.unwrap_or("saved").into(),
            hides: variable.hides.map(Into::into),
        };
        Ok(Response::new(VariableList { variables: version.environment.variables().map(describe).collect() }))
    }

    async fn change_env(&self, request: Request<ChangeEnvRequest>) -> Reply<proto::Mount> {
        let ChangeEnvRequest { mount, set, unset } = request.into_inner();
        self.act(mount, |mount| async move { mount.change_env(set.into_iter().collect(), unset).await }).await
    }
}

impl Api {
    async fn mount_as(&self, dev: Dev, link: Option<proto::LinkRequest>) -> Result<Mounted, tonic::Status> {
        let dev = Box::pin(self.with_link(dev, link)).await.map_err(super::refusal)?;
        let mounted = self.runtime.mounts().dev(dev).await.map_err(status)?;
        mounted.mount.link_tried().await;
        Ok(mounted)
    }

    async fn start_mount(&self, mount: Arc<Mount>, again: bool) -> Result<(), Error> {
        self.runtime.mounts().start(mount.clone(), again).await?;
        mount.link_tried().await;
        mount.engine_started().await
    }

    /// Does something to a mount, and answers with how it is afterwards.
    async fn act<F: Future<Output = Result<(), Error>>>(
        &self,
        which: Option<MountRef>,
        action: impl FnOnce(Arc<Mount>) -> F,
    ) -> Reply<proto::Mount> {
        let mount = self.mount(which)?;
        action(mount.clone()).await.map_err(status)?;
        Ok(Response::new(wire::mount(&mount)))
    }
}

fn log_line(line: &Line) -> LogLine {
    let level =
        wire::LEVELS.iter().find(|(level, _)| *level == line.level).map(|(_, level)| *level).unwrap_or_default();
    LogLine { at: Some(line.at.into()), level: level.into(), message: line.message.clone() }
}

async fn parse_dev(request: DevRequest) -> Result<Dev, Error> {
    let (proto::Caller { cwd, env }, defaults) = (request.caller.unwrap_or_default(), Flags::default());
    let port =
        request.port.map(u16::try_from).transpose().map_err(|_| Error::invalid("a port is a number up to 65535"))?;
    let flags = Flags {
        host: match request.host {
            Some(host) => address_of(&host).await?,
            None => defaults.host,
        },
        port,
        scope: request.scope.unwrap_or(defaults.scope),
        watch: !request.no_watch,
        no_traces: request.no_traces,
        allow_origins: request.allow_origins.iter().map(|origin| origin_of(origin)).collect::<Result<_, _>>()?,
    };
    Ok(Dev {
        dir: request.dir.into(),
        cwd: cwd.into(),
        env: env.into_iter().collect(),
        name: request.name,
        flags,
        model: through(
            request.gateway,
            choice(request.model, request.provider, request.base_url, request.fallback_model),
        ),
        foreground: request.foreground,
        ..Dev::default()
    })
}

async fn address_of(host: &str) -> Result<IpAddr, Error> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    let found =
        tokio::net::lookup_host((host.trim_matches(['[', ']']), 0)).await.ok().and_then(|mut found| found.next());
    found
        .map(|address| address.ip().to_canonical())
        .ok_or_else(|| Error::invalid(format!("the host `{host:.80}` has no address")))
}

/// An origin as browsers spell it.
fn origin_of(text: &str) -> Result<String, Error> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && !text.contains('*'));
    let refusal = || {
        Error::invalid(format!("`{text:.80}` is not an origin")).hint("name one exactly, as in http://localhost:5173")
    };
    Ok(url.ok_or_else(refusal)?.origin().ascii_serialization())
}
