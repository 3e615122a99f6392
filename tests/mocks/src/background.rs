//! A server on a thread of its own, for tests that have no runtime.

use std::thread::{self, JoinHandle};

use tokio::{net::TcpListener, runtime::Builder, sync::oneshot};

/// Once it is dropped, the server's ports and connections are closed.
pub(crate) struct Background(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Background {
    pub fn run(server: impl Future<Output = ()> + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel::<()>();
        let serve = async move {
            tokio::select! {
                () = server => {}
                _ = stopped => {}
            }
        };
        let thread = thread::spawn(move || {
            Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(serve)
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Hands a bound socket to the runtime that this is called in.
pub(crate) fn adopt(listener: std::net::TcpListener) -> TcpListener {
    listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).expect("a socket")
}
