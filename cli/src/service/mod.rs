//! `roost service`: having systemd or launchd run the daemon.

mod launchd;
mod manager;
mod systemd;

use std::{env, ffi::OsString, fs, io, path::PathBuf};

use roost_proto::Home;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::manager::Manager;
use crate::{
    caller,
    commands::daemon::stop,
    daemon::{self, Daemon},
    error::{Context, Error, Result},
    output::{self, Output},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run the daemon as a service from now on, taking over from one that is running
    Install {
        /// As a system service that runs as you and starts at boot; uses sudo
        #[arg(long)]
        system: bool,
        /// [default: this system's]
        #[arg(long)]
        manager: Option<Manager>,
        /// Only write the unit files, into this directory
        #[arg(long, value_name = "DIR")]
        write_to: Option<PathBuf>,
    },
    /// Stop the service and remove it; the data stays
    Uninstall,
    /// Say whether the service is installed and running; exits 1 if not
    Status,
}

/// The service of one home. It is noted there, so that commands leave starting the daemon to its manager.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Installed {
    manager: Manager,
    system: bool,
    name: String,
    files: Vec<PathBuf>,
}

/// What a unit says, whichever manager reads it. It holds no secret.
struct Unit {
    name: String,
    command: Vec<String>,
    environment: Vec<(&'static str, String)>,
    /// Set for a system service.
    user: Option<String>,
    /// Unless its path is too long for the manager to bind.
    socket: Option<String>,
    stderr: String,
}

impl Unit {
    fn new(home: &Home, system: bool) -> Result<Self> {
        let text = |value: OsString| {
            let unfit = |value: &dyn std::fmt::Debug| Error::new(format!("{value:?} cannot be written in a unit file"));
            let text = value.into_string().map_err(|value| unfit(&value))?;
            if text.contains(char::is_control) { Err(unfit(&text)) } else { Ok(text) }
        };
        let user = system.then(manager::user_name).transpose()?;
        let mut name =
            user.iter().fold("roostd".to_owned(), |name, _| format!("{name}-{}", rustix::process::getuid().as_raw()));
        if home.config == home.state {
            name += &format!("-{:08x}", crc32fast::hash(home.state.as_os_str().as_encoded_bytes()));
        }
        let path =
            env::join_paths(env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute()));
        let variables = home
            .variables()
            .into_iter()
            .map(|(name, dir)| (name, dir.into()))
            .chain([("PATH", path.cannot("read PATH")?)]);
        let command =
            [daemon::program()?.into()].into_iter().chain(daemon::program_arguments().into_iter().map(Into::into));
        Ok(Self {
            name,
            command: command.map(text).collect::<Result<_>>()?,
            environment: variables.map(|(name, value)| Ok((name, text(value)?))).collect::<Result<_>>()?,
            user,
            socket: home.socket_path_is_short().then(|| text(home.socket().into())).transpose()?,
            stderr: text(home.daemon_stderr().into())?,
        })
    }
}

/// Fills the `@NAME@` places of a template. What is filled in is not searched again.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |place| values.iter().find(|(name, _)| *name == place).map_or("", |(_, value)| value);
    template.split('@').enumerate().map(|(index, piece)| if index % 2 == 0 { piece } else { value(piece) }).collect()
}

impl Installed {
    pub fn missing_file(self) -> Option<PathBuf> {
        self.files.into_iter().find(|file| !file.exists())
    }

    fn path(home: &Home) -> PathBuf {
        home.config.join("service.json")
    }

    pub fn read(home: &Home) -> Result<Option<Self>> {
        let path = Self::path(home);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                let what = format!("read {}", path.display());
                let text = caller::decode(&read.cannot(&what)?).cannot(&what)?;
                serde_json::from_str(&text).cannot(what)
            }
        }
    }

    fn describe(&self) -> String {
        format!(
            "{} {} service {}",
            output::name_of(self.manager),
            if self.system { "system" } else { "user" },
            self.name
        )
    }
}

pub async fn run(out: Output, command: Command) -> Result {
    let home = Home::from_env()?;
    let not_installed = || Error::new("no service is installed").hint("install one with `roost service install`");
    match command {
        Command::Install { system, manager, write_to } => {
            let (unit, manager) = (Unit::new(&home, system)?, manager.unwrap_or_default());
            let Some(dir) = write_to else { return install(out, &home, manager, unit).await };
            let mut files = Vec::new();
            for (name, text) in manager.files(&unit) {
                fs::create_dir_all(&dir)
                    .and_then(|()| fs::write(dir.join(&name), text))
                    .cannot(format_args!("write {name}"))?;
                files.push(dir.join(name).display().to_string());
            }
            out.result(&json!({ "files": files }), || files.join("\n"))
        }
        Command::Uninstall => {
            let service = Installed::read(&home)?.ok_or_else(not_installed)?;
            uninstall(&home, &service).await?;
            out.result(&service, || format!("Removed the {}", service.describe()))
        }
        Command::Status => {
            let service = Installed::read(&home)?.ok_or_else(not_installed)?;
            let running = Daemon::if_running(&home).await?.is_some();
            let status = json!({"manager": service.manager, "system": service.system, "name": service.name, "files": service.files, "running": running});
            out.result(&status, || {
                format!(
                    "The {} is installed, and {}",
                    service.describe(),
                    if running { "running" } else { "not running" }
                )
            })?;
            if running { Ok(()) } else { Err(Error::Reported) }
        }
    }
}

async fn install(out: Output, home: &Home, manager: Manager, unit: Unit) -> Result {
    let system = unit.user.is_some();
    if rustix::process::geteuid().is_root() && caller::variable("SUDO_USER").is_some_and(|user| user != "root") {
        return Err(Error::new("under sudo the service would run as root, with root's agents")
            .hint("run this without sudo, which it calls where it must; for root's own daemon, unset SUDO_USER"));
    }
    let dir = manager.directory(system)?;
    let files: Vec<_> = manager.files(&unit).into_iter().map(|(name, text)| (dir.join(name), text)).collect();
    let service =
        Installed { manager, system, name: unit.name, files: files.iter().map(|(path, _)| path.clone()).collect() };
    // Nothing is touched, least of all a running daemon, unless the manager answers.
    service.check_manager()?;
    home.create()?;
    if let Some(earlier) = Installed::read(home)? {
        uninstall(home, &earlier).await?;
    }

    // Held so that no other command starts a daemon of its own in between.
    let starting = home.start_lock()?;
    starting.lock()?;
    files.iter().try_for_each(|(path, text)| service.write_file(path, text))?;
    let was_running = stop(home).await?;
    let enabled = fs::write(Installed::path(home), json!(service).to_string())
        .map_err(Error::from)
        .and_then(|()| service.enable());
    drop(starting);
    if let Err(error) = enabled {
        let _ = uninstall(home, &service).await;
        if was_running {
            daemon::start(home, false).await?;
        }
        return Err(error);
    }
    daemon::start(home, false).await?;
    out.result(&service, || format!("The daemon now runs as the {}", service.describe()))
}

/// Goes on past a manager that refuses, since the unit may have been removed by hand.
async fn uninstall(home: &Home, service: &Installed) -> Result {
    if let Err(Error::Failed { message, .. }) = service.disable() {
        output::warn(message);
    }
    service.remove_files()?;
    fs::remove_file(Installed::path(home))?;
    stop(home).await.map(drop)
}
