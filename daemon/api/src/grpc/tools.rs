//! `roost.v1.Tools`.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use roost_gateway::{
    Caller, Failure, Lane, audit,
    policy::{self, Mode},
};
use roost_proto::{
    ApprovalRequired, AuditRequest, AuditRow, AuditRows, AwaitRequest, CallOutcome, CallRequest, Covered, Decision,
    Empty, Json, ListToolsRequest, McpRequest, Rule, RuleList, RuleRef, ToolPage, ToolRef, call_outcome::Kind,
    tools_server::Tools,
};
use tonic::Request;

use super::{Api, Replies, Reply, limit_or, reply};
use crate::{backend::effect_of, mcp, wire::name_of};

#[tonic::async_trait]
impl Tools for Api {
    type ListStream = Replies<ToolPage>;

    async fn list(&self, request: Request<ListToolsRequest>) -> Reply<Self::ListStream> {
        let ListToolsRequest { instance, integration, words, limit, refresh } = request.into_inner();
        reply(async {
            let (backend, query) = (self.backend(instance, Lane::Cli).await?, words.join(" "));
            let found = backend.search(integration.as_deref(), &query, refresh).await?;
            let pages = found.pages(limit.map_or(usize::MAX, |limit| limit as usize));
            Ok(stream::iter(pages).map(Ok).boxed())
        })
        .await
    }

    async fn describe(&self, request: Request<ToolRef>) -> Reply<Json> {
        let ToolRef { instance, integration, tool } = request.into_inner();
        reply(async { Ok(Json::of(&self.backend(instance, Lane::Cli).await?.describe(&integration, &tool).await?)) })
            .await
    }

    async fn call(&self, request: Request<CallRequest>) -> Reply<CallOutcome> {
        let CallRequest { tool, arguments, info } = request.into_inner();
        let ToolRef { instance, integration, tool } = tool.unwrap_or_default();
        reply(async {
            let arguments = arguments.map_or(Ok(serde_json::json!({})), |arguments| arguments.value());
            let arguments = arguments.map_err(|why| Failure::Invalid(format!("the arguments are not JSON: {why}")))?;
            let kind = match self
                .backend(instance, Lane::Cli)
                .await?
                .call(&integration, &tool, &arguments, info.as_deref())
                .await
            {
                Err(Failure::NeedsApproval { id, url }) => Kind::ApprovalRequired(ApprovalRequired { id, url }),
                Err(Failure::Denied(why)) => Kind::Denied(why),
                result => Kind::Result(Json::of(&result?)),
            };
            Ok(CallOutcome { kind: Some(kind) })
        })
        .await
    }

    async fn r#await(&self, request: Request<AwaitRequest>) -> Reply<Decision> {
        let AwaitRequest { instance, id, timeout_seconds } = request.into_inner();
        let patience = timeout_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let waiting = reply(async { self.backend(instance, Lane::Cli).await?.wait(&id, patience).await });
        self.closing
            .run_until_cancelled(waiting)
            .await
            .unwrap_or_else(|| Err(tonic::Status::unavailable("the daemon is stopping")))
    }

    async fn mcp(&self, request: Request<McpRequest>) -> Reply<Json> {
        let McpRequest { instance, message, integrations } = request.into_inner();
        reply(async {
            let message = serde_json::from_str(&message.unwrap_or_default().text)
                .map_err(|_| Failure::Invalid("this is not an MCP request".into()))?;
            let server = mcp::Server { backend: self.backend(instance, Lane::Mcp).await?, direct: integrations.into() };
            Ok(Json::of(&server.answer(message).await))
        })
        .await
    }

    async fn add_rule(&self, request: Request<Rule>) -> Reply<Covered> {
        let (_, extensions, rule) = request.into_parts();
        let mode =
            [Mode::Allow, Mode::Deny].into_iter().find(|mode| effect_of(*mode) == rule.effect()).unwrap_or(Mode::Ask);
        let new = policy::Rule::new(mode, rule.tool, rule.read_only, rule.when.into_iter().collect());
        let adding = self.gateway().add_rule(&rule.integration, new, extensions.get(), Caller::new(Lane::Cli, None));
        reply(async { Ok(Covered { tools: adding.await? }) }).await
    }

    async fn remove_rule(&self, request: Request<RuleRef>) -> Reply<Empty> {
        let (rule, by) = (request.get_ref(), Caller::new(Lane::Cli, None));
        reply(async {
            self.gateway()
                .remove_rule(rule.integration(), rule.number as usize, request.extensions().get(), by)
                .await
                .map(|()| Empty {})
        })
        .await
    }

    async fn rules(&self, request: Request<RuleRef>) -> Reply<RuleList> {
        reply(async {
            let (integrations, mut rules) = (&self.gateway().integrations, Vec::new());
            let only = request.into_inner().integration.map(|id| integrations.get(&id)).transpose()?;
            for installation in only.map_or_else(|| integrations.all(), |one| vec![one]) {
                rules.extend(installation.policy().0.iter().zip(1..).map(|(rule, number)| Rule {
                    integration: installation.listing.id.clone(),
                    number,
                    effect: effect_of(rule.mode).into(),
                    tool: rule.tool.clone(),
                    read_only: rule.read_only,
                    when: rule.when.clone().into_iter().collect(),
                }));
            }
            Ok(RuleList { rules })
        })
        .await
    }

    async fn audit(&self, request: Request<AuditRequest>) -> Reply<AuditRows> {
        let AuditRequest { integration, tool, limit } = request.into_inner();
        let wanted = |row: &audit::Row| {
            integration.iter().all(|id| *id == row.integration) && tool.iter().all(|name| *name == row.tool)
        };
        let convert = |row: audit::Row| AuditRow {
            at: Some(row.at.into()),
            caller: row.caller.to_string(),
            integration: Some(row.integration).filter(|id| !id.is_empty()),
            tool: row.tool,
            outcome: name_of(row.outcome),
            duration_ms: row.duration_ms,
            args: row.arguments,
            info: row.info,
            approval_id: row.approval,
            detail: row.detail,
        };
        reply(async {
            Ok(AuditRows {
                rows: self.gateway().audit.read(limit_or(limit, 50), wanted).await?.into_iter().map(convert).collect(),
            })
        })
        .await
    }
}
