//! `roost backup` and `restore`.

use std::path::{self, PathBuf};

use roost_proto::{BackupRequest, Empty, Home, RestoreRequest, Rotation};
use tonic::Code;

use crate::{
    caller,
    daemon::{self, Daemon},
    error::{Error, Result},
    gateway::owner::{Proof, stdin_line},
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// Where to write it; an earlier backup there is replaced
    #[arg(required_unless_present = "keep")]
    file: Option<PathBuf>,
    /// Set how many daily backups are kept; 0 takes none [at first: 3]
    #[arg(long, value_name = "COUNT", conflicts_with = "file")]
    keep: Option<u32>,
    #[command(flatten)]
    proof: Proof,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup; with --passphrase-stdin its passphrase is the next line, if that is not the owner's
    file: PathBuf,
    /// The vault.key of the home that it is from, for a backup that was taken without a passphrase
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Restore only its hub, into this PostgreSQL database, and leave this home as it is [default: ROOST_DATABASE_URL]
    #[arg(long, value_name = "URL", requires = "vault_key")]
    database_url: Option<String>,
    /// The file of that database's key
    #[arg(long, value_name = "FILE")]
    vault_key: Option<PathBuf>,
    #[command(flatten)]
    proof: Proof,
}

fn whole(path: PathBuf) -> Result<String> {
    Ok(path::absolute(path)?.to_str().ok_or_else(|| Error::new("the path is not UTF-8"))?.into())
}

/// With the owner's passphrase if there is an owner to be found, or else with any that stdin holds.
async fn connect(proof: &Proof) -> Result<(Daemon, Option<String>)> {
    let daemon = Daemon::connect().await?;
    match daemon.owner().status(Empty {}).await.is_ok_and(|status| status.get_ref().owner_set) {
        true => proof.with_words(&daemon).await.map(|(daemon, passphrase)| (daemon, Some(passphrase))),
        false => Ok((daemon, proof.passphrase_stdin.then(stdin_line).transpose()?)),
    }
}

pub async fn backup(out: Output, BackupArgs { file, keep, proof }: BackupArgs) -> Result {
    let (daemon, passphrase) = connect(&proof).await?;
    let Some(file) = file else {
        let set = daemon
            .data()
            .keep_backups(Rotation { keep: keep.unwrap_or_default(), dir: String::new() })
            .await?
            .into_inner();
        return out.result(&set, || match set.keep {
            0 => "No daily backup is taken".into(),
            count => format!(
                "A backup is taken daily, and {} kept in {}",
                if count == 1 { "1 is".into() } else { format!("{count} are") },
                set.dir
            ),
        });
    };
    let made = daemon.data().backup(BackupRequest { file: whole(file)?, passphrase }).await?.into_inner();
    if !made.has_key {
        let key = Home::from_env()?.vault_key();
        output::warn(format_args!(
            "no passphrase was given, so keep a copy of {}: this backup cannot be restored without it",
            key.display()
        ));
    }
    out.result(&made, || {
        format!("Backed up to {} ({} KiB)", made.file, roost_proto::thousands(made.bytes.div_ceil(1024)))
    })
}

pub async fn restore(out: Output, RestoreArgs { file, key, database_url, vault_key, proof }: RestoreArgs) -> Result {
    let database_url = database_url.or_else(|| caller::variable("ROOST_DATABASE_URL").filter(|_| vault_key.is_some()));
    if database_url.is_none() && vault_key.is_some() {
        return Err(
            Error::new("--vault-key goes with --database-url").hint("the key of the backup's own home is --key")
        );
    }
    let (daemon, first) = connect(&proof).await?;
    let second = proof.passphrase_stdin.then(stdin_line).transpose()?.filter(|line| !line.is_empty());
    let (key_file, vault_key) = (key.map(whole).transpose()?, vault_key.map(whole).transpose()?);
    let mut request =
        RestoreRequest { file: whole(file)?, passphrase: second.or(first), key_file, database_url, vault_key };
    let restored = match daemon.data().restore(request.clone()).await {
        Err(status) if status.code() == Code::PermissionDenied && caller::is_attended() => {
            request.passphrase = Some(caller::ask_secret("The backup's passphrase")?);
            // An authenticator's code works once.
            connect(&proof).await?.0.data().restore(request.clone()).await
        }
        answer => answer,
    };
    let (restored, home) = (restored?.into_inner(), Home::from_env()?);
    let next = if request.database_url.is_some() {
        "start the hub there with `roost hub start --database-url URL --vault-key FILE`".into()
    } else {
        super::daemon::stop(&home).await?;
        if let Some(why) = daemon::start(&home, false).await?.0.status().await?.store_error {
            return Err(Error::new(format!("the restored store cannot be opened: {why}")));
        }
        format!("the store that it replaces is in {}.before-*, for you to delete", home.store().display())
    };
    out.result(&restored, || format!("Restored the backup of {}; {next}", output::local_time(restored.made_at)))
}
