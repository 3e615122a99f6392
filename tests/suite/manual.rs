//! The `sh` blocks of the docs, run by bash: page by page, in order, each page in a world of its own.
//!
//! A row of a table is `PATTERN => TEXT`. Its pattern is looked for in `FILE: COMMAND$ # COMMENT`, and must be found.

use std::{fs, iter, os::unix::fs::symlink, sync::Mutex, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use roost_mocks::{GIT_TOKEN, Repository};

use crate::support::{team::PASSWORD, *};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What is not run, and why. `cli/src/manual/tests.rs` still parses the `roost` commands among these.
const NOT_RUN: &str = "
README.md: make          => builds and tests this project
architecture.md:         => builds and tests this project
install.md:              => needs the network, Docker or a release, as in with_peers/releases.rs
roost upgrade            => needs a release, as in with_peers/releases.rs
service install$         => needs a service manager
service install --system => needs a service manager
service status           => needs a service manager
service uninstall        => needs a service manager
roost run -              => needs OpenCode, as in with_peers/opencode.rs
Why does the build fail? => needs OpenCode
attach --native          => needs OpenCode
run.md: roost stop       => needs OpenCode
build.hub.example.com    => needs OpenCode
postgres://              => needs PostgreSQL, as in with_peers/replicas.rs
hub oidc https           => needs an OpenID provider, as in with_peers/hub.rs
--tls-cert               => needs a certificate, as in with_peers/hub.rs
grpcurl                  => needs grpcurl, as in with_peers/grpcurl.rs
100.64.0.7               => needs a VPN's address
roost owner totp         => needs an authenticator
roost model set$         => needs a terminal for its menu
roost chat$              => needs a terminal for its prompt
chat --mount todo$       => needs a terminal for its prompt
roost approvals watch$   => follows for ever
logs my-agent -f         => follows for ever
logs my-agent --follow   => follows for ever
";

/// What stands in for placeholders, outside addresses and fixed ports, from the top down.
const STAND_INS: &str = "
https://git.example.com/acme/helper.git   => $GIT_URL --git-token-stdin <<< $GIT_TOKEN
https://helper-production.hub.example.com => http://helper-production.localhost:$PORT
https://hub.example.com                   => $HUB
--public-url https://roost.example.com    => --public-url https://localhost
https://roost.example.com                 => $(url daemon status)
https://gateway.example.com               => $(url daemon status)
http://127.0.0.1:3846                     => $(url daemon status)
http://127.0.0.1:3900                     => $(url daemon status)
http://127.0.0.1:3847                     => $(url ps)
https://crm.example.com/v1                => $UP/mcp
https://api.example.com                   => $UP/mcp
https://api.github.com                    => $UP
https://hooks.example.com                 => $UP
https://mcp.example.com                   => $UP
https://wiki.example.com                  => $UP
=http://127.0.0.1:8080/v1'                => ='$UP/v1
http://127.0.0.1:8080                     => $UP
http://localhost:4318                     => $UP
http://localhost:5173                     => $UP
_URL=...                                  => _URL=$UP
add linear                                => add linear --base-url $UP/mcp
add resend                                => add resend --base-url $UP
add github                                => add github --base-url $UP/mcp --token secret
reauth github                             => reauth github --token secret
0.0.0.0:3845                              => $PORT
127.0.0.1:3845                            => $PORT
127.0.0.1:3844                            => 127.0.0.1:$SPARE
=3900                                     => =$PORT
--port 4000                               => --port $SPARE -d
connections connect crm                   => connections connect crm --callback-port $SPARE
tracker --local                           => tracker --local --callback-port $SPARE
~/.local/state/roost                      => $ROOST_HOME
ROOST_TOKEN=...                           => ROOST_TOKEN=$TOKEN
ROOST_RUNNER_KEY=...                      => ROOST_RUNNER_KEY=$(roost hub runners create west --json | field key)
--request-id REQUEST_ID                   => --request-id $ID
REQUEST_ID                                => $(request)
show ID                                   => show $(request)
approve ID                                => approve $(request)
deny ID                                   => deny $(request)
TOKEN_ID                                  => $(roost hub tokens list --user ann@example.com --json | field id)
k3f9                                      => $(roost sessions list --json | field id)
ymgyenk91wcz                              => $(roost sessions list --json | field id)
env set TOKEN                             => env set TOKEN <<< secret
--api-key -$                              => --api-key - < key.txt
roost attach$                             => roost attach --until-idle
dev my-agent$                             => dev my-agent -d
--oauth-cloud                             => --oauth-cloud -d
";

/// What a page takes for granted, done just before the first of its commands that matches.
const GIVEN: &str = r#"
README.md:                      => cp -R $REPO/examples .
README.md: roost integrations   => owner owner set
README.md: roost hub start      => hub; roost hub stop
agents.md:                      => agent notes; serve; roost chat Hello
approvals.md:                   => demo
approvals.md: export            => roost owner reset --yes; roost daemon stop
auth login --api-key -          => owner keys create reader > key.txt
automations.md:                 => agent notes; automation morning manual; automation loan-returned webhook; serve
backups.md: roost hub           => hub
connections.md:                 => agent notes; application; put secret.txt secret
/v1 --auth oauth2               => roost connections remove crm
# at the hub, for the active    => ann; log_in
connectors.md:                  => agent todo; ann; log_in; serve --share
connectors.md: curl             => RUNNER=$(roost hub runners list --json | field id)
connectors.md: signature=       => URL=$(field url < $TOP/screen) SECRET=$(field signing_secret < $TOP/screen)
corpus.md:                      => agent triage
daemon.md:                      => agent notes; serve
deployments.md:                 => ROOST_OPENAI_URL=$LLM_BASE_URL; ann
deployments.md: roost deploy-   => roost agent helper --create
deployments.md: roost rollback  => roost deploy --wait
deployments.md: curl            => admin providers/openai key $OPENAI_API_KEY; admin models default gpt-mock
--set CRM_API_KEY               => CRM_API_KEY=secret
host --runner east              => roost hub runners create east
evals.md:                       => agent todo; cp evals/overdue.md evals/add.md; serve; roost chat 'todo buy milk'
http.md:                        => agent notes; an_eval overdue; serve; cd ..
hub.md:                         => hub; roost hub stop; roost init my-agent
hub.md: roost hub trust         => owner owner set; cd my-agent
mcp.md:                         => demo; client ~/.cursor/mcp.json; KEY=$(owner keys create mine); PATH+=:~/.local/bin
/api/tools/demo/call            => owner tools allow --integration demo
model-gateway.md:               => ann; roost init my-agent; unset MODEL LLM_BASE_URL OPENAI_API_KEY; ORG_ID=$(org)
sessions.md:                    => agent notes; serve; git init -q; mv ../photo.png .
spend.md:                       => agent notes; serve; roost chat Hello
--env NOTES_TOKEN               => NOTES_TOKEN=secret
shop.yaml                       => put shop.yaml "openapi: 3.0.3\nservers: [{url: '$UP'}]\npaths: {/orders: {get: {}}}"
tools.md: roost integrations im => client ~/.cursor/mcp.json; client .mcp.json; put ~/.codex/config.toml ''
traces.md:                      => roost init my-agent
dev --model                     => cd my-agent
reference.md: roost chat        => roost dev -d --model mock
sessions fork                   => for turn in 1 2 3 4; do roost chat --continue Again; done
run daily-digest                => automation daily-digest manual; roost restart
connections list                => application; roost connections add crm --rest $UP/mcp --auth oauth2
connections test                => sed -i.old '1s/{/{"testPath": "me",/' connections/crm/spec.json
reference.md: roost corpus      => cp -R $REPO/examples/triage/knowledge .; CORPUS_EMBEDDING_URL=$UP; an_eval refunds
roost start                     => roost stop
reference.md: roost env         => serve; demo
integrations reauth             => roost integrations add github --base-url $UP/mcp --token secret
--request-id                    => ID=$(request || true); owner approvals approve $ID
$GATEWAY_KEY                    => GATEWAY_KEY=$(owner keys create a); roost auth set-instance-url $(url daemon status)
reference.md: roost approvals   => roost auth set-instance-url local
deny REQUEST_ID                 => owner tools ask --integration demo
reference.md: roost owner       => roost owner reset --yes
reference.md: roost keys        => owner owner set
reference.md: roost login       => roost owner reset --yes; ann; roost hub users add bob@example.com --role admin
roost whoami                    => log_in
deploy --branch                 => roost deploy-settings --repository $GIT_URL --git-token-stdin <<< $GIT_TOKEN
--from-env staging              => roost deploy --env staging --wait
host --runner build-box         => roost hub runners create build-box
hub status                      => hub; roost hub runners remove build-box
hub tokens create               => roost hub users add ann@example.com
reference.md: roost hub trust   => log_in; serve --share; owner owner set
"#;

/// The words that those tables use.
const FUNCTIONS: &str = r##"
curl() { command curl --fail-with-body --no-progress-meter "$@"; }
field() { grep -o "\"$1\": *\"[^\"]*" | sed -n '1s/.*"//p'; }
url() { roost "$@" --json | field url | sed 's,/$,,'; }
put() { mkdir -p $(dirname $1); printf "$2" > $1; }
agent() { cp -R $REPO/examples/$1 my-agent; cd my-agent; }
serve() { roost dev -d --port 0 "$@"; }
automation() { put automations/$1.md "# Automation: $1\nTrigger: $2\n## Check\nGo"; }
an_eval() { put evals/$1.md '## Query\nHi\n## Assertions\n- contains: Hi'; }
application() { put oauth.json '{"clientId": "by-hand", "scopes": ["mail.read", "mail.send"],
    "authorizeUrl": "'$UP'/authorize", "tokenUrl": "'$UP'/token"}'; }
client() { put $1 '{"mcpServers": {"mail": {"url": "'$UP'/mcp"}}}'; }
owner() { roost "$@" --passphrase-stdin <<< $PASSPHRASE; }
demo() { owner owner set; roost integrations add demo --stdio -- npx; }
request() { roost tools call --integration demo --tool send_mail --args '{"to": "'$$'"}' 2>&1 | sed -n '1s,.*/,,p'; }
hub() { roost hub start --listen $PORT --allow-private 127.0.0.1; }
token() { roost hub tokens create --user ann@example.com --kind $1; }
ann() { hub; roost hub users add ann@example.com; TOKEN=$(token admin); }
log_in() { roost login --token $(token cli); }
org() { roost hub users list --json | grep -A3 orgs | field id; }
admin() { curl -X PUT $HUB/v1/orgs/$(org)/$1 -H "Authorization: Bearer $TOKEN" -d "{\"$2\": \"$3\"}"; }
"##;

fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.trim().lines().map(|row| row.split_once(" => ").unwrap()).map(|(pattern, text)| (pattern.trim(), text))
}

