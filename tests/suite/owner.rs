//! The owner's passphrase, second factor and keys.

use roost_api::{Authority, grpc::RPCS};
use tonic::{Code, Request, client::Grpc, transport::Endpoint};

use crate::support::*;

#[test]
fn nothing_is_installed_until_there_is_an_owner_and_only_the_old_passphrase_changes_it() {
    let (world, upstream) = (World::new(), Upstream::start());
    assert_has(world.fails(&format!("integrations add mail --mcp {}/mcp", upstream.url)), "roost owner set");
    assert_has(world.piped("owner set --passphrase-stdin", "short\n").stderr, "8 to 1000 characters");
    for mark in ["\u{feff}", ""] {
        let utf16: Vec<_> = format!("{mark}{PASSPHRASE}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_has(world.piped("owner set --passphrase-stdin", utf16).stderr, "not UTF-8");
    }
    world.as_owner("owner set");
    assert_has(world.piped("owner set --passphrase-stdin", "a new passphrase\n").stderr, "passphrase is wrong");
    assert_eq!(world.piped("owner set --passphrase-stdin", format!("{PASSPHRASE}\r\na new passphrase\r\n")).code, 0);
    assert_eq!(world.try_as_owner("keys create a").code, 1);
    assert_eq!(world.piped("keys create a --passphrase-stdin", "a new passphrase").code, 0);
    world.assert_hides("a new passphrase");
}

#[test]
fn guessing_is_slowed_down() {
    let world = World::owned();
    (0..5).for_each(|_| assert_has(world.piped("keys create a --passphrase-stdin", "a guess").stderr, "is wrong"));
    assert_has(world.try_as_owner("keys create a").stderr, "too many wrong tries");
}

#[test]
fn every_rpc_that_needs_the_owner_refuses_the_mere_user() {
    let world = World::owned();
    let address = format!("unix://{}", text(&world.json("daemon status")["socket"]));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = Grpc::new(Endpoint::from_shared(address).unwrap().connect().await.unwrap());
        let guarded: Vec<_> = RPCS.iter().filter(|(_, authority)| *authority == Authority::Owner).collect();
        assert!(guarded.iter().any(|(path, _)| path.ends_with("/Approve")));
        for (path, _) in guarded {
            client.ready().await.unwrap();
            let answer = client
                .unary::<(), (), _>(Request::new(()), path.parse().unwrap(), tonic_prost::ProstCodec::default())
                .await;
            assert_eq!(answer.unwrap_err().code(), Code::Unauthenticated, "{path}");
        }
    });
}

#[test]
fn a_second_factor_is_confirmed_first_and_each_code_works_once() {
    let world = World::owned();
    let mut setting =
        Running::start(world.program(ROOST, "owner totp --passphrase-stdin").stdin(std::process::Stdio::piped()));
    setting.type_line(PASSPHRASE);
    let said = setting.wait_for("The code that it shows").stderr();
    let totp = totp_rs::Totp::from_url(said.lines().find(|line| line.starts_with("otpauth://")).unwrap()).unwrap();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    setting.type_line(&totp.generate(now).to_string());
    assert_eq!(setting.finish(), Some(0), "{}", setting.stderr());

    assert_has(world.try_as_owner("keys create a").stderr, "code from the owner's authenticator");
    assert_has(world.try_as_owner(&format!("keys create a --totp {}", totp.generate(now + 300))).stderr, "is wrong");
    let next = format!("--totp {}", totp.generate(now + 30));
    world.as_owner(&format!("keys create a {next}"));
    world.kill_daemon();
    assert_has(world.try_as_owner(&format!("keys create b {next}")).stderr, "has been used");
}

#[test]
fn a_reset_needs_no_passphrase_and_leaves_nothing_for_a_new_owner() {
    let (world, upstream) = World::with_mail();
    world.allow_all();
    let (api, _) = world.keyed_console();
    let token = api.ok("POST /api/owner/session", json!({ "passphrase": PASSPHRASE }))["token"].take();
    assert_has(world.fails("owner reset"), "nothing was erased");
    world.ok("owner reset --yes");
    assert_eq!(world.piped("owner set --passphrase-stdin", "the agent's choice").code, 0);

    assert_eq!(
        [world.json("integrations list --installed"), world.json("keys list"), world.json("tools rules")],
        [json!([]), json!([]), json!([])]
    );
    assert_eq!(api.send("GET /api/tools", Value::Null).0, 401);
    assert_eq!(
        world.console().with("authorization", &format!("Bearer {}", text(&token))).get("/api/owner")["signed_in"],
        false
    );
    assert!(world.files("home/store/blobs/vault/integrations").is_empty() && upstream.call_count() == 0);
}

#[test]
#[ignore = "needs faketime: run `make test-peers`"]
fn a_sign_in_deletes_those_that_have_expired() {
    let world = World::owned();
    let sign_in = || world.console().ok("POST /api/owner/session", json!({ "passphrase": PASSPHRASE }))["token"].take();
    let holds = |token: &Value| world.console().bearing(text(token)).get("/api/owner")["signed_in"] == true;
    let old = sign_in();
    assert!(holds(&old));
    world.ok("daemon stop");
    let mut later = world.program("faketime", "--exclude-monotonic -f +31d");
    let _daemon = Running::start(later.arg(ROOSTD).arg("--console-port=0"));
    wait_until("the daemon is back", || world.daemon_pid().is_some());
    let new = [sign_in(), sign_in()];
    world.ok("daemon stop");
    // At the true time the old one would hold again, if it were still stored.
    world.ok("daemon start");
    assert!(!holds(&old) && new.iter().all(holds));
}
