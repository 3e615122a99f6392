//! `roost run` with the real OpenCode, in each of its versions and over ACP, and the real Litestream.

use std::{collections::BTreeSet, fs, net::TcpListener, time::Instant};

use rustix::process::Signal;

use crate::support::{browser::Browser, project::Project, relays::Lossy, tmux::Terminal, *};

impl Project {
    /// A turn, a command that is allowed, and one that is not.
    fn converse(&self) {
        self.model.script([
            Reply::text("Hello there"),
            self.touch("allowed"),
            Reply::text("Made"),
            self.touch("denied"),
        ]);
        assert_eq!(self.ok("chat hi"), "Hello there\n");
        for (verdict, file) in [("approve", "allowed"), ("deny", "denied")] {
            let asked = self.run(&format!("chat 'make {file}' --continue"));
            assert_eq!(asked.code, 2, "{}{}", self.ok("sessions show"), asked.stderr);
            self.ok(&format!("approvals {verdict} {}", self.pending()));
            let rest = self.run("attach --until-idle");
            assert_eq!(self.path("work").join(file).exists(), verdict == "approve", "{}", rest.stderr);
        }
        assert_has(self.ok("sessions show"), "Made");
        assert_eq!(self.json("sessions list").as_array().unwrap().len(), 1);
        assert!(self.json("usage")["output_tokens"].as_u64() >= Some(24));
    }

    fn answer_a_question(&self) {
        let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": "A colour"}));
        let questions = json!({"questions": [{"question": "Which?", "header": "Colour", "options": options}]});
        self.model.script([Reply::call("question", questions).orderly(), Reply::text("Noted")]);
        assert_has(self.run("chat pick").stderr, "1) Red  2) Blue");
        assert_eq!(self.ok("chat 2 --continue"), "Noted\n");
        assert!(matches!(self.model.last().parts.last(), Some(Part::Result(answer)) if answer.contains("Blue")));
    }

    /// Starts a turn that stays open until the gate does. If OpenCode is to die in it, the answer has no text: it would
    /// keep an empty message, which the model then refuses.
    fn hold(&self, answer: &str, gate: &Gate) -> Running {
        let asked = self.model.answered();
        self.model.script([Reply::text(answer).held_by(gate)]);
        let chat = self.spawn("chat slowly");
        wait_until("the model is asked", || self.model.answered() > asked);
        chat
    }

    fn outlast_its_crash(&self) {
        let (gate, pid) = (Gate::default(), self.pid());
        let mut chat = self.hold("", &gate);
        signal(pid, Signal::KILL);
        gate.open();
        assert!(chat.finish().is_some());
        wait_until("it is started again", || self.pid() != pid);
        self.model.script([Reply::text("Back")]);
        assert_eq!(self.ok("chat again --continue"), "Back\n");
        assert_eq!(self.history(&self.latest_session()).iter().filter(|text| *text == "slowly").count(), 1);
    }

    fn stop(&self) {
        self.ok("stop work");
        assert_eq!(self.processes(), [0; 0]);
    }
}

fn is_kept_alive(version: &str) {
    let project = Project::new(version);
    let mount = project.start("");
    let health = format!("GET {}", if version == "v1" { "/global/health" } else { "/api/info" });
    assert_eq!(Api::at(text(&mount["runner"]["url"])).request(&health).send().unwrap().status(), 401);
    project.converse();
    project.answer_a_question();

    let (gate, pid, asked) = (Gate::default(), project.pid(), project.model.answered());
    let _chat = project.hold("Half done", &gate);
    project.kill_daemon();
    project.ok("daemon start");
    assert_eq!(project.pid(), pid, "it is taken over, and not started again");
    gate.open();
    eventually(|| {
        let history = project.history(&project.latest_session());
        (history == ["slowly", "Half done"]).then_some(()).ok_or_else(|| format!("{history:?}"))
    });
    assert_eq!(project.model.answered(), asked + 1, "the message is delivered once");

    project.outlast_its_crash();
    project.ok("restart work");
    let (calls, sessions) =
        (project.json("usage")["calls"].take(), column(&project.json("sessions list"), "title").len());
    project.stop();
    project.ok("rm work --yes");
    project.start("");
    wait_until("the sessions are back", || column(&project.json("sessions list"), "title").len() == sessions);
    assert_eq!(project.json("usage")["calls"], calls, "no call is counted twice");
}

