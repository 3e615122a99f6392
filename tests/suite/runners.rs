//! `roost run`, as far as it goes without an agent to run.

use crate::support::*;

#[test]
fn what_needs_a_hub_is_refused_without_one() {
    let mut world = World::new();
    assert_has(world.fails("run --runner r1"), "name one with --endpoint, or run one with `roost hub start`");
    assert_has(world.fails("run -a r1"), "--agent is deprecated");
    assert_has(world.set("EVIDENT_AGENT_KEY", "k").fails("run"), "EVIDENT_AGENT_KEY is deprecated");
    assert_eq!(world.json("ps"), json!([]));
}

#[test]
fn a_bad_setting_warns_or_fails_and_a_missing_program_leaves_no_mount() {
    let mut world = World::new();
    world.write("work/opencode.json", "{}");
    world.cwd = world.path("work");
    assert_has(world.fails("run -d --opencode-version v3"), "must be v1 or v2");
    world.set("EVIDENT_MAX_ACTIVE_SESSIONS", "many").set("EVIDENT_LOG_LEVEL", "loud");
    let said = world.fails("run -d --session-cleanup-max-age 7");
    for wanted in ["EVIDENT_MAX_ACTIVE_SESSIONS is `many`", "using info", "--session-cleanup-max-age is `7`", "install"]
    {
        assert_has(&said, wanted);
    }
    assert_has(world.fails("run -d --session-cleanup-max-age 6M"), "--session-cleanup-max-age is `6M`");
    assert_has(world.fails("run -d --opencode-start-timeout -5"), "--opencode-start-timeout is `-5`");
    assert_has(world.fails("run -d --litestream-pid-file pid"), "nothing is replicated");
    assert_lacks(world.fails("run -d --max-active-sessions 2 --log-level info"), "warning");
    assert_has(world.fails("run -d --acp -- no-such-agent"), "no-such-agent");
    assert_eq!(world.json("ps"), json!([]));
}

/// An ACP agent that answers `initialize`, and nothing after it.
const IDLE_AGENT: &str = r#"read -r asked
id=${asked#*\"id\":}
echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":{\"protocolVersion\":1}}"
while read -r asked; do :; done"#;

#[test]
fn a_malformed_login_file_is_named_and_never_quoted() {
    let mut world = World::new();
    world.script("idle", IDLE_AGENT);
    world.write("work/claude/.credentials.json", "{\n\"claudeAiOauth\": \"throw-away-token\"}");
    world.write("user/.local/share/opencode/auth.json", "{\n\n  oops");
    world.cwd = world.path("work");
    world.set("CLAUDE_CONFIG_DIR", "claude");
    world.ok("run -d --claude-usage-reporting on --openai-usage-reporting on --acp -- idle");
    for said in [".credentials.json is malformed at line 2, column 35", "auth.json is malformed at line 3, column 3"] {
        assert_lacks(wait_for_text(said, || world.ok("logs work")), "throw-away-token");
    }
}
