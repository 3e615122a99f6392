//! Feeds roost's own parsers. An input's first line names the file or protocol that the rest stands for.
#![no_main]

#[path = "../../daemon/api/src/http/markdown.rs"]
mod markdown;

use std::{fs, io::Write, path::Path, sync::LazyLock};

use roost_model::{Choice, Defaults, Prices, Progress, Request, Settings};
use roost_store::Store;
use tokio::{io::AsyncWriteExt, net::TcpListener, runtime::Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Runtime::new().unwrap()
});

const AGENT: [(&str, &str); 15] = [
    ("amodal.json", r#"{"name": "a", "version": "1"}"#),
    (".env", ""),
    ("agents/default/AGENT.md", "Help."),
    ("agents/default/agent.json", "{}"),
    ("automations/a.json", ""),
    ("connections/a/spec.json", r#"{"baseUrl": "https://a.invalid"}"#),
    ("connections/a/policy.json", "{}"),
    ("connections/a/openapi.json", "{}"),
    ("evals/a.md", ""),
    ("hooks/a/hook.json", ""),
    ("knowledge/a.md", ""),
    ("skills/a/SKILL.md", ""),
    ("stores/a.json", ""),
    ("tools/a/tool.json", r#"{"description": "A"}"#),
    ("tools/a/handler.ts", "export default () => 1;"),
];

fn agent_file(dir: &Path, name: &str, content: &[u8]) {
    let is_needed = |path: &str| path == "amodal.json" || Path::new(path).parent() == Path::new(name).parent();
    for (path, usual) in AGENT.into_iter().filter(|(path, _)| is_needed(path)) {
        fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
        fs::write(dir.join(path), if path == name { content } else { usual.as_bytes() }).unwrap();
    }
    let _for_scripts = RUNTIME.enter();
    roost_bundle::load_confined(dir, Default::default());
}

async fn backup(dir: &Path, content: &[u8]) {
    let mut packed = flate2::write::GzEncoder::new(fs::File::create(dir.join("a")).unwrap(), Default::default());
    packed.write_all(content).and_then(|()| packed.try_finish()).unwrap();
    let _ = roost_store::backup::verify(&dir.join("a")).await;
}

async fn log(content: &[u8]) {
    static STORE: LazyLock<(tempfile::TempDir, Store)> = LazyLock::new(|| {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        fs::create_dir_all(dir.path().join("logs")).unwrap();
        (dir, store)
    });
    fs::write(STORE.0.path().join("logs/a.log"), content).unwrap();
    let _ = STORE.1.read_log::<serde_json::Value>("a").await;
}

struct Unseen;

impl Progress for Unseen {
    fn delta(&self, _: &str, _: &str) {}

    async fn starting_over(&self, _: String) {}
}

async fn model_stream(provider: &str, content: &[u8]) {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (base_url, provider) = (Some(format!("http://{}", server.local_addr().unwrap())), Some(provider.into()));
    let flags = Choice { model: Some("m".into()), provider, base_url, ..Choice::default() };
    let variable = |name: &str| (name == "ROOST_MODEL_RETRIES").then(|| "0".into());
    let route = Settings { flags: &flags, variable: &variable, manifest: None, defaults: &Defaults::default() }
        .route(None)
        .unwrap();
    let head = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        content.len()
    );
    let answering = async {
        let (mut client, _) = server.accept().await.unwrap();
        client.readable().await.unwrap();
        let _ = client.write_all(&[head.as_bytes(), content].concat()).await;
        client
    };
    let request = Request { system: "", tools: &[], messages: &[], cache_key: "" };
    let _ = tokio::join!(route.complete(&request, &Unseen), answering);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (Some(Ok(name)), Some(content)) = (parts.next().map(str::from_utf8), parts.next()) else { return };
    let (dir, text) = (|| tempfile::tempdir().unwrap(), String::from_utf8_lossy(content));
    match name {
        "backup" => RUNTIME.block_on(backup(dir().path(), content)),
        "log" => RUNTIME.block_on(log(content)),
        "markdown" => assert!(!markdown::to_html(&text).contains("<script")),
        "openapi" => roost_gateway::read_openapi(&text),
        "prices" => drop(Prices::parse(&text)),
        "anthropic" | "google" | "openai-chat" | "openai-responses" => RUNTIME.block_on(model_stream(name, content)),
        _ if AGENT.iter().any(|(path, _)| *path == name) => agent_file(dir().path(), name, content),
        _ => {}
    }
});
