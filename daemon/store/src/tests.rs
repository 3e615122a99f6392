use std::fs;

use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;

use super::*;

mod contract;

fn open() -> (TempDir, Store) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).unwrap();
    (dir, store)
}

/// sled's threads can hold a database's lock for a moment after its last handle has gone.
fn released(dir: &Path) -> &Path {
    for path in files::below(dir).flatten().filter(|path| path.ends_with("db")) {
        fs::File::open(path).unwrap().lock().unwrap();
    }
    dir
}

fn key(name: &str) -> Key {
    Key::new("t").text(name)
}

fn past(name: &str) -> Key {
    Key::history("t").text(name)
}

fn copy_dir(from: &Path, to: &Path) {
    files::remove(to).unwrap();
    for path in files::below(from).flatten() {
        files::replace(&to.join(path.strip_prefix(from).unwrap()), &fs::read(&path).unwrap()).unwrap();
    }
}

#[tokio::test]
async fn the_history_is_opened_only_when_it_is_read_or_handed_a_write() {
    let (dir, store) = open();
    store.commit(Batch::new().put(key("a"), &1).put(past("a"), &1)).await.unwrap();
    drop(store);
    let held = sled::open(released(dir.path()).join("records/history")).unwrap();
    let store = Store::open(dir.path()).unwrap();
    store.commit(Batch::new().add(key("a"), 1)).await.unwrap();
    store.disk().unwrap().records.tidy(true);
    assert_eq!(store.get(&key("a")).await.unwrap(), Some(2));
    assert!(store.get::<u8>(&past("a")).await.is_err());
    drop(held);
    assert_eq!(store.get(&past("a")).await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_commit_that_only_one_database_has_is_made_whole_or_else_reported() {
    let (dir, old) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let commit = async |n: u8| {
        let store = Store::open(released(dir.path())).unwrap();
        store.commit(Batch::new().put(key("a"), &n).put(past("a"), &n)).await.unwrap();
    };
    let both = async || {
        let store = Store::open(released(dir.path())).unwrap();
        Result::<[Option<u8>; 2]>::Ok([store.get(&key("a")).await?, store.get(&past("a")).await?])
    };
    let set_back = |name: &str| copy_dir(&old.path().join(name), &dir.path().join("records").join(name));
    commit(1).await;
    copy_dir(&dir.path().join("records"), old.path());
    commit(2).await;
    set_back("state");
    assert_eq!(both().await.unwrap(), [Some(2); 2]);

    set_back("history");
    assert_eq!(both().await.unwrap(), [Some(2); 2]);

    set_back("history");
    fs::remove_file(dir.path().join("REDO")).unwrap();
    assert!(matches!(both().await, Err(Error::Lost { found: 1, expected: 2, .. })));
    fs::remove_file(dir.path().join("COMMITS")).unwrap();
    for _ in 0..2 {
        assert_eq!(both().await.unwrap(), [Some(2), Some(1)]);
        Store::open(released(dir.path())).unwrap().commit(Batch::new().add(key("n"), 1)).await.unwrap();
    }
}

#[tokio::test]
async fn a_large_value_is_a_file_that_goes_with_its_record() {
    let (dir, store) = open();
    let files = || {
        store.disk().unwrap().records.tidy(true);
        fs::read_dir(dir.path().join("values")).unwrap().count()
    };
    for letter in ["a", "b"] {
        store.commit(Batch::new().put(key("big"), &letter.repeat(50_000))).await.unwrap();
    }
    assert_eq!(store.get(&key("big")).await.unwrap(), Some("b".repeat(50_000)));
    assert_eq!(files(), 1);
    store.delete_all(Key::new("t")).await.unwrap();
    assert_eq!(files(), 0);
}

#[tokio::test]
async fn a_large_value_that_sled_has_goes_with_its_record_too_and_one_that_is_replayed_stays() {
    let (dir, store) = open();
    let put = async |store: Store, letter: &str| {
        store.commit(Batch::new().put(key("big"), &letter.repeat(50_000))).await.unwrap();
    };
    put(store, "a").await;
    put(Store::open(released(dir.path())).unwrap(), "b").await;
    // As a crash leaves it between a commit's writes and its count.
    sled::open(released(dir.path()).join("records/state"))
        .unwrap()
        .insert(generation::COUNT, &1_u64.to_be_bytes())
        .unwrap();
    drop(Store::open(released(dir.path())).unwrap());
    assert_eq!(Store::open(released(dir.path())).unwrap().get(&key("big")).await.unwrap(), Some("b".repeat(50_000)));
    assert_eq!(fs::read_dir(dir.path().join("values")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_crash_while_sled_writes_its_snapshot_loses_nothing() {
    let (dir, store) = open();
    store.commit(Batch::new().put(key("a"), &1)).await.unwrap();
    drop(store);
    std::fs::write(dir.path().join("records/state/snap.00000000FFFFFFFF.generating"), "").unwrap();
    assert_eq!(Store::open(released(dir.path())).unwrap().get(&key("a")).await.unwrap(), Some(1));
}

#[tokio::test]
async fn commits_that_sled_has_missed_come_back_whole_wherever_the_last_is_torn() {
    let ((dir, store), lagging) = (open(), TempDir::new().unwrap());
    let commit = |n: u32| Batch::new().put(key("a"), &n).put(past("z"), &n).put(key("padding"), &"x".repeat(3000));
    let redo = || fs::read(dir.path().join("REDO")).unwrap();
    // Into the second lap, so that older lines follow the new ones.
    for n in 0..100 {
        store.commit(commit(n)).await.unwrap();
    }
    drop(store);
    let old: Vec<_> = files::below(dir.path()).flatten().map(|path| (fs::read(&path).unwrap(), path)).collect();
    let store = Store::open(released(dir.path())).unwrap();
    store.commit(commit(100)).await.unwrap();
    let before = redo();
    store.commit(commit(101)).await.unwrap();
    let after = redo();
    assert_eq!(before.len(), after.len());
    let changed: Vec<_> = (0..after.len()).filter(|at| before[*at] != after[*at]).collect();
    for cut in changed.iter().copied().step_by(changed.len() / 6).chain([after.len()]) {
        let copy = lagging.path().join(cut.to_string());
        for (bytes, path) in &old {
            files::replace(&copy.join(path.strip_prefix(dir.path()).unwrap()), bytes).unwrap();
        }
        fs::write(copy.join("REDO"), [&after[..cut], &before[cut..]].concat()).unwrap();
        let (store, wanted) = (Store::open(&copy).unwrap(), Some(if cut == after.len() { 101 } else { 100 }));
        assert_eq!([store.get(&key("a")).await.unwrap(), store.get(&past("z")).await.unwrap()], [wanted; 2]);
    }
}

#[tokio::test]
async fn a_damaged_commit_is_reported_and_those_after_it_never_come_back() {
    let (dir, store) = open();
    for name in ["one", "two", "six"] {
        store.commit(Batch::new().put(key("a"), &name)).await.unwrap();
    }
    drop(store);
    let path = |name| dir.path().join(name);
    let lose_sled = || {
        fs::remove_dir_all(path("records")).unwrap();
        drop(sled::open(released(&path("records/state"))).unwrap());
    };
    fs::write(path("REDO"), fs::read_to_string(path("REDO")).unwrap().replace("two", "too")).unwrap();
    fs::write(path("COMMITS"), "1").unwrap();
    lose_sled();
    assert!(matches!(Store::open(released(dir.path())), Err(Error::Lost { found: 1, expected: 3, .. })));
    fs::remove_file(path("COMMITS")).unwrap();
    Store::open(released(dir.path())).unwrap().commit(Batch::new().put(key("a"), &"ten")).await.unwrap();
    assert_eq!(Store::open(released(dir.path())).unwrap().get(&key("a")).await.unwrap(), Some("ten".to_owned()));
}

#[tokio::test]
async fn a_log_cut_at_any_byte_keeps_its_whole_appends_and_goes_on() {
    let (dir, store) = open();
    let path = dir.path().join("logs/l.log");
    let mut log = store.new_log("l");
    log.append(&["one", "two\nlines"]).await.unwrap();
    let first = fs::read(&path).unwrap().len();
    log.append(&["three"]).await.unwrap();
    let whole = fs::read(&path).unwrap();

    for (cut, padding) in (0..whole.len()).flat_map(|cut| [(cut, 0), (cut, 100)]) {
        fs::write(&path, [&whole[..cut], &vec![0; padding]].concat()).unwrap();
        let (mut log, mut kept) = store.open_log::<String>("l").await.unwrap();
        assert_eq!(kept.len(), if cut < first { 0 } else { 2 }, "cut at {cut}");
        log.append(&["next"]).await.unwrap();
        kept.push("next".into());
        assert_eq!(store.read_log::<String>("l").await.unwrap(), kept);
    }
}

#[tokio::test]
async fn lines_that_shared_a_commits_flush_outlast_a_power_cut() {
    let ((dir, store), copies) = (open(), TempDir::new().unwrap());
    let (path, mut logs) = (dir.path().join("logs/l.log"), ["l", "gone"].map(|name| store.new_log(name)));
    for log in &mut logs {
        log.append(&[0]).await.unwrap();
    }
    // Apart from the redo file, this is all that is sure to be on disk.
    let old: Vec<_> = files::below(dir.path()).flatten().map(|path| (fs::read(&path).unwrap(), path)).collect();
    let synced = fs::read(&path).unwrap().len();
    for (n, which) in (1..).zip([0, 1, 0]) {
        let (appended, committed) =
            store.append_and_commit(&mut logs[which], &[n], Batch::new().put(key("a"), &n)).await;
        appended.and(committed).unwrap();
    }
    let stale = Batch::new().expect(key("a"), Some(&0)).delete(key("a"));
    assert!(matches!(store.append_and_commit(&mut logs[1], &[4], stale).await, (Ok(()), Err(Error::Conflict))));
    assert_eq!(store.read_log::<u8>("gone").await.unwrap(), [0, 2, 4]);
    assert_eq!(store.read_log::<u8>("l").await.unwrap(), [0, 1, 3]);
    let whole = fs::read(&path).unwrap();
    let with_hole = [&whole[..synced], &[0; 5], &whole[synced + 5..]].concat();
    let mended = [&whole[..synced], &whole[..synced + 4], &with_hole, &whole].map(|left| (left, &whole[..]));
    // No power cut takes what was synced, and the lines are not put behind a gap.
    let cut_by_hand = &whole[..synced - 1];
    for ((left, expected), number) in mended.into_iter().chain([(cut_by_hand, cut_by_hand)]).zip(0..) {
        let copy = copies.path().join(number.to_string());
        for (bytes, path) in old.iter().filter(|(_, path)| !path.ends_with("gone.log")) {
            files::replace(&copy.join(path.strip_prefix(dir.path()).unwrap()), bytes).unwrap();
        }
        fs::copy(dir.path().join("REDO"), copy.join("REDO")).unwrap();
        fs::write(copy.join("logs/l.log"), left).unwrap();
        assert_eq!(Store::open(&copy).unwrap().get(&key("a")).await.unwrap(), Some(3));
        assert_eq!(fs::read(copy.join("logs/l.log")).unwrap(), expected);
        assert!(!copy.join("logs/gone.log").exists());
    }
}

#[tokio::test]
async fn damage_before_the_tail_is_reported_and_left_alone() {
    let (dir, store) = open();
    let mut log = store.new_log("l");
    log.append(&["one"]).await.unwrap();
    log.append(&["two"]).await.unwrap();
    let path = dir.path().join("logs/l.log");
    let damaged = fs::read_to_string(&path).unwrap().replace("one", "own");
    fs::write(&path, &damaged).unwrap();
    let error = store.read_log::<String>("l").await.unwrap_err().to_string();
    assert!(error.contains("line 1 of"), "{error}");
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
}

#[tokio::test]
async fn the_vault_hides_secrets_and_needs_its_own_key() {
    let (dir, store) = open();
    let key_file = dir.path().join("key");
    let vault = Vault::open(store.clone(), &key_file).await.unwrap();
    vault.put("a", &"hunter2").await.unwrap();
    assert_eq!(vault.get::<String>("a").await.unwrap().unwrap(), "hunter2");

    let sealed = store.get_blob("vault/a").await.unwrap().unwrap();
    assert!(!String::from_utf8_lossy(&sealed).contains("hunter2"));
    store.put_blob("vault/b", sealed).await.unwrap();
    assert!(vault.get::<String>("b").await.is_err(), "a secret opens only under its own name");

    fs::write(&key_file, [7; 32]).unwrap();
    let error = Vault::open(store.clone(), &key_file).await.err().unwrap().to_string();
    assert!(error.contains("is the key of another store"), "{error}");
    fs::remove_file(&key_file).unwrap();
    assert!(Vault::open(store, &key_file).await.err().unwrap().to_string().contains("is missing"));
    assert!(!key_file.exists());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn keys_sort_and_nest_as_their_parts_do(
        a in prop::collection::vec("[\\x00\\x01a\u{ff}]{0,3}", 0..3),
        b in prop::collection::vec("[\\x00\\x01a\u{ff}]{0,3}", 0..3),
    ) {
        let key = |parts: &[String]| parts.iter().fold(Key::new("t"), |key, part| key.text(part));
        prop_assert_eq!(key(&a).cmp(&key(&b)), a.cmp(&b));
        prop_assert_eq!(key(&a).as_bytes().starts_with(key(&b).as_bytes()), a.starts_with(&b));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 32, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn records_read_the_same_whichever_of_them_sled_has_been_handed(
        commits in prop::collection::vec((prop::collection::btree_map(0..12_u64, any::<Option<u8>>(), 1..6), any::<bool>()), 1..10),
        limit in 1..6_usize,
        is_history: bool,
    ) {
        let key = if is_history { past } else { key };
        let (dir, memory) = (TempDir::new().unwrap(), Memory::default());
        let records = Records::open(Volume::open(dir.path()).unwrap().into()).unwrap();
        for (changes, is_handed_over) in commits {
            let writes = changes.iter().map(|(n, value)| (key("n").descending(*n), value.as_ref().map(encode))).collect();
            records.write(&writes, &[]).unwrap();
            let change = |batch: Batch, (key, value): (_, Option<_>)| batch.change(key, value.map_or(batch::Change::Delete, batch::Change::Put));
            memory.commit(writes.into_iter().fold(Batch::new(), change)).unwrap();
            if is_handed_over {
                records.tidy(true);
            }
            for first in [Range::new(key("n")).limit(limit), Range::new(key("n")).limit(limit).reversed()] {
                let mut next = Some(first);
                while let Some(range) = next {
                    let (found, wanted) = (records.range::<u8>(&range).unwrap(), memory.range::<u8>(&range).unwrap());
                    prop_assert_eq!((found.keys, found.items), (wanted.keys, wanted.items));
                    next = found.next;
                }
            }
            for key in (0..12).map(|n| key("n").descending(n)) {
                prop_assert_eq!(records.get(&key).unwrap(), memory.get(&key));
            }
        }
    }
}

fn rotation(dir: &TempDir) -> backup::Rotation {
    backup::Rotation { dir: dir.path().join("backups") }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_writes_is_of_one_moment() {
    let ((_dir, store), other) = (open(), TempDir::new().unwrap());
    store.commit((0..3000).fold(Batch::new(), |batch, n| batch.put(key("m").descending(n), &n))).await.unwrap();
    let (writing, mut log) = (store.clone(), store.new_log("d/l"));
    let writer = tokio::spawn(async move {
        for n in 1_u64.. {
            writing
                .commit(Batch::new().put(key("a"), &n).put(past("z"), &n).delete(key("m").descending(n)))
                .await
                .unwrap();
            log.append(&[n]).await.unwrap();
            writing.put_blob("b", n.to_string().into()).await.unwrap();
        }
    });
    let (file, restored) = (other.path().join("backup"), backup::Restored::beside(&other.path().join("store")));
    let mut changes = store.watch(key("a"));
    for _ in 0..5 {
        changes.changed().await.unwrap();
        changes.changed().await.unwrap();
        store.back_up(&file, None).await.unwrap();
        let copy = restored.unpack(&file).await.unwrap();
        let copy = &copy.store;
        let (a, z): (u64, u64) =
            (copy.get(&key("a")).await.unwrap().unwrap(), copy.get(&past("z")).await.unwrap().unwrap());
        let (logged, blob) =
            (copy.read_log::<u64>("d/l").await.unwrap().len() as u64, copy.get_blob("b").await.unwrap());
        let blob: u64 = decode(&blob.unwrap()).unwrap();
        assert!(a == z && a >= logged && logged >= blob && blob + 1 >= a, "{a} {z} {logged} {blob}");
        let left: Vec<u64> = copy.scan::<u64>(Range::new(key("m"))).try_collect().await.unwrap();
        assert_eq!(left.len() as u64, 3000 - a.min(2999));
    }
    writer.abort();
}

#[tokio::test]
async fn a_migration_is_run_only_after_a_backup() {
    let ((dir, store), other) = (open(), TempDir::new().unwrap());
    let add: format::Migration = |store| Box::pin(async move { store.commit(Batch::new().add(key("n"), 1)).await });
    store.migrate(&rotation(&other)).await.unwrap();
    assert!(!rotation(&other).dir.exists());
    store.migrate_by(&[add], &rotation(&other)).await.unwrap();
    assert_eq!(
        (store.get(&key("n")).await.unwrap(), fs::read(dir.path().join("FORMAT")).unwrap()),
        (Some(1), b"2\n".into())
    );
    let before =
        backup::Restored::beside(&other.path().join("s")).unpack(&rotation(&other).before_migration(1)).await.unwrap();
    assert_eq!(before.store.get::<u8>(&key("n")).await.unwrap(), None);
}

#[tokio::test]
async fn deleted_records_give_their_space_back() {
    let (dir, store) = open();
    let size = || files::below(dir.path()).filter_map(|path| Some(path.ok()?.metadata().ok()?.len())).sum::<u64>();
    store.commit(Batch::new().put(key("kept"), &"x".repeat(9000))).await.unwrap();
    for page in 0..20_u64 {
        let put = |batch: Batch, n: u64| batch.put(past("many").descending(page * 200 + n), &"x".repeat(2000));
        store.commit((0..200).fold(Batch::new(), put)).await.unwrap();
    }
    let largest = size();
    store.delete_all(past("many")).await.unwrap();
    let shrinking = async {
        while size() * 5 > largest {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(20), shrinking).await.unwrap();
    assert_eq!(store.get(&key("kept")).await.unwrap(), Some("x".repeat(9000)));
}
