//! Calls to language models: which one, over which protocol, and what to do when it fails.
//!
//! Invariants: a call succeeds only once its stream's terminal marker has arrived. What a provider returns
//! opaquely goes back unchanged to the same endpoint and model, and to no other. A key goes only to the URL
//! that it was configured for, and never into an error.

mod conversation;
mod error;
mod events;
mod model;
pub mod network;
mod prices;
mod protocol;
mod provider;
mod reach;
mod retry;
mod routing;

pub use conversation::{
    Answer, Earlier, Image, Message, Progress, Request, Stop, ToolCall, ToolOutput, ToolSpec, Usage,
};
pub use error::{Error, ErrorKind};
pub use events::bounded_events;
pub use model::{Model, without_secrets};
pub use prices::{Cost, Price, Prices};
pub use protocol::Encoding;
pub use provider::Provider;
pub use reach::Reach;
pub use retry::Route;
pub use routing::{Choice, Defaults, Gateway, Settings, Unusable, is_model_variable};
