//! Signing a terminal in by a code that is confirmed in a browser.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use roost_gateway::{Failure, digest};
use roost_link::rest::DeviceCode;
use roost_store::{Batch, random_id};
use serde::{Deserialize, Serialize};

use super::{Kind, User};
use crate::{
    Hub, Result,
    records::{checked_name, expiring, table},
};

const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const CODE_CHARS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub address: IpAddr,
    expires_at: Timestamp,
    /// Of the terminal's secret, whose start is the code that people see.
    hash: String,
    state: State,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Pending,
    /// A user, in an era.
    AllowedBy(String, u32),
    Refused,
}

fn lapsed() -> Failure {
    Failure::Invalid("this code is wrong, has been used or has expired; run `roost login` again".into())
}

/// A code as people type it, in the form that it is stored by.
fn plain(code: &str) -> String {
    let kept = code.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    kept.replace('o', "0").replace(['i', 'l'], "1")
}

impl Hub {
    pub async fn begin_device(&self, name: &str, address: IpAddr) -> Result<DeviceCode> {
        self.attempts.by_address(address)?;
        let (device_code, expires_at) = (random_id(CODE_CHARS + 40), Timestamp::now() + LIFETIME);
        let (code, hash) = (&device_code[..CODE_CHARS], digest(&device_code));
        let device = Device { name: checked_name(name)?, address, expires_at, hash, state: State::Pending };
        self.store.commit(expiring("device", code, expires_at, &device)).await?;
        let (user_code, page) =
            (format!("{}-{}", &code[..4], &code[4..]).to_uppercase(), format!("{}/device", self.site.url));
        Ok(DeviceCode {
            verification_uri_complete: format!("{page}?code={user_code}"),
            verification_uri: page,
            expires_in: LIFETIME.as_secs().unsigned_abs(),
            interval: 1,
            device_code,
            user_code,
        })
    }

    async fn current_device(&self, code: &str) -> Result<Device> {
        self.record("device", code)
            .await?
            .filter(|device: &Device| device.expires_at > Timestamp::now())
            .ok_or_else(lapsed)
    }

    /// One that waits to be confirmed.
    pub async fn device(&self, code: &str, from: IpAddr) -> Result<Device> {
        self.attempts.by_address(from)?;
        Some(self.current_device(&plain(code)).await?)
            .filter(|device| device.state == State::Pending)
            .ok_or_else(lapsed)
    }

    pub async fn decide_device(&self, code: &str, user: &User, is_allowed: bool, from: IpAddr) -> Result<()> {
        let (device, key) = (self.device(code, from).await?, table("device").text(&plain(code)));
        let state = if is_allowed { State::AllowedBy(user.id.clone(), user.era) } else { State::Refused };
        let unchanged = Batch::new().expect(key.clone(), Some(&device));
        match self.store.commit(unchanged.put(key, &Device { state, ..device })).await {
            Err(roost_store::Error::Conflict) => Err(lapsed()),
            stored => Ok(stored?),
        }
    }

    /// The terminal's token, once its code has been confirmed.
    pub async fn poll_device(&self, secret: &str) -> Result<Option<String>> {
        let code = secret.get(..CODE_CHARS).ok_or_else(lapsed)?;
        let device = Some(self.current_device(code).await?).filter(|device| device.hash == digest(secret));
        match device.ok_or_else(lapsed)?.state {
            State::Pending => Ok(None),
            State::Refused => Err(Failure::Denied("the sign-in was refused in the browser".into())),
            State::AllowedBy(user, era) => {
                let user = self.user_in(&user, era).await?.ok_or_else(lapsed)?;
                let device: Device = self.take("device", code).await?.ok_or_else(lapsed)?;
                Ok(Some(self.issue(user.token(Kind::Cli, &device.name)).await?.1))
            }
        }
    }
}
