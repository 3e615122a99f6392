//! `roost login`, `logout`, `whoami` and `status`.

use roost_proto::{LogInRequest, LogOutRequest, Login, LoginCheck, Named, Standing};
use serde::Serialize;

use super::{Address, select};
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Paint, Stream},
};

#[derive(clap::Args)]
pub struct LoginArgs {
    /// Use a token of the kind cli; without a value it is asked for, or read from stdin
    #[arg(long)]
    token: Option<Option<String>>,
    /// Print the address at which to confirm the code, and open no browser
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    pub hub: Address,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// Of every hub
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub hub: Address,
}

pub(super) fn describe(login: &Login) -> String {
    let name = |chosen: &Option<Named>| chosen.as_ref().map(|chosen| chosen.name.clone());
    output::fields([
        ("User", login.user.as_ref().map(|user| user.email.clone())),
        ("Hub", Some(login.endpoint.clone())),
        ("Organisation", name(&login.org)),
        ("Agent", name(&login.agent)),
    ])
}

pub async fn login(out: Output, args: LoginArgs) -> Result {
    let token = match args.token {
        Some(None) => Some(caller::read_secret("Token")?),
        given => given.flatten(),
    };
    let (daemon, machine) = (Daemon::connect().await?, rustix::system::uname());
    let name = format!("roost on {:.60}", machine.nodename().to_string_lossy());
    let mut steps = daemon.logins().log_in(LogInRequest { hub: Some(args.hub.with(token)), name }).await?.into_inner();
    let mut login = loop {
        let step = steps.message().await?.ok_or(Error::Disconnected)?;
        if let Some(login) = step.login {
            break login;
        }
        let (code, url) = (output::harmless(step.code()), output::harmless(step.url()));
        Stream::Err.write(&format!("Confirm the code {} at {url}\n", Stream::Err.paint(Paint::Strong, &code)))?;
        if !args.no_browser && url.starts_with("http") {
            caller::open_browser(&url);
        }
    };
    if !caller::is_named(&["evident"]) {
        login = select::complete(&daemon, &args.hub, login).await?;
    }
    out.result(&login, || format!("Logged in\n  {}", describe(&login).replace('\n', "\n  ")))
}

pub async fn logout(out: Output, LogoutArgs { all, hub }: LogoutArgs) -> Result {
    let request = LogOutRequest { hub: Some(hub.with(None)), all };
    let done = Daemon::connect().await?.logins().log_out(request).await?.into_inner();
    for endpoint in &done.unrevoked {
        output::warn(format_args!("{endpoint} was not reached, so revoke this login's token there, under Account"));
    }
    out.result(&done, || match &done.endpoints[..] {
        [] => "You were not logged in".into(),
        endpoints => format!("Logged out of {}", endpoints.join(" and ")),
    })
}

pub async fn whoami(out: Output, hub: Address) -> Result {
    let login = Daemon::connect().await?.logins().get(hub.with(super::token())).await?.into_inner();
    out.result(&login, || describe(&login))
}

pub async fn status(out: Output, hub: Address) -> Result {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        check: &'a LoginCheck,
        source: Option<&'a str>,
    }
    let (token, variable) = super::credential().unzip();
    let check = Daemon::connect().await?.logins().check(hub.with(token)).await?.into_inner();
    let source = variable.as_deref().or((check.status() != Standing::NoCredentials).then_some("login"));
    let identity = check.identity.clone().unwrap_or_default();
    let who =
        identity.user.map(|user| user.email).or(identity.runner.map(|runner| format!("the runner {}", runner.name)));
    if check.ok || !out.is_human() {
        let accepted =
            || format!("{} accepts {}, from {}", check.endpoint(), who.unwrap_or_default(), source.unwrap_or_default());
        out.result(&Shown { check: &check, source }, accepted)?;
    }
    match check.status() {
        Standing::Accepted => Ok(()),
        Standing::Unreachable => {
            Err(Error::Unreachable(format!("the credentials were not checked: {}", check.error())))
        }
        Standing::Rejected | Standing::NoCredentials => Err(Error::new(check.error())),
    }
}
