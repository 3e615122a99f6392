//! Every command, flag and variable on the CLI pages of Amodal, AgentPort and Evident, under those tools' names.

use std::{fs, path::Path, process::Command};

use crate::support::*;

/// A command with its operands, and its flags with a value each, separated by commas.
type Grammar = [(&'static str, &'static str)];

const AMODAL: &Grammar = &[
    ("", "--version"),
    ("login", "--token t"),
    ("logout", ""),
    ("org", "--list"),
    ("agent", "--list"),
    ("gateway", "--refresh"),
    ("dev ./agent", "--port 4000, --host 127.0.0.1, --scope mission-42, --no-watch, --open"),
    ("dev", "--model m, --provider google, --base-url http://m.test, --gateway, --no-gateway, --org o"),
    ("dev", "--traces, --no-traces, --sync-sessions, --no-sync-sessions, --oauth-cloud, -V, --verbose, -q, --quiet"),
    ("eval refund", "--tag safety --tag slow, --json, --record-dir out/, --path ./agent"),
    ("eval", "--url http://localhost:3847, --timeout 60000"),
    ("connections add crm", "--rest http://c.test, --mcp http://c.test, --provider p, --path ./agent, --json"),
    ("connections add crm", "--auth bearer, --auth api_key, --auth basic, --auth header, --auth oauth2"),
    ("connections add crm", "--header X-Key, --secret-name CRM_KEY, --oauth oauth.json"),
    ("connections remove crm", "--local, --path ./agent, --json"),
    ("connections list", "--agent a, --local, --path ./agent, --json"),
    ("connections configure crm", "--config oauth.json, --grant g, --managed m, --secret-stdin"),
    ("connections configure crm", "--agent a, --local, --path ./agent, --json"),
    ("connections connect crm", "--callback-port 8788, --no-open, --agent a, --local, --path ./agent, --json"),
    ("connections status crm", "--agent a, --local, --path ./agent, --json"),
    ("connections test crm", "--agent a, --local, --path ./agent, --json"),
    ("connections disconnect crm", "--agent a, --local, --path ./agent, --json"),
    ("corpus index", "--path ./agent, --app a, --json"),
    ("deploy", "--branch b, --env preview, --wait, --timeout 60000, --agent a, --yes"),
    ("deploy-status d", "--watch, --timeout 60000"),
    ("promote", "--from-env preview, --to-env production, --agent a, --yes"),
    ("rollback", "--env production, --deploy-id d, --agent a, --yes"),
    ("deploy-settings", "--production-branch main, --auto-deploy, --no-auto-promote-production, --agent a"),
    ("upgrade", "--to 1.2.3, --force"),
];

const AGENTPORT: &Grammar = &[
    ("auth login", "--api-key ap_k"),
    ("auth logout", ""),
    ("auth status", ""),
    ("auth set-instance-url https://ap.test", ""),
    ("integrations list", "--installed, --available"),
    ("integrations add github", "--auth token, --auth oauth, --token t, --timeout 180, --no-open"),
    ("integrations remove linear", ""),
    ("tools list", "--integration github"),
    ("tools describe", "--integration github, --tool create_issue"),
    ("tools call", "--integration github, --tool create_issue, --args {}, --info why"),
    ("output human", ""),
    ("output json", ""),
    ("output toon", ""),
];

const EVIDENT: &Grammar = &[
    ("login", "--token, --no-browser"),
    ("logout", "--all"),
    ("whoami", ""),
    ("status", "--json"),
    ("run", "--runner, --runner r, -a, -a r, --agent, --agent r, -p 4096, --port 4096, -c c, --conversation c"),
    ("run", "--log-level debug, -v, --verbose, --json, --idle-timeout 30, --max-active-sessions 2"),
    ("run", "--opencode-start-timeout 180, --opencode-version v2, --opencode-pid-file f, --opencode-config-overlay f"),
    ("run", "--litestream-config f, --litestream-pid-file f, --session-db-no-replicate-marker f, --restore-session-db"),
    ("run", "--restore-runner-credentials, --credential-sync-marker f"),
    ("run", "--session-cleanup-max-age 7d, --session-cleanup-max-count 9, --session-cleanup-interval 1h"),
    ("run", "--claude-usage-reporting on, --openai-usage-reporting off, --no-resource-usage-reporting"),
    ("run", "--enable-file-sync-to ~/.claude --enable-file-sync-to /srv"),
];

