//! Starting and stopping the hub in this daemon.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use roost_gateway::{Failure, Result};
use roost_hub::{Database, Hub, Settings, Site, models::Pricing};
use roost_proto::{Home, HubStatus};
use roost_runtime::{Listener, spend::PriceFile};
use roost_store::{Store, Vault};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Certificate, handler, own_host::OwnHost};

const SECRET: &str = "hub/settings";
const RETRY: Duration = Duration::from_secs(2);
const USUAL: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 3845);

/// A stored format. It is in the vault, since a proxy's address can hold a password.
#[derive(Serialize, Deserialize)]
struct Saved {
    settings: Settings,
    is_wanted: bool,
}

struct Running {
    hub: Arc<Hub>,
    listener: Listener,
    own_host: Option<OwnHost>,
}

pub struct HubHost {
    store: Store,
    vault: Vault,
    pricing: Pricing,
    home: Home,
    state: Mutex<State>,
}

/// The hub, or why it did not start with the daemon.
type State = std::result::Result<Running, Option<String>>;

async fn halt(state: &mut State) {
    if let Ok(running) = std::mem::replace(state, Err(None)) {
        running.close().await;
    }
}

impl Running {
    async fn close(self) {
        futures_util::future::OptionFuture::from(self.own_host.map(OwnHost::close)).await;
        // The calls that this cuts are charged before the hub's last write.
        self.listener.close().await;
        self.hub.close().await;
    }
}

impl HubHost {
    /// Starts the hub if it ran when the daemon last stopped.
    pub async fn open(store: Store, vault: Vault, home: Home) -> Arc<Self> {
        let prices = PriceFile::new(home.prices());
        let pricing: Pricing = Arc::new(move |model, usage| Some(prices.current().of(model)?.of_call(usage)));
        let this = Arc::new(Self { store, vault, pricing, home, state: Mutex::new(Err(None)) });
        let outcome = match this.saved().await {
            Ok(Some(Saved { settings, is_wanted: true })) => this.run(settings, false).await.map_err(Some),
            other => Err(other.err()),
        };
        let problem =
            |why: Failure| Some(why.to_string()).inspect(|why| tracing::error!("the hub did not start: {why}"));
        *this.state.lock().await = outcome.map_err(|why| why.and_then(problem));
        tokio::spawn(this.clone().keep_trying());
        this
    }

    /// At boot, its database may come up after it does.
    async fn keep_trying(self: Arc<Self>) {
        while matches!(*self.state.lock().await, Err(Some(_))) {
            tokio::time::sleep(RETRY).await;
            let mut state = self.state.lock().await;
            match self.saved().await {
                Ok(Some(Saved { settings, is_wanted: true }))
                    if settings.database.is_some() && matches!(*state, Err(Some(_))) =>
                {
                    *state = self.run(settings, false).await.map_err(|why| Some(why.to_string()));
                }
                _ => return,
            }
        }
    }

    async fn store_of(&self, database: Option<&Database>) -> Result<(Store, Vault)> {
        let Some(Database { url, key_file }) = database else { return Ok((self.store.clone(), self.vault.clone())) };
        let store = Store::shared(url).await?;
        Ok((store.clone(), Vault::with_key_in(store, key_file).await?))
    }

    async fn saved(&self) -> Result<Option<Saved>> {
        Ok(self.vault.get(SECRET).await?)
    }

