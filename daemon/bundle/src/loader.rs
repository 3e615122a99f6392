//! Finding content in the two roots, parsing it, and collecting what is wrong.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use roost_script::Program;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::{
    Problem,
    reader::{Entry, Reader},
};

/// A directory that holds content.
#[derive(Clone, Default)]
pub(crate) struct Root {
    /// Empty, or ending in `/`.
    pub prefix: String,
    /// What to take from it, as `kind` or `kind.name`, unless that is all.
    pub only: Option<Vec<String>>,
    pub is_package: bool,
}

impl Root {
    fn offers(&self, kind: &str, item: &Item) -> bool {
        let stem = item.name.rsplit_once('.').filter(|_| !item.is_dir).map_or(item.name.as_str(), |(stem, _)| stem);
        let is_named = |wanted: &String| wanted == kind || wanted.split_once('.') == Some((kind, stem));
        let is_shared = !self.is_package || !["agents", "evals", "hooks"].contains(&kind);
        is_shared && self.only.as_ref().is_none_or(|only| only.iter().any(is_named))
    }
}

pub(crate) struct Loader {
    pub reader: Reader,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// On a clash of names, the later one wins.
    pub roots: Vec<Root>,
    pub program: Arc<Program>,
    /// The modules that were met, with those that they import unless they have an error.
    pub linked: HashMap<String, Option<Vec<String>>>,
}

/// A text file.
#[derive(Clone)]
pub(crate) struct File {
    pub path: String,
    pub text: Arc<str>,
}

impl File {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(&self.path, message)
    }

    /// A problem on the line that mentions `word`.
    pub fn problem_with(&self, word: &str, message: impl Into<String>) -> Problem {
        self.problem(message).at_mention(&self.text, word)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        // serde would fill a struct from an array, by position.
        if !self.text.trim_start().starts_with('{') {
            return Err(self.problem("expected a JSON object, which starts with `{`").at(1));
        }
        let broken =
            |error: &serde_json::Error| self.problem(format!("not valid JSON: {}", cause_of(error))).at(error.line());
        let mut json = serde_json::Deserializer::from_str(&self.text);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner() {
            inner if inner.is_data() => self.problem(in_plain_words(&error)).at(inner.line()),
            inner => broken(inner),
        })?;
        json.end().map(|()| value).map_err(|error| broken(&error))
    }

    /// Reads what this script declared.
    pub fn declared<T: DeserializeOwned>(&self, value: serde_json::Value) -> Result<T, Problem> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let mut keys = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } if self.text.contains(key.as_str()) => Some(key.as_str()),
                _ => None,
            });
            self.problem_with(keys.next_back().unwrap_or("export default"), in_plain_words(&error))
        })
    }
}

fn cause_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
}

/// Names the field, and what it takes as JSON calls it and not as Rust does.
fn in_plain_words(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let cause = cause_of(error.inner());
    let cause = match cause.rsplit_once(", expected ") {
        Some((found, wanted)) => {
            let wanted = match wanted {
                "f32" | "f64" => "a number",
                "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => "a whole number",
                "a sequence" => "a list",
                "a boolean" => "true or false",
                _ if wanted == "a map" || wanted.starts_with("struct ") || wanted.contains("tagged enum") => {
                    "an object"
                }
                _ => wanted,
            };
            format!("{found}, expected {wanted}")
        }
        None => cause,
    };
    if error.path().iter().len() == 0 { cause } else { format!("`{}`: {cause}", error.path()) }
}

/// An entry of a content directory.
#[derive(Clone)]
pub(crate) struct Item {
    pub path: String,
    pub name: String,
    pub is_dir: bool,
}

impl Item {
    /// The name of a file without `extension`, if it has that one. A README is never content.
    pub fn stem(&self, extension: &str) -> Option<&str> {
        let (stem, found) = self.name.rsplit_once('.')?;
        (!self.is_dir && found.eq_ignore_ascii_case(extension) && !stem.eq_ignore_ascii_case("readme")).then_some(stem)
    }
}

impl Loader {
    pub fn new(reader: Reader) -> Self {
        let roots = vec![Root::default(), Root { prefix: "amodal/".into(), ..Root::default() }];
        Self {
            reader,
            errors: Vec::new(),
            warnings: Vec::new(),
            roots,
            program: Arc::default(),
            linked: HashMap::new(),
        }
    }

    /// The value, or `None` once its problem is noted as an error.
    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.errors.push(problem)).ok()
    }

    pub fn file(&mut self, path: &str) -> Option<File> {
        let text = self.reader.read(path).map_err(|error| Problem::new(path, format!("cannot be read: {error}")));
        Some(File { path: path.to_owned(), text: self.keep(text)?? })
    }

    /// The file of that name in a directory, in whatever case it is spelt.
    pub fn file_in(&mut self, dir: &Item, name: &str) -> Option<File> {
        dir.is_dir.then_some(())?;
        let entries = self.list(&dir.path);
        let exact = entries.iter().find(|entry| entry.name == name);
        let entry = exact.or_else(|| entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)))?;
        self.file(&format!("{}/{}", dir.path, entry.name))
    }

    fn list(&mut self, path: &str) -> Arc<[Entry]> {
        let entries = self.reader.list(path).map_err(|error| Problem::new(path, format!("cannot be listed: {error}")));
        self.keep(entries).unwrap_or_default()
    }

    /// The entries of a directory, less import targets such as `_lib` and directories that are agents themselves.
    pub fn children(&mut self, dir: &str) -> Vec<Item> {
        let mut items = Vec::new();
        for Entry { name, is_dir } in self.list(dir).iter().cloned() {
            let path = format!("{dir}/{name}");
            let skipped =
                is_dir && (name.starts_with('_') || self.list(&path).iter().any(|entry| entry.name == "amodal.json"));
            if !skipped {
                items.push(Item { path, name, is_dir });
            }
        }
        items
    }

    /// Loads one kind of content from every root. `load` turns an entry into any number of named values.
    pub fn collect<T, I: IntoIterator<Item = (String, T)>>(
        &mut self,
        kind: &str,
        mut load: impl FnMut(&mut Self, &Item) -> I,
    ) -> BTreeMap<String, T> {
        let mut found = BTreeMap::new();
        let (roots, mut origins) = (self.roots.clone(), BTreeMap::<String, (&Root, String)>::new());
        for root in &roots {
            for item in
                self.children(&format!("{}{kind}", root.prefix)).into_iter().filter(|item| root.offers(kind, item))
            {
                for (name, value) in load(self, &item) {
                    match origins.insert(name.clone(), (root, item.path.clone())) {
                        Some((other_root, other)) if other_root.prefix == root.prefix => {
                            self.errors
                                .push(Problem::new(&item.path, format!("{other} is named `{name}` too; rename one")));
                        }
                        Some((other_root, _)) if other_root.is_package && !root.is_package => {}
                        Some((_, other)) => {
                            self.warnings.push(Problem::new(
                                &other,
                                format!("hidden by {}, which is named `{name}` too", item.path),
                            ));
                        }
                        None => {}
                    }
                    found.insert(name, value);
                }
            }
        }
        found
    }
}
