//! Starting a mount, applying new settings to it, and stopping it.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use roost_bundle::{Footprint, Problem};
use roost_store::Batch;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Kind, Mount, Record, Serving, Version, record::LastGood};
use crate::{Error, ErrorKind, Level, Listener, Result, bind, data_of, history_of};

const FIRST_PORT: u16 = 3847;
const PORTS_TRIED: u16 = 200;

#[derive(Default)]
pub(super) struct Control {
    listener: Option<Listener>,
    watching: Option<DropGuard>,
    scheduling: Option<DropGuard>,
    idling: Option<DropGuard>,
    syncing: Option<crate::sync::Syncing>,
    /// Set while the mount is tied to a command, and cancelled when it stops.
    pub tie: Option<CancellationToken>,
    /// What the store holds, once that has been written or read.
    pub stored_record: Option<Arc<Record>>,
    pub stored_version: Option<LastGood>,
    /// The mount is removed, or the daemon is on its way out.
    pub closed: bool,
}

impl Control {
    pub fn check_open(&self) -> Result<()> {
        match self.closed {
            true => Err(Error::new(ErrorKind::Stopped, "the mount was removed, or the daemon is stopping")),
            false => Ok(()),
        }
    }
}

/// A version that is ready to serve.
pub(super) struct Candidate {
    pub version: Version,
    pub footprint: Footprint,
    /// Why it is the last good version, and not what the directory holds.
    pub errors: Vec<Problem>,
}

impl Mount {
    pub(crate) async fn last_good(&self) -> Result<LastGood> {
        let kept = self.services.vault.get(&self.record().secret_name()).await?;
        kept.ok_or_else(|| {
            Error::not_found("the mount's saved settings are gone").hint("run `roost dev` in its directory")
        })
    }

    /// What the directory holds or, if that does not load, the last version that did.
    pub(super) async fn candidate(&self, kept: LastGood) -> Result<Candidate> {
        let (services, dir) = (&self.services, &self.record().dir);
        let reading = Version::read(services, dir, kept.inputs.clone()).await;
        let (version, errors) = match reading.version {
            Ok(version) => (version, Vec::new()),
            Err(errors) => {
                (Version::restore(services, dir, kept).await.map_err(|_| self.record().unloadable(&errors))?, errors)
            }
        };
        Ok(Candidate { version, errors, footprint: reading.footprint })
    }

    /// Starts the mount as it was last set up. `taken` are the ports that other mounts think of as theirs.
    pub(super) async fn start(self: &Arc<Self>, control: &mut Control, taken: &[u16]) -> Result<()> {
        control.check_open()?;
        let started = async {
            let kept = self.last_good().await?;
            control.stored_version = Some(kept.clone());
            let record = Record { wanted: control.tie.is_none(), ..Record::clone(&self.record()) };
            self.serve(control, record, self.candidate(kept).await?, taken).await
        };
        started.await.inspect_err(|error| {
            self.journal.write(Level::Error, format_args!("cannot start: {error}"));
            self.status.send_modify(|status| status.errors = vec![Problem::new("", &error.message)]);
        })
    }

    /// Makes the mount serve `candidate` with `record`'s settings, whether or not it is running. If that fails, it
    /// listens where it did before.
    pub(super) async fn serve(
        self: &Arc<Self>,
        control: &mut Control,
        record: Record,
        candidate: Candidate,
        taken: &[u16],
    ) -> Result<()> {
        // These are reached through their link alone, where the hub checks the caller.
        let has_port = !matches!(record.kind, Kind::Host | Kind::Deployment);
        let (former, mut listener) = (control.listener.as_ref().map(|listener| listener.address), None);
        let served = Box::pin(async {
            let socket = if has_port { self.bind(control, &record, taken).await? } else { None };
            listener = socket.map(|socket| self.listen(socket)).transpose()?;
            self.switch_to(control, record, candidate, listener.as_ref()).await
        })
        .await;
        let unused = if served.is_ok() { listener.and_then(|new| control.listener.replace(new)) } else { listener };
        OptionFuture::from(unused.map(Listener::close)).await;
        if let Some(address) = former.filter(|_| control.listener.is_none()) {
            match bind(address.ip(), Some(address.port()), []).await.and_then(|socket| self.listen(socket)) {
                Ok(again) => control.listener = Some(again),
                Err(why) => self.journal.write(Level::Error, format_args!("cannot listen on {address} again: {why}")),
            }
        }
        served
    }

    fn listen(self: &Arc<Self>, socket: TcpListener) -> Result<Listener> {
        Listener::spawn(socket, (self.services.config.door)(self.clone()))
    }