#[test]
#[ignore = "needs OpenCode"]
fn opencode_v1_outlasts_its_own_crash_and_the_daemons() {
    is_kept_alive("v1");
}

#[test]
#[ignore = "needs OpenCode"]
fn opencode_v2_outlasts_its_own_crash_and_the_daemons() {
    is_kept_alive("v2");
}

#[test]
#[ignore = "needs OpenCode"]
fn messages_that_wait_are_each_answered_in_turn_and_a_refused_one_says_why() {
    for version in ["v1", "v2"] {
        let project = Project::new(version);
        let api = Api::at(text(&project.start("")["url"]));
        let words: Vec<_> = (0..12).map(|number| [format!("ask {number}"), format!("answer {number}")]).collect();
        project.model.script(words.iter().map(|[_, answer]| Reply::text(answer)));
        let mut session = Value::Null;
        for [question, _] in &words {
            session =
                api.ok("POST /sessions/messages", json!({"message": question, "session_id": session}))["session_id"]
                    .take();
        }
        wait_until("all are answered", || project.json("sessions list")[0]["state"] != "running");
        let mut answers = project.history(text(&session));
        answers.retain(|said| !text(said).starts_with("ask"));
        assert_eq!(answers, Vec::from_iter(words.iter().map(|[_, answer]| answer.as_str())), "{version}");
        assert_eq!(project.model.answered(), words.len());
        assert_has(project.fails("chat --agent nobody hello"), "nobody");
        project.stop();
    }
}

#[test]
#[ignore = "needs OpenCode"]
fn a_step_that_was_charged_but_missed_the_log_is_not_charged_again() {
    let (project, gate) = (Project::new("v1"), Gate::default());
    project.start("");
    let mut chat = project.hold("Half done", &gate);
    let logs = project.files("home/store/logs/sessions");
    gate.open();
    assert_eq!(chat.finish(), Some(0));
    wait_until("no commit is left to replay", || {
        let handed_over: u64 = project.read("home/store/COMMITS").trim().parse().unwrap_or(0);
        !project.read("home/store/REDO").contains(&format!("{{\"commit\":{},", handed_over + 1))
    });
    project.kill_daemon();
    // The log is as if its last write had been lost.
    logs.iter().for_each(|(path, bytes)| project.write(path.to_str().unwrap(), bytes));
    let session = project.latest_session();
    assert_eq!(project.history(&session), ["slowly"]);
    project.kill_daemon();
    project.wait_for_history(&session, &["slowly", "Half done"]);
    assert_eq!(["usage", "usage --by session"].map(|command| project.json(command)["calls"].take()), [1, 1]);
    assert_has(project.ok("traces show"), "mock/m");
}

#[test]
#[ignore = "needs OpenCode"]
fn a_message_that_a_cap_refuses_never_reaches_it() {
    for version in ["v1", "v2"] {
        let project = Project::new(version);
        project.start("");
        project.ok("chat first");
        let pid = project.pid();
        project.ok("caps set --tokens 1");
        for _ in 0..2 {
            assert_has(project.run("chat refused --continue").stderr, "cap");
        }
        project.ok("caps set --tokens 1000000");
        project.model.script([Reply::text("Again")]);
        assert_eq!(project.ok("chat last --continue"), "Again\n");
        assert_eq!((project.model.answered(), project.pid()), (2, pid));
        assert!(!format!("{:?}", project.model.last().parts).contains("refused"));
    }
}

#[test]
#[ignore = "needs OpenCode"]
fn an_acp_agent_outlasts_its_own_crash_and_the_daemons() {
    let project = Project::new("v1");
    project.ok("run -d --acp -- opencode acp");
    project.converse();
    assert_eq!(project.json("usage")["calls"], 3, "each turn is charged");
    project.outlast_its_crash();
    let gate = Gate::default();
    let _chat = project.hold("", &gate);
    project.kill_daemon();
    gate.open();
    project.model.script([Reply::text("Still here")]);
    assert_eq!(project.ok("chat again --continue"), "Still here\n");
    project.stop();
}

#[test]
#[ignore = "needs OpenCode"]
fn new_work_waits_for_a_slot_and_an_idle_runner_ends_with_success() {
    let (project, gate) = (Project::new("v2"), Gate::default());
    let mut running =
        project.spawn(&format!("run --foreground --port {} --max-active-sessions 1 --idle-timeout 5", free_port()));
    running.wait_for("running locally");
    let (mut first, mut second) = (project.hold("Half done", &gate), project.spawn("chat next"));
    wait_until("the second is stored", || project.json("sessions list").as_array().unwrap().len() == 2);
    assert_eq!(project.model.answered(), 1);
    gate.open();
    assert_eq!([first.finish(), second.finish(), running.finish()], [Some(0); 3]);
    assert_eq!((project.model.answered(), project.processes()), (2, Vec::new()));
}

