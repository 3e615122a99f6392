//! `roost upgrade`, and the notice of a newer version.

mod installed;

use roost_proto::{Empty, Release, ReleaseLocation, ReleaseRequest, VERSION};
use semver::Version;
use serde_json::json;

use self::installed::Installed;
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    gateway::owner::Proof,
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Args {
    /// Install this version, also an older one [default: the latest]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Install it even if it is the one in use
    #[arg(long)]
    force: bool,
    /// Install nothing, but take releases from here from now on; `off` forgets the location
    #[arg(long, value_name = "URL", conflicts_with_all = ["to", "force"])]
    from: Option<String>,
    /// The public key that its releases are signed with
    #[arg(long, value_name = "KEY", requires = "from")]
    key: Option<String>,
    #[command(flatten)]
    proof: Proof,
}

pub async fn run(out: Output, Args { to, force, from, key, proof }: Args) -> Result {
    match (from, key) {
        (None, _) => upgrade(out, to, force).await,
        (Some(off), None) if off == "off" => {
            let unset = async |daemon: Daemon| daemon.releases().unset_location(Empty {}).await;
            proof.when_needed(&Daemon::connect().await?, unset).await?;
            out.result(&json!({"location": null}), || "No release location is set".into())
        }
        (Some(_), None) => Err(Error::new("--from needs --key, the public key that the releases are signed with")),
        (Some(url), Some(key)) => {
            let location = ReleaseLocation { url: url.clone(), key, caller: Some(caller::caller()?) };
            let set = async |daemon: Daemon| daemon.releases().set_location(location.clone()).await;
            let latest = proof.when_needed(&Daemon::connect().await?, set).await?;
            let human = || format!("Releases come from {url}, where the latest is {}", latest.version());
            out.result(&json!({"location": url, "latest": latest.version}), human)
        }
    }
}

/// Than this program, which is replaced last and so may be behind the daemon.
fn is_newer(version: &str) -> bool {
    version.parse::<Version>().ok() > VERSION.parse().ok()
}

async fn upgrade(out: Output, to: Option<String>, force: bool) -> Result {
    let (installed, daemon) = (Installed::claim()?, Daemon::connect().await?);
    let mut request = ReleaseRequest { version: to, dir: String::new(), caller: Some(caller::caller()?) };
    let found = daemon.releases().find(request.clone()).await?.into_inner();
    let version = found.version().to_owned();
    let is_due = if version == VERSION { force } else { is_newer(&version) || request.version.is_some() };
    if !is_due {
        let flag = if version == VERSION { "--force".into() } else { format!("--to {version}") };
        let human =
            || format!("roost {VERSION} is in use, and the release is {version}; {flag} installs it all the same");
        return out.result(&json!({"version": VERSION, "previous": null}), human);
    }
    output::note(format_args!("Fetching roost {version}"));
    (request.version, request.dir) = (found.version, installed.staging().display().to_string());
    daemon.releases().fetch(request).await?;
    drop(daemon);
    // From here a signal ends only the restart, which then counts as failed.
    let _held = caller::Signals::catch()?;
    output::note("Restarting the daemon on it, once its turns have ended");
    installed.replace_with(&version)?;
    out.result(&json!({"version": version, "previous": VERSION}), || {
        format!("roost {version} is running, in place of {VERSION}")
    })
}

/// It waits for no network, and says nothing where no location is set.
pub async fn note_newer(daemon: &Daemon) {
    let known = daemon.releases().known(caller::caller().unwrap_or_default()).await.map(tonic::Response::into_inner);
    if let Ok(Release { version: Some(version) }) = known
        && is_newer(&version)
    {
        output::note(format_args!("roost {version} is available; `roost upgrade` installs it"));
    }
}
