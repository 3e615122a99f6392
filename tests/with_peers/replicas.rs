//! Two replicas of a hub on real PostgreSQL.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use roost_mocks::{APP_TOKEN, BOT_TOKEN};
use rustix::process::Signal;

use crate::{
    suite::formats::{REPLICATED, kinds_in_dump, save_fixture, signed_in},
    support::{deploying::Shop, postgres::Postgres, team::*, *},
};

const KEY_FILE: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff\n";

/// The team's own hub is the first replica.
struct Second {
    hub: World,
    url: String,
    database: Option<Postgres>,
    port: u16,
}

fn replicas() -> (Team, Second) {
    let (first, mut hub, port) = (World::new(), World::new(), free_port());
    let database = Some(Postgres::start(&hub, port));
    let flags = format!("--database-url {} --vault-key key --allow-private 127.0.0.1", Postgres::url(port));
    first.write("key", KEY_FILE);
    let team = Team::started_with(first, &flags).with_models();
    hub.env.extend(team.hub.env.clone().into_iter().filter(|(name, _)| name.ends_with("_URL")));
    hub.write("key", KEY_FILE.replace('0', "1"));
    let start = format!("hub start {flags} --listen {} --public-url {}", free_port(), team.url);
    assert_has(hub.fails(&start), "is the key of another store");
    hub.write("key", format!("\u{feff}{}", KEY_FILE.to_uppercase().replace('\n', "\r\n")));
    let url = format!("http://{}", text(&hub.json(&start)["listen"]));
    (team, Second { hub, url, database, port })
}

impl Second {
    fn origin(&self, url: &Value, token: &str) -> Api {
        Api::at(&self.url).with("host", text(url).trim_start_matches("http://")).bearing(token)
    }
}

#[test]
#[ignore = "needs PostgreSQL: run `make test-peers`"]
fn a_replica_is_killed_under_load_and_nothing_acknowledged_is_lost() {
    let ((team, second), mut world) = (replicas(), World::scripted());
    let front = balancer(&[&team.url, &second.url]);
    team.equip(&mut world).set("EVIDENT_API_URL", &front).ok("dev -d --port 0 --share a");
    let (hook, token) = (team.webhook(), team.token(ADMIN, "operator"));
    let slack =
        json!({"name": "S", "kind": "slack_socket", "allow": ["U1"], "bot_token": BOT_TOKEN, "app_token": APP_TOKEN});
    team.admin.ok(&team.at_runner("POST", "/connectors"), slack);
    let open_sockets = || team.outside.state().slack.sockets.iter().filter(|socket| !socket.is_closed()).count();
    wait_until("a replica holds the socket", || open_sockets() == 1);
    let surface = second.origin(&team.runner["url"], &token);
    assert_eq!(surface.ok("POST /chat/sync", json!({"message": "across"}))["response"], "echo: across");

    let (sent, urls) = (AtomicUsize::new(0), [&front, &second.url].map(|url| hook.url.replace(&team.url, url)));
    let send = |sender: usize| {
        let is_acknowledged = |id: &String| {
            let body = json!({"id": id, "conversation": id, "user": "ci", "text": id});
            sent.fetch_add(1, Ordering::SeqCst);
            signed(&urls[sender % 2], Hook::HEADERS, &hook.secret, now(), &body)
                .send()
                .is_ok_and(|answer| answer.status() == 200)
        };
        (0..40).map(|number| format!("m{sender}x{number}")).filter(is_acknowledged).collect::<Vec<_>>()
    };
    let acknowledged: Vec<_> = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..4).map(|sender| scope.spawn(move || send(sender))).collect();
        wait_until("the load is under way", || sent.load(Ordering::SeqCst) > 40 && world.model.answered() > 2);
        team.hub.kill_daemon();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    assert!(acknowledged.len() >= 150, "{}", acknowledged.len());
    let hook = Hook { url: urls[1].clone(), ..hook };
    for id in &acknowledged {
        let reply = hook.until("done", id, id, id);
        assert_eq!((&reply["duplicate"], text(&reply["text"])), (&json!(true), &*format!("echo: {id}")));
    }
    let titles = column(&world.json("sessions list -n 1000"), "title");
    assert_eq!(titles.iter().map(text).collect::<BTreeSet<_>>().len(), titles.len(), "none has run twice");
    assert_eq!(world.model.answered(), titles.len());
    surface.get("/health");
    wait_until("the other holds the socket", || open_sockets() == 1);

    team.hub.ok("daemon start");
    team.surface().bearing(&token).get("/health");
    assert_eq!((open_sockets(), &team.overview()["online"]), (1, &json!(true)));
    let id = second.hub.json(&format!("hub tokens list --user {ADMIN}"))[1]["id"].take();
    second.hub.ok(&format!("hub tokens revoke {} --user {ADMIN}", text(&id)));
    wait_until("the first hears of it", || team.surface().bearing(&token).send("GET /health", Value::Null).0 == 401);
}

