//! One version of a mounted agent, with all that a turn needs worked out.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use roost_bundle::{Bundle, Environment, Footprint, Loaded, ModelSlot, Problem, Tier};
use roost_gateway::{
    connections::{Audience, Connection},
    tape::Tape,
};
use roost_model::{Choice, Defaults, Route, Settings, Unusable};
use roost_script::{Pin, Program};
use roost_store::unblock;

use super::record::{Inputs, LastGood};
use crate::{
    Error, Result, Services,
    agent::{Profile, Role, Toolbox, toolbox},
    error::listed,
    telemetry::{self, Collector},
};

const SCOPES_KEPT: usize = 64;

pub(crate) type Connections = BTreeMap<String, Arc<Connection>>;

pub struct Version {
    pub bundle: Arc<Bundle>,
    pub environment: Arc<Environment>,
    pub warnings: Vec<Problem>,
    pub(crate) source: LastGood,
    pub(crate) toolbox: Arc<Toolbox>,
    /// The bundle's, except in an eval.
    pub(crate) program: Arc<Program>,
    pub(crate) tape: Option<Arc<Tape>>,
    pub(crate) collector: Option<Arc<Collector>>,
    connections: Arc<Connections>,
    /// As the latest scopes have them, if any needs a login.
    scoped: Mutex<VecDeque<(Vec<Audience>, Arc<Connections>)>>,
    profiles: BTreeMap<String, Arc<Profile>>,
}

/// What came of reading a directory.
pub(crate) struct Reading {
    pub version: std::result::Result<Version, Vec<Problem>>,
    pub footprint: Footprint,
}

impl Inputs {
    /// Reads the directory as far as a mount with these inputs may. It blocks.
    pub(crate) fn load(&self, dir: &Path) -> Loaded {
        if self.runner.is_some() || self.is_host() {
            roost_bundle::blank(dir, &dir.file_name().unwrap_or("agent".as_ref()).to_string_lossy(), self.saved())
        } else if self.is_deployed {
            roost_bundle::load_confined(dir, self.saved())
        } else {
            roost_bundle::load(dir, &self.cwd, self.saved())
        }
    }
}

impl Version {
    pub(crate) async fn read(services: &Arc<Services>, dir: &Path, inputs: Inputs) -> Reading {
        let (services, dir) = (services.clone(), dir.to_owned());
        unblock(move || {
            let mut loaded = inputs.load(&dir);
            Reading {
                footprint: std::mem::take(&mut loaded.footprint),
                version: Self::build(&services, &dir, loaded, inputs),
            }
        })
        .await
    }

    /// The version whose files were kept, whatever the directory holds now.
    pub(crate) async fn restore(
        services: &Arc<Services>,
        dir: &Path,
        kept: LastGood,
    ) -> std::result::Result<Self, Vec<Problem>> {
        let (services, dir, LastGood { inputs, snapshot }) = (services.clone(), dir.to_owned(), kept);
        unblock(move || {
            let loaded = roost_bundle::load_snapshot(&dir, &inputs.cwd, inputs.saved(), Arc::unwrap_or_clone(snapshot));
            Self::build(&services, &dir, loaded, inputs)
        })
        .await
    }

