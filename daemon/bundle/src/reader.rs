//! The one way to an agent's files, which remembers what it read and where it looked.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use oxc_resolver::{ResolveContext, ResolveOptions, Resolver};
use serde::{Deserialize, Serialize};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const MAX_ENTRIES: usize = 50_000;

/// Everything that a load read, by path from the agent directory. It includes the `.env` files.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    files: BTreeMap<String, Arc<str>>,
    dirs: BTreeMap<String, Arc<[Entry]>>,
    /// The paths that imports and packages were found at.
    found: BTreeMap<String, String>,
    /// Of the files that are too large to keep.
    stamps: BTreeMap<String, Stamp>,
}

/// A file's size and the time of its last change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp(pub u64, SystemTime);

impl Snapshot {
    pub(crate) fn of_file(path: &str, text: &str) -> Self {
        Self { files: [(path.into(), text.into())].into(), ..Self::default() }
    }

    /// Whether some text is in a file of the agent other than its `.env` files.
    pub fn publishes(&self, text: &str) -> bool {
        self.files.iter().any(|(path, content)| !path.ends_with(".env") && content.contains(text))
    }

    /// The files that were added, changed or removed since `earlier`.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> BTreeSet<&'a str> {
        let paths = self.files.keys().chain(earlier.files.keys());
        let stamped = self.stamps.keys().chain(earlier.stamps.keys());
        let restamped = stamped.filter(|path| self.stamps.get(*path) != earlier.stamps.get(*path));
        paths
            .filter(|path| self.files.get(*path) != earlier.files.get(*path))
            .chain(restamped)
            .map(String::as_str)
            .collect()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub name: String,
    pub is_dir: bool,
}

/// The places whose change could change the outcome of a load, including those that do not exist.
#[derive(Clone, Default, PartialEq)]
pub struct Footprint {
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) listed: BTreeSet<PathBuf>,
}

pub(crate) struct Reader {
    pub root: PathBuf,
    on_disk: bool,
    /// Whatever is outside of `root`, which is canonical, counts as absent.
    is_confined: bool,
    snapshot: Snapshot,
    footprint: Footprint,
    bytes: u64,
    entries: usize,
    /// For `import`, and for `require`.
    resolvers: [Option<Resolver>; 2],
}

impl Reader {
    pub fn of_disk(root: &Path) -> Self {
        Self { on_disk: true, ..Self::of_snapshot(root, Snapshot::default()) }
    }

    pub fn confined_to(root: &Path) -> Self {
        Self { is_confined: true, ..Self::of_disk(root) }
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.is_confined && !path.canonicalize().is_ok_and(|real| real.starts_with(&self.root))
    }

    pub fn of_snapshot(root: &Path, snapshot: Snapshot) -> Self {
        Self {
            root: root.to_owned(),
            on_disk: false,
            is_confined: false,
            snapshot,
            footprint: Footprint::default(),
            bytes: 0,
            entries: 0,
            resolvers: [None, None],
        }
    }

    pub fn finish(self) -> (Snapshot, Footprint) {
        (self.snapshot, self.footprint)
    }

    /// A file's text with `\n` line ends, or `None` if there is no such file.
    pub fn read(&mut self, path: &str) -> io::Result<Option<Arc<str>>> {
        if self.on_disk && !self.snapshot.files.contains_key(path) {
            let full = self.root.join(path);
            self.footprint.files.extend(with_target(&self.root, &full));
            if let Some(text) = absent_as_none(self.read_disk(&full))? {
                self.snapshot.files.insert(path.to_owned(), text.into());
            }
        }
        Ok(self.snapshot.files.get(path).cloned())
    }

