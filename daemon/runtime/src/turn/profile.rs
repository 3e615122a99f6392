//! What a model is told as one agent, and which tools it is offered.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::BoxFuture;
use roost_bundle::{Access, Agent, Bundle};
use roost_gateway::{Arguments, Caller, Failure, Grants, Source, Tool, Toolbox};
use roost_model::ToolSpec;
use roost_store::Store;
use serde_json::{Value, json};

use crate::{
    error::listed,
    stores::tools::{self, Operation},
};

const LOAD_KNOWLEDGE: &str = "load_knowledge";

const TOOL_RULES: &str = "Use your tools to look things up and to make changes. \
    Never say that something was read or changed unless a tool result shows it.";

/// Nothing here depends on the time or the session, so providers can cache it.
pub(crate) struct Profile {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub grants: Grants,
    pub integrations: Vec<String>,
}

/// Every tool of a bundle.
pub(crate) fn toolbox(store: &Store, bundle: &Arc<Bundle>) -> Toolbox {
    let load_knowledge = Tool {
        description: format!("Reads one knowledge document. There are: {}.", listed(bundle.knowledge.keys())),
        parameters: json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}),
        read_only: true,
        source: Box::new(Knowledge(bundle.clone())),
    };
    tools::all(store, bundle).chain([(LOAD_KNOWLEDGE.to_owned(), load_knowledge)]).collect()
}

impl Profile {
    pub fn new(bundle: &Bundle, toolbox: &Toolbox, agent: &Agent) -> Self {
        let through_skills = agent.skills.iter().flat_map(|name| &bundle.skills[name].allowed_tools);
        let through_stores = agent.stores.iter().flat_map(|(name, access)| {
            let def = &bundle.stores[name];
            Operation::granted(def, if def.shared { Access::Read } else { *access })
                .map(|operation| operation.tool_name(def))
        });
        let granted: BTreeSet<_> = agent.tools.iter().chain(through_skills).cloned().chain(through_stores).collect();
        let offered = toolbox.iter().filter(|(name, _)| granted.contains(*name));
        let tools: Vec<_> = offered
            .map(|(name, tool)| ToolSpec {
                name: name.clone(),
                description: tool.description.clone(),
                parameters: tool.parameters.clone(),
            })
            .collect();
        let system = bundle
            .manifest
            .base_prompt
            .clone()
            .unwrap_or_else(|| system_prompt(bundle, agent, !tools.is_empty() || !agent.mcp.is_empty()));
        Self { system, tools, grants: Grants::Only(granted), integrations: agent.mcp.clone() }
    }
}

fn system_prompt(bundle: &Bundle, agent: &Agent, has_tools: bool) -> String {
    let name = agent.name.as_ref().filter(|name| !name.trim().is_empty()).unwrap_or(&bundle.manifest.name);
    let description = agent.description.as_ref().or(bundle.manifest.description.as_ref());
    let identity = [format!("You are {name}.")].into_iter().chain(description.cloned()).collect::<Vec<_>>().join(" ");
    let mut parts = vec![identity, agent.prompt.clone()];
    parts.extend(has_tools.then(|| TOOL_RULES.to_owned()));

    for skill in agent.skills.iter().map(|name| &bundle.skills[name]) {
        parts.push(format!("# Skill: {}", skill.name));
        parts.extend(skill.description.clone());
        parts.extend(skill.trigger.as_ref().map(|trigger| format!("When to use it: {trigger}")));
        parts.push(skill.body.clone());
    }
    for (name, document) in bundle.knowledge.iter().filter(|(_, document)| !document.is_corpus) {
        parts.extend([format!("# Knowledge: {name}"), document.content.clone()]);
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

struct Knowledge(Arc<Bundle>);

impl Source for Knowledge {
    fn call<'a>(&'a self, _: &'a Caller, arguments: &'a Arguments) -> BoxFuture<'a, Result<Value, Failure>> {
        Box::pin(async move {
            let name = arguments.get("name").and_then(Value::as_str).unwrap_or_default();
            let known = &self.0.knowledge;
            let unknown = || Failure::Invalid(format!("`name` must be one of {}", listed(known.keys())));
            let document = known.get(name).ok_or_else(unknown)?;
            Ok(json!({"name": name, "title": document.title, "content": document.content}))
        })
    }
}
