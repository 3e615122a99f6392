//! `roost backup`, `restore` and `doctor`.

use std::{fs, path::Path};

use crate::support::{load::*, *};

#[test]
fn a_backup_taken_under_load_comes_back_whole_on_another_machine() {
    let (load, fresh) = (Load::new(), World::new());
    let (_daemon, file, mut promised) = (load.start(""), load.world.path("b.backup"), Vec::new());
    assert_has(load.world.fails("backup b.backup"), "needs the owner's passphrase");
    load.during(|| {
        wait_until("the load is under way", || load.promises.lock().unwrap().len() > 30);
        promised = load.promises.lock().unwrap().clone();
        load.world.as_owner("backup b.backup");
    });
    let mut plain = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(fs::File::open(&file).unwrap()), &mut plain).unwrap();
    let plain = String::from_utf8_lossy(&plain);
    assert!(plain.starts_with("roost-backup 1 1 20") && plain.contains("mark-"));
    [KEY, "refresh-token-", PASSPHRASE].iter().for_each(|secret| assert_lacks(&plain, secret));

    let restore = format!("restore {}", file.display());
    assert_has(fresh.fails(&restore), "needs the passphrase that it was taken with");
    assert_has(fresh.piped(&format!("{restore} --passphrase-stdin"), "another one\n").stderr, "not the passphrase");
    load.world.ok("daemon stop");
    fresh.as_owner(&restore);
    assert_eq!(load.agent.send("POST /chat/sync", json!({"message": "hi"})).1["response"], "echo: hi");
    let approved = column(&fresh.json("approvals list --all"), "id").len();
    assert!(approved >= promised.iter().filter(|promise| promise.work == Work::Approval).count());
    promised.retain(|promise| promise.work != Work::Approval);
    assert_eq!(load.faults(&promised, true), [""; 0]);
    assert_has(fresh.fails(&restore), "needs the owner's passphrase");
}

#[test]
fn nothing_is_replaced_by_a_backup_that_is_not_whole_and_the_old_store_is_kept() {
    let ((world, _), other) = (World::mounted(), World::new());
    let first = world.session("first");
    assert_has(world.run("backup b").stderr, "keep a copy of");
    let (whole, second) = (fs::read(world.path("b")).unwrap(), world.session("second"));
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let mut unpacked = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&whole[..]), &mut unpacked).unwrap();
    for (bytes, said) in [
        (&whole[..whole.len() - 5], "damaged or cut short"),
        (&flipped, "damaged"),
        (&unpacked, "has been unpacked; pack it again with `gzip FILE`"),
        (b"notes", "not a roost backup"),
        (b"", "not a roost backup"),
    ] {
        world.write("bad", bytes);
        assert_has(world.fails("restore bad"), said);
    }
    assert_has(world.fails("restore absent"), "cannot be read");
    assert_has(world.fails("backup notes/amodal.json"), "is not a backup, so it is left alone");
    assert_has(world.fails("backup absent/b"), "there is no directory");
    assert_eq!(world.latest_session(), second);

    world.ok("restore b");
    assert_eq!(
        (column(&world.json("sessions list"), "id"), world.ok("chat -c more")),
        (vec![json!(first)], "echo: more\n".into())
    );
    let kept = |path: &std::path::PathBuf| {
        path.to_str().is_some_and(|path| path.contains("store.before-") && path.contains(&second))
    };
    assert!(world.files("home").keys().any(kept));
    let restore = format!("restore {}", world.path("b").display());
    assert_has(other.fails(&restore), "name that with --key");
    other.ok(&format!("{restore} --key {}", world.path("home/vault.key").display()));
    assert_eq!(other.ok("chat -c more"), "echo: more\n");
}

#[test]
fn a_damaged_store_is_never_taken_for_a_whole_one_and_doctor_names_the_way_back() {
    let (world, api) = World::mounted();
    let first = world.session("first");
    world.as_owner("owner set");
    world.as_owner("backup --keep 2");
    let daily = world.path("home/backups/daily-1.backup");
    // Each takes the file, and the place in it of something that was written last.
    let ruins: [fn(&Path, usize); 4] = [
        |file, _| fs::remove_file(file).unwrap(),
        |file, _| fs::write(file, "").unwrap(),
        |file, _| fs::write(file, vec![7; fs::read(file).unwrap().len()]).unwrap(),
        |file, place| {
            let mut bytes = fs::read(file).unwrap();
            bytes[place] ^= 1;
            fs::write(file, bytes).unwrap();
        },
    ];
    for (ruin, shelf) in ruins.into_iter().flat_map(|ruin| [(ruin, "state"), (ruin, "history")]) {
        let database = |shelf: &str| world.path(&format!("home/store/records/{shelf}/db"));
        let place = |shelf: &str| fs::read(database(shelf)).ok()?.windows(6).position(|word| word == b"second");
        let witness = || world.read("home/store/COMMITS");
        world.session("second");
        // With its latest commits at hand, so small a store would be made whole again.
        wait_until("sled has the session", || place("history").is_some());
        let before = witness();
        api.send("POST /api/stores/notes", json!({"slug": "second", "text": "x"}));
        wait_until("sled has the row", || place("state").is_some() && witness() != before);
        world.kill_daemon();
        fs::remove_file(world.path("home/store/REDO")).unwrap();
        ruin(&database(shelf), place(shelf).unwrap());
        for _ in 0..2 {
            for command in ["sessions list", "chat third"] {
                assert_has(world.fails(command), "stored data is damaged");
            }
            assert_has(text(&world.json("daemon status")["store_error"]), "stored data is damaged");
            world.ok("daemon stop");
        }
        let said = world.run("doctor");
        assert!(
            said.code == 1 && said.stdout.contains(&format!("`roost restore {}`", daily.display())),
            "{}",
            said.stdout
        );
        assert_has(said.stdout, &format!("{} logs", world.files("home/store/logs").len()));
        world.as_owner(&format!("restore {}", daily.display()));
        assert_eq!(column(&world.json("sessions list"), "id"), [json!(first)]);
    }
    world.ok("chat -c more");
    world.ok("doctor");
    fs::write(world.log_of(&first), world.read(world.log_of(&first).to_str().unwrap()).replacen("first", "worst", 1))
        .unwrap();
    assert_has(world.run("doctor").stdout, &format!("{first}.log fails its check"));
}

#[test]
fn a_passphrase_holds_whether_or_not_its_accents_are_composed() {
    let (world, fresh) = (World::new(), World::new());
    let (composed, decomposed) = ("caf\u{e9} au lait du matin\n", "cafe\u{301} au lait du matin\n");
    let restore = format!("restore {}", world.path("b").display());
    for (machine, command, passphrase) in
        [(&world, "owner set", composed), (&world, "backup b", decomposed), (&fresh, restore.as_str(), composed)]
    {
        let ran = machine.piped(&format!("{command} --passphrase-stdin"), passphrase);
        assert_eq!(ran.code, 0, "{command}: {}", ran.stderr);
    }
}