/// A name, its commands, and the flags that all of those take.
const PAGES: [(&str, &Grammar, &str); 4] = [
    ("amodal", AMODAL, ""),
    ("ap", AGENTPORT, "-o human, -o json, -o toon"),
    ("agentport", AGENTPORT, "-o human, -o json, -o toon"),
    ("evident", EVIDENT, "--endpoint http://localhost:3001, --tunnel ws://localhost:8787"),
];

const DEV: &str = "amodal dev notes -d --port 0";
const INDEX: &str = "amodal corpus index --path library";
/// It gets as far as finding no OpenCode.
const RUN: &str = "evident run -d -p 0";
const STATUS: &str = "evident status --json";

/// A variable with a value, a command, and what that prints only with it. `MOCK` is the mock model's URL.
const EFFECTS: &[(&str, &str, &str)] = &[
    ("MODEL=claude-x", DEV, "anthropic/claude-x"),
    ("LLM_PROVIDER=bad", DEV, "`bad` is not a provider"),
    ("LLM_BASE_URL=MOCK", "amodal dev notes -d --port 0 --model m", "(Chat Completions"),
    ("OPENAI_BASE_URL=MOCK", "amodal dev notes -d --port 0 --model m", "(Chat Completions"),
    ("GEMINI_API_KEY=k", "amodal dev notes -d --port 0 --base-url MOCK", "key from GEMINI_API_KEY"),
    ("GOOGLE_API_KEY=k", "amodal dev notes -d --port 0 --base-url MOCK", "key from GOOGLE_API_KEY"),
    ("ANTHROPIC_API_KEY=k", "amodal dev notes -d --port 0 --base-url MOCK --model claude-x", "key from ANTHROPIC"),
    ("OPENAI_API_KEY=k", "amodal dev notes -d --port 0 --base-url MOCK --model m", "key from OPENAI_API_KEY"),
    ("CORPUS_EMBEDDING_URL=bad", INDEX, "CORPUS_EMBEDDING_URL: a URL must start with"),
    ("CORPUS_DATABASE_URL=bad", INDEX, "the PostgreSQL database cannot be used"),
    ("DATABASE_URL=postgres://[bad", INDEX, "the PostgreSQL database cannot be used"),
    ("AGENT_PORT_URL=bad", "ap tools list", "a URL must start with"),
    ("EVIDENT_RUNNER_KEY=k", STATUS, "EVIDENT_RUNNER_KEY"),
    ("EVIDENT_AGENT_KEY=k", STATUS, "EVIDENT_AGENT_KEY is deprecated"),
    ("EVIDENT_TOKEN=t", STATUS, "EVIDENT_TOKEN"),
    ("EVIDENT_API_URL=bad", STATUS, "is a plain URL"),
    ("EVIDENT_TUNNEL_URL=bad", RUN, "is a plain URL"),
    ("EVIDENT_LOG_LEVEL=bad", RUN, "debug, info, warn or error; using info"),
    ("EVIDENT_OPENCODE_START_TIMEOUT=bad", RUN, "using 180"),
    ("EVIDENT_OPENCODE_VERSION=bad", RUN, "must be v1 or v2"),
    ("EVIDENT_SESSION_CLEANUP_MAX_AGE=bad", RUN, "as in 7d; it is ignored"),
    ("EVIDENT_SESSION_CLEANUP_MAX_COUNT=bad", RUN, "from 1 up; it is ignored"),
    ("EVIDENT_SESSION_CLEANUP_INTERVAL=bad", RUN, "using 1h"),
    ("EVIDENT_MAX_ACTIVE_SESSIONS=bad", RUN, "there is no limit"),
    ("EVIDENT_CLAUDE_USAGE_REPORTING=bad", RUN, "using auto"),
    ("EVIDENT_OPENAI_USAGE_REPORTING=bad", RUN, "using auto"),
    ("EVIDENT_RESOURCE_USAGE_REPORTING=bad", RUN, "using on"),
];

/// A variable whose effect takes more to show, the test that shows it, and the page that describes it.
const COVERED_ELSEWHERE: [(&str, &str, &str); 2] = [
    ("CORPUS_EMBEDDING_API_KEY", "tests/suite/corpus.rs", "docs/corpus.md"),
    ("AMODAL_AGENT_ID", "tests/suite/corpus.rs", "docs/corpus.md"),
];