#[test]
#[ignore = "needs OpenCode"]
fn bad_input_says_what_to_do_and_loses_no_file() {
    let project = Project::new("v2");
    let (config, taken) = (project.read("work/opencode.json"), TcpListener::bind("127.0.0.1:0").unwrap());
    assert_has(project.fails(&format!("run -d --port {}", taken.local_addr().unwrap().port())), "--port");
    project.write("overlay.json", "{\"model\": ");
    let flags = format!("run -d --port {} --opencode-config-overlay ../overlay.json", free_port());
    assert_has(project.fails(&flags), "overlay.json");
    assert_eq!((project.read("work/opencode.json"), project.processes()), (config, Vec::new()));
}

#[test]
#[ignore = "needs OpenCode and Litestream"]
fn a_replica_restores_the_sessions_and_a_corrupt_one_is_never_overwritten() {
    let project = Project::new("v1");
    let database = project.json("litestream-config ../replica --to ../litestream.yml")["database"].take();
    let flags = "--litestream-config ../litestream.yml --session-db-no-replicate-marker ../marker --restore-session-db";
    let lose_the_machine = || {
        project.stop();
        project.ok("rm work --yes");
        fs::remove_dir_all(std::path::Path::new(text(&database)).parent().unwrap()).unwrap();
    };
    project.start(flags);
    project.model.script([Reply::text("Worth keeping")]);
    project.ok("chat hi");
    let litestream = || {
        let is_it =
            |pid: &u32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "litestream\n");
        eventually(|| project.processes().into_iter().find(is_it).ok_or_else(|| "no Litestream runs".into()))
    };
    let first = litestream();
    signal(first, Signal::KILL);
    wait_until("Litestream is started again", || litestream() != first);
    project.pid();
    lose_the_machine();

    project.start(flags);
    wait_for_text("Worth keeping", || project.run("sessions show").stdout);
    let traces = std::path::Path::new(text(&database)).with_file_name(".opencode.db-litestream");
    wait_until("it is replicated", || traces.exists());
    project.stop();
    project.ok("rm work --yes");
    assert_eq!(project.start(flags)["runner"]["problems"], json!({}), "a database that was replicated is trusted");
    lose_the_machine();

    let replica = project.files("replica");
    project.start("");
    project.ok("chat unrelated");
    project.start(flags);
    wait_for_text("a new database would replace the replica", || project.ok("ps --json"));
    assert_eq!(project.files("replica"), replica);
    lose_the_machine();

    project.files("replica").keys().for_each(|file| fs::write(file, "rubbish").unwrap());
    let replica = project.files("replica");
    project.start(flags);
    project.ok("chat hi");
    assert_has(project.ok("ps"), "unhealthy");
    project.stop();
    assert_eq!((project.path("marker").exists(), project.files("replica")), (true, replica));
}

#[test]
#[ignore = "needs OpenCode"]
fn the_cleanup_spares_a_session_in_progress() {
    let (project, gate) = (Project::new("v2"), Gate::default());
    project.start("--session-cleanup-max-count 1 --session-cleanup-interval 1s");
    let mut busy = project.hold("Half done", &gate);
    let [oldest, _, latest] = [project.latest_session(), project.session("old"), project.session("new")];
    let left =
        || BTreeSet::from_iter(column(&project.json("sessions list"), "id").iter().map(|id| text(id).to_owned()));
    wait_until("the idle one is deleted", || left() == BTreeSet::from([oldest.clone(), latest.clone()]));
    gate.open();
    assert_eq!((busy.finish(), busy.stdout()), (Some(0), "Half done\n".into()));
}

