//! The programs on disk: whose they are, and putting others in their place.

use std::{
    fs::{self, File},
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use rustix::process::Signal;

use crate::{
    daemon,
    error::{Context, Error, Result},
};

/// `roost` is replaced last, so that an upgrade which a crash has cut short is still due.
const PROGRAMS: [&str; 2] = ["roostd", "roost"];
const STAGING: &str = ".roost-upgrade-";

pub struct Installed {
    bin: PathBuf,
    /// Beside the programs, so that a rename can move files between the two.
    staging: TempDir,
    _only_upgrade: File,
}

/// The package manager that has put programs into that directory, if one has.
fn manager_of(bin: &Path) -> Option<&'static str> {
    let (has, prefix) = (|part: &str| bin.iter().any(|own| own == part), bin.parent().unwrap_or(bin));
    let of_cargo = fs::read_to_string(prefix.join(".crates.toml")).is_ok_and(|list| list.contains("\"roost "));
    let signs = [
        (of_cargo, "cargo"),
        (has("Cellar"), "Homebrew"),
        (has("node_modules"), "npm"),
        (prefix.join("conda-meta").is_dir(), "conda"),
        (bin.starts_with("/nix/store"), "Nix"),
        (bin.starts_with("/snap"), "snap"),
        (bin.starts_with("/opt/local"), "MacPorts"),
        (bin.starts_with("/usr") && !bin.starts_with("/usr/local"), "the system's package manager"),
    ];
    signs.into_iter().find_map(|(holds, name)| holds.then_some(name))
}

/// Its stdout. What it says on stderr is the error.
fn run(program: &Path, words: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(words).stdin(Stdio::null()).output().cannot("run it")?;
    let said = String::from_utf8_lossy(&ran.stderr).trim().trim_start_matches("error: ").to_owned();
    match ran.status.success() {
        true => Ok(String::from_utf8_lossy(&ran.stdout).into()),
        false if ran.status.signal() == Some(Signal::INT.as_raw()) => Err(Error::new("it was interrupted")),
        false => Err(Error::new(if said.is_empty() { ran.status.to_string() } else { said })),
    }
}

/// Moves each file of a tree to the same place in another.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::rename(from, to);
    }
    fs::create_dir_all(to)?;
    from.read_dir()?.try_for_each(|entry| entry.and_then(|entry| merge(&entry.path(), &to.join(entry.file_name()))))
}

impl Installed {
    pub fn claim() -> Result<Self> {
        let bin = daemon::program()?.with_file_name("").components().collect::<PathBuf>();
        if let Some(manager) = manager_of(&bin) {
            return Err(Error::new(format!("the roost in {} was installed by {manager}", bin.display()))
                .hint("upgrade it with that, and then run `roost daemon restart`"));
        }
        let lock = File::open(&bin)?;
        lock.try_lock().map_err(|_| Error::new("another upgrade is under way"))?;
        let of_earlier_ones =
            bin.read_dir()?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGING));
        of_earlier_ones.for_each(|entry| _ = fs::remove_dir_all(entry.path()));
        let staging = TempDir::with_prefix_in(STAGING, &bin).cannot(format_args!("write to {}", bin.display()))?;
        Ok(Self { bin, staging, _only_upgrade: lock })
    }

    pub fn staging(&self) -> &Path {
        self.staging.path()
    }

    fn put(&self, from: &Path) -> io::Result<()> {
        PROGRAMS.iter().try_for_each(|name| fs::rename(from.join(name), self.bin.join(name)))?;
        File::open(&self.bin)?.sync_all()
    }

    /// By the program that is in place now, which also shows that it works.
    fn restart(&self) -> Result {
        run(&self.bin.join("roost"), &["daemon", "restart"]).map(drop)
    }

    /// Puts the staged programs in place and restarts the daemon, or goes back to the old ones.
    pub fn replace_with(mut self, version: &str) -> Result {
        let (new, old) = (self.staging().join("bin"), self.staging().join("before"));
        fs::create_dir(&old)?;
        for name in PROGRAMS {
            let unfit =
                |why: String| Error::new(format!("the new {name} does not work here, so nothing has changed: {why}"));
            let said = run(&new.join(name), &["--version"]).map_err(|why| unfit(why.to_string()))?;
            if said.trim() != format!("{name} {version}") {
                return Err(unfit(format!("it calls itself {:.80}", said.trim())));
            }
            File::open(new.join(name))?.sync_all()?;
            let (current, kept) = (self.bin.join(name), old.join(name));
            fs::hard_link(&current, &kept).cannot(format_args!("keep {}", current.display()))?;
        }
        if let Err(why) = self.put(&new).cannot("replace the programs").and_then(|()| self.restart()) {
            let restored = self.put(&old);
            self.staging.disable_cleanup(restored.is_err());
            restored.cannot(format_args!("put the old programs back from {}, after this: {why}", old.display()))?;
            let failed = Error::new(format!("roost {version} did not come up, so the old version is back: {why}"));
            return Err(match self.restart() {
                Ok(()) => failed,
                Err(why) => failed.hint(format!("that does not start either, so see `roost doctor`: {why}")),
            });
        }
        let share = self.bin.with_file_name("share");
        if share.join("roost").is_dir() {
            merge(&self.staging().join("share"), &share).cannot("replace the manual and the completions")?;
        }
        Ok(())
    }
}
