//! Answers that come a token at a time: to many readers of one session, and in many sessions at once.

use std::{
    convert::Infallible,
    sync::LazyLock,
    time::{Duration, Instant},
};

use axum::{Router, body::Body, extract::State, serve::ListenerExt};
use futures_util::{StreamExt, future::try_join_all, stream};
use reqwest::Response;
use roost_mocks::MockModel;
use serde_json::json;
use tokio::{runtime::Builder, sync::watch};

use crate::{
    Result,
    measure::{check, interleaved, milliseconds, output, quantile},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, async_client, client},
};

const READERS: usize = 100;
const TOKENS: usize = 200;
const SESSIONS: usize = 1000;
/// Each of the many sessions gets ten tokens a second.
const SLOW_PACE: Duration = Duration::from_millis(100);
const PACE: Duration = Duration::from_millis(10);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

fn chunk(text: &str) -> std::result::Result<String, Infallible> {
    Ok(format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]})))
}

/// A model that never finishes. Under `/told` it says what it is told, and under `/slow` it keeps its own pace.
fn endless_model(told: watch::Receiver<String>) -> Router {
    let events = |body| ([("content-type", "text/event-stream")], body);
    let obey = move |State(mut told): State<watch::Receiver<String>>| async move {
        told.mark_unchanged();
        events(Body::from_stream(stream::unfold(told, async |mut told| {
            told.changed().await.ok()?;
            let said = chunk(&told.borrow());
            Some((said, told))
        })))
    };
    let ramble = move || async move {
        let paced = stream::repeat("word ").then(async |word| {
            tokio::time::sleep(SLOW_PACE).await;
            chunk(word)
        });
        events(Body::from_stream(paced))
    };
    Router::new().route("/told/{*rest}", axum::routing::any(obey)).fallback(ramble).with_state(told)
}

/// Each token is `<MICROSECONDS>`, the time when it was said. Gives how late each came, in ms.
async fn delays(mut response: Response, since: Duration) -> Result<Vec<f64>> {
    let mut delays = Vec::new();
    while let Some(bytes) = response.chunk().await? {
        let (now, text) = (EPOCH.elapsed(), String::from_utf8_lossy(&bytes));
        let stamps =
            text.split('<').filter_map(|part| Some(Duration::from_micros(part.split_once('>')?.0.parse().ok()?)));
        delays.extend(stamps.filter(|said| *said > since).map(|said| (now - said).as_secs_f64() * 1000.0));
        if text.contains("<end>") && !delays.is_empty() {
            break;
        }
    }
    if delays.len() * 10 < TOKENS * 9 { Err("a reader missed tokens".into()) } else { Ok(delays) }
}

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let (serving, teller) =
        (Builder::new_multi_thread().worker_threads(1).enable_all().build()?, watch::Sender::default());
    let listener = serving.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let origin = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    serving.spawn(axum::serve(listener, endless_model(teller.subscribe())).into_future());
    let (roost, blocking, runtime) =
        (Roost::new(model)?, client()?, Builder::new_current_thread().enable_all().build()?);
    let (server, http) = (Server::start(&roost, &blocking)?, async_client()?);
    let port = roost.url.rsplit(':').next().unwrap_or_default();
    let mount = |path| {
        output(&mut roost.command(&format!("dev agent -d --port {port} --model m --base-url {origin}/{path}/v1")))
    };

    mount("told")?;
    let started = roost.post(&blocking, "/sessions/messages", &json!({"message": "go"}))?;
    let session = started["session_id"].as_str().unwrap_or_default();
    let urls = [format!("{}/sessions/history/{session}/events", roost.url), format!("{origin}/told/v1")];
    let [own, direct] = interleaved(5, urls, |url| {
        let readers = runtime.block_on(try_join_all((0..READERS).map(|_| http.get(&*url).send())))?;
        let (since, teller) = (EPOCH.elapsed(), teller.clone());
        serving.spawn(async move {
            for number in 0..=TOKENS {
                tokio::time::sleep(PACE).await;
                let stamp = if number < TOKENS { EPOCH.elapsed().as_micros().to_string() } else { "end".into() };
                teller.send_replace(format!("<{stamp}>"));
            }
        });
        let all = runtime.block_on(try_join_all(readers.into_iter().map(|reader| delays(reader, since))))?;
        Ok(quantile(all.concat(), 0.99))
    })?;
    output(&mut roost.command(&format!("sessions cancel {session}")))?;
    let to_many =
        Row::new("a token to 100 readers at p99, ms", own).floor(direct, "from the model").target(Target::Plus(1.0));

    mount("slow")?;
    let (heard, mut streaming) = watch::channel(0);
    let converse = async |_| {
        let mut answer = http.post(format!("{}/chat", roost.url)).json(&json!({"message": "go"})).send().await?;
        let mut has_heard = false;
        while let Some(bytes) = answer.chunk().await? {
            if !has_heard && String::from_utf8_lossy(&bytes).contains("word") {
                has_heard = true;
                heard.send_modify(|count| *count += 1);
            }
        }
        Result::<()>::Err("a stream ended".into())
    };
    let (commands, megabytes) = std::thread::scope(|scope| {
        let (done, is_done) = tokio::sync::oneshot::channel::<()>();
        let measuring = scope.spawn(|| {
            let _done = done;
            serving.block_on(streaming.wait_for(|count| *count == SESSIONS))?;
            let list = |_| milliseconds(|| check(&output(&mut roost.command("sessions list"))?, "running"));
            Result::Ok(((0..301).map(list).collect::<Result<Vec<_>>>()?, server.megabytes()?))
        });
        let outcome = runtime.block_on(async {
            tokio::select! { Err(why) = try_join_all((0..SESSIONS).map(converse)) => Err(why), _ = is_done => Ok(()) }
        });
        heard.send_replace(SESSIONS);
        outcome.and(measuring.join().map_err(|_| "a client panicked")?)
    })?;
    // The turns then end, and the daemon need not wait for them.
    serving.shutdown_background();
    Ok(vec![
        to_many,
        Row::under("memory with 1,000 sessions streaming, MB", megabytes, 150.0),
        Row::under("`sessions list` meanwhile, at p90, ms", quantile(commands, 0.9), 10.0),
    ])
}