/// The commands of each page, as `FILE: COMMAND$ # COMMENT`.
fn pages() -> Vec<Vec<String>> {
    let docs = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let docs = docs.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    let commands = |page: String| {
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap().replace("\\\n", "");
        let lines = text.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
        let parts =
            lines.filter(|line| !line.trim().is_empty()).map(|line| line.split_once(" # ").unwrap_or((line, "")));
        parts.map(|(command, comment)| format!("{page}: {}$ # {comment}", command.trim())).collect()
    };
    docs.chain(["README.md".into(), "examples/README.md".into()]).map(commands).collect()
}

fn is_run(line: &str) -> bool {
    !rows(NOT_RUN).any(|(pattern, _)| line.contains(pattern))
}

/// `make test` does without these two programs, so their commands wait for `make test-peers`.
fn needs_peers(line: &str) -> bool {
    line.contains("curl ") || line.contains("openssl ")
}

/// Somebody who follows a page, with one shell and a browser.
struct Reader {
    world: World,
    upstream: Upstream,
}

impl Reader {
    fn new() -> Self {
        let (mut world, upstream) = (World::new(), Upstream::start());
        upstream.change_tools(|tools| {
            tools[0]["inputSchema"]["properties"] = json!({"message": {"type": "string"}});
            for name in ["get-sum", "get-env", "get-resource-links", "get_me", "create_issue", "delete_file"] {
                tools.push(json!({"name": name, "description": "For numbers.", "inputSchema": {"type": "object"}}));
                tools.last_mut().unwrap()["annotations"] = json!({"readOnlyHint": name == "get-sum"});
            }
        });
        ["npx", "node"].iter().for_each(|name| world.script(name, &format!("exec bash -c '{}'", upstream.script())));
        ["notify-send", "osascript", "no-browser"].iter().for_each(|name| world.script(name, "true"));
        symlink(ROOST, world.path("bin/roost")).unwrap();
        for line in world.model_variables(Protocol::Chat).lines() {
            line.split_once('=').map(|(name, value)| world.set(name, value));
        }
        let (root, port) = (world.root.clone(), free_port());
        world.set("TOP", root.display()).set("REPO", ROOT).set("UP", &upstream.url).set("SPARE", free_port());
        world.set("PORT", port).set("HUB", format!("http://localhost:{port}"));
        world.set("PASSPHRASE", PASSPHRASE).set("GIT_TOKEN", GIT_TOKEN).set("CORPUS_EMBEDDING_API_KEY", KEY);
        // A request for the outside would end at the mock, where `follow` looks for it.
        ["http_proxy", "https_proxy"].iter().for_each(|name| _ = world.set(name, &upstream.url));
        world.set("no_proxy", "localhost,127.0.0.1");
        ["shell", "screen", "user/.profile"].iter().for_each(|file| world.write(file, ""));
        world.write("key.txt", KEY);
        world.write("photo.png", BASE64_STANDARD.decode(PNG).unwrap());
        Self { world, upstream }
    }

