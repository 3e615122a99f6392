//! `roost hub`.

use roost_proto::{
    Empty, HubRunner, HubRunnerRequest, HubStatus, HubToken, HubTokenRequest, HubUser, HubUserRequest, OidcRequest,
};

use crate::{
    caller::{self, WhichMount},
    daemon::Daemon,
    error::{Error, Result},
    gateway::owner::Proof,
    output::{self, Output},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a hub in this daemon, now and whenever the daemon starts; what is not given stays as it last was
    Start(Box<super::start::Args>),
    /// Stop it; its data stays
    Stop,
    /// Say whether it runs, and where; exits 1 if it does not
    Status,
    /// Add, list, reset and remove its users
    #[command(subcommand)]
    Users(Users),
    /// Make, list and revoke a user's tokens
    #[command(subcommand)]
    Tokens(Tokens),
    /// Make, list and remove runners, and replace their keys
    #[command(subcommand)]
    Runners(Runners),
    /// Let its users sign in at an OpenID Connect provider; ROOST_OIDC_CLIENT_SECRET holds the secret, if there is one
    Oidc {
        /// The provider's issuer URL
        #[arg(required_unless_present = "off", requires = "client_id")]
        issuer: Option<String>,
        /// The id that the provider knows the hub by
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
        /// Stop using it
        #[arg(long, conflicts_with_all = ["issuer", "client_id"])]
        off: bool,
        #[command(flatten)]
        proof: Proof,
    },
    /// On a runner's machine: let the operators at its hub approve its calls to integrations
    Trust {
        /// Take that back
        #[arg(long)]
        off: bool,
        #[command(flatten)]
        which: WhichMount,
        #[command(flatten)]
        proof: Proof,
    },
}

#[derive(clap::Args)]
pub struct Org {
    /// The organisation, by name or id [default: the first user's]
    #[arg(long)]
    org: Option<String>,
}