#[test]
#[ignore = "needs PostgreSQL: run `make test-peers`"]
fn deployments_quotas_and_logins_are_shared_and_outlast_the_database_being_down() {
    let ((team, mut second), upstream) = (replicas(), Upstream::start());
    let (shop, token) = (Shop::of(team), second.hub.ok(&format!("hub tokens create --user {ADMIN} --kind operator")));
    let (world, team, one) = (&shop.world, &shop.team, shop.deploy(""));
    let (api, far) = (Api::at(&second.url).bearing(token.trim()), second.origin(&one["url"], token.trim()));
    let agent = format!("/v1/orgs/{}/agents/{}", team.org, text(&one["agent"]));
    shop.commit("two");
    shop.deploy("");
    api.ok(&format!("POST {agent}/rollback"), json!({}));
    assert_eq!((far.result("which", json!({}))["word"].take(), shop.serves(&one)), (json!("one"), "one".into()));

    upstream.state().tokens = Some(Vec::new());
    world.ok(&format!("connections add mail --mcp {}/mcp --path a", upstream.url));
    crate::suite::cloud::connect(world, "mail --path a", |callback| callback.replace(&team.url, &second.url));
    let loan = json!({"connection": "mail", "url": upstream.url, "callers": ["default"], "refused": "access-token-1"});
    let borrow = |api: &Api| api.ok(&format!("POST {agent}/connections/token"), loan.clone())["access_token"].take();
    std::thread::scope(|scope| {
        let borrowers =
            [&api, &team.admin].repeat(4).into_iter().map(|api| scope.spawn(|| borrow(api))).collect::<Vec<_>>();
        borrowers.into_iter().for_each(|borrower| assert_eq!(borrower.join().unwrap(), "access-token-2"));
    });
    assert_eq!(upstream.state().refreshes, 1);

    let (key, line) = (world.json("gateway")["key"].take(), "POST /gateway/openai/v1/chat/completions");
    let call = |url: &str| {
        let body = json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "hi"}]});
        let answer = Api::at(url).bearing(text(&key)).request(line).json(&body).send().unwrap();
        let status = answer.status().as_u16();
        answer.text().map(|_| status).unwrap()
    };
    assert_eq!(call(&second.url), 200);
    team.admin.ok(&format!("PUT /v1/orgs/{}/models", team.org), json!({"org_tokens": 200}));
    assert_eq!(call(&team.url), 200);
    wait_until("both calls count at both", || column(&team.get("models")["usage"], "calls") == [2]);
    wait_until("the quota holds at the other", || call(&second.url) == 429);

    team.admin.ok(&format!("PUT /v1/orgs/{}/models", team.org), json!({}));
    let chat = || shop.at(&one).send("POST /chat/sync", json!({"message": "hi"})).1["response"] == "echo: hi";
    assert!(chat());

    let unused = team.admin.ok(&format!("POST /v1/orgs/{}/gateway-keys", team.org), json!({}))["key"].take();
    let unlinked = second.origin(&team.runner["url"], token.trim());
    assert_has(unlinked.send("GET /health", Value::Null).1.to_string(), "offline");
    second.database.take().unwrap().stop();
    assert_has(unlinked.send("GET /health", Value::Null).1.to_string(), "the PostgreSQL database cannot be used");
    assert_has(world.fails("deploy"), "the PostgreSQL database cannot be used");
    let refused = Api::at(&team.url).bearing(text(&unused)).request(line).body("{}").send().unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers()["x-should-retry"].to_str().unwrap()), (503, "false"));
    assert_has(refused.text().unwrap(), "the PostgreSQL database cannot be used");
    assert!(shop.serves(&one) == "one" && chat());
    second.hub.ok("daemon restart");
    assert_has(second.hub.fails("hub status"), "the PostgreSQL database cannot be used");
    second.database = Some(Postgres::start(&second.hub, second.port));
    wait_until("it starts by itself", || second.hub.run("hub status").code == 0);
    wait_until("the runners are found again", || far.send("GET /health", Value::Null).0 == 200);
    shop.deploy("");
    assert_eq!(far.result("which", json!({}))["word"], "two");
}

