//! `roost init` and `roost check`.

use std::{
    fs,
    io::Write,
    path::{self, Path},
};

use roost_proto::{AgentDir, Problem};
use serde_json::{Value, json};

use crate::{
    caller,
    daemon::Daemon,
    error::{Context, Error, Result},
    output::{self, Output, Paint},
};

macro_rules! starter {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../../examples/notes/", $path)))),*] };
}

const STARTER: [(&str, &str); 8] = starter![
    "amodal.json",
    "agents/default/AGENT.md",
    "agents/default/agent.json",
    "knowledge/this-agent.md",
    "skills/review/SKILL.md",
    "stores/notes.json",
    "roost.d.ts",
    "tsconfig.json",
];

#[derive(clap::Args)]
pub struct Dir {
    /// The agent directory
    #[arg(default_value = ".")]
    dir: String,
}

pub fn init(out: Output, Dir { dir }: Dir) -> Result {
    let root = Path::new(&dir);
    if let Some((path, _)) = STARTER.iter().find(|(path, _)| root.join(path).symlink_metadata().is_ok()) {
        return Err(Error::new(format!("{} exists already, and nothing was written", root.join(path).display()))
            .hint("name a new directory"));
    }
    fs::create_dir_all(root).cannot(format_args!("create {dir}"))?;
    let name = root.canonicalize()?.file_name().map_or("agent".into(), |name| name.to_string_lossy().into_owned());
    let mut manifest: Value = serde_json::from_str(STARTER[0].1).cannot("read the starter")?;
    manifest["name"] = name.into();
    let manifest = format!("{manifest:#}\n");

    let ignore = (!root.join(".gitignore").exists()).then_some((".gitignore", ".env\n"));
    let files: Vec<_> =
        [(STARTER[0].0, manifest.as_str())].into_iter().chain(STARTER[1..].iter().copied()).chain(ignore).collect();
    for (path, text) in &files {
        let path = root.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| fs::File::create_new(&path)?.write_all(text.as_bytes()));
        written.cannot(format_args!("write {}", path.display()))?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| *path).collect();
    out.result(&json!({"dir": path::absolute(root)?.to_string_lossy(), "files": paths}), || {
        let dir = shlex::try_quote(&dir).unwrap_or_default();
        format!("Wrote a starter agent:\n  {}\n\nNext:\n  roost dev {dir} -d\n  roost chat", paths.join("\n  "))
    })
}

pub async fn check(out: Output, Dir { dir }: Dir) -> Result {
    let request = AgentDir { dir, caller: Some(caller::caller()?) };
    let report = Daemon::connect().await?.mounts().check(request).await?.into_inner();
    if out.is_human() {
        print_problems(&report.errors, &report.warnings);
    }
    out.result(&report, || {
        let kinds = [
            ("Agents", &report.agents),
            ("Tools", &report.tools),
            ("Skills", &report.skills),
            ("Knowledge", &report.knowledge),
            ("Stores", &report.stores),
            ("Hooks", &report.hooks),
            ("Connections", &report.connections),
            ("Automations", &report.automations),
            ("Evals", &report.evals),
        ];
        let found = kinds.map(|(kind, names)| (kind, (report.ok && !names.is_empty()).then(|| names.join(", "))));
        let (errors, warnings) =
            (output::count(report.errors.len(), "error"), output::count(report.warnings.len(), "warning"));
        output::fields(found.into_iter().chain([("Result", Some(format!("{errors}, {warnings}")))]))
    })?;
    if report.ok { Ok(()) } else { Err(Error::Reported) }
}

pub fn print_problems(errors: &[Problem], warnings: &[Problem]) {
    warnings.iter().for_each(output::warn);
    errors.iter().for_each(|problem| output::labelled(Paint::Bad, "error", problem));
}
