//! `roostd`: start-up, wiring and shutdown.
//!
//! Invariant: whoever holds the home's lock file is its daemon. Only that process touches the socket or the store,
//! and the kernel gives the lock up however it ends.

mod allocator;
mod life;
mod logging;
mod socket;

use std::{io, process::ExitCode, time::Duration};

use clap::Parser;
use roost_proto::Home;
use rustix::{
    fs::Mode,
    process::{Resource, Rlimit},
};

/// Each waits on the disk most of the time, and each has a stack.
const BLOCKING_THREADS: usize = 32;
const USUAL_DESCRIPTORS: i32 = 4096;

/// The roost daemon. `roost` starts it when it is needed, and `roost service install` has the system run it.
#[derive(Parser)]
#[command(name = "roostd", version)]
struct Options {
    /// The console's port; 0 picks a free one [default: 3846, or a free one if that is taken]
    #[arg(long, value_name = "PORT")]
    console_port: Option<u16>,
    /// How long a stop waits for running turns
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
    /// Stop once the foreground commands have ended, unless a lasting mount was started
    #[arg(long)]
    transient: bool,
    /// Leave the terminal's session
    #[arg(long)]
    detach: bool,
    /// Host deployments, as the HostRequest on stdin says; a hub starts its own host this way
    #[arg(long, hide = true)]
    host_from_stdin: bool,
}

#[derive(Debug, thiserror::Error)]
enum Fatal {
    #[error("a daemon is running in {0} already")]
    AlreadyRunning(String),
    #[error("the console cannot listen: {0}")]
    Console(roost_runtime::Error),
    #[error("cannot serve the socket: {0}")]
    Serving(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot host deployments: {0}")]
    Hosting(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(error) => return ExitCode::from(u8::from(error.print().is_err() || error.use_stderr())),
    };
    let Err(fatal) = run(options) else { return ExitCode::SUCCESS };
    eprintln!("roostd: {fatal}");
    match fatal {
        // EX_CONFIG. Starting again would end the same way, so the systemd unit does not.
        Fatal::AlreadyRunning(_) | Fatal::Console(_) => ExitCode::from(78),
        Fatal::Serving(_) | Fatal::Hosting(_) | Fatal::Io(_) => ExitCode::FAILURE,
    }
}

fn run(options: Options) -> Result<(), Fatal> {
    roost_os::map_blocks_from(allocator::LARGE_BYTES);
    if options.detach {
        roost_os::detach()?;
    }
    let activated = roost_os::activated_socket()?;
    rustix::process::umask(Mode::from_raw_mode(0o077));
    // Every follower holds a descriptor, and the usual soft limit is 256 or 1024.
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let raised = current.max(Some(maximum.unwrap_or(10_240).min(65_536)));
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: raised, maximum });

    // Once there are threads, Linux stalls them for several milliseconds each time that it doubles the table of descriptors.
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), USUAL_DESCRIPTORS - 1);

    let home = Home::from_env()?;
    home.create()?;
    std::env::set_current_dir("/")?;
    let socket = socket::Socket::claim(&home, activated)?;
    let journal = logging::start(&home);
    #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let threads =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(BLOCKING_THREADS).enable_all().build()?;
    let outcome = threads.block_on(life::live(&home, &options, &socket, journal));
    // A read of a hung file system must not keep the process alive.
    threads.shutdown_timeout(Duration::from_secs(2));
    outcome.inspect_err(|fatal| tracing::error!("{fatal}"))
}
