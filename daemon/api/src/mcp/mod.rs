//! The gateway as an MCP server. It keeps no session, so a client carries on across restarts of the daemon.

mod meta;

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ServerJsonRpcMessage,
    },
    service::{RequestContext, serve_directly},
    transport::OneshotTransport,
};
use roost_gateway::{Arguments, Failure, Result, offered_name};
use serde_json::{Value, json};

use crate::backend::Backend;

const INSTRUCTIONS: &str = "A call may need the owner's approval. When it does, show the user the link, then call \
    agentport__await_approval, which runs the call once it is approved. Do not work around a denial.";

#[derive(Clone)]
pub struct Server {
    pub backend: Backend,
    /// The integrations whose tools are listed directly. Without any, the tools that find and call them are.
    pub direct: Arc<[String]>,
}

impl Server {
    /// One integration's tools keep their own names.
    fn exposed_name(&self, integration: &str, tool: &str) -> String {
        if self.direct.len() == 1 { tool.to_owned() } else { offered_name(integration, tool) }
    }

    async fn list(&self) -> Result<Vec<rmcp::model::Tool>> {
        let mut tools = meta::tools(!self.direct.is_empty());
        for id in self.direct.iter() {
            let found = match self.backend.tools(Some(id)).await {
                Err(failure @ (Failure::Upstream(_) | Failure::Refused { .. })) if self.direct.len() > 1 => {
                    tracing::warn!("an MCP client's list of tools lacks those of {failure}");
                    continue;
                }
                found => found?,
            };
            tools.extend(found.each().map(|(id, tool, _)| {
                let mut spec = tool.spec.clone();
                // A call that waits for approval answers in words, which a client would hold against this schema.
                (spec.name, spec.output_schema) = (self.exposed_name(id, tool.name()).into(), None);
                spec
            }));
        }
        Ok(tools)
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<Value> {
        if self.direct.is_empty() || name == meta::AWAIT {
            return meta::call(&self.backend, name, arguments).await;
        }
        if let [only] = &*self.direct {
            return self.backend.call(only, name, &arguments, None).await;
        }
        for id in self.direct.iter().filter(|id| name.starts_with(id.as_str())) {
            let found = self.backend.tools(Some(id)).await?;
            if let Some((_, tool, _)) = found.each().find(|(id, tool, _)| offered_name(id, tool.name()) == name) {
                return self.backend.call(id, tool.name(), &arguments, None).await;
            }
        }
        Err(Failure::NotFound(format!("there is no tool named `{name:.80}`")))
    }

    /// A failure is a result too, which the model can read.
    pub async fn result_of(&self, name: &str, arguments: Arguments) -> Value {
        let text = match self.call(name, arguments.into()).await {
            Ok(result) => return result,
            Err(Failure::NeedsApproval { id, url }) => format!(
                "Approval required: {url}\nThe call has not run. Show the user that link, then call {}(request_id=\"{id}\").",
                meta::AWAIT
            ),
            Err(Failure::Denied(why)) => format!("Denied: {why}"),
            Err(failure) => failure.to_string(),
        };
        json!({"content": [{"type": "text", "text": text}], "isError": true})
    }

    /// Answers one request that came by some other way than HTTP.
    pub async fn answer(self, request: ClientJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let (transport, mut replies) = OneshotTransport::<RoleServer>::new(request);
        let _running = serve_directly(self, transport, None);
        replies.recv().await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("roost", roost_proto::VERSION);
        info.instructions = Some(INSTRUCTIONS.into());
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        self.list()
            .await
            .map(ListToolsResult::with_all_items)
            .map_err(|failure| ErrorData::internal_error(failure.to_string(), None))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let calling = Box::pin(self.result_of(&request.name, request.arguments.unwrap_or_default()));
        let result = context
            .ct
            .run_until_cancelled(calling)
            .await
            .ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        let result = serde_json::from_value(result).unwrap_or_else(|why| {
            CallToolResult::error(vec![ContentBlock::text(format!("The tool ran, but its result is not MCP's: {why}"))])
        });
        Ok(result.into())
    }
}
