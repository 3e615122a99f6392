//! hooks/<name>/: a script that sees, and may block, what a turn does.

use roost_script::Task;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::loader::{Item, Loader};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Point {
    PreInput,
    PreToolUse,
    PostToolUse,
    PreOutput,
    PostTurn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Capability {
    #[serde(rename = "store:read")]
    ReadsStores,
    #[serde(rename = "reads_tool_io")]
    ReadsToolIo,
    #[serde(rename = "gates_tools")]
    GatesTools,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailPolicy {
    #[default]
    Closed,
    Open,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    #[serde(default)]
    pub name: String,
    #[serde(skip)]
    pub module: String,
    pub points: Vec<Point>,
    #[serde(default)]
    pub capabilities: Vec<Capability>,
    #[serde(default)]
    pub fail_policy: FailPolicy,
    #[serde(default)]
    priority: f64,
    #[serde(default)]
    pub config: Map<String, Value>,
}

/// In the order that they run.
pub(crate) fn load(loader: &mut Loader) -> Vec<Hook> {
    let mut hooks: Vec<_> = loader.collect("hooks", load_one).into_values().collect();
    hooks.sort_by(|a, b| a.priority.total_cmp(&b.priority));
    hooks
}

fn load_one(loader: &mut Loader, item: &Item) -> Option<(String, Hook)> {
    // A guard that is half there must not be taken for one that guards.
    let (file, script) = match (loader.file_in(item, "hook.json"), loader.script_in(item, "index")) {
        (Some(file), Some(script)) => (file, script),
        (None, None) => return None,
        (Some(file), None) => {
            return loader
                .keep(Err(file.problem("there is no index.mjs beside it; add one that exports createHook").at(1)));
        }
        (None, Some(script)) => {
            return loader.keep(Err(script.problem("there is no hook.json beside it; add one with `points`").at(1)));
        }
    };
    let hook: Hook = loader.keep(file.json())?;
    loader.inspect::<()>(&script, &Task::CheckHook { module: &script.path, config: &hook.config })?;
    if hook.capabilities.contains(&Capability::Unknown) {
        let known = "the capabilities are store:read, reads_tool_io and gates_tools; another gives nothing";
        loader.warnings.push(file.problem_with("capabilities", known));
    }
    let name = if hook.name.is_empty() { item.name.clone() } else { hook.name.clone() };
    Some((name.clone(), Hook { name, module: script.path, ..hook }))
}
