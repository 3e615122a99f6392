//! One user's machine.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use roost_mocks::{KEY, MockModel, Protocol};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Api, Running, eventually, signal, text, wait_until};

pub const ROOST: &str = env!("CARGO_BIN_EXE_roost");
pub const ROOSTD: &str = env!("CARGO_BIN_EXE_roostd");

/// Far longer than any command takes, so that only one that hangs meets it.
const LONGEST_COMMAND: Duration = Duration::from_mins(5);

pub struct World {
    pub root: PathBuf,
    pub model: MockModel,
    /// All that a command's environment holds.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    _dir: TempDir,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// With the starter agent in `notes`, and nothing mounted.
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("roost").tempdir_in("/tmp").unwrap();
        let root = dir.path().canonicalize().unwrap();
        let mut world = Self { cwd: root.clone(), root, model: MockModel::start(), env: BTreeMap::new(), _dir: dir };
        let path = format!("{}:/usr/bin:/bin", world.path("bin").display());
        world.set("HOME", world.path("user").display());
        world.set("ROOST_HOME", world.path("home").display());
        world.set("BROWSER", "no-browser").set("PATH", path).set("ROOST_CONSOLE_PORT", 0);
        world.ok("init notes");
        world
    }

    /// With `notes` mounted on the mock model.
    pub fn mounted() -> (Self, Api) {
        Self::mounted_on(Protocol::Chat)
    }

    pub fn mounted_on(protocol: Protocol) -> (Self, Api) {
        let world = Self::new();
        world.write("notes/.env", world.model_variables(protocol));
        let api = world.dev("notes");
        (world, api)
    }

    pub fn model_variables(&self, protocol: Protocol) -> String {
        let lines = match protocol {
            Protocol::Anthropic => "MODEL=claude-mock\nANTHROPIC_API_KEY",
            Protocol::Gemini => "MODEL=gemini-mock\nGEMINI_API_KEY",
            Protocol::Responses => "MODEL=gpt-mock\nLLM_PROVIDER=openai-responses\nOPENAI_API_KEY",
            Protocol::Chat => "MODEL=mock\nOPENAI_API_KEY",
        };
        format!("{lines}={KEY}\nLLM_BASE_URL={}\n", self.model.url())
    }

    #[track_caller]
    pub fn dev(&self, arguments: &str) -> Api {
        Api::at(text(&self.json(&format!("dev -d --port 0 {arguments}"))["url"]))
    }

    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Puts a shell script on PATH.
    pub fn script(&self, name: &str, body: &str) {
        // Written by another process: a descriptor open for writing here could leak into a test's fork, and
        // make the script "busy" when it is run.
        self.write(&format!("bin/{name}.text"), format!("#!/bin/sh\n{body}\n"));
        let path = self.path(&format!("bin/{name}"));
        assert!(Command::new("cp").arg(path.with_added_extension("text")).arg(&path).status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Makes a change to the first mount's files, and waits until it serves a new version.
    #[track_caller]
    pub fn reloading(&self, change: impl FnOnce()) {
        let before = self.json("ps")[0]["version"].as_u64();
        change();
        eventually(|| {
            let mount = &self.json("ps")[0];
            (mount["version"].as_u64() > before).then_some(()).ok_or_else(|| format!("no reload: {mount}"))
        });
    }

    /// Saves a file as editors do, in one step, and waits for the reload.
    #[track_caller]
    pub fn edit(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write("unsaved", content);
        self.reloading(|| {
            fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
            fs::rename(self.path("unsaved"), self.path(path)).unwrap();
        });
    }

    pub fn program(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.cwd)
            .stdin(Stdio::null());
        command
    }

    /// Runs an installed Node program, with its servers kept on loopback.
    pub fn node(&self, script: &str, arguments: &str) -> Command {
        let mut command = self.program(super::peer("conda/bin/node"), "--require");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/loopback.cjs")).arg(super::peer(script));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running::start(&mut self.program(ROOST, arguments))
    }

    pub fn piped(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.program(ROOST, arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (pid, input) = (child.id(), input.as_ref().to_vec());
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || {
            // A command that refuses its input stops reading it.
            let _ = child.stdin.take().unwrap().write_all(&input);
            let _ = sender.send(child.wait_with_output());
        });
        let Ok(output) = ended.recv_timeout(LONGEST_COMMAND) else {
            signal(pid, Signal::KILL);
            let stderr = format!("roost {arguments} has not ended after {LONGEST_COMMAND:?}");
            // Clean-up runs commands too, and a second panic would abort every test.
            assert!(thread::panicking(), "{stderr}");
            return Ran { code: -1, stdout: String::new(), stderr };
        };
        let output = output.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.piped(arguments, "")
    }

    /// The stdout of a command that succeeds.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, 0, "roost {arguments}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// The stderr of a command that exits 1.
    #[track_caller]
    pub fn fails(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, 1, "roost {arguments}\n{}{}", ran.stdout, ran.stderr);
        ran.stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("--json {arguments}"))).unwrap()
    }

    /// Has a turn in a new session, and returns its id.
    #[track_caller]
    pub fn session(&self, message: &str) -> String {
        text(&self.json(&format!("chat '{message}'"))["session_id"]).into()
    }

    #[track_caller]
    pub fn latest_session(&self) -> String {
        text(&self.json("sessions list")[0]["id"]).into()
    }

    /// The texts of a session's messages.
    #[track_caller]
    pub fn history(&self, id: &str) -> Vec<Value> {
        super::column(&self.json(&format!("sessions show {id}"))["messages"], "text")
    }

    #[track_caller]
    pub fn wait_for_history(&self, id: &str, wanted: &[&str]) {
        let shown =
            || format!("{wanted:?} is not all of:\n{}{}", self.ok(&format!("sessions show {id}")), self.ok("logs"));
        super::eventually(|| (self.history(id) == wanted).then_some(()).ok_or_else(shown));
    }

    pub fn daemon_pid(&self) -> Option<u32> {
        let status: Value = serde_json::from_str(&self.run("daemon status --json").stdout).ok()?;
        status["pid"].as_u64()?.try_into().ok()
    }

    pub fn wait_for_daemon_to_go(&self) {
        let lock = PathBuf::from(&self.env["ROOST_HOME"]).join("roostd.lock");
        wait_until("the daemon to go", || fs::File::open(&lock).unwrap().try_lock_shared().is_ok());
    }

    pub fn kill_daemon(&self) {
        signal(self.daemon_pid().expect("a daemon is running"), Signal::KILL);
        self.wait_for_daemon_to_go();
    }

    /// The files under a directory, with their contents.
    pub fn files(&self, dir: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let files =
            walkdir::WalkDir::new(self.path(dir)).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.filter_map(|entry| Some((entry.path().to_owned(), fs::read(entry.path()).ok()?))).collect()
    }

    /// Fails if any file of the home holds the secret.
    #[track_caller]
    pub fn assert_no_file_holds(&self, secret: &str) {
        let files = self.files("home");
        assert!(!files.is_empty(), "the home has no files");
        for (path, bytes) in files {
            assert!(!String::from_utf8_lossy(&bytes).contains(secret), "`{secret}` is in {}", path.display());
        }
    }

    /// The one file of the store that holds a session's events.
    pub fn log_of(&self, session: &str) -> PathBuf {
        self.files("home/store/logs").into_keys().find(|path| path.ends_with(format!("{session}.log"))).unwrap()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Some(pid) = self.daemon_pid().and_then(|pid| rustix::process::Pid::from_raw(pid.cast_signed())) {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        if !thread::panicking() {
            assert_eq!(self.model.rejections(), [""; 0], "a provider would have refused a request");
        }
    }
}
