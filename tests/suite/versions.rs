//! A CLI and a daemon of different releases.

use std::{fs, sync::Arc, thread};

use roost_proto::{
    DaemonStatus, Empty, Home,
    daemon_client::DaemonClient,
    daemon_server::{Daemon, DaemonServer},
    header,
    mounts_client::MountsClient,
};
use tokio::{net::UnixListener, runtime::Runtime, sync::Notify};
use tonic::{
    Code, Request, Response, Status,
    transport::{Endpoint, Server},
};

use crate::support::*;

struct OldDaemon(Arc<Notify>);

#[tonic::async_trait]
impl Daemon for OldDaemon {
    async fn status(&self, _: Request<Empty>) -> Result<Response<DaemonStatus>, Status> {
        let mut response = Response::new(DaemonStatus { version: "0.0.1".into(), ..Default::default() });
        response.metadata_mut().insert(header::VERSION, "0.0.1".parse().unwrap());
        Ok(response)
    }

    async fn stop(&self, _: Request<Empty>) -> Result<Response<Empty>, Status> {
        self.0.notify_one();
        Ok(Response::new(Empty {}))
    }
}

#[test]
fn an_older_daemon_is_reported_and_can_be_restarted() {
    let world = World::new();
    let home = Home { config: world.path("home"), state: world.path("home") };
    home.create().unwrap();
    let (lock, runtime, stop) = (home.daemon_lock().unwrap(), Runtime::new().unwrap(), Arc::new(Notify::new()));
    lock.lock().unwrap();
    let listener = runtime.block_on(async { UnixListener::bind(home.socket()) }).unwrap();
    let old = thread::spawn(move || {
        let incoming = futures_util::stream::poll_fn(move |task| {
            listener.poll_accept(task).map_ok(|(stream, _)| stream).map(Some)
        });
        let server = Server::builder().add_service(DaemonServer::new(OldDaemon(stop.clone())));
        runtime.block_on(async {
            tokio::select! {
                _ = server.serve_with_incoming(incoming) => {}
                () = stop.notified() => fs::remove_file(home.socket()).unwrap(),
            }
        });
        drop(runtime);
        lock.unlock().unwrap();
    });

    let ran = world.run("daemon status");
    assert_eq!(ran.code, 0);
    assert_has(ran.stderr, "the daemon 0.0.1; `roost daemon restart`");
    assert_eq!(world.json("daemon restart")["version"], roost_proto::VERSION);
    assert_eq!(world.run("ps").stderr.matches("warning").count(), 0);
    old.join().unwrap();
}

#[test]
fn a_client_of_another_protocol_may_only_ask_after_and_stop_the_daemon() {
    let world = World::new();
    let address = format!("unix://{}", text(&world.json("daemon start")["socket"]));
    let request = || {
        let mut request = Request::new(Empty {});
        request.metadata_mut().insert(header::PROTOCOL, "99".parse().unwrap());
        request
    };
    Runtime::new().unwrap().block_on(async {
        let channel = Endpoint::from_shared(address).unwrap().connect().await.unwrap();
        let refusal = MountsClient::new(channel.clone()).list(request()).await.unwrap_err();
        assert_eq!(
            (refusal.code(), refusal.message()),
            (Code::FailedPrecondition, "the daemon speaks protocol 1, and this client 99")
        );
        DaemonClient::new(channel).stop(request()).await.unwrap();
    });
    world.wait_for_daemon_to_go();
}
