//! The surroundings of this command: its directory, environment, terminal and browser.

use std::{
    collections::HashMap,
    env,
    io::{self, BufRead, IsTerminal, Read},
    path::Path,
    process::{Command, Stdio},
};

use roost_proto::{Caller, MAX_REQUEST_BYTES, MountRef};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    error::{Context, Error, Result},
    output::{self, Stream},
};

pub const BORROWED_NAMES: [&str; 4] = ["ap", "agentport", "amodal", "evident"];

#[derive(Clone, clap::Args)]
pub struct WhichMount {
    /// The mount [default: the working directory's, else the only one]
    #[arg(long, global = true, value_name = "NAME")]
    pub mount: Option<String>,
}

impl WhichMount {
    pub fn reference(&self) -> MountRef {
        mount_ref(self.mount.clone())
    }
}

pub fn mount_ref(name: Option<String>) -> MountRef {
    MountRef { name, cwd: env::current_dir().unwrap_or_default().to_string_lossy().into() }
}

pub fn variables() -> HashMap<String, String> {
    let text = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut all: HashMap<_, _> = text.collect();
    // The daemon reads this file, and has another working directory.
    if let Some(file) = all.get_mut("SSL_CERT_FILE")
        && let Ok(whole) = std::path::absolute(&file)
    {
        *file = whole.display().to_string();
    }
    all
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn caller() -> Result<Caller> {
    Ok(Caller {
        cwd: env::current_dir().cannot("find the working directory")?.to_string_lossy().into(),
        env: variables(),
    })
}

/// Whether this was started under one of these names.
pub fn is_named(names: &[&str]) -> bool {
    env::args_os().next().is_some_and(|path| names.iter().any(|name| Path::new(&path).ends_with(name)))
}

/// Whether this stands in for one of the tools that roost replaces.
pub fn has_borrowed_name() -> bool {
    is_named(&BORROWED_NAMES)
}

/// Whether there is somebody to ask.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && Stream::Err.is_terminal()
}

pub fn ask(question: &str) -> Result<String> {
    Stream::Err.write(&format!("{question} "))?;
    read_line()?.map(|answer| answer.trim().to_owned()).ok_or_else(|| Error::new("no answer was given"))
}

/// `None` at the end of stdin.
pub fn read_line() -> Result<Option<String>> {
    let mut line = Vec::new();
    io::stdin().lock().take(MAX_REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line).cannot("read stdin")?;
    check_size(line.len())?;
    Ok((!line.is_empty())
        .then(|| String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim_end_matches('\n').into()))
}

/// One of the secrets that stdin has a line each of. What is not UTF-8 would be kept garbled, and never match again.
pub fn read_secret_line() -> Result<Option<String>> {
    match read_line()? {
        Some(line) if line.contains(['\0', char::REPLACEMENT_CHARACTER]) => {
            Err(Error::new("cannot read stdin: it is not UTF-8 text"))
        }
        line => Ok(line),
    }
}

pub fn ask_secret(question: &str) -> Result<String> {
    let secret = rpassword::prompt_password(format!("{question} (not shown): ")).cannot("read from the terminal")?;
    Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty()).ok_or_else(|| Error::new("nothing was entered"))
}

/// On a terminal, it is asked for and not shown.
pub fn read_secret(what: &str) -> Result<String> {
    let secret = if is_attended() { ask_secret(what)? } else { read_stdin()?.trim().to_owned() };
    if secret.contains('\n') {
        Err(Error::new("stdin holds several lines, and must hold only the secret"))
    } else {
        Ok(secret)
    }
}

pub fn read_client_secret() -> Result<String> {
    Some(read_secret("Client secret")?)
        .filter(|secret| !secret.is_empty())
        .ok_or_else(|| Error::new("stdin holds no secret"))
}

pub fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes).cannot("read stdin")?;
    check_size(bytes.len())?;
    Ok(decode(&bytes).cannot("read stdin")?.replace("\r\n", "\n"))
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into()),
        _ => Err(Error::new("it is not UTF-8 text, nor UTF-16 with a byte order mark")),
    }
}

/// The lines of stdin as they come. Nothing follows an error.
pub fn stdin_lines() -> tokio::sync::mpsc::Receiver<Result<String>> {
    let (sender, lines) = tokio::sync::mpsc::channel(16);
    std::thread::spawn(move || {
        while let Some(line) = read_line().transpose() {
            let is_last = line.is_err();
            if sender.blocking_send(line).is_err() || is_last {
                break;
            }
        }
    });
    lines
}

pub fn check_size(bytes: usize) -> Result {
    match bytes {
        ..=MAX_REQUEST_BYTES => Ok(()),
        _ => Err(Error::new(format!(
            "the input is larger than the {} MiB that a request may be",
            MAX_REQUEST_BYTES >> 20
        ))),
    }
}

/// The URL is printed too, so a machine without a browser only gets a warning.
pub fn open_browser(url: &str) -> bool {
    let program =
        variable("BROWSER").unwrap_or_else(|| if cfg!(target_os = "macos") { "open" } else { "xdg-open" }.into());
    let started =
        Command::new(&program).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started.inspect_err(|error| output::warn(format_args!("no browser was opened: {program}: {error}"))).is_ok()
}

/// Ctrl-C, and the signals that ask a program to leave.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}
