//! Drives `roost` and `roostd` as a user does. Tests that need outside programs are ignored until `make test-peers`.

mod support;

mod suite {
    mod access;
    mod agent;
    mod context;
    mod daemon;
    mod durability;
    mod http;
    mod mounts;
    mod providers;
    mod reload;
    mod routing;
    mod service;
    mod sessions;
    mod stores;
    mod story;
    mod versions;
}

mod with_peers {
    mod browser;
    mod grpcurl;
    mod llama;
    mod other_user;
    mod systemd;
    mod terminal;
}
