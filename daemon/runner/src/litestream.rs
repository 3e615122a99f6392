//! Restoring OpenCode's database from its replica, and keeping Litestream replicating it.
//!
//! Litestream puts a fresh database over an old replica without a word, and stays up while it cannot write. So it is
//! started only on a database that is known to be the replica's own, and its health is read from its log.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use roost_runtime::{Error, Level, Result, engine};
use roost_store::Batch;

use crate::{
    process::{Mark, Role},
    site::{Restarts, Site},
};

const TOPIC: &str = "replica";
const READ_EVERY: Duration = Duration::from_secs(2);
/// Longer than Litestream waits between its attempts.
const ERROR_LIFETIME: Duration = Duration::from_secs(600);

pub(crate) struct Replica {
    site: Arc<Site>,
    options: engine::Litestream,
    program: PathBuf,
    database: PathBuf,
    mark: Mark,
}

impl Replica {
    pub async fn new(site: Arc<Site>, options: engine::Litestream) -> Result<Self> {
        let missing =
            || Error::not_found("`litestream` is not on PATH").hint("install it, or leave out --litestream-config");
        let (program, mark) = (site.find("litestream").ok_or_else(missing)?, Mark::of(&site.mount, Role::Litestream));
        let database =
            site.database().ok_or_else(|| Error::invalid("HOME is not set, so OpenCode's database cannot be found"))?;
        let replica = Self { site, options, program, database, mark };
        let (config, database) = (replica.options.config.display(), replica.database.display().to_string());
        let unusable = |why| {
            Error::invalid(format!("{config} cannot be used: {why}")).hint("`roost litestream-config` writes one")
        };
        let listed = replica.run("databases", &[]).await.map_err(unusable)?;
        listed
            .contains(&database)
            .then_some(())
            .ok_or_else(|| unusable(format!("it does not name OpenCode's database, {database}")))?;
        Ok(replica)
    }

    async fn run(&self, action: &str, arguments: &[&str]) -> std::result::Result<String, String> {
        let mut command = self.site.command(&self.program);
        command.args([action, "-config"]).arg(&self.options.config).args(arguments).kill_on_drop(true);
        let output = command
            .args((action != "databases").then_some(&self.database))
            .output()
            .await
            .map_err(|why| why.to_string())?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() {
            Ok(said)
        } else {
            Err(format!("{:.600}", said.trim().lines().next_back().unwrap_or("it failed")))
        }
    }

    /// Restores the database if that was asked for. Returns why it must not be replicated, if so. OpenCode must not
    /// have been started yet.
    pub async fn prepare(&self) -> Result<Option<String>> {
        let (store, prefix) = self.site.mount.engine_records();
        let (key, database) = (prefix.text("database-is-the-replicas"), self.database.display());
        let marker = self.options.no_replicate_marker.as_deref();
        let is_absent = !self.database.exists();
        if is_absent {
            // From here on, a crash must not leave a fresh database that looks safe.
            store.commit(Batch::new().put(key.clone(), &false)).await?;
        }
        if is_absent && self.options.restores {
            self.site.log(Level::Info, format_args!("restoring {database}"));
            let _ = fs::create_dir_all(self.database.with_file_name(""));
            match self.run("restore", &["-if-replica-exists", "-integrity-check", "full"]).await {
                Ok(_) => {
                    store.commit(Batch::new().put(key.clone(), &true)).await?;
                    marker.map(fs::remove_file);
                }
                Err(why) => {
                    // What it left is a part of the replica, which is untouched.
                    for end in ["", ".tmp", "-wal", "-shm"] {
                        let _ = fs::remove_file(format!("{database}{end}"));
                    }
                    marker.map(|marker| self.site.write(marker, format!("the restore failed: {why}\n"))).transpose()?;
                }
            }
        }
        if let Some(marker) = marker.filter(|marker| marker.exists()) {
            let reason = fs::read_to_string(marker).unwrap_or_default();
            let (reason, marker) = (reason.trim(), marker.display());
            return Ok(Some(format!(
                "nothing is replicated, since {marker} exists ({reason:.600}); repair the replica and move {database} away to \
                 restore again, or move the replica and the marker away to start afresh"
            )));
        }
        // Litestream keeps this directory beside a database that it has replicated.
        let traces = format!(".{}-litestream", self.database.file_name().unwrap_or_default().display());
        if store.get(&key).await?.unwrap_or_else(|| self.database.with_file_name(traces).exists()) {
            return Ok(None);
        }
        // The first line is the table's head.
        Ok(match self.run("ltx", &["-level", "all"]).await.map(|files| files.lines().skip(1).count()) {
            Ok(0) => store.commit(Batch::new().put(key, &true)).await.map(|()| None)?,
            Ok(_) => Some(format!(
                "nothing is replicated, since a new database would replace the replica; move {database} away and use \
                 --restore-session-db, or move the replica away"
            )),
            Err(why) => Some(format!("nothing is replicated, since the replica cannot be read: {why}")),
        })
    }

