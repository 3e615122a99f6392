//! What every back end does. Each test has two handles, which for PostgreSQL share nothing but the database.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use super::*;

async fn a_failed_expectation_applies_nothing(store: Store, other: Store) {
    store.commit(Batch::new().expect::<u8>(key("a"), None).put(key("a"), &1)).await.unwrap();
    let stale = Batch::new().put(key("b"), &2).expect(key("a"), Some(&7));
    assert!(matches!(store.commit(stale).await, Err(Error::Conflict)));
    assert_eq!(other.get::<u8>(&key("b")).await.unwrap(), None);
}

async fn of_racing_writers_one_wins_and_counters_miss_none(store: Store, other: Store) {
    let mut writers = tokio::task::JoinSet::new();
    for id in 0..64 {
        let store = if id % 2 == 0 { store.clone() } else { other.clone() };
        writers.spawn(async move {
            store.commit(Batch::new().add(key("count"), 1)).await.unwrap();
            store.commit(Batch::new().expect::<u8>(key("winner"), None).put(key("winner"), &id)).await.is_ok()
        });
    }
    assert_eq!(writers.join_all().await.into_iter().filter(|won| *won).count(), 1);
    assert_eq!(store.get(&key("count")).await.unwrap(), Some(64));
}

async fn ranges_page_within_their_prefix(store: Store, other: Store) {
    let batch = (0..5).fold(Batch::new(), |batch, n| batch.put(key("a").descending(n), &n));
    store.commit(batch.put(key("ab"), &99)).await.unwrap();
    let (mut seen, mut next) = (Vec::<u64>::new(), Some(Range::new(key("a")).limit(2)));
    while let Some(range) = next {
        let page = other.range::<u64>(&range).await.unwrap();
        seen.extend(page.items);
        next = page.next;
    }
    assert_eq!(seen, [4, 3, 2, 1, 0]);
    let backwards: Vec<_> = other.scan::<u64>(Range::new(key("a")).limit(2).reversed()).try_collect().await.unwrap();
    assert_eq!(backwards, [0, 1, 2, 3, 4]);
    store.delete_all(key("a")).await.unwrap();
    assert_eq!(other.range::<u64>(&Range::new(Key::new("t"))).await.unwrap().items, [99]);
}

async fn a_watcher_hears_only_of_its_prefix(store: Store, other: Store) {
    let (mut ours, theirs) = (other.watch(key("a")), other.watch(key("b")));
    store.commit(Batch::new().put(key("a").text("x"), &1)).await.unwrap();
    ours.changed().await.unwrap();
    store.commit(Batch::new()).await.unwrap();
    assert!(!theirs.has_changed().unwrap());
}

async fn logs_and_blobs_are_kept_replaced_and_deleted(store: Store, other: Store) {
    let read = async |name| other.read_log::<u8>(name).await.unwrap();
    for name in ["d/a", "d/b", "dd"] {
        store.new_log(name).append(&[1, 2]).await.unwrap();
    }
    store.open_log::<u8>("d/a").await.unwrap().0.append(&[3]).await.unwrap();
    store.replace_log("d/b", &[7]).await.unwrap();
    assert_eq!((read("d/a").await, read("d/b").await), (vec![1, 2, 3], vec![7]));
    let backwards = other.read_log_backwards::<u8>("d/a").await.unwrap();
    assert_eq!(Vec::from_iter(backwards.map(Result::unwrap)), [3, 2, 1]);
    store.delete_logs("d").await.unwrap();
    assert_eq!((read("d/a").await, read("dd").await), (vec![], vec![1, 2]));
    for byte in [0, 255] {
        store.put_blob("b", vec![byte; 100_000]).await.unwrap();
    }
    assert_eq!(other.get_blob("b").await.unwrap(), Some(vec![255; 100_000]));
    store.delete_blob("b").await.unwrap();
    assert_eq!(other.get_blob("b").await.unwrap(), None);
}

async fn a_lease_has_one_holder_at_a_time(store: Store, other: Store) {
    let is_held = AtomicBool::new(false);
    let hold = async |store: &Store| {
        let _lease = store.lease("one").await.unwrap();
        assert!(!is_held.swap(true, Ordering::SeqCst));
        store.lease("another").await.unwrap();
        store.commit(Batch::new().add(key("held"), 1)).await.unwrap();
        is_held.store(false, Ordering::SeqCst);
    };
    futures_util::future::join_all([&store, &other].repeat(10).into_iter().map(hold)).await;
    assert_eq!(store.get(&key("held")).await.unwrap(), Some(20));
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn postgres(dir: &Path) -> (Server, String) {
    let _ = rustls::crypto::CryptoProvider::install_default(provider());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/peers/postgres.sh"));
    let mut server = Server(command.arg(dir).arg(port.to_string()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("ready to accept connections")));
    (server, format!("postgres://postgres@127.0.0.1:{port}/postgres"))
}

#[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

macro_rules! on_every_back_end {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn on_disk_and_in_memory() {
                let (_dir, disk) = open();
                for store in [disk, Store::in_memory()] {
                    $test(store.clone(), store).await;
                }
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: run `make test-peers`"]
            async fn in_postgres() {
                let dir = TempDir::new().unwrap();
                let (_server, url) = postgres(dir.path());
                let (one, other) = tokio::try_join!(Store::shared(&url), Store::shared(&url)).unwrap();
                $test(one, other).await;
            }
        }
    )*};
}

on_every_back_end!(
    a_failed_expectation_applies_nothing,
    of_racing_writers_one_wins_and_counters_miss_none,
    ranges_page_within_their_prefix,
    a_watcher_hears_only_of_its_prefix,
    logs_and_blobs_are_kept_replaced_and_deleted,
    a_lease_has_one_holder_at_a_time
);
