//! The tools that a model is offered in a round, and finding a tool by the name that it knows.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::join_all;
use roost_bundle::Protocol;
use roost_gateway::{
    Failure,
    connections::Connection,
    integrations::{ToolDef, ToolList},
    offered_name,
    policy::Mode,
};
use roost_model::ToolSpec;

use super::{
    Run,
    toolbox::{Tool, for_model},
};
use crate::{Level, sessions::Kind};

/// How long the first turn waits for a connection's server. If that is late, its tools join a later round.
const FIRST_WAIT: Duration = Duration::from_secs(10);

pub(super) enum Located<'a> {
    Own(&'a Tool),
    Installed(&'a str, Arc<ToolDef>),
    /// Of an MCP server, or of an OpenAPI document.
    Connected(&'a Arc<Connection>, Arc<ToolDef>),
    /// With the reason.
    Missing(String),
}

fn named(list: &ToolList, source: &str, name: &str) -> Option<Arc<ToolDef>> {
    let direct = name.strip_prefix(source).and_then(|rest| list.get(rest.strip_prefix("__")?));
    direct.or_else(|| list.tools.iter().find(|tool| offered_name(source, tool.name()) == name)).cloned()
}

fn spec(source: &str, tool: &ToolDef) -> ToolSpec {
    ToolSpec::new(offered_name(source, tool.name()), tool.description(), &for_model(&tool.spec.input_schema))
}

impl<'a> Run<'a> {
    /// Those of a host's own user are not for the agents that are deployed there.
    fn integrations(&self) -> impl Iterator<Item = &String> {
        let is_trusted = !self.setting().version.is_deployed();
        self.profile.agent.mcp.iter().filter(move |id| is_trusted && !self.profile.connections.contains(*id))
    }

    /// In the first round, this starts the connections' servers and says what is wrong with any source.
    pub async fn offer(&self, is_first: bool) -> Cow<'_, [ToolSpec]> {
        let (setting, mut specs) = (self.setting(), Cow::from(&self.profile.tools));
        for id in self.integrations() {
            match self.installed(id).await {
                Ok(offered) => specs.to_mut().extend(offered),
                Err(why) if is_first => {
                    setting.log(Level::Warn, format_args!("going on without the tools of {id}: {why}"))
                }
                Err(_) => {}
            }
        }
        let connections = self.profile.connections.iter().map(|name| &self.turn.connections[name]);
        for offered in join_all(connections.map(|connection| self.connected(connection, is_first))).await {
            specs.to_mut().extend(offered);
        }
        if specs.len() > self.profile.tools.len() {
            let mut names = BTreeSet::new();
            specs.to_mut().retain(|spec| names.insert(spec.name.clone()));
        }
        specs
    }

    /// An integration's tools as they were last seen, so that no server is waited for, and the names of the blocked.
    async fn listed(&self, id: &str) -> roost_gateway::Result<(Arc<ToolList>, BTreeSet<String>)> {
        let live = async {
            let installation = self.setting().mount.services.gateway.integrations.get(id)?;
            let unlisted = || Failure::Upstream(installation.problem().unwrap_or_default());
            let (list, policy) = (installation.known_tools().await?.ok_or_else(unlisted)?, installation.policy());
            let is_blocked =
                |tool: &ToolDef| policy.mode(tool) == Mode::Deny && policy.0.iter().all(|rule| rule.when.is_empty());
            let blocked = list.tools.iter().filter(|tool| is_blocked(tool)).map(|tool| tool.name().into()).collect();
            Ok((list, blocked))
        };
        match &self.setting().version.tape {
            Some(tape) => tape.remember("an integration", &format!("the tools of {id}"), live).await,
            None => live.await,
        }
    }

    async fn installed(&self, id: &str) -> roost_gateway::Result<Vec<ToolSpec>> {
        let (list, blocked) = self.listed(id).await?;
        Ok(list.tools.iter().filter(|tool| !blocked.contains(tool.name())).map(|tool| spec(id, tool)).collect())
    }

    async fn connected(&self, connection: &Arc<Connection>, is_first: bool) -> Vec<ToolSpec> {
        let name = &connection.name;
        if connection.protocol() != Protocol::Mcp {
            let found = self.discovered(name);
            let list = if found.is_empty() { None } else { connection.operations().await.ok() };
            return list
                .iter()
                .flat_map(|list| found.iter().filter_map(|id| named(list, name, id)))
                .map(|tool| spec(name, &tool))
                .collect();
        }
        if is_first && connection.known_tools().await.is_none() {
            let (connection, journal) = (connection.clone(), self.setting().mount.journal.clone());
            let wait = if connection.was_awaited.swap(true, Ordering::Relaxed) { FIRST_WAIT / 10 } else { FIRST_WAIT };
            let listing = tokio::spawn(async move {
                match connection.list_tools().await {
                    Ok(list) => list
                        .warnings
                        .iter()
                        .for_each(|why| journal.write(Level::Warn, format_args!("{}: {why}", connection.name))),
                    Err(why) => journal
                        .write(Level::Warn, format_args!("going on without the tools of {}: {why}", connection.name)),
                }
            });
            let _ = tokio::time::timeout(wait, listing).await;
        }
        connection.known_tools().await.iter().flat_map(|list| &list.tools).map(|tool| spec(name, tool)).collect()
    }

    /// The names of the operations that this conversation has found, in the order that it found them.
    fn discovered(&self, connection: &str) -> Vec<String> {
        let tool = offered_name(connection, "discover");
        self.events(|events| {
            let results = events.iter().filter_map(|event| match &event.kind {
                Kind::ToolResult(result) if result.name == tool => result.output["tools"].as_array(),
                _ => None,
            });
            results.flatten().filter_map(|found| Some(found["name"].as_str()?.to_owned())).collect()
        })
    }

    pub(super) async fn locate(&self, name: &str) -> Located<'_> {
        let setting = self.setting();
        if let Some(tool) = setting.version.toolbox.get(name) {
            return Located::Own(tool);
        }
        let is_of = |source: &str| name.starts_with(&offered_name(source, "")[..source.len() + 2]);
        let mut why = format!("there is no tool named `{name:.80}`");
        for connection in self.turn.connections.values().filter(|connection| is_of(&connection.name)) {
            let list = match connection.known_tools().await {
                Some(list) => Ok(list),
                None if connection.protocol() == Protocol::Mcp => connection.list_tools().await,
                None if connection.has_openapi() => connection.operations().await,
                None => continue,
            };
            match list.map(|list| named(&list, &connection.name, name)) {
                Ok(Some(tool)) => return Located::Connected(connection, tool),
                Ok(None) => {}
                Err(failure) => why = failure.to_string(),
            }
        }
        for id in self.integrations().filter(|id| is_of(id)) {
            if let Some(tool) = self.listed(id).await.ok().and_then(|(list, _)| named(&list, id, name)) {
                return Located::Installed(id, tool);
            }
        }
        Located::Missing(why)
    }

    /// How many of the first calls may run side by side.
    pub async fn side_by_side(&self, names: &[&str]) -> usize {
        let mut count = 0;
        for name in names.iter().filter(|_| names.len() > 1) {
            match self.locate(name).await {
                Located::Own(tool) if !tool.only_reads() => break,
                Located::Installed(_, tool) | Located::Connected(_, tool) if !tool.is_read_only() => break,
                _ => count += 1,
            }
        }
        count.max(1)
    }
}
