//! `roost hub start`.

use roost_proto::{Empty, Home, Level, LogsRequest, StartHubRequest};

use crate::{
    caller::{self, Signals},
    commands::logs,
    daemon,
    error::{Error, Result},
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// The address and port; port 0 picks a free one [default: the last one, else 127.0.0.1:3845]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where browsers find it; each runner gets a name below this host [default: http://localhost:PORT]
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// A PEM certificate chain for that host and for the names below it; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<String>,
    /// Its PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<String>,
    /// Put the runners' hosts below this domain, so that their pages share no site with the hub
    #[arg(long, value_name = "DOMAIN")]
    runner_domain: Option<String>,
    /// Keep its data in PostgreSQL, which replicas share [default: ROOST_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// A file of 64 hex digits, the same for every replica, that seals the secrets in that database
    #[arg(long, value_name = "FILE")]
    vault_key: Option<String>,
    /// Where other replicas reach this one [default: its own address and port]
    #[arg(long, value_name = "ADDR")]
    replica_address: Option<String>,
    /// Private addresses that Git, OAuth and its own host's deployments may reach, such as 10.0.0.0/8,192.168.1.5
    #[arg(long, value_name = "BLOCKS")]
    allow_private: Option<String>,
    /// Whether it starts a host of its own for deployments that have no other [default: true]
    #[arg(long, value_name = "BOOL")]
    own_host: Option<bool>,
    /// Let what is not given go back to its default
    #[arg(long)]
    reset: bool,
    /// Start the daemon too, print its log, and end when it does; a signal stops it
    #[arg(long)]
    foreground: bool,
}

pub async fn run(out: Output, args: Args) -> Result {
    let in_variable = || caller::variable("ROOST_DATABASE_URL").filter(|_| args.vault_key.is_some());
    let database_url = args.database_url.or_else(in_variable);
    if database_url.is_some() != args.vault_key.is_some() {
        return Err(Error::new("--database-url and --vault-key go together")
            .hint("make a key with `openssl rand -hex 32 > hub.key`, and give every replica a copy"));
    }
    let request = StartHubRequest {
        caller: Some(caller::caller()?),
        listen: args.listen,
        public_url: args.public_url,
        tls_cert: args.tls_cert,
        tls_key: args.tls_key,
        runner_domain: args.runner_domain,
        reset: args.reset,
        database_url,
        vault_key: args.vault_key,
        replica_address: args.replica_address,
        allow_private: args.allow_private,
        own_host: args.own_host,
    };
    let (began, has_lost_url) =
        (jiff::Timestamp::now(), request.database_url.is_none() && caller::variable("ROOST_DATABASE_URL").is_some());
    let (home, signals) = (Home::from_env()?, args.foreground.then(Signals::catch).transpose()?);
    let (daemon, child) = daemon::start(&home, false).await?;
    let starting = async {
        let status = daemon.hub().start(request).await?.into_inner();
        if has_lost_url && !status.shared {
            output::warn("ROOST_DATABASE_URL is not used without --vault-key, so this hub keeps its own data");
        }
        out.result(&status, || super::admin::describe(&status))
    };
    let Some(mut signals) = signals else { return starting.await };
    if child.is_none() {
        return Err(Error::new("--foreground needs a daemon of its own")
            .hint("stop the one that runs with `roost daemon stop`"));
    }
    let mut log = LogsRequest {
        mount: None,
        follow: true,
        lines: u32::MAX,
        level: Level::Info.into(),
        after: Some(began.into()),
    };
    let serving = async {
        starting.await?;
        logs::print_lines(out, &daemon, &mut log).await
    };
    let outcome = tokio::select! { ended = serving => ended, () = signals.next() => Ok(()) };
    let _ = daemon.itself().stop(Empty {}).await;
    outcome.and(daemon::wait_for_exit(&home).await)
}
