//! Drives `roost` and `roostd` as a user does. Tests that need outside programs are ignored until `make test-peers`.

mod support;

mod suite {
    pub mod access;
    mod agent;
    mod approvals;
    mod backups;
    mod bindings;
    mod cassettes;
    mod clients;
    pub mod cloud;
    mod connections;
    mod connectors;
    mod content;
    mod context;
    pub mod corpus;
    mod crashes;
    mod daemon;
    mod deployments;
    mod doors;
    mod durability;
    mod evals;
    mod examples;
    mod faults;
    pub mod formats;
    mod hooks;
    mod http;
    mod hub;
    mod integrations;
    mod limits;
    mod manual;
    mod models;
    mod mounted_tools;
    mod mounts;
    mod oauth;
    mod openapi;
    mod owner;
    mod providers;
    mod questions;
    mod reload;
    mod remote;
    mod retention;
    mod routing;
    mod runners;
    mod scripts;
    mod secrets;
    mod seeds;
    mod service;
    mod sessions;
    mod spend;
    mod stores;
    mod story;
    mod subagents;
    mod sync;
    pub mod traces;
    mod triggers;
    mod tunnel;
    mod versions;
}

mod with_peers {
    mod answering;
    mod approving;
    mod browser;
    mod conformance;
    mod deploying;
    mod everything;
    mod formats;
    mod grpcurl;
    mod hub;
    mod linked;
    mod llama;
    mod observing;
    mod opencode;
    mod other_user;
    mod pgvector;
    mod releases;
    mod replicas;
    mod surroundings;
    mod systemd;
    mod terminal;
    mod toon;
}
