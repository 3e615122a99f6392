//! `roost owner`, and asking for the owner's say.

use roost_proto::{Empty, SetOwnerRequest, Totp};
use serde_json::json;
use tonic::{Code, Response, Status};

use crate::{
    caller::{self, ask, ask_secret},
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output},
};

// How the owner's passphrase is given. A doc comment would replace the summary of each command that has these.
#[derive(Clone, Default, clap::Args)]
pub struct Proof {
    /// Read the owner's passphrase from the first line of stdin
    #[arg(long, display_order = 90)]
    pub passphrase_stdin: bool,
    /// The code from the owner's authenticator, if one is set up
    #[arg(long, value_name = "CODE", display_order = 91)]
    totp: Option<String>,
}

pub fn stdin_line() -> Result<String> {
    Ok(caller::read_secret_line()?.unwrap_or_default().trim().to_owned())
}

impl Proof {
    /// A connection whose calls carry the passphrase.
    pub async fn given(&self, daemon: &Daemon) -> Result<Daemon> {
        Ok(self.with_words(daemon).await?.0)
    }

    /// That connection, and the passphrase.
    pub async fn with_words(&self, daemon: &Daemon) -> Result<(Daemon, String)> {
        let status = daemon.owner().status(Empty {}).await?.into_inner();
        let passphrase = match self.passphrase_stdin {
            _ if !status.owner_set => {
                return Err(Error::new("there is no owner yet").hint("choose a passphrase with `roost owner set`"));
            }
            true => stdin_line()?,
            false if caller::is_attended() => ask_secret("Owner passphrase")?,
            false => {
                return Err(Error::new("this needs the owner's passphrase")
                    .hint("run it on a terminal, or pass --passphrase-stdin"));
            }
        };
        let code = match &self.totp {
            None if status.totp && caller::is_attended() => Some(ask("Authenticator code:")?),
            code => code.clone(),
        };
        Ok((daemon.with_passphrase(&passphrase, code.as_deref())?, passphrase))
    }

    /// Makes a call, and makes it again as the owner if it turns out to need that.
    pub async fn when_needed<T>(
        &self,
        daemon: &Daemon,
        call: impl AsyncFn(Daemon) -> std::result::Result<Response<T>, Status>,
    ) -> Result<T> {
        Ok(match call(daemon.clone()).await {
            Err(status) if status.code() == Code::Unauthenticated => call(self.given(daemon).await?).await,
            answer => answer,
        }?
        .into_inner())
    }
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Choose the passphrase, or change it; with --passphrase-stdin the old one, if any, is the line before the new
    Set(Proof),
    /// Also ask for a code from an authenticator app
    Totp {
        /// Stop asking for codes
        #[arg(long)]
        off: bool,
        #[command(flatten)]
        proof: Proof,
    },
    /// Forget a lost passphrase; this erases every integration, key, rule and approval
    Reset {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Say whether there is an owner
    Status,
}

pub async fn run(out: Output, command: Command) -> Result {
    let daemon = Daemon::connect().await?;
    match command {
        Command::Set(proof) => set(&daemon, &proof).await?,
        Command::Totp { off: true, proof } => _ = proof.given(&daemon).await?.owner().set_totp(Totp::default()).await?,
        Command::Totp { off: false, proof } => {
            let (owner, url) =
                (proof.given(&daemon).await?, daemon.owner().propose_totp(Empty {}).await?.into_inner().url);
            output::note("Add this to an authenticator app, as a link or by the secret in it:");
            output::Stream::Err.write(&format!("{}\n", url.as_deref().unwrap_or_default()))?;
            owner.owner().set_totp(Totp { url, code: ask("The code that it shows:")? }).await?;
        }
        Command::Reset { yes } => {
            let question = "Erase the passphrase and every integration, key, rule and approval? [y/N]";
            if !(yes || caller::is_attended() && ask(question)?.starts_with(['y', 'Y'])) {
                return Err(Error::new("nothing was erased").hint("confirm on a terminal, or pass --yes"));
            }
            daemon.owner().reset(Empty {}).await?;
        }
        Command::Status => {}
    }
    let status = daemon.owner().status(Empty {}).await?.into_inner();
    out.result(&json!(status), || match (status.owner_set, status.totp) {
        (false, _) => "There is no owner. Choose a passphrase with `roost owner set`.".into(),
        (true, totp) => format!("The owner signs with a passphrase{}.", if totp { " and a code" } else { "" }),
    })
}

pub async fn set(daemon: &Daemon, proof: &Proof) -> Result {
    let exists = daemon.owner().status(Empty {}).await?.into_inner().owner_set;
    let daemon = if exists { proof.given(daemon).await? } else { daemon.clone() };
    let passphrase = match proof.passphrase_stdin {
        true => stdin_line()?,
        false if !caller::is_attended() => {
            return Err(Error::new("there is no terminal to ask on").hint("pass --passphrase-stdin"));
        }
        false => {
            output::note("The owner's passphrase approves what agents ask to do. Keep it where they cannot read it.");
            let first = ask_secret("New passphrase")?;
            (first == ask_secret("The same again")?)
                .then_some(first)
                .ok_or_else(|| Error::new("the two differ, and nothing was changed"))?
        }
    };
    Ok(daemon.owner().set(SetOwnerRequest { passphrase, env: caller::variables() }).await.map(drop)?)
}
