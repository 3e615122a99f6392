//! What a model is told as one agent, and which tools it has.

use std::{collections::BTreeSet, sync::Arc};

use roost_bundle::{Access, Agent, Bundle, Exposure, Protocol};
use roost_model::ToolSpec;
use roost_script::Task;

use serde_json::{Value, json};

use super::{
    Setting, Toolbox,
    hooks::{GUARD_TIME, Guard},
    toolbox::{Action, Tool},
};
use crate::{Error, Result, sessions::Source, stores::tools::Operation};

const TOOL_RULES: &str = "Use your tools to look things up and to make changes. \
    Never say that something was read or changed unless a tool result shows it.";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Root,
    Subagent { may_delegate: bool },
}

/// Nothing here depends on the time or the session, so providers can cache it.
#[derive(Default)]
pub(crate) struct Profile {
    /// With the grants that it holds in this turn.
    pub agent: Agent,
    pub system: String,
    /// Those that the model is offered, of the ones that are granted.
    pub tools: Vec<ToolSpec>,
    pub granted: BTreeSet<String>,
    pub connections: BTreeSet<String>,
}

impl Profile {
    pub fn new(bundle: &Bundle, toolbox: &Toolbox, mut agent: Agent, role: Role) -> Self {
        agent.subagents.retain(|_| role != Role::Subagent { may_delegate: false });
        let connections =
            agent.connections.iter().chain(&agent.mcp).filter(|name| bundle.connections.contains_key(*name));
        let mut profile = Self { connections: connections.cloned().collect(), ..Self::default() };
        profile.granted = agent
            .skills
            .iter()
            .flat_map(|name| &bundle.skills[name].allowed_tools)
            .chain(&agent.tools)
            .cloned()
            .collect();
        profile.agent = agent;
        let implied: Vec<_> = toolbox
            .iter()
            .filter(|(_, tool)| profile.implies(bundle, tool, role))
            .map(|(name, _)| name.clone())
            .collect();
        profile.granted.extend(implied);
        profile.granted.retain(|name| name != "call_subagent" || !profile.agent.subagents.is_empty());

        let own_words = profile.prompt(bundle, role, false);
        let is_asked_for = |name: &String| own_words.contains(name) || profile.agent.tools.contains(name);
        let (mut offered, mut general) = (Vec::new(), Vec::new());
        for (name, tool) in toolbox.iter().filter(|(name, _)| profile.granted.contains(*name)) {
            match tool.action {
                Action::Script if matches!(bundle.tools[name].exposure, Exposure::HiddenFromModel | Exposure::Off) => {}
                Action::OldWrite { .. } | Action::OldQuery if !is_asked_for(name) => {}
                Action::ReadSpilled | Action::AskChoice | Action::Stop if !is_asked_for(name) => general.push(tool),
                _ => offered.push(tool),
            }
        }
        // Some small models are refused any request that has tools, so an agent without its own is offered none.
        let has_tools = !offered.is_empty() || !profile.agent.mcp.is_empty() || !profile.connections.is_empty();
        offered.extend(general.into_iter().filter(|_| has_tools));
        profile.tools = offered.into_iter().map(|tool| profile.tailored(bundle, tool)).collect();
        profile.system = profile.prompt(bundle, role, has_tools);
        profile
    }

    /// Whether the agent has a tool without naming it.
    fn implies(&self, bundle: &Bundle, tool: &Tool, role: Role) -> bool {
        let allows = |store: &String, operation| {
            let access = self
                .agent
                .stores
                .get(store)
                .map(|access| if bundle.stores[store].shared { Access::Read } else { *access });
            access.is_some_and(|access| {
                Operation::granted(&bundle.stores[store], access).any(|granted| granted == operation)
            })
        };
        match &tool.action {
            Action::Store { store, operation } => allows(store, *operation),
            Action::OldWrite { store, .. } => allows(store, Operation::Set),
            Action::OldQuery => !self.agent.stores.is_empty(),
            Action::SearchCorpus | Action::ReadSpilled | Action::CallSubagent | Action::Stop => true,
            Action::AskChoice => role == Role::Root,
            Action::Request => self.rest_connections(bundle).next().is_some(),
            Action::Discover { connection } | Action::Gmail { connection, .. } => self.connections.contains(connection),
            Action::Script | Action::LoadKnowledge | Action::Memory => false,
        }
    }

    fn rest_connections(&self, bundle: &Bundle) -> impl Iterator<Item = &String> {
        self.connections.iter().filter(|name| bundle.connections[*name].spec.0.protocol() == Protocol::Rest)
    }