    /// Variables and the directory last from one command to the next, in the file `shell`. Output adds to `screen`.
    fn enter(&self, command: &str) -> Result<(), String> {
        let script = format!("set -aeo pipefail; . ./shell; cd $PWD{FUNCTIONS}{command}\nexport -p > $TOP/shell");
        let mut shell = Running::start(self.world.program("bash", "--norc -c").arg(script));
        self.play_along(command, &shell);
        let (code, said) = (shell.finish(), shell.stdout() + &shell.stderr());
        self.world.write("screen", self.world.read("screen") + &said);
        // After a login the mock would ask every integration for a token.
        self.upstream.state().tokens = None;
        // What a terminal would be asked is answered by the flag that the error names.
        let is_asked = |flag: &str| said.contains(&format!("pass {flag}")) && !command.contains(flag);
        match code {
            Some(0) => Ok(()),
            _ if is_asked("--yes") => self.enter(&format!("{command} --yes")),
            _ if is_asked("--passphrase-stdin") => self.enter(&format!("{command} --passphrase-stdin <<< $PASSPHRASE")),
            _ => Err(format!("{command}\nexits {code:?}:\n{said}")),
        }
    }

    /// Does what a command waits for, in a browser or another terminal.
    fn play_along(&self, command: &str, shell: &Running) {
        let word_after = |text: &str, mark| text.rsplit(mark).next()?.split_whitespace().next().map(String::from);
        let is = |start: &str| command.starts_with(&format!("roost {start}"));
        if is("login") {
            let code = word_after(&shell.wait_for("/device?code=").stderr(), "/device?code=");
            let hub = Api::at(&self.world.env["HUB"]);
            let form = json!({"invitation": word_after(&self.world.read("screen"), "/join/"), "password": PASSWORD});
            let joined = hub.request("POST /v1/join").json(&form).send().unwrap();
            hub.with("cookie", &cookie_of(&joined))
                .ok("POST /v1/device/decision", json!({"code": code, "allow": true}));
        } else if is("connections connect") || command.ends_with("--auth oauth") {
            let said = shell.wait_for("Waiting for the login").stderr();
            let url = said.split_whitespace().find(|word| word.contains("/authorize?")).unwrap();
            Api::at(&oauth::consent(url)).request("GET ").send().unwrap();
        } else if is("tools call") && command.contains("--wait") {
            self.world.as_owner(&format!("approvals approve {}", self.world.pending()));
        }
    }

