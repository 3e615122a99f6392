//! The few tools through which a model finds and calls any number of others, under AgentPort's names.

use std::time::Duration;

use rmcp::model::{Tool, ToolAnnotations};
use roost_gateway::{Call, Failure, Result, Target, catalog, policy::Mode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::backend::{Backend, described};

const PREFIX: &str = "agentport__";
pub(super) const AWAIT: &str = "agentport__await_approval";
/// Many clients give up on a request after a minute.
const HOLD: Duration = Duration::from_secs(50);
const MOST_TOOLS: usize = 100;
/// More tools than this are listed without their schemas.
const MOST_SCHEMAS: usize = 25;

/// The name, whether it only reads, the description, and the arguments, of which those with `?` are optional.
const TOOLS: [(&str, bool, &str, &[&str]); 11] = [
    ("list_available_integrations", true, "Lists the integrations that can be installed.", &["type?", "query?"]),
    ("get_integration", true, "Describes one integration.", &["integration_id"]),
    ("list_installed_integrations", true, "Lists the installed integrations.", &[]),
    (
        "install_integration",
        false,
        "Installs one from the catalog. auth_method is token or oauth.",
        &["integration_id", "auth_method", "token?"],
    ),
    ("uninstall_integration", false, "Removes an integration and its credentials.", &["integration_id"]),
    ("get_auth_status", true, "Says whether an integration is logged in.", &["integration_id"]),
    ("start_oauth_flow", false, "Gives the link at which the user logs an integration in.", &["integration_id"]),
    (
        "list_integration_tools",
        true,
        "Finds tools. Each word of query must be in a tool's name or description.",
        &["integration_id?", "query?"],
    ),
    (
        "describe_tool",
        true,
        "Gives a tool's argument schema, and whether it needs approval.",
        &["integration_id", "tool_name"],
    ),
    (
        "call_tool",
        false,
        "Calls a tool. Say why in additional_info, for the person who may have to approve it.",
        &["integration_id", "tool_name", "arguments", "additional_info?"],
    ),
    ("await_approval", false, "Waits for the decision on a call, and runs it once if it is approved.", &["request_id"]),
];

pub(super) fn tools(only_await: bool) -> Vec<Tool> {
    let build = |(name, read_only, description, arguments): &(&str, bool, &'static str, &[&str])| {
        let property = |name: &&str| {
            (
                name.trim_end_matches('?').to_owned(),
                json!({"type": if *name == "arguments" { "object" } else { "string" }}),
            )
        };
        let required: Vec<_> = arguments.iter().filter(|name| !name.ends_with('?')).collect();
        let schema = json!({"type": "object", "properties": arguments.iter().map(property).collect::<Map<_, _>>(), "required": required});
        let mut tool =
            Tool::new(format!("{PREFIX}{name}"), *description, schema.as_object().cloned().unwrap_or_default());
        tool.annotations = Some(ToolAnnotations::new().read_only(*read_only));
        tool
    };
    TOOLS.iter().map(build).filter(|tool| !only_await || tool.name == AWAIT).collect()
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Request {
    ListAvailableIntegrations { r#type: Option<String>, query: Option<String> },
    GetIntegration { integration_id: String },
    ListInstalledIntegrations {},
    InstallIntegration(Value),
    UninstallIntegration(Value),
    GetAuthStatus { integration_id: String },
    StartOauthFlow { integration_id: String },
    ListIntegrationTools { integration_id: Option<String>, query: Option<String> },
    DescribeTool { integration_id: String, tool_name: String },
    CallTool { integration_id: String, tool_name: String, arguments: Option<Value>, additional_info: Option<String> },
    AwaitApproval { request_id: String },
}

fn said(text: String) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": false})
}

pub(super) async fn call(backend: &Backend, name: &str, arguments: Value) -> Result<Value> {
    let short = name.strip_prefix(PREFIX).filter(|short| TOOLS.iter().any(|(known, ..)| known == short));
    let short = short
        .ok_or_else(|| Failure::NotFound(format!("there is no tool named `{name:.80}`; use {PREFIX}call_tool")))?;
    let request = Value::from_iter([("name", short.into()), ("arguments", arguments)]);
    let answer = match serde_json::from_value(request)
        .map_err(|why| Failure::Invalid(format!("invalid arguments for {name}: {why}")))?
    {
        Request::CallTool { integration_id, tool_name, arguments, additional_info } => {
            return backend
                .call(&integration_id, &tool_name, &arguments.unwrap_or(json!({})), additional_info.as_deref())
                .await;
        }
        Request::AwaitApproval { request_id } => return await_approval(backend, &request_id).await,
        Request::InstallIntegration(arguments) | Request::UninstallIntegration(arguments) => {
            let Backend::Local(gateway, caller) = backend else {
                return Err(Failure::Denied(
                    "this gateway is another server's; the user installs and removes there".into(),
                ));
            };
            return gateway
                .call(Call {
                    caller,
                    target: Target::Management,
                    tool: short,
                    arguments: &arguments,
                    info: None,
                    approval: None,
                })
                .await;
        }
        Request::ListAvailableIntegrations { r#type, query } => {
            let words = query.unwrap_or_default().to_lowercase();
            let all = backend.integrations().await?.into_iter().filter(|integration| {
                let text =
                    format!("{} {} {}", integration.id, integration.name, integration.description).to_lowercase();
                r#type.as_ref().is_none_or(|wanted| *wanted == integration.r#type)
                    && words.split_whitespace().all(|word| text.contains(word))
            });
            all.map(offered).collect()
        }
        Request::GetIntegration { integration_id } => {
            let found = backend.integrations().await?.into_iter().find(|integration| integration.id == integration_id);
            offered(found.ok_or_else(|| Failure::NotFound(format!("there is no integration `{integration_id:.80}`")))?)
        }
        Request::ListInstalledIntegrations {} => {
            let mut all = Vec::new();
            for integration in backend.integrations().await?.into_iter().filter(|integration| integration.installed) {
                all.push(status(backend, &integration.id).await?);
            }
            all.into()
        }
        Request::GetAuthStatus { integration_id } => status(backend, &integration_id).await?,
        Request::StartOauthFlow { integration_id } => {
            let url = match backend {
                Backend::Local(gateway, _) => gateway.integrations.start_login_for_agent(&integration_id).await?,
                Backend::Remote(remote) => remote.start_login(&integration_id).await?.authorization_url,
            };
            json!({"authorization_url": url, "message": "Have the user open authorization_url to log in."})
        }
        Request::ListIntegrationTools { integration_id, query } => {
            list_tools(backend, integration_id, &query.unwrap_or_default()).await?
        }
        Request::DescribeTool { integration_id, tool_name } => {
            let mut tool = backend.describe(&integration_id, &tool_name).await?;
            let mode = tool.as_object_mut().and_then(|tool| tool.shift_remove("execution_mode")).unwrap_or_default();
            let source = if mode == Mode::Ask.as_str() { "default" } else { "configured" };
            let approval =
                json!({"mode": mode, "source": source, "note": "A rule about arguments may decide a call otherwise."});
            json!({"integration_id": integration_id, "tool": tool, "approval": approval})
        }
    };
    Ok(said(format!("{answer:#}")))
}

fn offered(integration: roost_proto::Integration) -> Value {
    let roost_proto::Integration { id, name, description, r#type, auth_methods, .. } = integration;
    let docs_url = catalog::get(&id).ok().map(|entry| &entry.docs_url);
    json!({"id": id, "name": name, "description": description, "type": r#type, "auth_methods": auth_methods, "docs_url": docs_url})
}

async fn status(backend: &Backend, id: &str) -> Result<Value> {
    let roost_proto::Installed { r#type, auth_method, connected, .. } = backend.installed(id).await?;
    let mut status = json!({"integration_id": id, "type": r#type, "auth_method": auth_method, "connected": connected});
    if let Backend::Local(gateway, _) = backend {
        let installation = gateway.integrations.get(id)?;
        status["added_at"] = crate::wire::zoneless(installation.listing.added_at).into();
        if auth_method == "oauth" {
            let is_pending = gateway.integrations.is_logging_in(&installation);
            status["oauth_status"] = if connected {
                "connected"
            } else if is_pending {
                "pending"
            } else {
                "none"
            }
            .into();
        }
    }
    Ok(status)
}

async fn list_tools(backend: &Backend, integration: Option<String>, query: &str) -> Result<Value> {
    let found = backend.search(integration.as_deref(), query, false).await?;
    let matching = found.ranked();
    let tools = matching.iter().take(MOST_TOOLS).map(|(id, tool, mode)| {
        if integration.is_none() || matching.len() > MOST_SCHEMAS {
            return json!({"integration_id": id, "name": tool.name(), "description": format!("{:.200}", tool.description()), "approval_mode": mode});
        }
        let mut whole = described(tool, *mode);
        whole["approval_mode"] = whole.as_object_mut().and_then(|tool| tool.shift_remove("execution_mode")).into();
        whole
    });
    let more = (matching.len() > MOST_TOOLS)
        .then(|| format!("These are {MOST_TOOLS} of {} tools. Narrow the query.", matching.len()));
    let fields = [
        ("integration_id", integration.clone().into()),
        ("tools", tools.collect()),
        ("note", more.into()),
        ("problems", found.problems.clone().into()),
    ];
    Ok(fields
        .into_iter()
        .filter(|(name, value): &(&str, Value)| *name == "tools" || !value.is_null() && *value != json!([]))
        .collect())
}

async fn await_approval(backend: &Backend, id: &str) -> Result<Value> {
    let decision = backend.wait(id, Some(HOLD)).await?;
    match (decision.status.as_str(), backend) {
        ("pending", _) => Ok(said(format!("Still pending. Call {AWAIT}(request_id=\"{id}\") again."))),
        ("approved", Backend::Local(gateway, caller)) => gateway.run_approved(id, caller).await,
        ("approved", Backend::Remote(_)) => Ok(said("Approved. Make the same call again, and it will run.".into())),
        ("denied", _) => Err(Failure::Denied(decision.message)),
        _ => Err(Failure::Conflict(decision.message)),
    }
}
