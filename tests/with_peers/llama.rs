//! A real model, served by llama.cpp.

use crate::support::*;

#[test]
#[ignore = "needs llama-server and a model: run `make test-peers`"]
fn a_real_model_answers_over_three_protocols_and_its_full_context_is_summarised() {
    let world = World::new();
    let (port, model) = (free_port(), peer("smol.gguf"));
    let flags = "--host 127.0.0.1 -c 1024 -n 150 -np 1 -t 2 --temp 0 --jinja --alias smol --offline --no-ui";
    let _server = Running::start(
        &mut world.program(peer("conda/bin/llama-server"), &format!("-m {} --port {port} {flags}", model.display())),
    );
    let server = Api::at(&format!("http://127.0.0.1:{port}"));
    wait_until("the model to load", || {
        server.request("GET /health").send().is_ok_and(|response| response.status() == 200)
    });

    world.write(
        "plain/amodal.json",
        r#"{"name": "plain", "version": "1", "basePrompt": "Answer in one short sentence."}"#,
    );
    for provider in ["anthropic", "openai-responses", "openai"] {
        world.dev(&format!("plain --provider {provider} --model smol --base-url {}/v1", server.url));
        let reply = world.json("chat 'What is the capital of France?'");
        assert_has(text(&reply["text"]), "Paris");
        assert!(reply["usage"]["output_tokens"].as_u64() > Some(0), "{provider}: {reply}");
    }

    let long = format!(
        "chat --continue '{} What is the capital of Italy?'",
        "The weather was mild and the road was long. ".repeat(55)
    );
    let said = world.run(&long).stderr + &world.run(&long).stderr;
    assert_has(said, "summarising the older messages");
    assert!(column(&json_lines(&world.ok("sessions export --json")), "type").contains(&json!("compacted")));
}