    /// What some pages need of the mocks.
    fn prepare(&mut self, lines: &[&String]) {
        let has = |words| lines.iter().any(|line| line.contains(words));
        if has("git.example.com") {
            self.world.ok("init helper");
            let git = Repository::serve(&self.world.path("helper"));
            git.commit("Begin");
            self.world.set("GIT_URL", git.url);
        }
        if has("stores get notes milk") {
            let value = json!({"slug": "milk", "text": "Buy milk", "status": "todo"});
            self.world.model.script([Reply::call("store__notes__set", json!({ "value": value }))]);
        }
        if has("draft 12") {
            let answers = [("labels", r#"[{"name": "bug"}]"#), ("issues/12", r#"{"title": "It broke"}"#)];
            let answers = answers.map(|(path, body)| (format!("GET /repos/OWNER/NAME/{path}"), (200, body.into())));
            self.upstream.state().answers.extend(answers);
            self.world.model.script([Reply::text(r#"{"label": "bug", "reply": "Thank you."}"#)]);
        }
    }

    fn follow(&mut self, lines: &[&String]) -> Result<(), String> {
        self.prepare(lines);
        let mut given: Vec<_> = rows(GIVEN).collect();
        for &line in lines {
            given.extract_if(.., |row| line.contains(row.0)).try_for_each(|(_, steps)| self.enter(steps))?;
            let line = rows(STAND_INS).fold(line.clone(), |line, (pattern, text)| line.replace(pattern, text));
            let command = line.split_once(": ").unwrap().1.split(" # ").next().unwrap().trim_end_matches('$');
            let mut ports = ["127.0.0.1:", "localhost:"].into_iter().flat_map(|host| command.split(host).skip(1));
            if ports.any(|port| port.starts_with(char::is_numeric))
                || [".example.com", "0.0.0.0:"].iter().any(|host| command.contains(host))
            {
                return Err(format!("{command}\nneeds a stand-in for its address"));
            }
            self.enter(command)?;
        }
        let outside = self.upstream.state().received.iter().find(|request| !request.line.contains(" /")).cloned();
        outside.map_or(Ok(()), |request| Err(format!("a command asked for the outside: {}", request.line)))
    }
}

impl Drop for Reader {
    /// So that a hub's own host has gone before its home does.
    fn drop(&mut self) {
        self.world.run("daemon stop");
    }
}

fn follow_all(mut pages: Vec<Vec<String>>, can_run: fn(&str) -> bool) {
    let fault_in = |page: Vec<String>| {
        let lines: Vec<_> = page.iter().filter(|line| is_run(line) && can_run(line)).collect();
        let name = lines.first()?.split(':').next()?;
        Reader::new().follow(&lines).err().map(|fault| format!("{name}: {fault}\n"))
    };
    // The longest page takes a third of the time, so it goes first, while two more readers share the rest.
    pages.sort_by_key(Vec::len);
    let left = Mutex::new(pages);
    let read = || iter::from_fn(|| left.lock().unwrap().pop()).filter_map(fault_in).collect::<String>();
    let faults = thread::scope(|scope| [(); 3].map(|()| scope.spawn(read)).map(|done| done.join().unwrap()).concat());
    assert!(faults.is_empty(), "mend the page, or add a row to a table of this test:\n{faults}");
}

#[test]
fn every_page_can_be_followed() {
    follow_all(pages(), |line| !needs_peers(line));
}

#[test]
#[ignore = "needs curl and OpenSSL: run `make test-peers`"]
fn the_http_examples_work_too() {
    let mut pages = pages();
    pages.retain(|page| page.iter().any(|line| is_run(line) && needs_peers(line)));
    follow_all(pages, |_| true);
}

#[test]
fn no_row_is_stale_and_most_commands_are_run() {
    let (run, not_run): (Vec<_>, Vec<_>) = pages().concat().into_iter().partition(|line| is_run(line));
    for (table, lines) in [(NOT_RUN, &not_run), (STAND_INS, &run), (GIVEN, &run)] {
        let stale: Vec<_> = rows(table).filter(|row| !lines.iter().any(|line| line.contains(row.0))).collect();
        assert!(stale.is_empty(), "no command matches {stale:?}");
    }
    let with_peers = run.iter().filter(|line| needs_peers(line)).count();
    println!("{} are run, {with_peers} of them with peers, and {} are not", run.len(), not_run.len());
    assert!(run.len() > 3 * not_run.len());
}
