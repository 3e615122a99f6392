//! agents/<id>/: a prompt, and what its agent may use.

use std::{collections::BTreeMap, time::Duration};

use roost_script::Task;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Bundle, Problem, Protocol,
    loader::{File, Item, Loader},
    markdown::Markdown,
};

pub(crate) const DEFAULT: &str = "default";

/// Held the chat prompt before there was `default`.
const OLD_DEFAULT: &str = "main";

/// What `tools` may name besides the directory's own tools, and those with `__` in their names.
const BUILT_IN: [&str; 11] = [
    "ask_choice",
    "call_subagent",
    "load_knowledge",
    "memory",
    "query_store",
    "read_messages",
    "read_spilled_result",
    "request",
    "search_corpus",
    "send_message",
    "stop_execution",
];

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

/// The lists are allow-lists. Those of skills, stores, connections and subagents hold only names that the bundle has.
#[derive(Clone, Debug, Default, Deserialize)]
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
    pub connections: Vec<String>,
    /// The names of connections, and the ids of installed integrations.
    pub mcp: Vec<String>,
    pub stores: BTreeMap<String, Access>,
    pub subagents: Vec<String>,
    pub model_tier: Tier,
    /// In seconds.
    timeout: Option<f64>,
    pub max_tool_calls: Option<usize>,
    pub max_depth: Option<usize>,
    pub target_output_min: Option<u64>,
    pub target_output_max: Option<u64>,
    /// Its agent.ts, if a grant there has a condition.
    #[serde(skip)]
    pub conditions: Option<String>,
    #[serde(skip)]
    is_only_a_prompt: bool,
}

impl Agent {
    /// How long it has as a subagent.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(120.0).clamp(0.0, 86_400.0))
    }

    /// Without some grants, each named by its list and its entry.
    pub fn without(&self, withheld: &[(String, String)], bundle: &Bundle) -> Self {
        let mut agent = self.clone();
        for (list, name) in withheld {
            let (list, name) = match list.as_str() {
                "tools" => (&mut agent.tools, name),
                "skills" => (&mut agent.skills, skill_named(bundle, name).unwrap_or(name)),
                "connections" => (&mut agent.connections, name),
                "mcp" => (&mut agent.mcp, name),
                "subagents" => (&mut agent.subagents, name),
                _ => {
                    agent.stores.retain(|store, _| list != "stores" || store != name);
                    continue;
                }
            };
            list.retain(|granted| granted != name);
        }
        agent
    }
}

fn skill_named<'a>(bundle: &'a Bundle, name: &str) -> Option<&'a String> {
    bundle.skills.get(name).or_else(|| bundle.skills.values().find(|skill| skill.dir == name)).map(|skill| &skill.name)
}

/// `bundle` has all but its agents.
pub(crate) fn load(loader: &mut Loader, bundle: &Bundle) -> BTreeMap<String, Agent> {
    let mut has_settings = false;
    let mut found = loader.collect("agents", |loader, item| {
        let (json, script) = (loader.file_in(item, "agent.json"), loader.script_in(item, "agent"));
        has_settings |= json.is_some() || script.is_some();
        load_one(loader, item, json, script)
    });
    if let Some(file) = loader.file(crate::manifest::FILE) {
        for (id, old) in &bundle.manifest.session_types {
            let (prompt, skills, stores) = (old.prompt.clone(), old.skills.clone(), old.stores.clone());
            // This form has no grants but those two.
            let agent = Agent { id: id.clone(), prompt, skills, stores, ..with_everything(bundle) };
            found.entry(id.clone()).or_insert((agent, file.clone()));
        }
    }
    let (ids, is_whole): (Vec<_>, _) = (found.keys().cloned().collect(), loader.errors.is_empty());
    if is_whole {
        warn_of_unknown_uses(loader, bundle, &ids);
    }
    let mut agents = BTreeMap::new();
    for (id, (mut agent, file)) in found {
        // A file that does not load has been reported, and grants of what it holds need not be.
        let unknown = drop_unknown_grants(bundle, &ids, &mut agent).into_iter().filter(|_| is_whole);
        loader
            .warnings
            .extend(unknown.map(|(kind, name)| file.problem_with(&name, format!("there is no {kind} named `{name}`"))));
        agents.insert(id, agent);
    }
    // Directories from before agent.json rely on a default agent that holds everything.
    let has_old_default = agents.get(OLD_DEFAULT).is_some_and(|main: &Agent| main.is_only_a_prompt);
    if !agents.contains_key(DEFAULT) && (!has_settings || has_old_default) {
        let prompt = agents.remove(OLD_DEFAULT).map(|main| main.prompt).unwrap_or_default();
        let subagents = agents.keys().filter(|id| !bundle.manifest.session_types.contains_key(*id)).cloned().collect();
        agents.insert(DEFAULT.to_owned(), Agent { prompt, subagents, ..with_everything(bundle) });
    }
    match agents.get(DEFAULT) {
        None if agents.len() != 1 && is_whole => {
            loader
                .warnings
                .push(Problem::new("agents", "none is named `default`, so every new chat must name its agent"));
        }
        Some(agent)
            if agent.is_only_a_prompt
                && !(bundle.skills.is_empty() && bundle.stores.is_empty() && bundle.tools.is_empty()) =>
        {
            loader.warnings.push(Problem::new(
                "agents/default",
                "there is no agent.json, so it is granted no tools, skills or stores",
            ));
        }
        _ => {}
    }
    agents
}

