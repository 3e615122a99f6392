//! Ports: choosing one, and accepting connections on it.

mod staying;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use self::staying::staying;
use crate::{Error, Result};

/// How long open connections get to send their last bytes.
const GRACE: Duration = Duration::from_secs(1);
const BACKLOG: u32 = 4096;
const MAX_CONNECTIONS: u64 = 16_384;

/// Serves one connection, and winds it up when the token is cancelled.
pub type Handler = Arc<dyn Fn(TcpStream, CancellationToken) -> BoxFuture<'static, ()> + Send + Sync>;

/// Binds the `explicit` port, which must be free. Without one, or with 0, binds the first free one of `preferred`,
/// or else any.
pub async fn bind(
    host: IpAddr,
    explicit: Option<u16>,
    preferred: impl IntoIterator<Item = u16>,
) -> Result<TcpListener> {
    let port = explicit.unwrap_or(0);
    for port in preferred.into_iter().filter(|_| port == 0).collect::<Vec<_>>() {
        if let Ok(listener) = listen((host, port).into()) {
            return Ok(listener);
        }
    }
    listen((host, port).into()).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            Error::conflict(format!("port {port} is taken")).hint("name another, or 0 for any free one")
        }
        _ => Error::invalid(format!("cannot listen on {}: {error}", SocketAddr::new(host, port))),
    })
}

/// As `TcpListener::bind`, but with room for a crowd that comes at once.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub struct Listener {
    pub address: SocketAddr,
    accepting: AbortOnDropHandle<()>,
    connections: TaskTracker,
    closing: CancellationToken,
}

impl Listener {
    pub fn spawn(socket: TcpListener, handler: Handler) -> Result<Self> {
        let address = socket.local_addr().map_err(roost_store::Error::from)?;
        let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
        let accepting =
            AbortOnDropHandle::new(tokio::spawn(accept(socket, handler, connections.clone(), closing.clone())));
        Ok(Self { address, accepting, connections, closing })
    }

    /// Where a browser on this machine finds it.
    pub fn url(&self) -> String {
        let host = match self.address.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!("http://{}", SocketAddr::new(host, self.address.port()))
    }

    /// Returns once the port is free again.
    pub async fn close(self) {
        self.accepting.abort();
        let _ = self.accepting.await;
        self.closing.cancel();
        self.connections.close();
        let _ = tokio::time::timeout(GRACE, self.connections.wait()).await;
    }
}

async fn accept(socket: TcpListener, handler: Handler, connections: TaskTracker, closing: CancellationToken) {
    // A crowd at one port leaves descriptors for the store and for the other ports.
    let most = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |all| MAX_CONNECTIONS.min(all / 2));
    loop {
        match socket.accept().await {
            Ok(_) if connections.len() as u64 >= most => {}
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                let (serving, closing) = (handler(stream, closing.child_token()), closing.clone());
                connections.spawn(async move {
                    let overdue = async {
                        closing.cancelled().await;
                        tokio::time::sleep(GRACE).await;
                    };
                    tokio::select! { () = staying(serving) => {}, () = overdue => {} }
                });
            }
            Err(error) => {
                // Out of descriptors, most likely; trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