    /// Runs for as long as the runner does.
    pub async fn keep(self: Arc<Self>, refusal: Option<String>) {
        if refusal.is_some() {
            return self.site.problem(TOPIC, refusal);
        }
        // OpenCode refuses a new database in which Litestream has made its own tables first.
        self.site.ready().await;
        let (mut restarts, mut adopted) = (Restarts::new(), self.mark.any().await);
        loop {
            let why = self
                .watch(adopted.take())
                .await
                .map_or_else(|why| why.message, |()| format!("Litestream ended{}", self.mark.last_words()));
            self.site.problem(TOPIC, Some(why));
            restarts.pause().await;
        }
    }

    /// Returns when the process has ended.
    async fn watch(&self, adopted: Option<u32>) -> Result<()> {
        let mut child = None;
        if adopted.is_none() {
            let spawned = self
                .mark
                .command(&self.site, &self.program)?
                .args(["replicate", "-config"])
                .arg(&self.options.config)
                .spawn();
            child = Some(spawned.map_err(|why| Error::invalid(format!("cannot start Litestream: {why}")))?);
        }
        let pid = adopted.or(child.as_ref().and_then(|child| child.id())).unwrap_or_default();
        self.options.pid_file.as_ref().map(|file| self.site.write(file, format!("{pid}\n"))).transpose()?;
        let (mut read, mut failure) = (0, None);
        loop {
            tokio::time::sleep(READ_EVERY).await;
            let is_alive = match &mut child {
                Some(child) => matches!(child.try_wait(), Ok(None)),
                None => self.mark.is_on(pid).await,
            };
            if !is_alive {
                return Ok(());
            }
            failure =
                self.new_lines(&mut read).lines().fold(failure, judged).filter(|(at, _)| at.elapsed() < ERROR_LIFETIME);
            self.site
                .problem(TOPIC, failure.as_ref().map(|(_, why)| format!("the replica is not being written: {why}")));
            self.mark.trim_output();
        }
    }

    fn new_lines(&self, read: &mut u64) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(&self.mark.output).and_then(|mut file| {
            *read = if file.metadata()?.len() < *read { 0 } else { *read };
            file.seek(SeekFrom::Start(*read)).and(file.read_to_end(&mut bytes))
        });
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
        *read += bytes.len() as u64;
        String::from_utf8_lossy(&bytes).into()
    }

    pub async fn stop(&self) {
        if self.options.pid_file.is_none() {
            self.mark.end_all().await;
        }
    }
}

/// The failure that stands after one more line of the log. The first of a run of them is kept, with the latest time.
fn judged(failure: Option<(Instant, String)>, line: &str) -> Option<(Instant, String)> {
    let field = |name: &str| Some(line.split_once(name)?.1.trim_start_matches(['"', ':', '=']));
    let position = |name| field(name)?.split([' ', '"']).next();
    if field("level").is_some_and(|level| level.starts_with("ERROR")) {
        let why = field(" error").or(field("\"error")).and_then(|why| why.split('"').next()).unwrap_or(line);
        return Some((Instant::now(), failure.map_or_else(|| format!("{why:.300}"), |(_, first)| first)));
    }
    failure.filter(|_| position("txid.replica").is_none() || position("txid.replica") != position("txid.db"))
}