    async fn run(&self, mut settings: Settings, may_move: bool) -> Result<Running> {
        let (certificate, wanted) = (settings.tls.clone().map(Certificate::open).transpose()?, settings.listen);
        let socket = roost_runtime::bind(
            wanted.ip(),
            Some(wanted.port()).filter(|_| !may_move),
            may_move.then_some(wanted.port()),
        );
        let socket =
            socket.await.map_err(|error| Failure::Invalid(format!("{error}; choose another with --listen")))?;
        settings.listen = socket.local_addr().map_err(roost_store::Error::from)?;
        if settings.own_host.is_empty() {
            settings.own_host = format!("runner_{}", roost_store::random_id(16));
        }
        let site = Site::new(settings.clone())?;
        let (store, vault) = self.store_of(settings.database.as_ref()).await?;
        let hub = Hub::open(store, vault, site, self.pricing.clone()).await?;
        let own_host = (!settings.has_no_own_host).then(|| OwnHost::keep(hub.clone(), self.home.own_host()));
        let own_host = own_host.transpose().map_err(roost_store::Error::from)?;
        let running = Running { listener: Listener::spawn(socket, handler(hub.clone(), certificate))?, hub, own_host };
        match self.vault.put(SECRET, &Saved { settings, is_wanted: true }).await {
            Ok(()) => Ok(running),
            Err(why) => {
                running.close().await;
                Err(why.into())
            }
        }
    }

    /// `change` is given the last settings, or with `resets` the usual ones. If the new ones fail, the hub goes on as it was.
    pub(crate) async fn start(&self, resets: bool, change: impl FnOnce(&mut Settings)) -> Result<()> {
        let (mut state, saved) = (self.state.lock().await, self.saved().await?.map(|saved| saved.settings));
        let mut settings = saved.clone().filter(|_| !resets).unwrap_or(Settings {
            listen: USUAL,
            public_url: None,
            runner_domain: None,
            tls: None,
            variables: Default::default(),
            database: None,
            replica_address: None,
            allow_private: String::new(),
            own_host: saved.as_ref().map(|saved| saved.own_host.clone()).unwrap_or_default(),
            has_no_own_host: false,
        });
        change(&mut settings);
        if state.is_ok() && saved.as_ref() == Some(&settings) {
            return Ok(());
        }
        Site::new(settings.clone())?;
        settings.tls.clone().map(Certificate::open).transpose()?;
        self.store_of(settings.database.as_ref()).await?;
        let fallback = saved.clone().filter(|_| state.is_ok());
        halt(&mut state).await;
        let may_move = saved.is_none() && settings.listen == USUAL && settings.public_url.is_none();
        match (self.run(settings, may_move).await, fallback) {
            (Ok(running), _) => *state = Ok(running),
            (Err(why), None) => return Err(why),
            (Err(why), Some(earlier)) => {
                *state = self.run(earlier, false).await.map_err(|why| Some(why.to_string()));
                return Err(why);
            }
        }
        Ok(())
    }

    /// Stops it, now and after a restart. Its data and its settings stay.
    pub(crate) async fn stop(&self) -> Result<()> {
        // Held throughout, or a start in between would have its settings overwritten, or outlive a restart.
        let mut state = self.state.lock().await;
        if let Some(saved) = self.saved().await? {
            self.vault.put(SECRET, &Saved { is_wanted: false, ..saved }).await?;
        }
        halt(&mut state).await;
        Ok(())
    }

    pub async fn close(&self) {
        let mut state = self.state.lock().await;
        halt(&mut state).await;
    }

    pub(crate) async fn hub(&self) -> Result<Arc<Hub>> {
        let stopped = |_: &_| Failure::Conflict("no hub is running here; start it with `roost hub start`".into());
        self.state.lock().await.as_ref().map(|running| running.hub.clone()).map_err(stopped)
    }

    pub(crate) async fn status(&self) -> Result<HubStatus> {
        Ok(match &*self.state.lock().await {
            Ok(Running { hub, listener, .. }) => HubStatus {
                running: true,
                url: Some(hub.site.url.clone()),
                listen: Some(listener.address.to_string()),
                has_users: hub.has_users().await,
                runners_online: hub.runners_online() as u32,
                oidc_issuer: hub.provider().await?.map(|provider| provider.issuer),
                problem: None,
                tls: hub.site.settings.tls.is_some(),
                shared: hub.site.settings.database.is_some(),
            },
            Err(problem) => HubStatus { problem: problem.clone(), ..HubStatus::default() },
        })
    }
}
