//! Drives `roost` and `roostd` as a user does. Tests that need outside programs are ignored until `make test-peers`.

mod support;

mod suite {
    mod access;
    mod agent;
    mod approvals;
    mod clients;
    mod context;
    mod daemon;
    mod doors;
    mod durability;
    mod http;
    mod integrations;
    mod mounted_tools;
    mod mounts;
    mod oauth;
    mod openapi;
    mod owner;
    mod providers;
    mod reload;
    mod remote;
    mod routing;
    mod service;
    mod sessions;
    mod stores;
    mod story;
    mod versions;
}

mod with_peers {
    mod approving;
    mod browser;
    mod conformance;
    mod everything;
    mod grpcurl;
    mod llama;
    mod other_user;
    mod systemd;
    mod terminal;
    mod toon;
}