fn with_aliases() -> World {
    let world = World::new();
    world.ok("aliases install bin");
    world
}

/// A command line that starts with an alias.
fn aliased(world: &World, line: &str) -> Command {
    let (name, arguments) = line.split_once(' ').unwrap();
    world.program(world.path(&format!("bin/{name}")), arguments)
}

/// Whether it succeeded, and all that it printed.
fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Whether the flag has an entry of its own, and is not only mentioned in another's.
fn lists(help: &str, flag: &str) -> bool {
    help.lines().any(|line| {
        line.split_whitespace().take_while(|word| word.starts_with('-')).any(|word| word.trim_end_matches(',') == flag)
    })
}

#[test]
fn every_command_and_flag_is_accepted_and_in_the_help() {
    let world = with_aliases();
    // The parser reads from the left, so it refuses a bad word before it gets to `--help`.
    let help_after = |line: &str| outcome(&mut aliased(&world, &format!("{line} --help")));
    for bad in ["amodal dev --no-such-flag", "amodal dev --port many", "amodal logout operand", "ap tools no-such"] {
        assert!(!help_after(bad).0, "{bad}");
    }
    for (name, grammar, common) in PAGES {
        let (_, overview) = help_after(name);
        for (command, flags) in grammar {
            let (is_accepted, help) = help_after(&format!("{name} {command}"));
            assert!(is_accepted, "{name} {command}\n{help}");
            if let Some(first) = command.split_whitespace().next() {
                assert!(overview.split([' ', ',', '\n']).any(|word| word == first), "{first} is not in:\n{overview}");
            }
            for given in flags.split(", ").chain(common.split(", ")).filter(|given| !given.is_empty()) {
                let (is_accepted, said) = help_after(&format!("{name} {command} {given}"));
                assert!(is_accepted, "{name} {command} {given}\n{said}");
                assert!(lists(&help, given.split(' ').next().unwrap()), "{given} is not in:\n{help}");
            }
        }
    }
}

#[test]
fn evidents_global_flags_also_go_in_front_where_the_help_hides_them() {
    let world = with_aliases();
    assert_lacks(outcome(&mut aliased(&world, "evident --help")).1, "--endpoint");
    for command in ["login", "logout", "whoami", "status", "run -d -p 0"] {
        let (_, said) = outcome(&mut aliased(&world, &format!("evident --endpoint bad --tunnel bad {command}")));
        assert_has(said, "is a plain URL");
    }
}

#[test]
fn every_variable_has_an_effect_in_each_of_its_spellings() {
    let (world, embeddings) = (with_aliases(), Upstream::start());
    world.ok("init library");
    world.write("library/knowledge/handbook.md", "---\ntype: corpus\n---\n# Handbook\nWhat members may do.");
    world
        .write("library/.env", format!("CORPUS_EMBEDDING_URL={}/v1\nCORPUS_EMBEDDING_API_KEY={KEY}\n", embeddings.url));
    let mock = world.model.url();
    for (assignment, line, wanted) in EFFECTS {
        let (assignment, line) = (assignment.replace("MOCK", &mock), line.replace("MOCK", &mock));
        let (variable, value) = assignment.split_once('=').unwrap();
        assert_lacks(outcome(&mut aliased(&world, &line)).1, wanted);
        let own = variable.replace("EVIDENT_", "ROOST_").replace("AGENT_PORT_", "ROOST_");
        for spelling in [variable, own.as_str()] {
            let (_, said) = outcome(aliased(&world, &line).env(spelling, value));
            assert!(said.contains(&wanted.replace(variable, spelling)), "{spelling}={value} {line}\n{said}");
        }
    }
}

#[test]
fn the_configuration_goes_below_xdg_config_home() {
    let world = with_aliases();
    let mut command = aliased(&world, "ap output toon");
    let (is_done, said) = outcome(command.env_remove("ROOST_HOME").env("XDG_CONFIG_HOME", world.path("config")));
    assert!(is_done, "{said}");
    assert_has(world.read("config/roost/cli.json"), "toon");
}

#[test]
fn the_other_variables_are_tested_and_described_elsewhere() {
    for (variable, test, page) in COVERED_ELSEWHERE {
        for file in [test, page] {
            let content = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
            assert!(content.contains(variable), "{variable} is not in {file}");
        }
    }
}
