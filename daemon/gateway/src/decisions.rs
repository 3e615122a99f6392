//! Deciding requests for approval, and what follows from that for the policy and the audit.

use std::sync::Arc;

use crate::{
    Caller, Failure, Gateway, Result, Verified,
    approvals::{Approval, Verdict},
    audit::{Outcome, Row},
    detached,
    policy::Mode,
};

impl Gateway {
    /// Decides a pending request. `by` says from where, for the audit log.
    pub async fn decide(self: &Arc<Self>, id: &str, verdict: Verdict, by: Caller) -> Result<Approval> {
        Ok(self.decide_all(&[id.to_owned()], verdict, by).await?.remove(0))
    }

    /// Decides all of the requests or, if one of them cannot take the verdict, none.
    pub async fn decide_all(self: &Arc<Self>, ids: &[String], verdict: Verdict, by: Caller) -> Result<Vec<Approval>> {
        let (gateway, ids) = (self.clone(), ids.to_vec());
        detached(async move {
            let (alone, mut requests) = (gateway.approvals.deciding.lock().await, Vec::<Approval>::new());
            for id in &ids {
                let request = gateway.approvals.get(id).await?;
                request.admit(&verdict).map_err(|why| match ids.len() {
                    1 => why,
                    _ => Failure::Conflict(format!("nothing was decided, since {why}")),
                })?;
                if requests.iter().all(|other| other.id != request.id) {
                    requests.push(request);
                }
            }
            let (mut decided, mut outcome) = (Vec::new(), Ok(()));
            // One may yet lapse, and those before it then stand.
            for request in &requests {
                outcome = gateway.give(request, &verdict, by.clone()).await.map(|given| decided.push(given));
                if outcome.is_err() {
                    break;
                }
            }
            if let Verdict::Always(owner) = &verdict {
                for request in &decided {
                    outcome = outcome.and(gateway.settle(&request.integration, Some(owner)).await);
                }
            }
            drop(alone);
            gateway.audit.flush().await;
            outcome.map(|()| decided)
        })
        .await
    }

    async fn give(&self, request: &Approval, verdict: &Verdict, by: Caller) -> Result<Approval> {
        let Approval { id, integration, tool, digest, .. } = request;
        let arguments = self.approvals.shown_arguments(request).await?;
        let allow = async {
            let Verdict::Always(owner) = verdict else { return Ok(()) };
            self.integrations.get(integration)?.allow_as_approved(tool, digest, owner).await
        };
        let decided = self.approvals.decide(id, verdict, allow).await?;
        let outcome = match verdict {
            Verdict::Once(_) | Verdict::Confirm(_) => Outcome::Approved,
            Verdict::Always(_) => Outcome::AlwaysAllowed,
            Verdict::Deny(_) => Outcome::Denied,
        };
        let mut row = Row::new(by, integration, tool, outcome);
        (row.approval, row.detail) = (Some(id.clone()), decided.reason.clone());
        row.arguments =
            self.integrations.secrets_of(integration).summarise(&arguments).filter(|_| !request.is_confirmation());
        self.audit.note(row);
        Ok(decided)
    }

    /// Closes the pending requests that the policy has come to decide by itself.
    pub(crate) async fn settle(&self, integration: &str, owner: Option<&Verified>) -> Result<()> {
        let installation = self.integrations.get(integration)?;
        let (tools, policy) = (installation.tools().await?, installation.policy());
        for request in self.approvals.pending().await?.iter().filter(|request| request.integration == integration) {
            let arguments = self.approvals.arguments(request).await?;
            let mode =
                tools.get(&request.tool).zip(arguments.as_object()).map(|(tool, given)| policy.decide(tool, given));
            let verdict = match (mode, owner) {
                (Some(Mode::Deny), _) => Verdict::Deny(Some("a new rule blocks it".into())),
                (Some(Mode::Allow), Some(owner)) => Verdict::Always(*owner),
                _ => continue,
            };
            match self.approvals.decide(&request.id, &verdict, async { Ok(()) }).await {
                Ok(_) | Err(Failure::Conflict(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}
