//! The doors: gRPC on the Unix socket, each agent's HTTP API and chat page, the console, and MCP.
//!
//! Invariants: a handler parses, delegates to the runtime and converts; it decides nothing. Every RPC and route is
//! in a table with the [`Authority`] that it needs, and one that is not cannot be reached.

mod backend;
pub mod grpc;
pub mod http;
mod mcp;
mod reports;
mod wire;

use std::task::Poll;

use futures_util::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

/// Who may use an RPC or a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// It holds nothing but roost's own files.
    Anyone,
    /// The user, or a holder of the mount's key.
    Mount,
    /// Anyone, but not another site's page.
    Visitor,
    /// A holder of one of the gateway's keys.
    Key,
    /// A process of the daemon's own user on this machine or, at the console, the owner.
    User,
    /// Whoever knows the owner's passphrase, or has signed in with it.
    Owner,
    /// The owner or, until there is one, the user.
    OwnerIfAny,
}

/// Ends a stream at the first moment after `closing` that it has nothing ready.
fn until<S: Stream + Send + 'static>(items: S, closing: CancellationToken) -> impl Stream<Item = S::Item> + Send {
    let (mut items, mut closed) = (Box::pin(items), Box::pin(closing.cancelled_owned()));
    stream::poll_fn(move |context| match items.poll_next_unpin(context) {
        Poll::Pending => closed.as_mut().poll(context).map(|()| None),
        ready => ready,
    })
}
