//! agents/<id>/: a prompt, and what its agent may use.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    Inventory, Manifest, Problem, Skill, StoreDef,
    loader::{File, Item, Loader},
    markdown::Markdown,
};

pub(crate) const DEFAULT: &str = "default";

/// Held the chat prompt before there was `default`.
const OLD_DEFAULT: &str = "main";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Access {
    #[serde(rename = "read")]
    Read,
    #[serde(rename = "rw")]
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Default,
    Simple,
    Advanced,
}

/// The lists are allow-lists, and `skills` and `stores` hold only names that the bundle has.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Agent {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub prompt: String,
    #[serde(alias = "displayName")]
    pub name: Option<String>,
    pub description: Option<String>,
    pub tools: Vec<String>,
    pub skills: Vec<String>,
    /// The ids of installed integrations.
    pub mcp: Vec<String>,
    pub stores: BTreeMap<String, Access>,
    pub model_tier: Tier,
    subagents: Vec<String>,
    connections: Vec<String>,
    #[serde(skip)]
    is_only_a_prompt: bool,
}

struct Content<'a> {
    skills: &'a BTreeMap<String, Skill>,
    stores: &'a BTreeMap<String, StoreDef>,
    inventory: &'a Inventory,
    /// A file that does not load has been reported, and grants of what it holds need not be.
    is_whole: bool,
}

pub(crate) fn load(
    loader: &mut Loader,
    manifest: &Manifest,
    skills: &BTreeMap<String, Skill>,
    stores: &BTreeMap<String, StoreDef>,
    inventory: &Inventory,
) -> BTreeMap<String, Agent> {
    let content = Content { skills, stores, inventory, is_whole: loader.errors.is_empty() };
    let mut any_agent_json = false;
    let mut agents = loader.collect("agents", |loader, item| {
        let settings = loader.file_in(item, "agent.json");
        any_agent_json |= settings.is_some();
        load_one(loader, item, settings, &content)
    });
    if let Some(file) = loader.file(crate::manifest::FILE).filter(|_| !manifest.session_types.is_empty()) {
        for (id, old) in &manifest.session_types {
            agents.entry(id.clone()).or_insert_with(|| {
                let (prompt, skills, stores) = (old.prompt.clone(), old.skills.clone(), old.stores.clone());
                content.check_grants(
                    loader,
                    &file,
                    Agent { id: id.clone(), prompt, skills, stores, ..Agent::default() },
                )
            });
        }
    }
    // Directories from before agent.json rely on a default agent that holds everything.
    let has_old_default = agents.get(OLD_DEFAULT).is_some_and(|main| main.is_only_a_prompt);
    if !agents.contains_key(DEFAULT) && (!any_agent_json || has_old_default) {
        let prompt = agents.remove(OLD_DEFAULT).map(|main| main.prompt).unwrap_or_default();
        agents.insert(DEFAULT.to_owned(), content.agent_with_everything(prompt));
    }
    match agents.get(DEFAULT) {
        None if agents.len() != 1 => loader
            .warnings
            .push(Problem::new("agents", "none is named `default`, so every new chat must name its agent")),
        Some(agent) if agent.is_only_a_prompt && !(skills.is_empty() && stores.is_empty()) => {
            loader.warnings.push(Problem::new(
                "agents/default",
                "there is no agent.json, so it is granted no skills and no stores",
            ));
        }
        _ => {}
    }
    agents
}

fn load_one(loader: &mut Loader, item: &Item, settings: Option<File>, content: &Content) -> Option<(String, Agent)> {
    let (id, prompt_file) = match item.stem("md") {
        Some(stem) => (stem, loader.file(&item.path)),
        None => (item.name.as_str(), loader.file_in(item, "AGENT.md")),
    };
    if let Some(script) = loader.file_in(item, "agent.ts") {
        loader.warnings.push(script.problem("ignored, because this version of roost runs no scripts"));
    }
    let (agent, prompt) = match (&settings, &prompt_file) {
        (Some(settings), _) => {
            let prompt = prompt_file.as_ref().map(|file| file.text.trim());
            if prompt.is_none() {
                loader.warnings.push(settings.problem("there is no AGENT.md beside it, so the agent has no prompt"));
            }
            (loader.keep(settings.json())?, prompt.unwrap_or_default())
        }
        (None, Some(file)) => {
            let markdown = Markdown::new(file);
            let markdown = markdown.with_config_section();
            let only_a_prompt = Agent { is_only_a_prompt: true, ..Agent::default() };
            (loader.keep(markdown.front_matter())?.unwrap_or(only_a_prompt), markdown.body)
        }
        (None, None) => return None,
    };
    let agent = Agent { id: id.to_owned(), prompt: prompt.to_owned(), ..agent };
    Some((id.to_owned(), content.check_grants(loader, settings.as_ref().or(prompt_file.as_ref())?, agent)))
}

impl Content<'_> {
    /// Names each skill as it names itself, and drops the grants that match nothing, with a warning.
    fn check_grants(&self, loader: &mut Loader, file: &File, mut agent: Agent) -> Agent {
        let mut unknown = |kind: &str, name: &str| {
            loader
                .warnings
                .extend(self.is_whole.then(|| file.problem_with(name, format!("there is no {kind} named `{name}`"))));
        };
        agent.skills.retain_mut(|granted| {
            let skill = self.skills.get(granted).or_else(|| self.skills.values().find(|skill| skill.dir == *granted));
            match skill {
                Some(skill) => granted.clone_from(&skill.name),
                None => unknown("skill", granted),
            }
            skill.is_some()
        });
        for (name, _) in agent.stores.extract_if(.., |name, _| !self.stores.contains_key(name)) {
            unknown("store", &name);
        }
        for name in agent.tools.iter().filter(|name| *name != "load_knowledge" && !self.inventory.tools.contains(name))
        {
            unknown("tool", name);
        }
        for name in agent.connections.iter().filter(|name| !self.inventory.connections.contains(name)) {
            unknown("connection", name);
        }
        if !agent.subagents.is_empty() {
            loader
                .warnings
                .push(file.problem_with("subagents", "this version of roost does not delegate to subagents"));
        }
        agent
    }

    fn agent_with_everything(&self, prompt: String) -> Agent {
        Agent {
            id: DEFAULT.to_owned(),
            prompt,
            skills: self.skills.keys().cloned().collect(),
            stores: self.stores.keys().map(|name| (name.clone(), Access::ReadWrite)).collect(),
            ..Agent::default()
        }
    }
}
