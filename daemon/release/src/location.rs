//! Reading a location, which is laid out as GitHub's releases are.

use std::{collections::HashMap, env::consts, time::Duration};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use ring::signature;
use roost_gateway::{
    Failure, Result, digest,
    integrations::web_url,
    rest::{Answer, Fetch},
};
use roost_model::network::is_loopback;
use semver::Version;
use serde::{Deserialize, Serialize};

/// The most bytes, and the most time.
type Bounds = (usize, Duration);

const OF_LIST: Bounds = (1 << 20, Duration::from_secs(30));
const OF_ARCHIVE: Bounds = (512 << 20, Duration::from_mins(15));
/// What comes before the 32 bytes of an Ed25519 key in its SubjectPublicKeyInfo.
const KEY_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

pub type Variables = HashMap<String, String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Location {
    url: String,
    key: Vec<u8>,
}

/// This machine's archive in a signed list.
pub(crate) struct Listed {
    pub version: Version,
    /// The archive's name without `.tar.gz`, which is also that of the directory in it.
    pub stem: String,
    checksum: String,
}

fn target() -> String {
    format!("{}-{}", consts::ARCH, if consts::OS == "macos" { "apple-darwin" } else { "unknown-linux-gnu" })
}

impl Location {
    pub fn new(url: &str, key: &str) -> Result<Self> {
        let url = web_url(url)?;
        if url.scheme() != "https" && !is_loopback(&url) || !url.username().is_empty() || url.query().is_some() {
            return Err(Failure::Invalid("a release location is an https URL, with no user and no query".into()));
        }
        let bytes = BASE64_STANDARD.decode(key.trim()).unwrap_or_default();
        let key = bytes.strip_prefix(&KEY_PREFIX).filter(|key| key.len() == 32);
        let key = key.ok_or_else(|| {
            Failure::Invalid("the key is not the middle line of an Ed25519 public key's PEM file".into())
        })?;
        Ok(Self { url: url.as_str().trim_end_matches('/').into(), key: key.into() })
    }

    async fn get(&self, path: &str, (most_bytes, patience): Bounds, variables: &Variables) -> Result<Vec<u8>> {
        let url = web_url(&format!("{}/{path}", self.url))?;
        let request = Fetch { most_bytes, patience: Some(patience), ..Fetch::get(url.clone()) };
        let (answer, _) = request.send(|name| variables.get(name).cloned()).await?;
        match answer {
            Answer { status, body, .. } if status.is_success() => Ok(body),
            Answer { status, .. } if status == 404 => {
                Err(Failure::NotFound(format!("there is no such release: {url} is not found")))
            }
            Answer { status, .. } => Err(Failure::Upstream(format!("{url} answered {status}"))),
        }
    }

    pub(crate) async fn find(&self, wanted: Option<&Version>, variables: &Variables) -> Result<Listed> {
        let dir = wanted.map_or("latest/download".into(), |version| format!("download/v{version}"));
        let list = self.get(&format!("{dir}/SHA256SUMS"), OF_LIST, variables).await?;
        let signed = self.get(&format!("{dir}/SHA256SUMS.sig"), OF_LIST, variables).await?;
        signature::UnparsedPublicKey::new(&signature::ED25519, &self.key).verify(&list, &signed).map_err(|_| {
            Failure::Upstream(format!("the release at {}/{dir} is not signed with the location's key", self.url))
        })?;
        let listed = |line: &str| {
            let (checksum, name) = line.split_once(' ')?;
            let stem = name.trim_matches([' ', '*']).strip_suffix(".tar.gz")?;
            let version = stem.strip_prefix("roost-")?.strip_suffix(&format!("-{}", target()))?.parse().ok()?;
            Some(Listed { version, stem: stem.into(), checksum: checksum.into() })
        };
        let list = String::from_utf8_lossy(&list);
        if list.contains('\0') {
            return Err(Failure::Upstream(format!("{}/{dir}/SHA256SUMS is not UTF-8 text", self.url)));
        }
        let fitting = list
            .trim_start_matches('\u{feff}')
            .lines()
            .filter_map(listed)
            .filter(|one| wanted.is_none_or(|wanted| *wanted == one.version));
        let none =
            || Failure::NotFound(format!("the release at {}/{dir} has no such archive for {}", self.url, target()));
        fitting.max_by_key(|one| one.version.clone()).ok_or_else(none)
    }

    pub(crate) async fn download(&self, listed: &Listed, variables: &Variables) -> Result<Vec<u8>> {
        let Listed { version, stem, checksum } = listed;
        let archive = self.get(&format!("download/v{version}/{stem}.tar.gz"), OF_ARCHIVE, variables).await?;
        let is_whole = hex::decode(checksum).is_ok_and(|sum| BASE64_URL_SAFE_NO_PAD.encode(sum) == digest(&archive));
        is_whole
            .then_some(archive)
            .ok_or_else(|| Failure::Upstream(format!("{stem}.tar.gz does not have its signed checksum")))
    }
}
