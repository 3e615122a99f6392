//! Telling systemd and launchd what to do.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use roost_proto::Home;
use serde::{Deserialize, Serialize};

use super::{Installed, Unit, launchd, systemd};
use crate::{
    error::{Context, Error, Result},
    output,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Default for Manager {
    fn default() -> Self {
        if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd }
    }
}

impl Manager {
    /// By name, with their text.
    pub(super) fn files(self, unit: &Unit) -> Vec<(String, String)> {
        match self {
            Self::Systemd => systemd::files(unit),
            Self::Launchd => launchd::files(unit),
        }
    }

    pub(super) fn directory(self, system: bool) -> Result<PathBuf> {
        Ok(match (self, system) {
            (Self::Systemd, true) => "/etc/systemd/system".into(),
            (Self::Systemd, false) => Home::xdg("XDG_CONFIG_HOME", ".config")?.join("systemd/user"),
            (Self::Launchd, true) => "/Library/LaunchDaemons".into(),
            (Self::Launchd, false) => {
                Home::of_user().ok_or_else(|| Error::new("HOME is not set"))?.join("Library/LaunchAgents")
            }
        })
    }
}

/// Runs a program, and returns what it printed or fails with what it complained of.
fn run(words: &[&str], input: &str) -> Result<String> {
    let cannot = format!("run `{}`", words.join(" "));
    let mut command = Command::new(words[0]);
    let mut child = command
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .cannot(&cannot)?;
    // A program that has not read its input says why as it exits.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let ended = child.wait_with_output().cannot(&cannot)?;
    match ended.status.success() {
        true => Ok(String::from_utf8_lossy(&ended.stdout).trim().into()),
        false => {
            Err(Error::new(format!("`{}` failed: {}", words.join(" "), String::from_utf8_lossy(&ended.stderr).trim())))
        }
    }
}

pub(super) fn user_name() -> Result<String> {
    run(&["id", "-un"], "")
}

impl Installed {
    fn privileged(&self, words: &[&str], input: &str) -> Result {
        let sudo = (self.system && !rustix::process::geteuid().is_root()).then_some("sudo");
        run(&sudo.into_iter().chain(words.iter().copied()).collect::<Vec<_>>(), input).map(drop)
    }

    fn systemctl(&self, words: &[&str]) -> Result {
        self.privileged(&[&["systemctl", if self.system { "--system" } else { "--user" }], words].concat(), "")
    }

    fn launchctl(&self, words: &[&str]) -> Result {
        self.privileged(&[&["launchctl"], words].concat(), "")
    }

    fn domain(&self) -> String {
        if self.system { "system".into() } else { format!("gui/{}", rustix::process::getuid().as_raw()) }
    }

    /// What the manager calls the service.
    fn target(&self) -> String {
        match self.manager {
            Manager::Systemd => format!("{}.service", self.name),
            Manager::Launchd => format!("{}/{}", self.domain(), launchd::label(&self.name)),
        }
    }

    /// Makes systemd's `verb` act on all of the units now.
    fn all_units(&self, verb: &str) -> Result {
        let names = self.files.iter().filter_map(|path| path.file_name()?.to_str());
        self.systemctl(&[verb, "--now"].into_iter().chain(names).collect::<Vec<_>>())
    }

    pub(super) fn check_manager(&self) -> Result {
        let answered = match self.manager {
            Manager::Systemd => self.systemctl(&["show", "--property=Version"]),
            Manager::Launchd => self.launchctl(&["print", &self.domain()]),
        };
        answered.map_err(|error| {
            error.hint("where none runs, have a supervisor keep `roost dev --foreground` going. `--write-to DIR` only writes the files")
        })
    }

    pub(super) fn write_file(&self, path: &Path, text: &str) -> Result {
        if self.system {
            self.privileged(&["tee", &path.to_string_lossy()], text)?;
            return self.privileged(&["chmod", "644", &path.to_string_lossy()], "");
        }
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
        written.cannot(format_args!("write {}", path.display()))
    }

    pub(super) fn remove_files(&self) -> Result {
        self.files.iter().try_for_each(|path| self.privileged(&["rm", "-f", &path.to_string_lossy()], ""))?;
        if self.manager == Manager::Systemd {
            // The files are gone either way.
            let _ = self.systemctl(&["daemon-reload"]);
        }
        Ok(())
    }

    pub(super) fn enable(&self) -> Result {
        if self.manager == Manager::Launchd {
            return self.launchctl(&["bootstrap", &self.domain(), &self.files[0].to_string_lossy()]);
        }
        self.systemctl(&["daemon-reload"])?;
        self.all_units("enable")?;
        if !self.system
            && let Err(Error::Failed { message, .. }) = run(&["loginctl", "enable-linger"], "")
        {
            output::warn(format_args!(
                "the daemon will stop when you log out, until `sudo loginctl enable-linger $USER`: {message}"
            ));
        }
        Ok(())
    }

    pub(super) fn disable(&self) -> Result {
        match self.manager {
            Manager::Systemd => self.all_units("disable"),
            Manager::Launchd => self.launchctl(&["bootout", &self.target()]),
        }
    }

    pub fn start(&self) -> Result {
        let started = match self.manager {
            Manager::Systemd => self.systemctl(&["start", &self.target()]),
            Manager::Launchd => self.launchctl(&["kickstart", &self.target()]),
        };
        started.map_err(|error| {
            error.hint("the daemon is a service, which only its manager starts; `roost service uninstall` undoes that")
        })
    }

    /// launchd would start a job again that it was told to kill, and leaves one alone that exits by itself.
    pub fn stop(&self) -> Result {
        if self.manager == Manager::Systemd { self.systemctl(&["stop", &self.target()]) } else { Ok(()) }
    }
}
