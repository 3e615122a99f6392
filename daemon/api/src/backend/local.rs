//! This daemon's gateway, in the shapes that AgentPort's clients know.

use std::sync::Arc;

use futures_util::future::join_all;
use roost_gateway::{
    Gateway, Result,
    approvals::{Approval, State},
    catalog,
    integrations::{Installation, Kind},
};
use roost_proto::{Decision, Installed, Integration};

use super::{Found, Searched};
use crate::wire::{name_of, zoneless};

pub(super) fn integrations(gateway: &Gateway) -> Vec<Integration> {
    let installed = gateway.integrations.all().into_iter().map(|installation| {
        let listing = &installation.listing;
        let entry = catalog::get(&listing.id).ok().filter(|entry| Some(&entry.url) == listing.url.as_ref());
        Integration {
            id: listing.id.clone(),
            name: listing.name.clone(),
            r#type: name_of(listing.kind),
            auth_methods: entry
                .map_or(vec![listing.auth_method], catalog::Entry::methods)
                .into_iter()
                .map(name_of)
                .collect(),
            installed: true,
            connected: installation.is_connected(),
            description: listing.description.clone(),
            problem: installation.problem(),
        }
    });
    let available =
        catalog::all().iter().filter(|entry| gateway.integrations.get(&entry.id).is_err()).map(|entry| Integration {
            id: entry.id.clone(),
            name: entry.name.clone(),
            r#type: name_of(if entry.document().is_some() { Kind::Rest } else { Kind::RemoteMcp }),
            auth_methods: entry.methods().into_iter().map(name_of).collect(),
            description: entry.description.clone(),
            ..Default::default()
        });
    installed.chain(available).collect()
}

pub async fn installed(installation: &Installation, authorization_url: Option<String>) -> Installed {
    let (listing, tools) = (&installation.listing, installation.known_tools().await.ok().flatten());
    let connected = installation.is_connected() && authorization_url.is_none();
    Installed {
        integration_id: listing.id.clone(),
        r#type: name_of(listing.kind),
        auth_method: name_of(listing.auth_method),
        connected,
        authorization_url,
        tools: tools.as_ref().map(|list| list.tools.len() as u32),
        warnings: tools
            .iter()
            .flat_map(|list| list.warnings.clone())
            .chain(installation.problem().filter(|_| connected))
            .collect(),
    }
}

pub(super) async fn tools(gateway: &Gateway, only: Option<&str>, words: &[String], refresh: bool) -> Result<Found> {
    let installations =
        only.map_or_else(|| Ok(gateway.integrations.all()), |id| gateway.integrations.get(id).map(|one| vec![one]))?;
    let list = async |installation: &Arc<Installation>| match installation.known_tools().await? {
        Some(known) if !refresh => Ok(known),
        _ => installation.refresh().await,
    };
    let mut found = Found::default();
    for (listed, installation) in join_all(installations.iter().map(list)).await.into_iter().zip(&installations) {
        let id = &installation.listing.id;
        match listed {
            Ok(list) => {
                found.problems.extend(installation.problem());
                found
                    .problems
                    .extend(list.warnings.iter().filter(|_| only.is_some()).map(|warning| format!("{id}: {warning}")));
                let modes = installation.modes(&list);
                found.integrations.push(Searched::new(id, list, modes, words));
            }
            Err(failure) if only.is_some() => return Err(failure),
            Err(failure) => found.problems.push(failure.to_string()),
        }
    }
    Ok(found)
}

pub(super) fn decision(approval: &Approval) -> Decision {
    let mode = match approval.state() {
        State::Approved | State::Consumed if approval.always => Some("allow_tool_forever"),
        State::Approved | State::Consumed => Some("approve_once"),
        State::Denied => Some("deny"),
        State::Pending | State::Expired => None,
    };
    Decision {
        approval_request_id: approval.id.clone(),
        integration_id: approval.integration.clone(),
        tool_name: approval.tool.clone(),
        status: name_of(approval.state()),
        message: approval.message(),
        expires_at: zoneless(approval.expires_at),
        decision_mode: mode.map(Into::into),
    }
}
