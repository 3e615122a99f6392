//! Where roost keeps its files.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

const SOCKET: &str = "roostd.sock";

/// What `sockaddr_un` holds on macOS, the smaller of the two systems.
const MAX_SOCKET_PATH: usize = 103;

/// The two directories of one roost installation. They are the same one under `ROOST_HOME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Home {
    /// `ROOST_HOME` if set, else the XDG directories.
    pub fn from_env() -> io::Result<Self> {
        if let Some(dir) = env::var_os("ROOST_HOME").filter(|dir| !dir.is_empty()) {
            let dir = path::absolute(dir)?;
            return Ok(Self { config: dir.clone(), state: dir });
        }
        Ok(Self {
            config: Self::xdg("XDG_CONFIG_HOME", ".config")?.join("roost"),
            state: Self::xdg("XDG_STATE_HOME", ".local/state")?.join("roost"),
        })
    }

    /// The variables under which [`Self::from_env`] comes to this home.
    pub fn variables(&self) -> Vec<(&'static str, &Path)> {
        match (self.config.parent(), self.state.parent()) {
            (Some(config), Some(state)) if config != state => {
                vec![("XDG_CONFIG_HOME", config), ("XDG_STATE_HOME", state)]
            }
            _ => vec![("ROOST_HOME", &self.state)],
        }
    }

    /// `HOME`. The user database is not asked, since a statically linked `roost` cannot load the system's modules for it.
    pub fn of_user() -> Option<PathBuf> {
        env::var_os("HOME").filter(|dir| !dir.is_empty()).map(Into::into)
    }

    /// An XDG base directory. As the specification asks, a relative value is ignored.
    pub fn xdg(variable: &str, under_home: &str) -> io::Result<PathBuf> {
        env::var_os(variable)
            .map(PathBuf::from)
            .filter(|dir| dir.is_absolute())
            .or_else(|| Some(Self::of_user()?.join(under_home)))
            .ok_or_else(|| io::Error::other("there is no home directory; set HOME or ROOST_HOME"))
    }

    /// Creates the directories, private to this user, and refuses ones that belong to another.
    pub fn create(&self) -> io::Result<()> {
        for dir in [&self.config, &self.state, &self.logs()] {
            Self::create_private(dir)
                .map_err(|error| io::Error::new(error.kind(), format!("cannot use {}: {error}", dir.display())))?;
        }
        Ok(())
    }

    fn create_private(dir: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let metadata = fs::metadata(dir)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join(SOCKET)
    }

    pub fn socket_path_is_short(&self) -> bool {
        self.socket().as_os_str().len() <= MAX_SOCKET_PATH
    }

    /// Calls `bind` or `connect` with a path to the socket that fits in `sockaddr_un`.
    ///
    /// A longer one is reached from inside its directory, so no other thread may be using relative paths.
    pub fn with_socket_path<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        if self.socket_path_is_short() {
            return open(&self.socket());
        }
        let previous = File::open(".")?;
        env::set_current_dir(&self.state)?;
        let result = open(Path::new(SOCKET));
        rustix::process::fchdir(previous)?;
        result
    }

    /// The file that the daemon keeps locked for as long as it lives.
    pub fn daemon_lock(&self) -> io::Result<File> {
        self.lock_file("roostd.lock")
    }

    /// The file that a command locks while it starts the daemon.
    pub fn start_lock(&self) -> io::Result<File> {
        self.lock_file("start.lock")
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.state.join(name);
        let opened = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
        opened.map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store")
    }

    /// Where deployments are built and unpacked, if this machine hosts any.
    pub fn hosting(&self) -> PathBuf {
        self.state.join("hosting")
    }

    /// The home of the daemon that a hub starts to host its deployments.
    pub fn own_host(&self) -> PathBuf {
        self.state.join("host")
    }

    pub fn backups(&self) -> PathBuf {
        self.state.join("backups")
    }

    pub fn vault_key(&self) -> PathBuf {
        self.config.join("vault.key")
    }

    /// The user's own prices of models.
    pub fn prices(&self) -> PathBuf {
        self.config.join("prices.json")
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// What the daemon wrote to stderr, which says why it did not start.
    pub fn daemon_stderr(&self) -> PathBuf {
        self.logs().join("roostd.stderr")
    }
}

/// Where OpenCode keeps its sessions, under these variables.
pub fn opencode_database(variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let base = variable("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&variable("HOME")?).join(".local/share")));
    Some(base?.join("opencode").join(variable("OPENCODE_DB").unwrap_or("opencode.db".into())))
}
