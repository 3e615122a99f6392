//! Many links from one process, each of which reports once and then only answers pings.

use futures_util::{StreamExt, stream};
use hyper_util::service::TowerToHyperService;
use roost_link::{
    Client, Endpoint, tunnel,
    wire::{
        Decision, File, Message, Progress, State,
        runner_server::{Runner, RunnerServer},
    },
};
use roost_proto::Empty;
use tonic::{Request, Response, Status};

use super::Hub;
use crate::Result;

type Reply<T> = std::result::Result<Response<T>, Status>;
type Replies<T> = stream::BoxStream<'static, std::result::Result<T, Status>>;

struct Idle;

fn refused<T>() -> Reply<T> {
    Err(Status::invalid_argument("this runner stays idle"))
}

#[tonic::async_trait]
impl Runner for Idle {
    type WatchStream = Replies<State>;
    type DeliverStream = Replies<Progress>;

    async fn watch(&self, _: Request<Empty>) -> Reply<Self::WatchStream> {
        let state = State { mount: "idle".into(), report: Some(Default::default()), ..State::default() };
        Ok(Response::new(stream::iter([Ok(state)]).chain(stream::pending()).boxed()))
    }

    async fn welcome(&self, _: Request<Empty>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }

    async fn deliver(&self, _: Request<Message>) -> Reply<Self::DeliverStream> {
        refused()
    }

    async fn decide(&self, _: Request<Decision>) -> Reply<Empty> {
        refused()
    }

    async fn put_file(&self, _: Request<File>) -> Reply<Empty> {
        refused()
    }

    async fn dismiss(&self, _: Request<Empty>) -> Reply<Empty> {
        refused()
    }
}

pub fn megabytes(hub: &Hub, count: usize) -> Result<f64> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    for number in 0..count {
        let (id, key) = hub.runner(&format!("idle-{number}"))?;
        let client = Client::new(Endpoint::parse(&hub.url())?, |_| None).with_token(&key)?;
        let bytes = roost_link::bytes_of(runtime.block_on(client.link(&id, None, false))?, Default::default());
        let _entered = runtime.enter();
        runtime.spawn(tunnel::runner_side().serve_connection(bytes, TowerToHyperService::new(RunnerServer::new(Idle))));
    }
    // Long enough for each link to have been pinged, and for a dead one to be dropped.
    std::thread::sleep(std::time::Duration::from_secs(25));
    let megabytes = hub.daemon.megabytes()?;
    let runners = hub.get(&format!("orgs/{}/runners", hub.org))?;
    let online = runners.as_array().into_iter().flatten().filter(|runner| runner["online"] == true).count();
    if online == count { Ok(megabytes) } else { Err(format!("{online} of {count} runners are online").into()) }
}
