//! Tools, hooks, connections, evals and packages: their names, and the start-up checks of what they need.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::{
    Environment, Manifest, Problem,
    loader::{File, Item, Loader},
};

const MAX_EVAL_DEPTH: usize = 16;

#[derive(Debug)]
pub struct Inventory {
    pub tools: Vec<String>,
    pub hooks: Vec<String>,
    pub connections: Vec<String>,
    pub evals: Vec<String>,
}

#[derive(Deserialize)]
struct ToolJson {
    #[serde(default)]
    env: Vec<String>,
}

#[derive(Deserialize)]
struct HookJson {
    name: Option<String>,
}

#[derive(Deserialize)]
struct PackageJson {
    #[serde(default)]
    dependencies: BTreeMap<String, IgnoredAny>,
}

pub(crate) fn load(loader: &mut Loader, manifest: &Manifest, environment: &mut Environment) -> Inventory {
    let names = |found: BTreeMap<String, ()>| found.into_keys().collect::<Vec<_>>();
    let inventory = Inventory {
        tools: names(loader.collect("tools", |loader, item| tool(loader, item, environment))),
        hooks: names(loader.collect("hooks", hook)),
        connections: names(loader.collect("connections", |loader, item| connection(loader, item, environment))),
        evals: names(loader.collect("evals", |loader, item| evals(loader, item, ""))),
    };
    for (kind, names) in
        [("tools", &inventory.tools), ("hooks", &inventory.hooks), ("connections", &inventory.connections)]
    {
        if !names.is_empty() {
            let message = format!("this version of roost does not run {kind}, so these are off: {}", names.join(", "));
            loader.warnings.push(Problem::new("", message));
        }
    }
    if !loader.children("amodal/intents").is_empty() {
        loader.warnings.push(Problem::new("amodal/intents", "skipped: tools with triggers have replaced intents"));
    }
    check_packages(loader, manifest);
    inventory
}

fn tool(loader: &mut Loader, item: &Item, environment: &mut Environment) -> Option<(String, ())> {
    let script = loader.file_in(item, "handler.ts").or_else(|| loader.file_in(item, "tool.ts"));
    match loader.file_in(item, "tool.json") {
        Some(file) => {
            for name in loader.keep(file.json::<ToolJson>())?.env {
                check_variable(loader, &file, &name, &name, environment);
            }
        }
        None => drop(script?),
    }
    Some((item.name.clone(), ()))
}

fn hook(loader: &mut Loader, item: &Item) -> Option<(String, ())> {
    let file = loader.file_in(item, "hook.json")?;
    Some((loader.keep(file.json::<HookJson>())?.name.unwrap_or_else(|| item.name.clone()), ()))
}

fn connection(loader: &mut Loader, item: &Item, environment: &mut Environment) -> Option<(String, ())> {
    let file = loader.file_in(item, "spec.json")?;
    // A driver may add keys of its own, so any string in the file can refer to a variable.
    let spec = Value::Object(loader.keep(file.json::<Map<String, Value>>())?);
    let mut values = vec![&spec];
    while let Some(value) = values.pop() {
        match value {
            Value::Object(fields) => values.extend(fields.values().rev()),
            Value::Array(items) => values.extend(items.iter().rev()),
            Value::String(text) => {
                if let Some(name) = text.strip_prefix("env:") {
                    check_variable(loader, &file, text, name, environment);
                }
            }
            _ => {}
        }
    }
    Some((item.name.clone(), ()))
}

fn check_variable(loader: &mut Loader, file: &File, mention: &str, name: &str, environment: &mut Environment) {
    if environment.get_named(name).is_none() {
        loader.warnings.push(file.problem_with(mention, format!("{name} is not set; put it in your shell or in .env")));
    }
}

fn evals(loader: &mut Loader, item: &Item, parents: &str) -> Vec<(String, ())> {
    if !item.is_dir {
        let stem = item.stem("md").filter(|_| loader.file(&item.path).is_some());
        return stem.map(|stem| (format!("{parents}{stem}"), ())).into_iter().collect();
    }
    if parents.matches('/').count() == MAX_EVAL_DEPTH {
        loader.errors.push(Problem::new(&item.path, format!("evals are nested more than {MAX_EVAL_DEPTH} deep")));
        return Vec::new();
    }
    let parents = format!("{parents}{}/", item.name);
    loader.children(&item.path).iter().flat_map(|child| evals(loader, child, &parents)).collect()
}

fn check_packages(loader: &mut Loader, manifest: &Manifest) {
    let package_json = loader.file("package.json").and_then(|file| loader.keep(file.json::<PackageJson>()));
    let dependencies = package_json.map(|package| package.dependencies).unwrap_or_default();
    let declared: [(_, Vec<&str>); 2] = [
        (crate::manifest::FILE, manifest.packages().collect()),
        ("package.json", dependencies.keys().map(String::as_str).collect()),
    ];
    for (file, mut names) in declared {
        // As Node does, look in every directory on the way up. This informs only a warning, so it goes unrecorded.

        let is_in = |dir: &Path, name: &str| dir.join("node_modules").join(name).exists();
        names.retain(|name| !loader.reader.root.ancestors().any(|dir| is_in(dir, name)));
        if !names.is_empty() {
            loader.warnings.push(Problem::new(file, format!("not installed: {}; run `npm install`", names.join(", "))));
        }
    }
}
