//! The variables that one mount sees.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use crate::{
    dotenv,
    loader::{File, Loader},
};

const MAX_WARNINGS: usize = 10;
const FOR_COMMANDS: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

pub type Variables = BTreeMap<String, String>;

/// Saved variables, over the agent directory's `.env`, over the working directory's. An empty value is unset.
pub struct Environment {
    saved: Variables,
    /// By path, strongest first.
    files: Vec<(String, Variables)>,
    named: BTreeSet<String>,
}

/// Where a variable comes from.
pub struct Variable<'a> {
    pub name: &'a str,
    /// `None` for a saved variable.
    pub file: Option<&'a str>,
    /// The file whose different value a saved variable hides.
    pub hides: Option<&'a str>,
}

impl Environment {
    pub(crate) fn load(loader: &mut Loader, cwd: &Path, saved: Variables) -> Self {
        let in_cwd = (cwd != loader.reader.root).then(|| cwd.join(".env").display().to_string());
        let mut environment = Self { saved, files: Vec::new(), named: BTreeSet::new() };
        for path in [Some(".env".to_owned()), in_cwd].into_iter().flatten() {
            let Some(file) = loader.file(&path) else { continue };
            let parsed = dotenv::parse(&file.text).map_err(|(line, why)| file.problem(why).at(line));
            let (variables, skipped) = loader.keep(parsed).unwrap_or_default();
            loader.warnings.extend(
                skipped
                    .into_iter()
                    .take(MAX_WARNINGS)
                    .map(|line| file.problem("skipped: this is not NAME=value").at(line)),
            );
            environment.named.extend(variables.keys().cloned());
            environment.files.push((path, variables));
        }
        environment
    }

    /// The same files under other saved variables.
    pub fn with_saved(self, saved: Variables) -> Self {
        Self { saved, ..self }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        value(&self.saved, name).or_else(|| self.in_files(name).map(|(_, value)| value))
    }

    /// [`Self::get`] for a variable that one of the agent's files asks for.
    pub(crate) fn get_named(&mut self, name: &str) -> Option<&str> {
        self.named.insert(name.to_owned());
        self.get(name)
    }

    /// A variable that `file` declares. If it is not set, that is a warning.
    pub(crate) fn declared(&mut self, loader: &mut Loader, file: &File, name: &str) -> Option<String> {
        let value = self.get_named(name).map(String::from);
        if value.is_none() {
            loader.warnings.push(file.problem_with(name, not_set(name)));
        }
        value
    }

    /// Replaces `env:NAME` with its value, or with nothing, and returns the name.
    pub(crate) fn fill(&mut self, loader: &mut Loader, file: &File, text: &mut String) -> Option<String> {
        let name = variable_in(text)?.to_owned();
        *text = self.declared(loader, file, &name).unwrap_or_default();
        Some(name)
    }

    pub(crate) fn keep_for_commands(&mut self) {
        self.named.extend(FOR_COMMANDS.map(String::from));
    }

    /// What a command gets without declaring it.
    pub fn for_commands(&self) -> Variables {
        let set = FOR_COMMANDS.iter().filter_map(|name| Some((name.to_string(), self.get(name)?.to_owned())));
        [("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into())].into_iter().chain(set).collect()
    }

    /// Whether the agent's files ask for this variable or give it a value.
    pub fn is_named(&self, name: &str) -> bool {
        self.named.contains(name)
    }

    fn in_files(&self, name: &str) -> Option<(&str, &str)> {
        self.files.iter().find_map(|(path, variables)| Some((path.as_str(), value(variables, name)?)))
    }

    /// Every variable that is set, in name order.
    pub fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        let names: BTreeSet<_> = self.saved.keys().chain(self.files.iter().flat_map(|(_, file)| file.keys())).collect();
        names.into_iter().filter_map(|name| match (value(&self.saved, name), self.in_files(name)) {
            (Some(saved), file) => Some(Variable {
                name,
                file: None,
                hides: file.filter(|(_, value)| *value != saved).map(|(path, _)| path),
            }),
            (None, file) => Some(Variable { name, file: Some(file?.0), hides: None }),
        })
    }

    /// The variables, with their file, whose new `.env` value has no effect because a saved one hides it.
    pub fn hidden_changes<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let changed =
            self.variables().filter(|variable| self.in_files(variable.name) != earlier.in_files(variable.name));
        changed.filter_map(|variable| Some((variable.name, variable.hides?)))
    }
}

/// The name in `env:NAME`.
pub(crate) fn variable_in(text: &str) -> Option<&str> {
    text.trim().strip_prefix("env:").map(str::trim)
}

pub(crate) fn not_set(name: &str) -> String {
    format!("{name} is not set; put it in your shell or in .env")
}

fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}
