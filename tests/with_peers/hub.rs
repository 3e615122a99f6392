//! The hub in Chromium, with a real OpenID Connect provider, and over TLS.

use crate::support::{browser::Browser, team::*, tmux::Terminal, *};

pub fn joined(team: &Team) -> Browser {
    let browser = Browser::open(&team.hub, &team.invitation);
    browser.type_into("[name=password]", &format!("{PASSWORD}\t{PASSWORD}\u{e007}")).wait_for("main", "Build box");
    browser
}

#[test]
#[ignore = "needs Chromium and tmux"]
fn a_new_user_logs_in_shares_an_agent_and_approves_its_call_on_the_hubs_page() {
    let (team, world) = (Team::new(), World::scripted());
    let browser = joined(&team);
    browser.click("header form button").wait_for("h1", "Sign in");
    team.hub.ok(&format!("hub users add {ADMIN} --org Zoo --role admin"));
    let terminal = Terminal::open(&world, &format!("login --no-browser --endpoint {}", team.url));
    browser.go(terminal.wait_for("?code=").screen().split_whitespace().find(|word| word.contains("?code=")).unwrap());
    browser
        .type_into("[name=email]", ADMIN)
        .type_into("[name=password]", "wrong!!!\u{e007}")
        .wait_for(".problem", "is wrong");
    browser.screenshot("hub-sign-in");
    browser.eval("document.querySelector('[name=password]').value = ''");
    browser
        .type_into("[name=password]", &format!("{PASSWORD}\u{e007}"))
        .wait_for("main", "asks to act as")
        .screenshot("hub-device");
    browser.click("button.primary[name=allow]").wait_for("main", "close this tab");
    terminal.wait_for("Which organisation?").enter("1").wait_for("Default Agent");

    world.handler("waive", json!({"confirm": true}), "return 'waived';");
    let link = world.json("dev -d --port 0 --share a")["hub"].take();
    browser.go(text(&link["url"]));
    world.model.script([Reply::call("waive", json!({"note": "<b>x</b>"})), Reply::text("It is waived")]);
    browser.say("Waive it").wait_for(".ask", "Run waive?");
    browser.go(&format!("{}/runners/{}", team.url, text(&link["runner"])));
    browser.wait_for("#requests", "<b>x</b>").screenshot("hub-runner");
    browser.click("#requests .primary").wait_for("#requests", "None.");
    assert_eq!(world.last_words(&json!(world.latest_session())), "It is waived");
    browser.click("#new-connector summary").type_into("#new-connector [name=name]", "CI").click("[value=webhook]");
    browser.click("#new-connector .primary").wait_for("#secret", "roost_hook_");
    for (name, path, wanted) in [
        ("overview", "/".into(), "online"),
        ("account", "/account".into(), "roost on"),
        ("org", format!("/orgs/{}", team.org), ADMIN),
    ] {
        browser.go(&format!("{}{path}", team.url));
        browser.wait_for("main", wanted).screenshot(&format!("hub-{name}"));
    }
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

/// Starts a provider, and has the hub sign people in with it.
pub fn provider(hub: &mut World, url: &str) -> Running {
    let (port, secret) = (free_port(), "s3cret: +&%");
    let mut provider =
        hub.program(peer("conda/bin/node"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/oidc.mjs"));
    provider.arg(peer("npm/node_modules/oidc-provider/lib/index.js"));
    let provider = Running::start(provider.args([&port.to_string(), &format!("{url}/oidc/callback"), secret]));
    provider.wait_for("listening");
    hub.set("ROOST_OIDC_CLIENT_SECRET", secret).ok(&format!("hub oidc http://127.0.0.1:{port} --client-id hub"));
    provider
}

pub fn sign_in_by_provider(world: &World, start: &str, name: &str, outcome: &str) {
    let browser = Browser::open(world, start);
    browser.click(".provider button").type_into("[name=login]", name).type_into("[name=password]", "any\u{e007}");
    browser.wait_for("button", "Continue").click("button[type=submit]").wait_for("body", outcome);
}

#[test]
#[ignore = "needs Chromium and oidc-provider"]
fn a_provider_signs_in_those_who_were_added_or_invited_and_nobody_else() {
    let mut team = Team::new();
    let _provider = provider(&mut team.hub, &team.url);
    let with_password = team.hub.json("hub users add bo@example.test");
    team.join(text(&with_password["invitation_url"]));
    let invitation = team
        .admin
        .ok(&format!("POST /v1/orgs/{}/invitations", team.org), json!({"email": "cy@example.test", "role": "viewer"}));

    for (start, name, outcome) in [
        (team.url.as_str(), "stranger@example.test", "is no user of this hub"),
        (&team.url, "bo@example.test", "sign in as you did before"),
        (&team.url, ADMIN, "Sign out"),
        (text(&invitation["url"]), "cy@home.test", "cy@example.test"),
        (&team.url, "cy@home.test", "cy@example.test"),
    ] {
        sign_in_by_provider(&team.hub, start, name, outcome);
    }
}

#[test]
#[ignore = "needs openssl and curl"]
fn over_tls_a_runner_links_and_a_renewed_certificate_is_taken_up() {
    let (hub, mut world) = (World::new(), World::new());
    let renew = || {
        let names =
            "-subj /CN=hub -addext subjectAltName=DNS:localhost,DNS:notes.localhost -addext basicConstraints=CA:FALSE";
        let make = format!(
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem {names}"
        );
        assert!(hub.program("openssl", &make).output().unwrap().status.success());
    };
    renew();
    world.write("roots.pem", hub.read("cert.pem"));
    renew();
    hub.write("key.pem", format!("\u{feff}{}", hub.read("key.pem").replace('\n', "\r\n")));
    let url = hub.json("hub start --listen 0 --tls-cert cert.pem --tls-key key.pem")["url"].take();
    hub.ok(&format!("hub users add {ADMIN}"));
    let token = hub.ok(&format!("hub tokens create --user {ADMIN} --kind cli"));
    world.set("EVIDENT_API_URL", text(&url)).set("EVIDENT_TOKEN", token.trim());
    assert_eq!(world.run("status").code, 75, "nobody vouches for the certificate");
    assert_eq!(hub.json("hub start --runner-domain localhost")["tls"], true, "what is not given stays");
    assert_eq!(world.set("SSL_CERT_FILE", "roots.pem").run("status").code, 75, "it has an earlier certificate");
    world.write("roots.pem", format!("\u{feff}{}", hub.read("cert.pem")));
    let link = world.json("dev -d --port 0 --share notes")["hub"].take();
    renew();
    for version in ["--http1.1", "--http2"] {
        let flags = format!("-sS {version} --cacert cert.pem --oauth2-bearer {token} {}/health", text(&link["url"]));
        assert_has(String::from_utf8(hub.program("curl", &flags).output().unwrap().stdout).unwrap(), "\"ok\"");
    }
}
