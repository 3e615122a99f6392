//! Handing scripts to the engine with all that they import, and asking them what they declare.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use roost_script::{Import, Module, NoHost, Program, Task};
use serde::de::DeserializeOwned;

use crate::{
    Problem,
    loader::{File, Item, Loader},
};

const LOAD_TIME: Duration = Duration::from_secs(5);
const EXTENSIONS: [&str; 4] = ["ts", "mts", "mjs", "js"];

impl Loader {
    pub fn script_in(&mut self, dir: &Item, stem: &str) -> Option<File> {
        EXTENSIONS.iter().find_map(|extension| self.file_in(dir, &format!("{stem}.{extension}")))
    }

    /// Runs a task that loads `script`, and reads what it answers. `None` once an error is noted.
    pub fn inspect<T: DeserializeOwned>(&mut self, script: &File, task: &Task) -> Option<T> {
        self.link(script).then_some(())?;
        let answer = self.evaluate(task).map_err(|thrown| match thrown.place {
            _ if thrown.message.starts_with("Could not find export") => {
                script.problem_with("import", format!("{}; if it is a type, use `export type`", thrown.message))
            }
            Some((file, line)) => Problem::new(&file, thrown.message).at(line as usize),
            None => script.problem_with("export", thrown.message),
        });
        let answer = self.keep(answer)?;
        self.keep(script.declared(answer))
    }

    /// Loads run on a blocking thread of the daemon's runtime.
    pub fn evaluate(&self, task: &Task) -> Result<serde_json::Value, roost_script::Thrown> {
        tokio::runtime::Handle::current().block_on(self.program.run_within(LOAD_TIME, task, &NoHost))
    }

    /// Whether every module that it needs is there, and compiles.
    fn link(&mut self, script: &File) -> bool {
        let (mut queue, mut seen, mut is_whole) = (vec![script.path.clone()], HashSet::new(), true);
        while let Some(path) = queue.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            if !self.linked.contains_key(&path) {
                let needs = self.add_module(&path);
                self.linked.insert(path.clone(), needs);
            }
            is_whole &= self.linked[&path].is_some();
            queue.extend(self.linked[&path].iter().flatten().cloned());
        }
        is_whole
    }

    /// Returns the paths that it imports.
    fn add_module(&mut self, path: &str) -> Option<Vec<String>> {
        let file = self.file(path)?;
        let module = Module::compile(path, &file.text).map_err(|error| file.problem(error.message).at(error.line));
        let (module, errors) = (self.keep(module)?, self.errors.len());
        let mut targets = HashMap::new();
        for import in module.imports.iter().filter(|import| !Program::provides(&import.specifier)) {
            match self.reader.resolve(path, &import.specifier, import.is_required) {
                Some(target) => _ = targets.insert(import.specifier.clone(), target),
                None if import.is_lazy => {}
                None => self.errors.push(file.problem(not_found(import)).at(import.line)),
            }
        }
        let needs = targets.values().cloned().collect();
        self.program.add(path.to_owned(), module, targets);
        (self.errors.len() == errors).then_some(needs)
    }
}

fn not_found(Import { specifier, .. }: &Import) -> String {
    if specifier.starts_with(['.', '/']) {
        format!("cannot find `{specifier}`; check the path, which starts from this file")
    } else if specifier.starts_with("node:") || nodejs_built_in_modules::is_nodejs_builtin_module(specifier) {
        format!("`{specifier}` is part of Node, which scripts do not have; use ctx.fs, ctx.exec or a Web global")
    } else {
        format!(
            "cannot find the package `{specifier}`; run `npm install`, or use `import type` if it brings only types"
        )
    }
}
