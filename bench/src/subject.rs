//! What is measured: a server that holds sessions, and its command.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use reqwest::blocking::{Client, RequestBuilder};

use crate::{Result, measure::PATIENCE};

pub trait Subject: Sync {
    fn server(&self) -> Command;
    fn health(&self, client: &Client) -> RequestBuilder;
    /// Sends `ping`, in a new session if there is none yet, and returns when the turn is over.
    fn turn(&self, client: &Client, session: &mut Option<String>) -> Result;
    /// Fails unless the session's last answer is `pong`.
    fn verify(&self, client: &Client, session: &str) -> Result;
    /// One turn in a new session of the running server.
    fn one_shot(&self) -> Command;
    /// What that command must print.
    fn one_shot_answer(&self) -> &'static str {
        "pong"
    }
}

pub fn client() -> Result<Client> {
    // OpenCode v1 closes a connection that has been idle for a few seconds, perhaps just as it is used again.
    let builder = Client::builder().pool_idle_timeout(Duration::from_secs(2));
    Ok(builder.no_proxy().tls_certs_only([]).timeout(Duration::from_secs(120)).build()?)
}

pub fn async_client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?)
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub struct Server(Child);

impl Server {
    pub fn start(subject: &dyn Subject, client: &Client) -> Result<Self> {
        Self::spawn(&mut subject.server(), || subject.health(client))
    }

    /// Returns once it is healthy.
    pub fn spawn(command: &mut Command, health: impl Fn() -> RequestBuilder) -> Result<Self> {
        // OpenCode v1 accepts connections before it serves, and never answers those.
        let answer = || health().timeout(Duration::from_millis(100)).send();
        Self::until(command, || answer().is_ok_and(|response| response.status() == 200))
    }

    pub fn until(command: &mut Command, is_up: impl Fn() -> bool) -> Result<Self> {
        let server = Self(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        let began = Instant::now();
        while !is_up() {
            if began.elapsed() > PATIENCE {
                return Err(format!("{command:?} did not come up").into());
            }
            thread::sleep(began.elapsed() / 50);
        }
        Ok(server)
    }

    /// That file of each of its threads.
    fn of_threads(&self, file: &str) -> Result<Vec<String>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id()))?.flatten();
        Ok(threads.filter_map(|thread| fs::read_to_string(thread.path().join(file)).ok()).collect())
    }

    pub fn threads_named(&self, name: &str) -> Result<usize> {
        Ok(self.of_threads("comm")?.iter().filter(|own| own.trim() == name).count())
    }

    /// How often its threads have gone to sleep, apart from sled's own.
    pub fn sleeps(&self) -> Result<u64> {
        let states = self.of_threads("status")?.into_iter();
        let sleeps = |state: String| {
            state.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<u64>().ok())
        };
        Ok(states
            .filter(|state| !["Name:\tlog flusher", "Name:\tsled-io"].iter().any(|name| state.starts_with(name)))
            .filter_map(sleeps)
            .sum())
    }

    /// Of all its threads, also those that have ended.
    pub fn processor_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let ticks = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(ticks.sum::<std::result::Result<u64, _>>()? * 10))
    }

    /// Proportional set size.
    pub fn megabytes(&self) -> Result<f64> {
        self.size("smaps_rollup", "Pss:")
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        self.size("status", "VmHWM:")
    }

    /// What is not backed by a file, and so cannot be dropped.
    pub fn anonymous_megabytes(&self) -> Result<f64> {
        self.size("status", "RssAnon:")
    }

    fn size(&self, file: &str, field: &str) -> Result<f64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))?;
        let kilobytes =
            text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()).ok_or(field)?;
        Ok(kilobytes.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::TERM);
        let _ = self.0.wait();
    }
}
