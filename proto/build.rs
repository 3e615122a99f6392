//! Compiles the .proto files, and makes every message serialise as the JSON that the CLI and the pages show.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const FILES: [&str; 15] = [
    "agents",
    "daemon",
    "data",
    "deployments",
    "evals",
    "hub",
    "integrations",
    "models",
    "mounts",
    "owner",
    "releases",
    "sessions",
    "stores",
    "tools",
    "usage",
];

/// Fields that hold an enum, which prost keeps as a number and JSON shows by name.
const ENUM_FIELDS: [(&str, &str); 13] = [
    ("Deployment.status", "BuildStatus"),
    ("LoginCheck.status", "Standing"),
    ("Cap.per", "Period"),
    ("Kept.what", "History"),
    ("Span.kind", "SpanKind"),
    ("Approval.state", "ApprovalState"),
    ("Rule.effect", "Effect"),
    ("LogLine.level", "Level"),
    ("LogsRequest.level", "Level"),
    ("Mount.kind", "MountKind"),
    ("Mount.state", "MountState"),
    ("Session.state", "SessionState"),
    ("TurnEnded.reason", "EndReason"),
];

/// These are also a hub's REST answers, and some are what it stores.
const AT_HUBS: &str =
    "Account Binding BindingList Deployment DeploymentList DeploySettings Environment Session Span Spend Trace Usage";
/// The bodies of its Deployment API, in which a misspelt field must not pass for a default.
const TO_HUBS: &str = "Deploy DeploySettingsChange Promote Rollback";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=roost");
    let descriptors = protox::compile(FILES.map(|name| format!("roost/v1/{name}.proto")), ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf.Timestamp", "crate::Timestamp")
        .extern_path(".google.protobuf.Duration", "crate::Duration")
        .extern_path(".roost.v1.Json", "crate::Json")
        .type_attribute(".roost.v1", "#[derive(serde::Serialize)]")
        .enum_attribute(".roost.v1", r#"#[serde(rename_all = "snake_case")]"#)
        .enum_attribute(".roost.v1.Update.kind", r#"#[serde(tag = "type")]"#)
        .field_attribute("ModelGateway.forced", "#[serde(skip)]")
        .field_attribute("Update.kind", "#[serde(flatten)]");
    for field in [
        "Update.seq",
        "Update.at",
        "ToolCall.running_label",
        "ToolCall.completed_label",
        "Binding.authorization_url",
        "Binding.revoked",
        "Binding.scope",
        "UsageRow.day",
        "UsageRow.session",
        "UsageRow.mount",
        "UsageRow.agent",
        "UsageRow.model",
        "UsageRow.title",
        "EvalMessage.tool_call_id",
        "HubUser.invitation_url",
        "HubToken.token",
        "HubRunner.key",
        "DeploySettings.webhook_secret",
    ] {
        builder = builder.field_attribute(field, r#"#[serde(skip_serializing_if = "Option::is_none")]"#);
    }
    for field in ["BindingList.applications", "Trace.spans", "EvalResult.messages", "EvalMessage.tool_calls"] {
        builder = builder.field_attribute(field, r#"#[serde(skip_serializing_if = "Vec::is_empty")]"#);
    }
    for message in ["UsageRow", "UsageReport", "Trace", "Span", "EvalTotals"] {
        builder = builder.field_attribute(format!("{message}.spend"), "#[serde(flatten)]");
    }
    for message in AT_HUBS.split(' ').chain(TO_HUBS.split(' ')) {
        let strictness = if TO_HUBS.split(' ').any(|own| own == message) { ", deny_unknown_fields" } else { "" };
        let derive = format!("#[derive(serde::Deserialize)] #[serde(default{strictness})]");
        builder = builder.type_attribute(format!(".roost.v1.{message}"), derive);
    }
    for message in ["Named", "Membership", "HubUser", "HubRunner", "Identity", "ModelGateway"] {
        builder = builder.type_attribute(format!(".roost.v1.{message}"), "#[derive(serde::Deserialize)]");
    }
    for (field, name) in ENUM_FIELDS {
        let with = format!(
            r#"#[serde(serialize_with = "crate::json::name::<{name}, _>", deserialize_with = "crate::json::number::<{name}, _>")]"#
        );
        builder = builder.field_attribute(field, with);
    }
    for name in ["BuildStatus", "SessionState", "SpanKind"] {
        builder = builder.type_attribute(format!(".roost.v1.{name}"), "#[derive(serde::Deserialize)]");
    }
    Ok(builder.compile_fds(descriptors)?)
}