#[test]
#[ignore = "needs OpenCode"]
fn logins_are_read_for_their_plans_only_when_asked_for() {
    let (mut project, upstream) = (Project::new("v1"), Upstream::start());
    let (claude, token) = ("user/.claude/.credentials.json", "throw-away-token");
    project.write(claude, json!({"claudeAiOauth": {"accessToken": token, "subscriptionType": "max"}}).to_string());
    let login = json!({"type": "oauth", "access": token, "refresh": "r", "expires": 4e12, "accountId": "account-1"});
    project.write("user/.local/share/opencode/auth.json", json!({ "openai": login }).to_string());
    let week = json!({"used_percent": 7, "limit_window_seconds": 604_800});
    for (name, usage) in [
        ("CLAUDE", json!({"five_hour": {"utilization": 41.0, "resets_at": "2030-01-01T00:00:00Z"}, "seven_day": null})),
        ("OPENAI", json!({"plan_type": "plus", "rate_limit": {"primary_window": week}})),
    ] {
        upstream.state().answers.insert(format!("GET /{name}"), (200, usage.to_string()));
        project.world.set(&format!("ROOST_{name}_USAGE_URL"), format!("{}/{name}", upstream.url));
    }
    let read_at = || fs::metadata(project.path(claude)).unwrap().accessed().unwrap();
    let written = read_at();
    project.start("--openai-usage-reporting off");
    wait_until("the machine is measured", || project.json("usage")["resources"]["work"]["cores"].as_u64() > Some(0));
    assert_eq!((upstream.state().received.len(), read_at()), (0, written));
    project.stop();

    let mount = project.start("--claude-usage-reporting on --openai-usage-reporting on");
    wait_until("both plans are known", || project.json("usage")["plans"][1].is_object());
    let shown = project.ok("usage");
    ["5 hours", "41%", "7 days", "7%", "plus"].iter().for_each(|wanted| assert_has(&shown, wanted));
    assert!(upstream.state().received.iter().all(|asked| asked.headers["authorization"] == format!("Bearer {token}")));
    project.assert_hides(token);

    project.model.script([project.touch("made"), Reply::text("It is made")]);
    let browser = Browser::open(&project, text(&mount["url"]));
    browser.say("Make it").wait_for(".ask", "touch made").screenshot("runner-question");
    browser.click(".ask .confirm-yes").wait_for("main", "It is made").screenshot("runner-chat");
    project.ok("attach --until-idle");
    assert_eq!(project.ok("sessions show").matches("It is made").count(), 1);
    browser.go(&format!("{}/usage", project.console().url));
    browser.wait_for("main", "41%").screenshot("runner-usage");
    assert_eq!(browser.faults(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs OpenCode"]
fn a_server_that_was_there_is_attached_to_by_one_mount_and_left_running() {
    let (mut project, port) = (Project::new("v1"), free_port());
    let server = Running::start(&mut project.program("opencode", &format!("serve --hostname 127.0.0.1 --port {port}")));
    server.wait_for("listening");
    assert_eq!(project.json(&format!("run -d --port {port}"))["runner"]["attached"], true);
    assert_eq!(project.ok("chat hi"), "echo: hi\n");
    project.world.cwd = project.path("user");
    assert_has(project.fails(&format!("run -d --port {port}")), "the server of another mount");
    project.ok("stop work");
    assert!(project.processes().contains(&server.pid()));
}

#[test]
#[ignore = "needs OpenCode"]
fn neither_a_turn_begun_elsewhere_nor_a_question_is_lost_with_a_request() {
    let (project, port) = (Project::new("v1"), free_port());
    let server = Running::start(&mut project.program("opencode", &format!("serve --hostname 127.0.0.1 --port {port}")));
    server.wait_for("listening");
    let (relay, direct) = (Lossy::to(port), Api::at(&format!("http://127.0.0.1:{port}")));
    let path = format!("/session/{}", text(&direct.ok("POST /session", json!({"title": "Theirs"}))["id"]));
    let say =
        |words: &str| direct.ok(&format!("POST {path}/message"), json!({"parts": [{"type": "text", "text": words}]}));
    say("before");
    relay.lose("GET /experimental/session");
    relay.lose(&format!("GET {path}/message"));
    project.ok(&format!("run -d --port {}", relay.port));
    wait_for_text("Theirs", || project.ok("sessions list"));
    project.wait_for_history("", &["before", "echo: before"]);

    relay.lose(&format!("GET {path}?"));
    say("after");
    project.wait_for_history("", &["before", "echo: before", "after", "echo: after"]);

    relay.lose(&format!("GET {path}?"));
    relay.lose("POST /permission/");
    project.model.script([project.touch("made"), Reply::text("Made")]);
    assert_eq!(project.run("chat make --continue").code, 2);
    project.ok(&format!("approvals approve {}", project.pending()));
    wait_for_text("Made", || project.ok("sessions show"));
    assert!(project.path("work/made").exists() && relay.has_lost_all());
}

#[test]
#[ignore = "needs OpenCode and tmux"]
fn an_overlay_and_the_gateways_tools_reach_it_and_its_own_terminal_shares_the_sessions() {
    let (project, upstream) = (Project::new("v1"), Upstream::start());
    project.ok(&format!("integrations add mail --mcp {}/mcp", upstream.url));
    let config = project.read("work/opencode.json");
    project.write("overlay.json", config.replace("mock/", "other/").replace("\"mock\"", "\"other\""));
    project.start("--tools --opencode-config-overlay ../overlay.json");
    assert!(project.files("work").values().any(|kept| kept == config.as_bytes()), "the config is backed up");
    project.ok("chat first");
    assert_has(project.ok("usage --by model"), "other/m");
    assert_has(format!("{:?}", project.model.last().tools), "roost_");

    let session = project.latest_session();
    project.allow_all();
    let arguments = json!({"integration_id": "mail", "tool_name": "echo", "arguments": {"message": "hi"}});
    project.model.script([Reply::call("roost_agentport__call_tool", arguments).orderly(), Reply::text("Called")]);
    assert_eq!(
        (project.ok("chat call"), upstream.call_count()),
        ("Called\n".into(), 1),
        "{}",
        project.ok("sessions show")
    );

    let terminal = Terminal::open(&project, &format!("attach --native {session}"));
    let (answered, mut typed) = (project.model.answered(), None::<Instant>);
    terminal.wait_for("echo: first");
    // On a busy machine, OpenCode's terminal now and then clears its prompt and never shows the message.
    wait_until("OpenCode has the message", || {
        let is_gone = typed.is_none_or(|at| at.elapsed().as_secs() >= 10 && !terminal.screen().contains("second"));
        let has_arrived = project.model.answered() > answered;
        if is_gone && !has_arrived {
            terminal.paste("second").wait_for("second").press("Enter");
            typed = Some(Instant::now());
        }
        has_arrived
    });
    project.wait_for_history(&session, &["first", "echo: first", "second", "echo: second"]);
}

#[test]
#[ignore = "needs OpenCode"]
fn a_server_with_a_pid_file_outlives_its_mount_and_is_taken_up_unless_its_tools_differ() {
    let project = Project::new("v2");
    let run = format!("run -d --port {} --opencode-pid-file ../pid", free_port());
    let pids = ["", "", "--tools"].map(|more| {
        project.ok(&format!("{run} {more}"));
        project.ok("stop work");
        let pid = project.read("pid").trim().parse().unwrap();
        assert!(project.processes().contains(&pid));
        pid
    });
    assert!(pids[0] == pids[1] && pids[1] != pids[2], "{pids:?}");
}

#[test]
#[ignore = "needs OpenCode and faketime"]
fn a_turn_is_stopped_at_six_hours_and_a_stop_waits_for_a_shorter_one() {
    let (project, gate) = (Project::new("v1"), Gate::default());
    project.start("");
    let _chat = project.hold("Half done", &Gate::default());
    project.kill_daemon();
    let mut later = project.program("faketime", "--exclude-monotonic -f +361m");
    let _daemon = Running::start(later.arg(ROOSTD).arg("--console-port=0"));
    wait_until("the daemon is back", || project.daemon_pid().is_some());
    wait_for_text("still running after six hours", || project.ok("logs"));
    assert_eq!(project.json("sessions list")[0]["state"], "failed");
    project.ok("daemon stop");

    let mut chat = project.hold("All done", &gate);
    let mut stop = project.spawn("stop work");
    wait_for_text("stopping once the running turns end", || project.ok("logs"));
    gate.open();
    assert_eq!((chat.finish(), chat.stdout(), stop.finish()), (Some(0), "All done\n".into(), Some(0)));
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
#[ignore = "needs OpenCode"]
fn a_first_run_can_be_held_to_a_session_that_opencode_has_already() {
    let project = Project::new("v1");
    let made = project.program("opencode", "run --format json --title earlier hi").output().unwrap();
    let id = json_lines(&String::from_utf8(made.stdout).unwrap())[0]["sessionID"].take();
    project.start(&format!("--conversation {}", text(&id)));
    wait_for_text("echo: hi", || project.run("sessions show").stdout);
    assert_eq!(project.ok("chat more --continue"), "echo: more\n");
    project.spawn("chat other").wait_for("another conversation only");
    project.start("--conversation ses_typo");
    wait_for_text("names no session", || project.ok("ps"));
}
