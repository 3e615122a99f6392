//! What `roost` and `roostd` agree on: the `roost.v1` protocol, and where the socket and files are.
//!
//! Invariant: a message serialises as the JSON that users see, so the CLI and the pages share one shape.

mod home;
mod json;
mod words;

pub use home::{Home, opencode_database};
pub use json::{Duration, Json, Timestamp, text_of_result};
pub use words::{count, dollars, milliseconds, name_of, thousands};

tonic::include_proto!("roost.v1");

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// This release. A CLI and a daemon that differ here say so and go on.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Raised when a change would make an older peer misbehave. A daemon refuses a CLI that differs here.
pub const PROTOCOL: u32 = 1;

/// The largest gRPC message that the daemon accepts, and the largest HTTP body.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

/// Metadata keys.
pub mod header {
    /// On replies: the daemon's [`VERSION`](crate::VERSION).
    pub const VERSION: &str = "roost-version";
    /// On requests: the client's [`PROTOCOL`](crate::PROTOCOL).
    pub const PROTOCOL: &str = "roost-protocol";
    /// On errors: what to do next.
    pub const HINT: &str = "roost-hint-bin";
    /// On errors that a terminal can put right: [`NO_OWNER`] or [`NEEDS_TOKEN`].
    pub const LACKING: &str = "roost-lacking";
    pub const NO_OWNER: &str = "owner";
    pub const NEEDS_TOKEN: &str = "token";
    /// On requests: the owner's passphrase and code, or the token of a sign-in.
    pub const PASSPHRASE: &str = "roost-passphrase-bin";
    pub const CODE: &str = "roost-code";
    pub const SIGN_IN: &str = "roost-sign-in";
}

impl ToolPage {
    /// The name, the description and the mode of each tool.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str, Effect)> {
        let mut rest = self.text.as_str();
        let mut take = move |length: u32| {
            let (taken, after) = rest.split_at_checked(length as usize)?;
            rest = after;
            Some(taken)
        };
        let tools = self.lengths.as_chunks().0.iter().zip(self.modes());
        tools.map_while(move |([name, description], mode)| Some((take(*name)?, take(*description)?, mode)))
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.file.as_str(), self.line) {
            ("", _) => f.write_str(&self.message),
            (file, Some(line)) => write!(f, "{file}:{line}: {}", self.message),
            (file, None) => write!(f, "{file}: {}", self.message),
        }
    }
}

/// The environment that is meant where none is named.
pub const PRODUCTION: &str = "production";
/// The one that is promoted from.
pub const PREVIEW: &str = "preview";

impl Deployment {
    pub fn is_finished(&self) -> bool {
        matches!(self.status(), BuildStatus::Ready | BuildStatus::Failed)
    }
}