#[test]
#[ignore = "needs PostgreSQL: run `make test-peers`"]
fn a_restore_moves_a_hub_from_sled_to_postgres() {
    let (shop, port) = (Shop::new(), free_port());
    let (hub, one, _database) = (&shop.team.hub, shop.deploy(""), Postgres::start(&shop.world, port));
    shop.commit("two");
    shop.deploy("");
    hub.ok("hub stop");
    hub.ok("backup b");
    hub.write("key", KEY_FILE);
    let flags = format!("--database-url {} --vault-key key", Postgres::url(port));
    hub.ok(&format!("restore b {flags}"));
    assert_has(hub.fails(&format!("restore b {flags}")), "has a hub with users already");
    assert_eq!(hub.json(&format!("hub start {flags}"))["shared"], true);
    std::fs::remove_dir_all(hub.path(&format!("home/host/hosting/{}", text(&one["id"])))).unwrap();
    shop.world.ok("rollback --yes");
    assert_eq!(shop.serves(&one), "one");
    assert_eq!(shop.at(&one).ok("POST /chat/sync", json!({"message": "hi"}))["response"], "echo: hi");
}

/// A stopped daemon cannot be asked for its pid, so its world could not end it.
struct Frozen(u32);

impl Drop for Frozen {
    fn drop(&mut self) {
        signal(self.0, Signal::KILL);
    }
}

fn opens_whole(dump: &str) {
    let (world, port) = (World::new(), free_port());
    let _database = Postgres::start(&world, port);
    Postgres::load(&world, port, dump);
    world.write("key", KEY_FILE);
    world.ok(&format!("hub start --database-url {} --vault-key key --listen {}", Postgres::url(port), free_port()));
    let (hub, org) = signed_in(&world);
    assert_has(hub.get(&format!("{org}/models")).to_string(), "anthropic");
    let runner = || hub.get(&format!("{org}/runners"))[0].take();
    assert_eq!(runner()["name"], "Build box");
    wait_until("the replicas of then are known to be dead", || {
        !kinds_in_dump(&Postgres::dump(&world, port)).contains("hub.online") && runner()["online"] == false
    });
}

#[test]
#[ignore = "needs PostgreSQL: run `make test-peers`"]
fn a_database_that_is_dumped_while_one_replica_dials_another_opens_as_the_kept_ones_do() {
    let ((team, second), mut world) = (replicas(), World::scripted());
    team.join(&team.invitation);
    team.equip(&mut world).ok("dev -d --port 0 --share a");
    let request = second.origin(&team.runner["url"], &team.token(ADMIN, "operator")).request("GET /health");
    wait_until("the runner has linked", || second.hub.json("hub runners list")[0]["online"] == true);
    // So the ticket that the second writes is not taken.
    let first = Frozen(team.hub.daemon_pid().unwrap());
    signal(first.0, Signal::STOP);
    let asking = std::thread::spawn(|| request.send());
    let dump = eventually(|| {
        let dump = Postgres::dump(&second.hub, second.port);
        kinds_in_dump(&dump).contains("hub.onward").then_some(dump).ok_or("there is no ticket".into())
    });
    drop(first);
    let _ = asking.join().unwrap();
    save_fixture("replicated.sql", &dump);
    REPLICATED.into_iter().chain([&*dump]).for_each(opens_whole);
}
