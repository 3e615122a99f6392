//! A throw-away home with a daemon and a mock model, and ways to watch what happens in it.

pub mod browser;
pub mod deploying;
mod gateway;
mod http;
pub mod lived_in;
pub mod load;
pub mod oauth;
pub mod postgres;
mod process;
pub mod project;
pub mod relays;
mod scripted;
pub mod team;
pub mod tmux;
mod world;

use std::{
    env, mem,
    net::{TcpListener, UdpSocket},
    ops::Range,
    path::PathBuf,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

pub use roost_mocks::{End, Fault, Gate, KEY, Part, Protocol, Reply, Revision, TokenReply, Upstream};
pub use serde_json::{Value, json};

pub use self::{
    gateway::{PASSPHRASE, call},
    http::{Api, cookie_of},
    process::{Running, signal},
    scripted::frame,
    world::{ROOST, ROOSTD, World},
};

/// The smallest PNG.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const PATIENCE: Duration = Duration::from_secs(30);

/// Asks until there is an answer. The error says how things stand meanwhile.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(state) => assert!(began.elapsed() < PATIENCE, "gave up waiting: {state}"),
        }
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or_else(|| what.to_owned()));
}

/// Waits for some text to hold `wanted`, and returns it.
#[track_caller]
pub fn wait_for_text(wanted: &str, mut read: impl FnMut() -> String) -> String {
    eventually(|| match read() {
        text if text.contains(wanted) => Ok(text),
        text => Err(format!("`{wanted}` is not in:\n{text}")),
    })
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "`{wanted}` is not in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, unwanted: &str) {
    assert!(!text.as_ref().contains(unwanted), "`{unwanted}` is in:\n{}", text.as_ref());
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// One field of each item of a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list")).iter().map(|item| item[field].clone()).collect()
}

pub fn json_lines(text: &str) -> Value {
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// A file that `tests/peers/install.sh` installed.
pub fn peer(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("ROOST_PEERS").expect("run this with `make test-peers`")).join(path)
}

/// A port that no other test is given, even while nothing listens on it.
///
/// It is below those that the system hands out, in a block that this process has claimed. The claim is a UDP socket on
/// the block's first port, which keeps other test processes out until this one ends.
pub fn free_port() -> u16 {
    const BLOCK: u16 = 100;
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let claim = |first: u16| Some((first, UdpSocket::bind(("127.0.0.1", first)).ok()?));
    let mut unused = UNUSED.lock().unwrap();
    loop {
        if let Some(port) = unused.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            return port;
        }
        let (first, socket) = (20_000..30_000).step_by(BLOCK.into()).find_map(claim).expect("a free block of ports");
        mem::forget(socket);
        *unused = first..first + BLOCK;
    }
}