#[derive(clap::Args)]
pub struct User {
    email: String,
    #[command(flatten)]
    proof: Proof,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Users {
    /// Add a user, and print the link at which they choose a password; --org or --role also changes one who exists
    Add {
        #[command(flatten)]
        user: User,
        /// The organisation; with `--role admin` it is made if there is none of that name [default: the first user's]
        #[arg(long)]
        org: Option<String>,
        /// viewer, operator or admin [default: admin for the first user, else the role that they have, else operator]
        #[arg(long)]
        role: Option<String>,
    },
    /// List them
    List,
    /// Erase a user's password, second factor, tokens and sign-ins, and print a new link
    Reset(User),
    /// Delete a user, and cut their access at once
    Remove(User),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Tokens {
    /// Make a token, and show it this once
    Create {
        #[arg(long, value_name = "EMAIL")]
        user: String,
        /// cli, observer, operator or admin
        #[arg(long)]
        kind: String,
        /// What lists call it
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        org: Org,
        #[command(flatten)]
        proof: Proof,
    },
    /// List a user's tokens
    List {
        #[arg(long, value_name = "EMAIL")]
        user: String,
    },
    /// Make a token stop working at once
    Revoke {
        id: String,
        #[arg(long, value_name = "EMAIL")]
        user: String,
    },
}

#[derive(clap::Args)]
pub struct Runner {
    name: String,
    #[command(flatten)]
    org: Org,
    #[command(flatten)]
    proof: Proof,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Runners {
    /// Make a runner, and show its key this once
    Create(Runner),
    /// List them
    List(Org),
    /// Make a new key; the old one stops working at once
    Rekey(Runner),
    /// Delete a runner with its connectors, waiting messages and credentials
    Remove(Runner),
}

/// Makes a call to the hub's service, with the owner's passphrase if there is an owner.
macro_rules! as_owner {
    ($daemon:expr, $proof:expr, $call:ident, $request:expr) => {{
        let request = $request;
        $proof.when_needed($daemon, async |daemon| daemon.hub().$call(request.clone()).await).await?
    }};
}

pub fn describe(status: &HubStatus) -> String {
    let Some(url) = &status.url else { return "No hub is running here".into() };
    let fields = output::fields([
        (
            "Listening",
            status
                .listen
                .as_ref()
                .map(|address| format!("{address}, {} TLS", if status.tls { "with" } else { "without" })),
        ),
        ("Data", status.shared.then(|| "in PostgreSQL".into())),
        ("Online", (status.runners_online > 0).then(|| output::count(status.runners_online, "runner"))),
        (
            "Provider",
            status
                .oidc_issuer
                .as_ref()
                .map(|issuer| format!("{issuer}, which must allow the redirect URL {url}/oidc/callback")),
        ),
        ("Next", (!status.has_users).then(|| "roost hub users add EMAIL".into())),
    ]);
    format!("The hub is running at {url}\n  {}", fields.replace('\n', "\n  "))
}

pub async fn run(out: Output, command: Command) -> Result {
    let status = match command {
        Command::Start(args) => return super::start::run(out, *args).await,
        Command::Stop => Daemon::connect().await?.hub().stop(Empty {}).await?.into_inner(),
        Command::Status => {
            let status = Daemon::connect().await?.hub().status(Empty {}).await?.into_inner();
            out.result(&status, || describe(&status))?;
            return if status.running { Ok(()) } else { Err(status.problem.map_or(Error::Reported, Error::new)) };
        }
        Command::Oidc { issuer, client_id, proof, off: _ } => {
            let (client_id, client_secret) =
                (client_id.unwrap_or_default(), caller::variable("ROOST_OIDC_CLIENT_SECRET"));
            let daemon = &Daemon::connect().await?;
            as_owner!(daemon, proof, set_oidc, OidcRequest { issuer, client_id, client_secret })
        }
        Command::Trust { off, which, proof } => {
            let daemon = &Daemon::connect().await?;
            let (link, may) = match off {
                true => (daemon.logins().distrust(which.reference()).await?.into_inner(), "may no longer"),
                false => (proof.given(daemon).await?.logins().trust(which.reference()).await?.into_inner(), "may now"),
            };
            return out
                .result(&link, || format!("The operators of {} {may} approve its calls to integrations", link.url));
        }
        Command::Users(command) => return users(out, command).await,
        Command::Tokens(command) => return tokens(out, command).await,
        Command::Runners(command) => return runners(out, command).await,
    };
    out.result(&status, || describe(&status))
}

fn memberships(user: &HubUser) -> String {
    user.orgs.iter().map(|org| format!("{} of {}", org.role, org.name)).collect::<Vec<_>>().join(", ")
}

async fn users(out: Output, command: Users) -> Result {
    let daemon = &Daemon::connect().await?;
    let of = |email| HubUserRequest { email, ..HubUserRequest::default() };
    let user = match command {
        Users::Add { user, org, role } => {
            as_owner!(daemon, user.proof, add_user, HubUserRequest { email: user.email, org, role })
        }
        Users::Reset(user) => as_owner!(daemon, user.proof, reset_user, of(user.email)),
        Users::Remove(user) => {
            let user = as_owner!(daemon, user.proof, remove_user, of(user.email));
            return out.result(&user, || format!("Removed {}", user.email));
        }
        Users::List => {
            let users = daemon.hub().list_users(Empty {}).await?.into_inner().users;
            let row = |user: &HubUser| [user.email.clone(), memberships(user)];
            return out.list(
                &users,
                ["EMAIL", "ROLES"],
                row,
                "There are none. Add one with `roost hub users add EMAIL`.",
            );
        }
    };
    let link =
        user.invitation_url.as_ref().map(|url| format!("\nThey choose a password here, within a week:\n  {url}"));
    out.result(&user, || format!("{}: {}{}", user.email, memberships(&user), link.unwrap_or_default()))
}

async fn tokens(out: Output, command: Tokens) -> Result {
    let daemon = &Daemon::connect().await?;
    match command {
        Tokens::Create { user, kind, name, org: Org { org }, proof } => {
            let made = as_owner!(daemon, proof, create_token, HubTokenRequest { email: user, kind, org, name });
            out.result(&made, || made.token().into())
        }
        Tokens::List { user } => {
            let request = HubUserRequest { email: user, ..HubUserRequest::default() };
            let tokens = daemon.hub().list_tokens(request).await?.into_inner().tokens;
            let row = |token: &HubToken| [token.id.clone(), token.kind.clone(), token.name.clone()];
            out.list(&tokens, ["ID", "KIND", "NAME"], row, "There are none.")
        }
        Tokens::Revoke { id, user } => {
            let request = HubTokenRequest { email: user, name: Some(id), ..HubTokenRequest::default() };
            let token = daemon.hub().revoke_token(request).await?.into_inner();
            out.result(&token, || format!("Revoked {}", token.id))
        }
    }
}

async fn runners(out: Output, command: Runners) -> Result {
    let daemon = &Daemon::connect().await?;
    let of = |name, Org { org }| HubRunnerRequest { name, org };
    let runner = match command {
        Runners::Create(Runner { name, org, proof }) => as_owner!(daemon, proof, create_runner, of(name, org)),
        Runners::Rekey(Runner { name, org, proof }) => as_owner!(daemon, proof, rekey_runner, of(name, org)),
        Runners::Remove(Runner { name, org, proof }) => {
            let runner = as_owner!(daemon, proof, remove_runner, of(name, org));
            return out.result(&runner, || format!("Removed {}", runner.name));
        }
        Runners::List(org) => {
            let runners = daemon.hub().list_runners(of(String::new(), org)).await?.into_inner().runners;
            let state = |runner: &HubRunner| if runner.online { "online" } else { "offline" }.into();
            let row = |runner: &HubRunner| [runner.name.clone(), runner.id.clone(), state(runner), runner.url.clone()];
            return out.list(
                &runners,
                ["NAME", "ID", "STATE", "URL"],
                row,
                "There are none. Make one with `roost hub runners create NAME`.",
            );
        }
    };
    out.result(&runner, || {
        let key = format!("{}  (for EVIDENT_RUNNER_KEY; it is shown this once)", runner.key());
        output::fields([("Id", Some(runner.id.clone())), ("URL", Some(runner.url.clone())), ("Key", Some(key))])
    })
}