fn load_one(
    loader: &mut Loader,
    item: &Item,
    json: Option<File>,
    script: Option<File>,
) -> Option<(String, (Agent, File))> {
    let (id, prompt_file) = match item.stem("md") {
        Some(stem) => (stem, loader.file(&item.path)),
        None => (item.name.as_str(), loader.file_in(item, "AGENT.md")),
    };
    let (mut agent, prompt) = match (json.as_ref().or(script.as_ref()), &prompt_file) {
        (Some(settings), _) => {
            let prompt = prompt_file.as_ref().map(|file| file.text.trim());
            if prompt.is_none() {
                loader.warnings.push(settings.problem("there is no AGENT.md beside it, so the agent has no prompt"));
            }
            (json.as_ref().map_or(Some(Agent::default()), |json| loader.keep(json.json()))?, prompt.unwrap_or_default())
        }
        (None, Some(file)) => {
            let markdown = Markdown::new(file).with_config_section();
            let only_a_prompt = Agent { is_only_a_prompt: true, ..Agent::default() };
            (loader.keep(markdown.front_matter())?.unwrap_or(only_a_prompt), markdown.body)
        }
        (None, None) => return None,
    };
    if let Some(script) = &script {
        agent = of_script(loader, script, json.as_ref())?;
    }
    let agent = Agent { id: id.to_owned(), prompt: prompt.to_owned(), ..agent };
    Some((id.to_owned(), (agent, script.or(json).or(prompt_file)?)))
}

/// agent.ts over agent.json, with each conditional entry as if its condition held.
fn of_script(loader: &mut Loader, script: &File, json: Option<&File>) -> Option<Agent> {
    let mut fields: Map<String, Value> = json.and_then(|json| json.json().ok()).unwrap_or_default();
    let mut has_conditions = false;
    for (name, mut value) in loader.inspect::<Map<_, _>>(script, &Task::DescribeAgent { module: &script.path })? {
        let (key, entries): (_, Vec<_>) = match &mut value {
            Value::Array(entries) => ("name", entries.iter_mut().collect()),
            Value::Object(entries) => ("mode", entries.values_mut().collect()),
            _ => ("", Vec::new()),
        };
        for entry in entries.into_iter().filter(|entry| entry.get(key).is_some()) {
            has_conditions |= entry["conditional"] == true;
            *entry = entry[key].take();
        }
        if fields.insert(name.clone(), value).is_some() {
            loader.warnings.push(script.problem_with(&name, format!("`{name}` replaces the one in agent.json")));
        }
    }
    let agent = script.declared(fields.into());
    Some(Agent { conditions: has_conditions.then(|| script.path.clone()), ..loader.keep(agent)? })
}

fn warn_of_unknown_uses(loader: &mut Loader, bundle: &Bundle, ids: &[String]) {
    let has_store = |stem: &str| bundle.stores.values().any(|def| def.name == stem || def.tool_stem() == stem);
    let is_tool = |name: &&String| match name.strip_prefix("store__").and_then(|rest| rest.rsplit_once("__")) {
        Some((stem, _)) => has_store(stem),
        // A driver's tools have no prefix.
        None => {
            may_be_tool(bundle, name)
                || bundle.connections.values().any(|it| matches!(it.spec.0.protocol(), Protocol::Driver(_)))
        }
    };
    for tool in bundle.tools.values() {
        let tools = tool.uses.tools.iter().filter(|name| !is_tool(name)).map(|name| ("tool", name));
        let agents = tool.uses.subagents.iter().filter(|id| !ids.contains(id)).map(|id| ("agent", id));
        for (kind, name) in tools.chain(agents) {
            let file = loader.file(&tool.declared_in);
            loader
                .warnings
                .extend(file.map(|file| file.problem_with(name, format!("there is no {kind} named `{name}`"))));
        }
    }
}

fn may_be_tool(bundle: &Bundle, name: &str) -> bool {
    bundle.tools.contains_key(name) || BUILT_IN.contains(&name) || name.contains("__") || name.starts_with("store_")
}

/// Names each skill as it names itself, and returns the kind and name of each grant that matches nothing.
fn drop_unknown_grants(bundle: &Bundle, ids: &[String], agent: &mut Agent) -> Vec<(&'static str, String)> {
    for granted in &mut agent.skills {
        skill_named(bundle, granted).inspect(|name| granted.clone_from(name));
    }
    let mut unknown: Vec<_> =
        agent.tools.extract_if(.., |name| !may_be_tool(bundle, name)).map(|name| ("tool", name)).collect();
    unknown.extend(agent.skills.extract_if(.., |name| !bundle.skills.contains_key(name)).map(|name| ("skill", name)));
    unknown.extend(
        agent.stores.extract_if(.., |name, _| !bundle.stores.contains_key(name)).map(|(name, _)| ("store", name)),
    );
    unknown.extend(
        agent
            .connections
            .extract_if(.., |name| !bundle.connections.contains_key(name))
            .map(|name| ("connection", name)),
    );
    unknown.extend(agent.subagents.extract_if(.., |id| !ids.contains(id)).map(|id| ("agent", id)));
    unknown
}

fn with_everything(bundle: &Bundle) -> Agent {
    let (mcp, connections) = bundle
        .connections
        .keys()
        .cloned()
        .partition(|name| bundle.connections[name].spec.0.protocol() == Protocol::Mcp);
    Agent {
        id: DEFAULT.to_owned(),
        tools: bundle.tools.keys().cloned().chain(["memory".into()]).collect(),
        skills: bundle.skills.keys().cloned().collect(),
        stores: bundle.stores.keys().map(|name| (name.clone(), Access::ReadWrite)).collect(),
        connections,
        mcp,
        ..Agent::default()
    }
}
