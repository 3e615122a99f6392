//! What `roost doctor` looks at.

use std::{path::PathBuf, sync::Arc};

use roost_proto::{Finding, count, thousands};
use roost_store::{Error, Survey, backup};

use super::Daemon;
use crate::wire;

const LOW_BYTES: u64 = 100 << 20;
const MOST_LISTED: usize = 10;
const RESTART: &str = "put that right, then run `roost daemon restart`";

impl Daemon {
    /// Also returns the latest one that is whole.
    async fn check_backups(&self, findings: &mut Vec<Finding>) -> Option<PathBuf> {
        for (_, file) in self.rotation().list() {
            match backup::verify(&file).await {
                Ok(at) => {
                    findings.push(Finding::well("backups", format_args!("{}, of {at}, is whole", file.display())));
                    return Some(file);
                }
                Err(why) => {
                    findings.push(Finding::ill("backups", format_args!("{}: {why}", file.display()), "delete it"))
                }
            }
        }
        findings.push(Finding::well("backups", "no daily one has been taken"));
        None
    }

    pub(super) async fn diagnose(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let latest = self.check_backups(&mut findings).await;
        let restore = format!("`roost restore {}`", latest.map_or("FILE".into(), |file| file.display().to_string()));
        let storage = match &self.storage {
            Ok(parts @ (store, _)) => store.open_history().await.map(|()| parts).map_err(Arc::new),
            Err(why) => Err(why.clone()),
        };
        match (storage.as_ref().map_err(|why| &**why), &self.runtime) {
            (Err(why @ Error::Lost { witness, .. }), _) => {
                let advice = format!(
                    "go back with {restore}, or delete {} and restart to go on with what is left",
                    witness.display()
                );
                findings.push(Finding::ill("store", why, advice));
            }
            (Err(why @ Error::Damaged(_)), _) => {
                findings.push(Finding::ill("store", why, format_args!("go back with {restore}")))
            }
            (Err(why), _) => findings.push(Finding::ill("store", why, RESTART)),
            (_, Err(why)) => findings.push(Finding::ill("store", why, RESTART)),
            _ => {}
        }
        match Survey::of(&self.home.store(), storage.as_ref().ok().copied()).await {
            Ok(Survey { records, logs, secrets, damage, free_bytes }) => {
                let logs = count(logs, "log");
                let counts = format!("{}, {logs}, {}", count(records, "record"), count(secrets, "secret"));
                findings.push(match &storage {
                    Ok(_) if damage.is_empty() => Finding::well("store", format_args!("whole: {counts}")),
                    Ok(_) => Finding::well("store", counts),
                    Err(_) => Finding::well(
                        "store",
                        format_args!(
                            "{logs} of sessions and the audit can still be read, and a restore sets them aside"
                        ),
                    ),
                });
                let advice = format!("delete a damaged session with `roost sessions rm`, or go back with {restore}");
                findings.extend(damage.iter().take(MOST_LISTED).map(|why| Finding::ill("store", why, &advice)));
                let rest = damage.len().saturating_sub(MOST_LISTED);
                findings.extend(
                    (rest > 0).then(|| Finding::ill("store", format_args!("{rest} more are damaged"), &advice)),
                );
                let free = format!("{} MiB are free", thousands(free_bytes >> 20));
                findings.push(if free_bytes < LOW_BYTES {
                    Finding::ill("disk", free, "free some space")
                } else {
                    Finding::well("disk", free)
                });
            }
            Err(why) => {
                findings.push(Finding::ill("store", why, format_args!("check {}", self.home.store().display())))
            }
        }
        for runtime in self.runtime.iter() {
            for mount in runtime.mounts().all().iter().map(|mount| wire::mount(mount)) {
                let (subject, advice) = (format!("mount {}", mount.name), format!("see `roost logs {}`", mount.name));
                findings.extend(mount.errors.iter().map(|why| Finding::ill(&subject, why, &advice)));
                findings.extend(mount.model_problem.map(|why| Finding::ill(&subject, "it has no usable model", why)));
            }
            let problems =
                runtime.gateway().integrations.all().into_iter().filter_map(|installation| installation.problem());
            findings.extend(
                problems.map(|why| Finding::ill("integration", why, "see `roost integrations list --installed`")),
            );
        }
        if let Some((hub, _)) = &self.hubs {
            let problem = hub.status().await.map_or_else(|why| Some(why.to_string()), |status| status.problem);
            findings.extend(problem.map(|why| Finding::ill("hub", why, "put that right, then run `roost hub start`")));
        }
        findings
    }
}
