//! Releases of roost at a location that the owner has named.
//!
//! Invariant: nothing is unpacked unless its checksum is in a list that the location's key has signed. Without a
//! location, nothing is contacted.

mod location;

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use roost_gateway::{Failure, Result};
use roost_store::{Batch, Key, Store};
pub use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::location::{Location, Variables};

const LOOK_EVERY: SignedDuration = SignedDuration::from_hours(24);

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
struct Followed {
    location: Location,
    latest: Version,
    looked_at: Timestamp,
}

fn key() -> Key {
    Key::new("release-location")
}

#[derive(Clone)]
pub struct Releases(pub Store);

impl Releases {
    /// Returns the latest version there.
    pub async fn follow(&self, location: Location, variables: &Variables) -> Result<Version> {
        let latest = location.find(None, variables).await?.version;
        let followed = Followed { location, latest: latest.clone(), looked_at: Timestamp::now() };
        self.0.commit(Batch::new().put(key(), &followed)).await?;
        Ok(latest)
    }

    pub async fn unfollow(&self) -> Result<()> {
        Ok(self.0.commit(Batch::new().delete(key())).await?)
    }

    async fn location(&self) -> Result<Location> {
        let none = "there is no release location; name one with `roost upgrade --from URL --key KEY`";
        Ok(self.0.get::<Followed>(&key()).await?.ok_or_else(|| Failure::Conflict(none.into()))?.location)
    }

    /// The latest version at the last look, which is repeated in the background if it was long ago.
    pub async fn known(&self, variables: Variables) -> Result<Option<Version>> {
        let Some(Followed { latest, looked_at, .. }) = self.0.get(&key()).await? else { return Ok(None) };
        let this = self.clone();
        let looking = async move {
            // Noted first, so that a location which is down is not asked at every start.
            let note = |old: Option<Followed>| old.map(|old| Followed { looked_at: Timestamp::now(), ..old });
            let _ = this.0.commit(Batch::new().update(key(), note)).await;
            if let Err(why) = this.find(None, &variables).await {
                tracing::warn!("the latest release is not known: {why}");
            }
        };
        if Timestamp::now().duration_since(looked_at).abs() > LOOK_EVERY {
            tokio::spawn(looking);
        }
        Ok(Some(latest))
    }

    /// That version if it is there, or else the latest.
    pub async fn find(&self, wanted: Option<&Version>, variables: &Variables) -> Result<Version> {
        let location = self.location().await?;
        let found = location.find(wanted, variables).await?.version;
        if wanted.is_none() {
            let (latest, looked_at) = (found.clone(), Timestamp::now());
            let note = move |old: Option<Followed>| {
                old.map(|old| if old.location == location { Followed { latest, looked_at, ..old } } else { old })
            };
            self.0.commit(Batch::new().update(key(), note)).await?;
        }
        Ok(found)
    }

    pub async fn fetch(&self, wanted: Option<&Version>, dir: PathBuf, variables: &Variables) -> Result<Version> {
        let location = self.location().await?;
        let listed = location.find(wanted, variables).await?;
        let archive = location.download(&listed, variables).await?;
        let unpacking = move || {
            let mut files = tar::Archive::new(flate2::read::GzDecoder::new(&*archive));
            files.unpack(&dir)?;
            let top = dir.join(&listed.stem);
            for entry in top.read_dir()? {
                let entry = entry?;
                std::fs::rename(entry.path(), dir.join(entry.file_name()))?;
            }
            std::io::Result::Ok(listed.version)
        };
        roost_store::unblock(unpacking)
            .await
            .map_err(|why| Failure::Upstream(format!("the release cannot be unpacked: {why}")))
    }
}
