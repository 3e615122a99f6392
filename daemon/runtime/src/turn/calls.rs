//! Running the calls of an answer, and waiting for the owner where one needs approval.
//!
//! While a call waits, no other is running. So a turn that waits can be put down and taken up again from its log,
//! as it is when the mount or the daemon stops.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use roost_gateway::{Call, Caller, Failure, Lane, Target};
use roost_model::ToolCall;

use super::{Turn, offer::Offer};
use crate::{
    Level,
    sessions::{Ending, Kind, ToolResult, open_calls},
};

impl Turn {
    /// Calls that only read run side by side; the others run in the model's order.
    pub(super) async fn run_calls(&self, offer: &Offer<'_>) -> Result<(), Ending> {
        loop {
            let open = self.session.view(|view| open_calls(&view.events));
            if self.cancel.is_cancelled() && !open.is_empty() {
                self.withdraw(&open).await;
                let not_run = |(call, _): &_| {
                    Kind::ToolResult(ToolResult::without_output(call, "interrupted: this call was not run"))
                };
                self.record(open.iter().map(not_run).collect()).await?;
                return Err(self.cancelled());
            }
            let mut groups = open.chunk_by(|(a, _), (b, _)| offer.only_reads(&a.name) && offer.only_reads(&b.name));
            let next = match open.iter().find_map(|asked| Some((asked, asked.1.as_ref()?))) {
                Some((_, approval)) if !self.wait_for_owner(approval).await? => continue,
                Some((asked, _)) => std::slice::from_ref(asked),
                None => groups.next().unwrap_or_default(),
            };
            if next.is_empty() {
                return Ok(());
            }
            let running = join_all(next.iter().map(|(call, approval)| self.run_call(offer, call, approval.as_deref())));
            self.record(self.unless_cancelled(running).await?).await?;
        }
    }

    /// False if the turn was cancelled first.
    async fn wait_for_owner(&self, approval: &str) -> Result<bool, Ending> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Ok(false),
            () = self.permit.stopping.cancelled() => {
                self.is_put_down.store(true, Ordering::Relaxed);
                Err(Ending::CANCELLED)
            }
            // Whatever became of the request, the call finds out.
            _ = self.mount.services.gateway.approvals.wait(approval, Duration::MAX) => Ok(true),
        }
    }

    async fn withdraw(&self, open: &[(ToolCall, Option<String>)]) {
        for approval in open.iter().filter_map(|(_, approval)| approval.as_ref()) {
            if let Err(error) = self.mount.services.gateway.approvals.withdraw(approval).await {
                self.log(Level::Warn, format_args!("request {approval} could not be withdrawn: {error}"));
            }
        }
    }

    async fn run_call(&self, offer: &Offer<'_>, call: &ToolCall, approval: Option<&str>) -> Kind {
        let (began, (target, tool)) = (Instant::now(), offer.locate(&call.name));
        let (scope, info) = self.session.view(|view| {
            let said =
                view.events.iter().rev().find_map(|event| {
                    if let Kind::Assistant { answer, .. } = &event.kind { Some(answer) } else { None }
                });
            (
                view.summary.scope.clone(),
                said.map(|answer| answer.text.trim().to_owned()).filter(|text| !text.is_empty()),
            )
        });
        let caller = &Caller { session: Some(self.session.id.clone()), ..self.mount.caller(Lane::Model, scope) };
        let gateway = &self.mount.services.gateway;
        let outcome = gateway
            .call(Call { caller, target, tool, arguments: &call.arguments, info: info.as_deref(), approval })
            .await;

        let mut result = match outcome {
            Err(Failure::NeedsApproval { id, url }) => {
                self.log(Level::Info, format_args!("{} waits for approval at {url}", call.name));
                return Kind::ApprovalRequested { call_id: call.id.clone(), approval_id: id, url };
            }
            Err(failure @ Failure::Conflict(_)) if approval.is_some() => {
                ToolResult::without_output(call, &format!("its outcome is unknown: {failure}"))
            }
            Err(failure) => ToolResult::without_output(call, &failure.to_string()),
            Ok(output) => ToolResult {
                ok: true,
                output,
                is_mcp: matches!(target, Target::Installed(_)),
                ..ToolResult::without_output(call, "")
            },
        };
        if result.is_mcp && result.output["isError"] == true {
            result = ToolResult::without_output(call, &result.for_model());
        }
        result.duration_ms = began.elapsed().as_millis() as u64;
        self.log(
            Level::Debug,
            format_args!("{} {} in {} ms", call.name, if result.ok { "ran" } else { "failed" }, result.duration_ms),
        );
        Kind::ToolResult(result)
    }
}