    fn read_disk(&mut self, path: &Path) -> io::Result<String> {
        if self.is_hidden(path) {
            return Err(ErrorKind::NotFound.into());
        }
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Err(ErrorKind::NotFound.into());
        } else if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        } else if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        self.bytes += metadata.len();
        if self.bytes > MAX_TOTAL_BYTES {
            return Err(io::Error::other(format!("the agent's files exceed {} MiB in all", MAX_TOTAL_BYTES >> 20)));
        }
        text_of(&fs::read(path)?)
    }

    /// Notes how a file is now, without reading it. Its directory has been listed.
    pub fn stamp(&mut self, path: &str) -> Option<Stamp> {
        if self.on_disk && !self.is_hidden(&self.root.join(path)) {
            let metadata = fs::metadata(self.root.join(path)).ok().filter(fs::Metadata::is_file)?;
            self.snapshot.stamps.insert(path.to_owned(), Stamp(metadata.len(), metadata.modified().ok()?));
        }
        self.snapshot.stamps.get(path).copied()
    }

    fn find(&mut self, key: String, look: impl FnOnce(&mut Self) -> Option<PathBuf>) -> Option<String> {
        if self.on_disk && !self.snapshot.found.contains_key(&key) {
            let path = look(self).filter(|path| !self.is_hidden(path))?;
            self.snapshot
                .found
                .insert(key.clone(), path.strip_prefix(&self.root).unwrap_or(&path).to_str()?.to_owned());
        }
        self.snapshot.found.get(&key).cloned()
    }

    /// A package's directory. As Node does, this looks in every directory on the way up.
    pub fn package(&mut self, name: &str) -> Option<String> {
        self.find(format!("package {name}"), |this| {
            this.root.ancestors().map(|dir| dir.join("node_modules").join(name)).find(|dir| dir.is_dir())
        })
    }

    /// The file that a script means by a specifier.
    pub fn resolve(&mut self, from: &str, specifier: &str, is_required: bool) -> Option<String> {
        let dir = Path::new(from).parent()?;
        self.find(format!("{is_required} {} {specifier}", dir.display()), |this| {
            let resolver = this.resolvers[usize::from(is_required)].get_or_insert_with(|| resolver(is_required));
            let mut looked = ResolveContext::default();
            let found = resolver.resolve_with_context(this.root.join(dir), specifier, None, &mut looked);
            if found.is_err() {
                // So that making the file, or installing the package, reloads.
                this.footprint
                    .files
                    .extend(looked.missing_dependencies.into_iter().filter(|path| path.starts_with(&this.root)));
            }
            found.ok().map(oxc_resolver::Resolution::into_path_buf)
        })
    }

    /// A directory's entries in name order, less the ignored ones. A missing directory has none.
    pub fn list(&mut self, path: &str) -> io::Result<Arc<[Entry]>> {
        if self.on_disk && !self.snapshot.dirs.contains_key(path) {
            let full = self.root.join(path);
            self.footprint.listed.extend(with_target(&self.root, &full));
            if let Some(entries) = absent_as_none(self.list_disk(&full))? {
                self.snapshot.dirs.insert(path.to_owned(), entries.into());
            }
        }
        Ok(self.snapshot.dirs.get(path).cloned().unwrap_or_default())
    }

    fn list_disk(&mut self, path: &Path) -> io::Result<Vec<Entry>> {
        if self.is_hidden(path) {
            return Err(ErrorKind::NotFound.into());
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(io::Error::other(format!("the agent has more than {MAX_ENTRIES} files")));
            }
            let name = entry
                .file_name()
                .into_string()
                .map_err(|name| io::Error::other(format!("the name {} is not UTF-8", name.display())))?;
            if !is_ignored(&name) {
                entries.push(Entry { name, is_dir: entry.path().is_dir() });
            }
        }
        entries.sort();
        Ok(entries)
    }
}

/// Text as people save it, with `\n` line ends.
pub fn text_of(bytes: &[u8]) -> io::Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8"));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() })
}

/// Packages are taken in their form for browsers, which does without Node's own modules.
fn resolver(is_required: bool) -> Resolver {
    let names = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
    Resolver::new(ResolveOptions {
        condition_names: names(&["worker", "browser", if is_required { "require" } else { "import" }]),
        main_fields: names(if is_required { &["main"] } else { &["module", "main"] }),
        alias_fields: vec![names(&["browser"])],
        extensions: names(&[".ts", ".js", ".mjs", ".cjs", ".json"]),
        extension_alias: vec![
            (".js".into(), names(&[".js", ".ts", ".tsx"])),
            (".mjs".into(), names(&[".mjs", ".mts"])),
        ],
        builtin_modules: false,
        node_path: false,
        ..ResolveOptions::default()
    })
}

/// Dotfiles, editors' scratch files and installed packages are never content.
pub(crate) fn is_ignored(name: &str) -> bool {
    name.starts_with(['.', '#']) || name.ends_with('~') || name == "node_modules"
}

/// A path and, if a symbolic link is on the way, where it leads.
fn with_target(root: &Path, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // `root` is canonical, and looking at each directory above it again is a tenth of a load.
    let is_indirect = |step: &Path| step.ends_with("..") || step.is_symlink();
    let may_differ = path.ancestors().take_while(|step| *step != root).any(is_indirect);
    [Some(path.to_owned()), may_differ.then(|| path.canonicalize().ok()).flatten()].into_iter().flatten()
}

fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
