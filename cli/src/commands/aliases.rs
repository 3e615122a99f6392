//! `roost aliases`.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::json;

use crate::{
    caller::BORROWED_NAMES,
    error::{Context, Error, Result},
    output::Output,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Link ap, agentport, amodal and evident to this program; nothing is overwritten
    Install { dir: PathBuf },
}

pub fn run(out: Output, Command::Install { dir }: Command) -> Result {
    let own = env::current_exe().and_then(fs::canonicalize).cannot("find the roost program")?;
    fs::create_dir_all(&dir).cannot(format_args!("create {}", dir.display()))?;
    let (mut linked, mut skipped) = (Vec::new(), Vec::new());
    for link in BORROWED_NAMES.map(|name| dir.join(name)) {
        if link.symlink_metadata().is_err() {
            symlink(&own, &link).cannot(format_args!("link {}", link.display()))?;
        }
        if link.canonicalize().is_ok_and(|target| target == own) { &mut linked } else { &mut skipped }
            .push(link.display().to_string());
    }
    out.result(&json!({"linked": linked, "skipped": skipped}), || linked.join("\n"))?;
    if skipped.is_empty() {
        Ok(())
    } else {
        Err(Error::new(format!("left alone, being other programs: {}", skipped.join(", "))))
    }
}
