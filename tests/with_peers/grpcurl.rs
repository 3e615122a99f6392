//! The socket, through a client that knows nothing of roost.

use crate::support::*;

#[test]
#[ignore = "needs grpcurl: run `make test-peers`"]
fn grpcurl_lists_the_services_checks_health_and_chats() {
    let (world, _) = World::mounted();
    let grpcurl = |flags: &str, what: &str| {
        let arguments = format!("-plaintext {flags} unix://{} {what}", world.path("home/roostd.sock").display());
        let mut running = Running::start(&mut world.program(peer("conda/bin/grpcurl"), &arguments));
        assert_eq!(running.finish(), Some(0), "{}", running.stderr());
        running.stdout()
    };
    assert_has(grpcurl("", "list"), "roost.v1.Sessions");
    assert_has(grpcurl("", "grpc.health.v1.Health/Check"), "\"SERVING\"");
    assert_has(grpcurl("-d '{\"text\": \"hello\"}'", "roost.v1.Sessions/Chat"), "\"text\": \"echo: hello\"");
}