    /// `listener` is the one that is to take the place of the present one.
    async fn switch_to(
        self: &Arc<Self>,
        control: &mut Control,
        mut record: Record,
        candidate: Candidate,
        listener: Option<&Listener>,
    ) -> Result<()> {
        let current = listener.or(control.listener.as_ref());
        let (port, url) = current.map(|listener| (listener.address.port(), listener.url())).unzip();
        record.last_port = port;
        let (inputs, is_new) = (&candidate.version.source.inputs, self.status().serving.is_none());
        let idle_timeout = inputs.runner.as_ref().and_then(|settings| settings.idle_timeout);
        let (mut variables, old_link) = (inputs.saved(), self.link());
        let new_link = self.new_link(record.kind, inputs, &mut variables).await?;
        let link = new_link.clone().or(old_link.clone().filter(|_| inputs.link.is_some()));
        let engine = if is_new { Box::pin(self.start_engine(inputs, variables)).await? } else { None };
        let saved = async {
            self.save_version(control, &candidate.version).await?;
            self.save_record(control, record).await
        };
        if let Err(error) = saved.await {
            OptionFuture::from(engine.as_ref().map(|engine| engine.stop())).await;
            return Err(error);
        }

        let url = url.or(link.as_ref().map(|link| link.settings().url.clone())).unwrap_or_default();
        self.journal.write(Level::Info, format_args!("serving {} at {url}", self.record().dir.display()));
        self.report(&candidate.errors);
        self.status.send_modify(|status| {
            let version = Arc::new(candidate.version);
            status.serving = Some(match status.serving.take() {
                Some(earlier) => Serving { version, number: earlier.number + 1, url, link, ..earlier },
                None => Serving { engine: engine.clone(), link, ..Serving::new(version, url) },
            });
            status.errors = candidate.errors;
        });
        control.watching = self.record().flags.watch.then(|| self.watch(candidate.footprint));
        self.take_up_turns().await;
        if let Some(replaced) = old_link.filter(|_| new_link.is_some() || self.link().is_none()) {
            replaced.close().await;
        }
        match (new_link, self.link()) {
            (Some(new), _) => new.begin(),
            (None, kept) => kept.iter().for_each(|kept| kept.insist()),
        }
        if let Some(engine) = engine {
            engine.engine.clone().begin();
            control.idling = idle_timeout.map(|span| self.stop_when_idle(engine, span));
        }
        control.scheduling.get_or_insert_with(|| self.keep_schedules());
        control.syncing = self.keep_syncing();
        Ok(())
    }

    /// A new socket, unless the one in use will do.
    async fn bind(&self, control: &mut Control, record: &Record, taken: &[u16]) -> Result<Option<TcpListener>> {
        let (old, new) = (&self.record().flags, &record.flags);
        let last_port = record.last_port.filter(|_| old.port == new.port);
        let defaults =
            (FIRST_PORT..FIRST_PORT + PORTS_TRIED).filter(|port| new.port.is_none() && !taken.contains(port));
        let preferred: Vec<_> = last_port.into_iter().chain(defaults).collect();
        let wanted_port = new.port.filter(|port| *port != 0).or(preferred.first().copied());

        let Some(in_the_way) = control.listener.take_if(|listener| Some(listener.address.port()) == wanted_port) else {
            return bind(new.host, new.port, preferred).await.map(Some);
        };
        if in_the_way.address.ip() == new.host {
            control.listener = Some(in_the_way);
            return Ok(None);
        }
        // The same port at another address may overlap this one, so it must go first.
        in_the_way.close().await;
        bind(new.host, new.port, preferred).await.map(Some)
    }

    pub(super) async fn save_version(&self, control: &mut Control, version: &Version) -> Result<()> {
        if control.stored_version.as_ref() != Some(&version.source) {
            self.services.vault.put(&self.record().secret_name(), &version.source).await?;
            control.stored_version = Some(version.source.clone());
        }
        Ok(())
    }

    pub(super) async fn save_record(&self, control: &mut Control, record: Record) -> Result<()> {
        let record = Arc::new(record);
        if control.stored_record.as_ref() != Some(&record) {
            self.services.store.commit(Batch::new().put(record.key(), &record)).await?;
            control.stored_record = Some(record.clone());
        }
        self.status.send_modify(|status| status.record = record);
        Ok(())
    }

    /// Stops the mount until it is started again.
    pub(super) async fn stop(&self, control: &mut Control) -> Result<()> {
        control.check_open()?;
        self.save_record(control, Record { wanted: false, ..Record::clone(&self.record()) }).await?;
        self.wind_down(control).await;
        control.tie.take().inspect(CancellationToken::cancel);
        Ok(())
    }

    /// Lets the running turns finish, up to a deadline, and gives up the port.
    pub(super) async fn wind_down(&self, control: &mut Control) {
        (control.watching, control.scheduling, control.idling) = (None, None, None);
        if let Some(Serving { turns, stopping, interrupt, engine, link, .. }) = self.status().serving {
            turns.close();
            stopping.cancel();
            let drain = self.services.config.drain;
            if !turns.is_empty() {
                self.journal
                    .write(Level::Info, format_args!("stopping once the running turns end, in {drain:?} at most"));
            }
            if tokio::time::timeout(drain, turns.wait()).await.is_err() {
                interrupt.cancel();
                turns.wait().await;
            }
            if let Some(engine) = engine {
                engine.stop().await;
            }
            OptionFuture::from(control.syncing.take().map(|syncing| syncing.finish())).await;
            // After the engine, so that the logins which it has last written are synced.
            if let Some(link) = link {
                link.close().await;
            }
            self.journal.write(Level::Info, "stopped");
        }
        if let Some(listener) = control.listener.take() {
            listener.close().await;
        }
        self.library.clear();
        self.status.send_modify(|status| (status.serving, status.errors) = (None, Vec::new()));
    }

    /// Deletes a stopped mount's data. Its record goes last, so that a removal which fails can be run again.
    pub(super) async fn erase(&self, control: &mut Control) -> Result<()> {
        let (services, record) = (&self.services, self.record());
        services.sessions.remove_of(&self.id).await?;
        services.gateway.approvals.discard(Some(&self.id)).await?;
        let id = self.id.clone();
        services.ledger.remove_caps(move |cap| cap.mount.as_ref() == Some(&id)).await?;
        services.store.delete_all(history_of(&self.id)).await?;
        services.store.delete_all(data_of(&self.id)).await?;
        services.vault.delete(&record.secret_name()).await?;
        services.vault.delete(&self.engine_secret().1).await?;
        services.vault.delete(&self.link_secret().1).await?;
        control.stored_version = None;
        services.store.commit(Batch::new().delete(record.key())).await?;
        self.journal.delete();
        control.closed = true;
        Ok(())
    }
}
