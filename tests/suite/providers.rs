//! All four protocols, against a server that refuses what the real ones refuse.

use base64::{Engine, prelude::BASE64_STANDARD};
use roost_mocks::{CACHED_INPUT, FRESH_INPUT, OUTPUT};

use crate::support::{Part::*, *};

fn on_each(test: impl Fn(&World, Protocol)) {
    for protocol in Protocol::ALL {
        println!("{protocol:?}");
        test(&World::mounted_on(protocol).0, protocol);
    }
}

fn two_calls() -> Reply {
    Reply::call("store__notes__set", json!({"value": {"slug": "é"}}))
        .and_call("store__notes__get", json!({"key": "é"}))
        .thinking()
}

#[test]
fn parallel_calls_images_and_reasoning_go_back_as_they_came() {
    on_each(|world, _| {
        world.write("dot.jpg", BASE64_STANDARD.decode(PNG).unwrap());
        world.model.script([two_calls(), Reply::text("Saved it.")]);
        let ran = world.run("chat --image dot.jpg look");
        assert_eq!((ran.code, ran.stdout.as_str()), (0, "Saved it.\n"), "{}", ran.stderr);
        assert_has(ran.stderr, "→ store__notes__get {\"key\":\"é\"}");

        world.kill_daemon();
        world.ok("chat --continue again");
        let parts = world.model.last().parts;
        assert!(parts[..2].contains(&Image("image/png".into())) && parts[..2].contains(&User("look".into())));
        let results = [r#"{"stored":true,"key":"é","version":1}"#, r#"{"slug":"é"}"#].map(|text| Result(text.into()));
        let calls = [Thought, Call("store__notes__set".into()), Call("store__notes__get".into())];
        assert_eq!(parts[2..], [&calls[..], &results, &[Said("Saved it.".into()), User("again".into())]].concat());
    });
}

#[test]
fn cached_tokens_count_once_and_missing_usage_is_unknown() {
    on_each(|world, _| {
        let usage = json!({"input_tokens": FRESH_INPUT, "cache_read_tokens": CACHED_INPUT, "cache_write_tokens": 0, "output_tokens": OUTPUT});
        assert_eq!(world.json("chat hello")["usage"], usage);
        assert_eq!(world.json("sessions show")["usage"], usage);
        world.model.script([Reply::text("Uncounted.").without_usage()]);
        assert_eq!(world.json("chat --continue more")["usage"], Value::Null);
        assert_eq!(world.json("sessions show")["usage"], Value::Null);
    });
}

#[test]
fn prompts_are_marked_for_caching() {
    let (world, _) = World::mounted_on(Protocol::Anthropic);
    world.ok("chat hello");
    let body = world.model.last().body;
    assert_eq!(
        [&body["system"][0]["cache_control"], &body["messages"][0]["content"][0]["cache_control"]],
        [&json!({"type": "ephemeral"}); 2]
    );
    let (world, _) = World::mounted_on(Protocol::Responses);
    let id = world.session("hello");
    assert_eq!(world.model.last().body["prompt_cache_key"], id);
}

#[test]
fn a_cut_stream_fails_with_its_text_marked_and_never_doubled() {
    on_each(|world, _| {
        for end in [End::Cut, End::Overloaded, End::OutputLimit] {
            world.model.script([Reply::text("Half an")
                .and_call("store__notes__set", json!({"value": {"slug": "a"}}))
                .ending(end)]);
            let ran = world.run("chat hello");
            assert_eq!((ran.code, ran.stdout.as_str()), (1, "Half an\n"));
            assert_eq!(world.json("sessions show")["messages"][1]["partial"], true);
            world.ok("chat --continue more");
            assert_eq!(world.model.last().parts, [User("hello".into()), Said("Half an".into()), User("more".into())]);
        }
        assert_eq!(world.json("stores list")[0]["documents"], 0, "a half-received call is not run");
    });
}

#[test]
fn trouble_before_any_text_is_retried_and_shown() {
    on_each(|world, _| {
        let cut = Reply::call("store__notes__list", json!({})).thinking().ending(End::Cut);
        world.model.script([cut, Reply::fault(Fault::RateLimited { seconds: 0.01 }), Reply::text("There.")]);
        let ran = world.run("chat hello");
        assert_eq!((ran.code, ran.stdout.as_str()), (0, "There.\n"));
        assert_has(ran.stderr, "retry 2 of 3 in 0.0 s");
    });
}

#[test]
fn retries_are_bounded_and_hopeless_errors_fail_at_once() {
    on_each(|world, _| {
        let soon = Fault::RateLimited { seconds: 0.001 };
        for (fault, attempts, said) in [
            (soon, 4, "Rate limit exceeded"),
            (Fault::RateLimited { seconds: 7200.0 }, 1, "try again in 7200 s"),
            (Fault::OutOfQuota, 1, "HTTP 4"),
            (Fault::BadRequest("no such thing"), 1, "no such thing"),
        ] {
            let before = world.model.answered();
            world.model.script(vec![Reply::fault(fault); attempts]);
            assert_has(world.fails("chat hello"), said);
            assert_eq!(world.model.answered() - before, attempts);
            assert_eq!(world.json("sessions list")[0]["state"], "failed");
        }
        world.ok("chat --continue again");
        assert_has(format!("{:?}", world.model.last().parts), "hello");
    });
}

#[test]
fn a_wait_between_attempts_can_be_cancelled() {
    let (world, _) = World::mounted();
    world.model.script([Reply::fault(Fault::RateLimited { seconds: 50.0 })]);
    let mut chat = world.spawn("chat hello");
    chat.wait_for("retry 1 of 3 in 50.0 s").signal(rustix::process::Signal::INT);
    assert_eq!(chat.finish(), Some(1));
    assert_has(chat.stderr(), "cancelled");
}

#[test]
fn a_silent_server_meets_the_stall_deadline() {
    let (world, _) = World::mounted();
    world.ok("env set ROOST_MODEL_STALL_TIMEOUT=300ms");
    world.model.script([Reply::text("Then nothing").held_by(&Gate::default())]);
    assert_has(world.fails("chat hello"), "sent nothing for 300ms");
}

#[test]
fn a_wrong_key_is_named_by_its_source_and_never_shown() {
    on_each(|world, protocol| {
        let variable = match protocol {
            Protocol::Anthropic => "ANTHROPIC_API_KEY",
            Protocol::Gemini => "GEMINI_API_KEY",
            Protocol::Responses | Protocol::Chat => "OPENAI_API_KEY",
        };
        world.ok(&format!("env set {variable}=wrong-secret-key"));
        let said = world.fails("chat hello");
        assert_has(&said, &format!("check the key from {variable}"));
        assert_lacks(said + &world.ok("logs -V") + &world.ok("sessions export --json"), "wrong-secret-key");
    });
}

#[test]
fn the_fallback_takes_over_in_an_outage_but_not_for_a_bad_request() {
    let (world, _) = World::mounted();
    world.ok("env set ROOST_MODEL_RETRIES=0");
    world.dev("notes --fallback-model spare");
    world.model.script([Reply::fault(Fault::Overloaded)]);
    assert_has(world.run("chat hello").stderr, "falling back to openai/spare");
    assert_eq!(world.json("sessions show")["model"], "openai/spare");
    world.model.script([Reply::fault(Fault::BadRequest("no"))]);
    world.fails("chat hello");
    assert_eq!(world.model.last().model, "mock");
}

#[test]
fn a_session_goes_on_across_providers_and_none_gets_anothers_reasoning() {
    let (world, _) = World::mounted();
    world.ok("chat hello");
    for (index, protocol) in
        [Protocol::Anthropic, Protocol::Gemini, Protocol::Responses, Protocol::Chat].into_iter().enumerate()
    {
        world.edit("notes/.env", world.model_variables(protocol));
        world.model.script([two_calls(), Reply::text("Done.")]);
        world.ok("chat --continue more");
        let count = |wanted: fn(&Part) -> bool| world.model.last().parts.iter().filter(|part| wanted(part)).count();
        assert_eq!((count(|part| *part == Thought), count(|part| matches!(part, Result(_)))), (1, 2 * (index + 1)));
    }
}

#[test]
fn a_reload_drops_the_thinking_that_was_bound_to_the_old_prompt() {
    let (world, _) = World::mounted_on(Protocol::Anthropic);
    world.model.script([two_calls(), Reply::text("One.").thinking(), Reply::text("Two.").thinking()]);
    world.ok("chat hello");
    world.edit("notes/agents/default/AGENT.md", "A new prompt.");
    world.ok("chat --continue more");
    assert!(!world.model.last().parts.contains(&Thought));
    world.ok("chat --continue again");
    assert!(world.model.last().parts.ends_with(&[Thought, Said("Two.".into()), User("again".into())]));
}

#[test]
fn blank_answers_and_broken_arguments_do_not_spoil_a_session() {
    on_each(|world, protocol| {
        let broken =
            Reply::default().and_raw_call("store__notes__get", "{\"key\": ").and_raw_call("store__notes__list", "");
        world.model.script([broken.and_call("no_such_tool", json!({})), Reply::text(" ")]);
        assert_eq!(column(&world.json("chat hello")["tool_calls"], "ok"), [false, true, false], "{protocol:?}");
        world.ok("chat --continue more");
    });
}

#[test]
fn an_image_that_is_refused_does_not_fail_later_turns() {
    let (world, _) = World::mounted();
    world.write("dot.png", BASE64_STANDARD.decode(PNG).unwrap());
    world.model.script([Reply::fault(Fault::BadRequest("this model takes no images"))]);
    world.fails("chat --image dot.png look");
    world.ok("chat --continue never mind");
    assert!(!world.model.last().parts.iter().any(|part| matches!(part, Image(_))));
    assert_has(world.fails("chat --image notes/amodal.json look"), "image 1 is not a PNG");
}
