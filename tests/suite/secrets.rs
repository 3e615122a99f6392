//! No secret that has gone in comes out anywhere.

use std::{fs, io::Read};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{lived_in::*, team::*, *};

const COMMANDS: &str = "ps; logs a -V -n 10000; logs --daemon -n 10000; env list; model show; sessions list; sessions show; \
    sessions export; traces; traces show; usage; audit; approvals list --all; integrations list; tools list; tools rules; \
    keys list; connections list --path a; connections list --path a --local; connections test crm --path a; check a; \
    automations list; whoami; status; hub status; hub users list; hub runners list; deploy-settings; deploy-status; doctor";

#[test]
fn planted_secrets_are_in_no_output_page_file_export_or_argument_list() {
    let lived = LivedIn::new();
    let (team, world) = (&lived.team, &lived.team.hub);
    let mut found = vec![("what commands printed".to_owned(), lived.printed.clone())];
    for command in COMMANDS.split("; ").flat_map(|command| [command.into(), format!("{command} --json")]) {
        let ran = world.run(&command);
        assert!(!ran.stderr.contains("Usage:"), "{command}: {}", ran.stderr);
        found.push((command, ran.stdout + &ran.stderr));
    }
    let sign_in = json!({"email": ADMIN, "password": PASSWORD});
    let signed_in = Api::at(&team.url).request("POST /v1/session").json(&sign_in).send().unwrap();
    let browser = Api::at(&team.url).with("cookie", &cookie_of(&signed_in));
    let (agent, trace) = (team.get("agents")[0]["id"].take(), world.json("traces")[0]["id"].take());
    fn gets<S>(routes: Vec<roost_api::http::Route<S>>) -> Vec<&'static str> {
        routes.into_iter().filter(|route| route.method == "GET").map(|route| route.path).collect()
    }
    let at_hub = roost_api::http::hub_routes()
        .into_iter()
        .filter(|route| route.method == "GET")
        .map(|route| route.path)
        .collect();
    for (api, paths) in [
        (&lived.agent, gets(roost_api::http::agent_routes())),
        (&world.console(), gets(roost_api::http::console_routes())),
        (&browser, at_hub),
    ] {
        for path in paths.into_iter().filter(|path| !path.ends_with("/events") && !path.ends_with("/changes")) {
            let id = if path.contains("traces") { text(&trace) } else { &lived.session };
            let values = [
                ("{org}", &*team.org),
                ("{agent}", text(&agent)),
                ("{runner}", text(&team.runner["id"])),
                ("{id}", id),
                ("{store}", "loans"),
            ];
            let path = values.iter().fold(path.to_owned(), |path, (name, value)| path.replace(name, value));
            found.push((path.clone(), api.request(&format!("GET {path}")).send().unwrap().text().unwrap()));
        }
    }
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for (path, bytes) in ["home", "tapes", "records"].iter().flat_map(|dir| world.files(dir)) {
        let mut plain = Vec::new();
        let is_packed = flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut plain).is_ok();
        found.push((path.display().to_string(), lossy(if is_packed { &plain } else { &bytes })));
    }
    let exports: Vec<_> = team
        .outside
        .state()
        .received
        .iter()
        .filter(|one| one.line.contains("/v1/traces"))
        .map(|one| one.body.clone())
        .collect();
    assert!(
        !exports.is_empty() && found.iter().any(|(_, text)| text.contains(r#"["[secret]","[secret]","[secret]"]"#))
    );
    found.push(("exported traces".into(), exports.concat()));
    found.push(("what models were sent".into(), format!("{:?}", world.model.seen())));
    let (daemon, environments) = (world.daemon_pid().unwrap(), world.environments());
    assert!(environments.contains_key(&daemon) || !cfg!(target_os = "linux"), "the daemon's process was not found");
    for (pid, environment) in environments {
        let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        found.push((format!("the arguments of process {pid}"), lossy(&arguments)));
        found.push((format!("the environment of process {pid}"), environment));
    }

    let spellings = lived
        .secrets
        .iter()
        .flat_map(|secret| [secret.clone(), BASE64_STANDARD.encode(&secret[..secret.len() / 3 * 3])]);
    let leaks = spellings.flat_map(|secret| {
        found
            .iter()
            .filter(|(_, text)| text.contains(&secret))
            .map(|(place, _)| format!("{secret} in {place}"))
            .collect::<Vec<_>>()
    });
    assert_eq!(leaks.collect::<Vec<_>>(), [""; 0]);
}
