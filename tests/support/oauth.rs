//! Logging an integration in, as a browser would.

use super::*;

/// The address that a command asks the user to open, once it waits for that.
#[track_caller]
pub fn login_page(waiting: &Running) -> String {
    waiting.wait_for("Waiting for the login").stderr().lines().nth(1).unwrap().into()
}

/// Agrees at a login page, and returns the address that the browser is sent back to.
pub fn consent(page: &str) -> String {
    Api::at(page).request("GET ").send().unwrap().headers()["location"].to_str().unwrap().into()
}

/// Goes back to roost, which must say that the login worked.
#[track_caller]
pub fn come_back(callback: &str) {
    assert_has(Api::at(callback).request("GET ").send().unwrap().text().unwrap(), "is connected");
}

/// Starts a login, and returns the command that waits with the address that the browser is sent back to.
pub fn begin(world: &World, command: &str) -> (Running, String) {
    let waiting = Running::start(
        world.program(ROOST, &format!("{command} --no-open -o json")).stdin(std::process::Stdio::piped()),
    );
    let callback = consent(&login_page(&waiting));
    assert!(waiting.stderr().starts_with("Open this URL to complete OAuth for "), "{}", waiting.stderr());
    (waiting, callback)
}

pub fn log_in(world: &World, command: &str) {
    let (mut waiting, callback) = begin(world, command);
    come_back(&callback);
    assert_eq!(waiting.finish(), Some(0), "{}", waiting.stderr());
    assert_has(waiting.stdout(), "\"connected\": true");
}