    pub(crate) fn build(
        services: &Services,
        dir: &Path,
        loaded: Loaded,
        mut inputs: Inputs,
    ) -> std::result::Result<Self, Vec<Problem>> {
        let Loaded { mut bundle, environment, mut errors, mut warnings, snapshot, .. } = loaded;
        if inputs.is_deployed {
            errors.append(&mut super::deployed::confine(&mut bundle));
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        // The caller's whole environment was offered, and only what the agent has a use for is kept. An outside one
        // may have a use for any.
        let offered = inputs.shell.len();
        inputs.shell.retain(|name, _| {
            inputs.runner.is_some() || {
                environment.is_named(name) || roost_model::is_model_variable(name) || telemetry::is_variable(name)
            }
        });
        let environment =
            if inputs.shell.len() == offered { environment } else { environment.with_saved(inputs.saved()) };

        let bundle = Arc::new(bundle);
        let toolbox = toolbox(&bundle);
        let lender = inputs.hub_use.as_ref().and_then(|hub| hub.lender(&services.config.logins));
        let connect = |(name, declared): (&String, _)| {
            let connection = Connection::new(&services.gateway.accounts, dir, name, declared, &environment);
            (name.clone(), connection.borrowing(lender.clone()).into())
        };
        let connections = Arc::new(bundle.connections.iter().map(connect).collect());
        let profiles = bundle
            .agents
            .values()
            .map(|agent| (agent.id.clone(), Arc::new(Profile::new(&bundle, &toolbox, agent.clone(), Role::Root))));
        let profiles: BTreeMap<_, _> = profiles.collect();
        let collector = Collector::of(&environment).unwrap_or_else(|why| {
            warnings.push(Problem::new("", why));
            None
        });
        Ok(Self {
            program: bundle.program.clone(),
            tape: None,
            collector: collector.map(Arc::new),
            bundle,
            environment: environment.into(),
            warnings,
            source: LastGood { inputs, snapshot: snapshot.into() },
            toolbox: toolbox.into(),
            connections,
            scoped: Mutex::default(),
            profiles,
        })
    }

    /// The same version for one eval, which shares no state of its scripts with any other.
    pub(crate) fn for_eval(&self, tape: Option<Arc<Tape>>) -> Self {
        let taped = |tape: &Arc<Tape>| {
            let on_tape = |(name, connection): (&String, &Arc<Connection>)| {
                (name.clone(), connection.on_tape(tape.clone()).into())
            };
            Arc::new(self.connections.iter().map(on_tape).collect())
        };
        Self {
            bundle: self.bundle.clone(),
            environment: self.environment.clone(),
            warnings: Vec::new(),
            source: self.source.clone(),
            toolbox: self.toolbox.clone(),
            program: self.program.afresh().into(),
            collector: None,
            connections: tape.as_ref().map_or_else(|| self.connections.clone(), taped),
            scoped: Mutex::default(),
            profiles: self.profiles.clone(),
            tape,
        }
    }

    pub(crate) fn is_deployed(&self) -> bool {
        self.source.inputs.is_deployed
    }

    /// The time, for what the agent is shown. A replay is shown the times of its recording.
    pub(crate) fn now(&self) -> Timestamp {
        self.tape.as_ref().map_or_else(Timestamp::now, |tape| tape.now())
    }

    /// The time, for comparing with those that the agent was shown.
    pub(crate) fn recent_time(&self) -> Timestamp {
        self.tape.as_ref().map_or_else(Timestamp::now, |tape| tape.last_read())
    }

    pub(crate) fn random_id(&self) -> String {
        let drawn = |tape: &Arc<Tape>| format!("{:08x}{:08x}", tape.draw(), tape.draw());
        self.tape.as_ref().map_or_else(|| roost_store::random_id(20), drawn)
    }

    pub(crate) fn pin(&self) -> Option<Pin> {
        self.tape.as_ref().map(|tape| Pin { now: tape.now().as_millisecond(), seed: tape.draw() })
    }

    /// The connections with the logins of one scope.
    pub(crate) fn connections_in(&self, scope: &str, is_default: bool) -> Arc<Connections> {
        if !self.connections.values().any(|connection| connection.uses_oauth()) {
            return self.connections.clone();
        }
        let callers: Vec<_> =
            [Audience::Scope(scope.into())].into_iter().chain(is_default.then_some(Audience::Default)).collect();
        let of_scope = |(name, shared): (&String, &Arc<Connection>)| {
            (
                name.clone(),
                if shared.uses_oauth() { shared.for_callers(callers.clone()).into() } else { shared.clone() },
            )
        };
        let mut scoped = self.scoped.lock();
        let known = scoped.iter().position(|(whose, _)| *whose == callers).and_then(|place| scoped.remove(place));
        let connections =
            known.map_or_else(|| Arc::new(self.connections.iter().map(of_scope).collect()), |(_, known)| known);
        scoped.truncate(SCOPES_KEPT - 1);
        scoped.push_front((callers, connections.clone()));
        connections
    }

    /// Of the agent with this id, or of the default one.
    pub(crate) fn profile(&self, id: Option<&str>) -> Result<&Arc<Profile>> {
        let agent = id.map_or(self.bundle.default_agent(), |id| self.bundle.agents.get(id));
        agent.and_then(|agent| self.profiles.get(&agent.id)).ok_or_else(|| {
            let (id, known) = (id.unwrap_or("default"), listed(self.profiles.keys()));
            Error::invalid(format!("there is no agent `{id:.80}`; name one of {known}"))
        })
    }

    pub(crate) fn route(
        &self,
        defaults: &Defaults,
        tier: Tier,
        requested: Option<&Choice>,
    ) -> std::result::Result<Route, Unusable> {
        let manifest = self.bundle.manifest.model(tier).map(choice_of);
        let variable = |name: &str| self.environment.get(name).map(str::to_owned);
        let defaults = if self.source.inputs.is_deployed { &Defaults::default() } else { defaults };
        Settings { flags: &self.source.inputs.model, variable: &variable, manifest: manifest.as_ref(), defaults }
            .route(requested)
    }
}

fn choice_of(slot: &ModelSlot) -> Choice {
    Choice {
        model: Some(slot.model.clone()),
        provider: slot.provider.clone(),
        base_url: slot.base_url.clone(),
        fallback: slot.fallback.as_deref().map(|fallback| Box::new(choice_of(fallback))),
        credentials: slot.credentials.clone(),
        gateway: None,
    }
}
