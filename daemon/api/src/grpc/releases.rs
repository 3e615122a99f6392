//! `roost.v1.Releases`.

use roost_gateway::{Failure, Result};
use roost_proto::{Caller, Empty, Release, ReleaseLocation, ReleaseRequest, releases_server};
use roost_release::{Location, Releases, Version};
use tonic::Request;

use super::{Daemon, Reply, reply};

fn release(version: Version) -> Release {
    Release { version: Some(version.to_string()) }
}

fn wanted(version: Option<String>) -> Result<Option<Version>> {
    let unfit = |text: &str| Failure::Invalid(format!("`{text:.40}` is not a version such as 1.2.3"));
    version.map(|text| text.trim().trim_start_matches('v').parse().map_err(|_| unfit(&text))).transpose()
}

impl Daemon {
    fn releases(&self) -> Result<Releases> {
        let unknown = |why| {
            Failure::Conflict(format!("{why}\nThe release location is in that store, so use `install.sh` instead."))
        };
        Ok(Releases(self.opened().map_err(unknown)?.0.clone()))
    }
}

#[tonic::async_trait]
impl releases_server::Releases for Daemon {
    async fn set_location(&self, request: Request<ReleaseLocation>) -> Reply<Release> {
        let ReleaseLocation { url, key, caller } = request.into_inner();
        let env = caller.unwrap_or_default().env;
        reply(async { self.releases()?.follow(Location::new(&url, &key)?, &env).await.map(release) }).await
    }

    async fn unset_location(&self, _: Request<Empty>) -> Reply<Empty> {
        reply(async { self.releases()?.unfollow().await.map(|()| Empty {}) }).await
    }

    async fn known(&self, request: Request<Caller>) -> Reply<Release> {
        reply(async { Ok(self.releases()?.known(request.into_inner().env).await?.map(release).unwrap_or_default()) })
            .await
    }

    async fn find(&self, request: Request<ReleaseRequest>) -> Reply<Release> {
        let ReleaseRequest { version, caller, .. } = request.into_inner();
        let env = caller.unwrap_or_default().env;
        reply(async { self.releases()?.find(wanted(version)?.as_ref(), &env).await.map(release) }).await
    }

    async fn fetch(&self, request: Request<ReleaseRequest>) -> Reply<Release> {
        let ReleaseRequest { version, dir, caller } = request.into_inner();
        let env = caller.unwrap_or_default().env;
        reply(async { self.releases()?.fetch(wanted(version)?.as_ref(), dir.into(), &env).await.map(release) }).await
    }
}
