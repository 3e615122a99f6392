//! amodal.json.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use serde::Deserialize;

use crate::{
    Environment, Problem, Secret, Tier,
    connections::Spec,
    environment::{not_set, variable_in},
    loader::{File, Loader},
    packages::Package,
};

pub(crate) const FILE: &str = "amodal.json";

/// With every `env:NAME` replaced by its value.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: Option<String>,
    /// Replaces the whole system prompt.
    pub base_prompt: Option<String>,
    #[serde(default)]
    models: Models,
    #[serde(default)]
    pub memory: Memory,
    #[serde(default)]
    runtime_app: App,
    #[serde(default)]
    pub(crate) mcp: Mcp,
    #[serde(default)]
    pub(crate) packages: Vec<Package>,
    #[serde(default, rename = "session_types")]
    pub(crate) session_types: BTreeMap<String, SessionType>,
}

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    pub enabled: bool,
    pub editable_by: EditableBy,
    pub max_entries: usize,
    pub max_total_chars: usize,
    /// Turns between reminders to save; 0 for none.
    pub nudge_interval: usize,
    pub session_search: bool,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            enabled: false,
            editable_by: EditableBy::Any,
            max_entries: 50,
            max_total_chars: 8000,
            nudge_interval: 10,
            session_search: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EditableBy {
    Any,
    Admin,
    None,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct App {
    custom: bool,
    build: Option<String>,
    dist: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Mcp {
    pub servers: BTreeMap<String, Secret<Spec>>,
}

#[derive(Debug, Default, Deserialize)]
struct Models {
    main: Option<ModelSlot>,
    simple: Option<ModelSlot>,
    advanced: Option<ModelSlot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelSlot {
    pub provider: Option<String>,
    pub model: String,
    pub base_url: Option<String>,
    /// Values by the name of the provider's key variable.
    #[serde(default)]
    pub credentials: BTreeMap<String, String>,
    pub fallback: Option<Box<ModelSlot>>,
}

impl std::fmt::Debug for ModelSlot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelSlot").field("model", &self.model).finish_non_exhaustive()
    }
}

/// An agent in the form that came before `agents/`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct SessionType {
    pub prompt: String,
    pub skills: Vec<String>,
    pub stores: BTreeMap<String, crate::Access>,
}

impl Manifest {
    /// The model that amodal.json gives a tier, which is the main one unless it has its own.
    pub fn model(&self, tier: Tier) -> Option<&ModelSlot> {
        let own = match tier {
            Tier::Default => &None,
            Tier::Simple => &self.models.simple,
            Tier::Advanced => &self.models.advanced,
        };
        own.as_ref().or(self.models.main.as_ref())
    }

    /// The directory that a custom UI is built into, below the agent's.
    pub fn dist(&self) -> Option<&str> {
        self.runtime_app.custom.then(|| self.runtime_app.dist.as_deref().unwrap_or("dist"))
    }

    fn texts(&mut self) -> Vec<&mut String> {
        let mut texts = vec![&mut self.name, &mut self.version];
        texts.extend(self.description.iter_mut().chain(&mut self.base_prompt));
        let Models { main, simple, advanced } = &mut self.models;
        for mut next in [main, simple, advanced].map(Option::as_mut) {
            while let Some(ModelSlot { provider, model, base_url, credentials, fallback }) = next {
                texts.extend([model].into_iter().chain(provider).chain(base_url).chain(credentials.values_mut()));
                next = fallback.as_deref_mut();
            }
        }
        texts
    }
}

pub(crate) fn load(loader: &mut Loader, environment: &mut Environment) -> Manifest {
    let errors_before = loader.errors.len();
    let Some(file) = loader.file(FILE) else {
        if loader.errors.len() == errors_before {
            let dir = loader.reader.root.display();
            let message = format!("not found in {dir}; name an agent directory, or make one with `roost init`");
            loader.errors.push(Problem::new(FILE, message));
        }
        return Manifest::default();
    };
    let Some(mut manifest) = loader.keep(file.json::<Manifest>()) else { return Manifest::default() };
    for text in manifest.texts() {
        let filled = fill(&file, text, environment);
        loader.keep(filled);
    }
    if let Some(dist) = manifest.dist() {
        let mut parts = Path::new(dist).components().filter(|part| *part != Component::CurDir).peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            loader.errors.push(
                file.problem_with("dist", "all of `dist` is served, so it must be a directory inside the agent's"),
            );
        } else if !loader.reader.root.join(dist).join("index.html").exists() {
            let build = manifest.runtime_app.build.as_deref().unwrap_or("npm run build");
            let message = format!("the custom UI is not built, so the chat page is served; run `{build}`");
            loader.warnings.push(file.problem_with("runtimeApp", message));
        }
    }
    if manifest.name.trim().is_empty() {
        loader.errors.push(file.problem_with("name", "`name` is empty"));
    }
    manifest
}

fn fill(file: &File, text: &mut String, environment: &mut Environment) -> Result<(), Problem> {
    if let Some(name) = variable_in(text) {
        let unset = || file.problem_with(text, not_set(name));
        *text = environment.get_named(name).ok_or_else(unset)?.to_owned();
    }
    Ok(())
}