    /// With the names that this agent may give.
    fn tailored(&self, bundle: &Bundle, tool: &Tool) -> ToolSpec {
        let ToolSpec { name, description, parameters } = &tool.spec;
        let (field, names, more): (_, Value, String) = match tool.action {
            Action::Request => ("connection", self.rest_connections(bundle).cloned().collect(), String::new()),
            Action::CallSubagent => {
                let about = |id: &String| {
                    format!("\n- {id}: {}", bundle.agents[id].description.as_deref().unwrap_or("no description"))
                };
                ("subagent", self.agent.subagents.clone().into(), self.agent.subagents.iter().map(about).collect())
            }
            _ => return tool.spec.clone(),
        };
        let mut parameters = json!(parameters);
        parameters["properties"][field]["enum"] = names;
        ToolSpec::new(name, format!("{description}{more}"), &parameters)
    }

    fn prompt(&self, bundle: &Bundle, role: Role, has_tools: bool) -> String {
        let agent = &self.agent;
        let mut parts = Vec::new();
        if role == Role::Root {
            if let Some(whole) = &bundle.manifest.base_prompt {
                return whole.clone();
            }
            let name = agent.name.as_ref().filter(|name| !name.trim().is_empty()).unwrap_or(&bundle.manifest.name);
            let description = agent.description.as_ref().or(bundle.manifest.description.as_ref());
            parts.push(
                [format!("You are {name}.")].into_iter().chain(description.cloned()).collect::<Vec<_>>().join(" "),
            );
        }
        parts.push(agent.prompt.clone());
        parts.extend(has_tools.then(|| TOOL_RULES.to_owned()));
        let lengths = [("at least", agent.target_output_min), ("at most", agent.target_output_max)];
        let lengths: Vec<_> =
            lengths.iter().filter_map(|(bound, tokens)| Some(format!("{bound} {}", (*tokens)?))).collect();
        parts.extend(
            (role != Role::Root && !lengths.is_empty())
                .then(|| format!("Aim for an answer of {} tokens.", lengths.join(" and "))),
        );

        for skill in agent.skills.iter().map(|name| &bundle.skills[name]) {
            parts.push(format!("# Skill: {}", skill.name));
            parts.extend(skill.description.clone());
            parts.extend(skill.trigger.as_ref().map(|trigger| format!("When to use it: {trigger}")));
            parts.push(skill.body.clone());
        }
        for (name, document) in bundle.knowledge.iter().filter(|_| role == Role::Root) {
            parts.extend([format!("# Knowledge: {name}"), document.content.clone()]);
        }
        for (name, connection) in self.connections.iter().map(|name| (name, &bundle.connections[name])) {
            parts.push(format!("# Connection: {name}"));
            parts.extend(connection.spec.0.description.iter().chain(&connection.documents).cloned());
        }
        if !agent.stores.is_empty() {
            let line = |(name, access): (&String, &Access)| {
                let def = &bundle.stores[name];
                let may = if *access == Access::Read || def.shared { "read" } else { "read and write" };
                format!("- {name}, keyed by {}: {may} it with the tools store__{}__*", def.key, def.tool_stem())
            };
            parts.extend(["# Stores".into(), agent.stores.iter().map(line).collect::<Vec<_>>().join("\n")]);
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }
}

impl Setting<'_> {
    /// An agent's profile, less the grants whose condition does not hold for this caller.
    pub async fn profile(&self, id: Option<&str>, role: Role) -> Result<Arc<Profile>> {
        let (usual, bundle) = (self.version.profile(id)?, &self.version.bundle);
        let mut withheld = Vec::new();
        if let Some(module) = &usual.agent.conditions {
            // No local request has a verified token, so there are no claims.
            let caller = json!({
                "claims": {}, "context": self.options.context, "scopeId": self.scope, "agentName": usual.agent.id,
                "humanPresent": matches!(self.options.source, Source::Chat | Source::Invoke), "isSubagent": role != Role::Root,
            });
            let guard = Guard { setting: *self, name: module, reads_stores: false };
            let answer =
                self.version.program.run_within(GUARD_TIME, &Task::Withheld { module, caller: &caller }, &guard).await;
            let answer = answer.map_err(|why| Error::invalid(format!("the conditions in {module} failed: {why}")))?;
            withheld = serde_json::from_value(answer).map_err(|why| Error::invalid(format!("{module}: {why}")))?;
        }
        Ok(match role {
            Role::Root if withheld.is_empty() => usual.clone(),
            _ => Profile::new(bundle, &self.version.toolbox, usual.agent.without(&withheld, bundle), role).into(),
        })
    }
}
