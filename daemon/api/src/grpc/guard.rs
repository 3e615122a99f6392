//! What every call passes first: who is calling, and whether the two sides understand each other.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};
use roost_gateway::{Failure, Verified, factors::Proof};
use roost_proto::{PROTOCOL, VERSION, header};
use roost_runtime::Error;
use tonic::{Status, metadata::MetadataMap, transport::server::UdsConnectInfo};

use super::{Daemon, not_owner, status};
use crate::Authority::{self, Owner, OwnerIfAny, User};

pub const RPCS: &[(&str, Authority)] = &[
    ("/grpc.health.v1.Health/Check", User),
    ("/grpc.health.v1.Health/Watch", User),
    ("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", User),
    ("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", User),
    ("/roost.v1.Daemon/Status", User),
    ("/roost.v1.Daemon/Stop", User),
    ("/roost.v1.Data/Backup", OwnerIfAny),
    ("/roost.v1.Data/KeepBackups", OwnerIfAny),
    ("/roost.v1.Data/Restore", OwnerIfAny),
    ("/roost.v1.Data/Doctor", User),
    ("/roost.v1.Releases/SetLocation", OwnerIfAny),
    ("/roost.v1.Releases/UnsetLocation", OwnerIfAny),
    ("/roost.v1.Releases/Known", User),
    ("/roost.v1.Releases/Find", User),
    ("/roost.v1.Releases/Fetch", User),
    ("/roost.v1.Models/Set", User),
    ("/roost.v1.Models/Show", User),
    ("/roost.v1.Models/Unset", User),
    ("/roost.v1.Models/Providers", User),
    ("/roost.v1.Mounts/Check", User),
    ("/roost.v1.Mounts/Dev", User),
    ("/roost.v1.Mounts/Run", User),
    ("/roost.v1.Mounts/Host", User),
    ("/roost.v1.Mounts/Interface", User),
    ("/roost.v1.Mounts/List", User),
    ("/roost.v1.Mounts/Get", User),
    ("/roost.v1.Mounts/Start", User),
    ("/roost.v1.Mounts/Stop", User),
    ("/roost.v1.Mounts/Restart", User),
    ("/roost.v1.Mounts/Remove", User),
    ("/roost.v1.Mounts/Logs", User),
    ("/roost.v1.Mounts/ListEnv", User),
    ("/roost.v1.Mounts/ChangeEnv", User),
    ("/roost.v1.Sessions/Chat", User),
    ("/roost.v1.Sessions/Send", User),
    ("/roost.v1.Sessions/Attach", User),
    ("/roost.v1.Sessions/List", User),
    ("/roost.v1.Sessions/Get", User),
    ("/roost.v1.Sessions/Cancel", User),
    ("/roost.v1.Sessions/Fork", User),
    ("/roost.v1.Sessions/Search", User),
    ("/roost.v1.Sessions/Remove", User),
    ("/roost.v1.Sessions/Prune", User),
    ("/roost.v1.Stores/List", User),
    ("/roost.v1.Stores/Get", User),
    ("/roost.v1.Stores/Query", User),
    ("/roost.v1.Stores/Export", User),
    ("/roost.v1.Integrations/List", User),
    ("/roost.v1.Integrations/Add", User),
    ("/roost.v1.Integrations/Same", User),
    ("/roost.v1.Integrations/Remove", User),
    ("/roost.v1.Integrations/Reauth", User),
    ("/roost.v1.Integrations/AwaitLogin", User),
    ("/roost.v1.Integrations/FinishLogin", User),
    ("/roost.v1.Auth/SetKey", User),
    ("/roost.v1.Auth/Status", User),
    ("/roost.v1.Tools/List", User),
    ("/roost.v1.Tools/Describe", User),
    ("/roost.v1.Tools/Call", User),
    ("/roost.v1.Tools/Await", User),
    ("/roost.v1.Tools/Mcp", User),
    ("/roost.v1.Tools/AddRule", User),
    ("/roost.v1.Tools/RemoveRule", User),
    ("/roost.v1.Tools/Rules", User),
    ("/roost.v1.Tools/Audit", User),
    ("/roost.v1.Owner/Status", User),
    ("/roost.v1.Owner/Set", User),
    ("/roost.v1.Owner/Reset", User),
    ("/roost.v1.Owner/ProposeTotp", User),
    ("/roost.v1.Owner/SetTotp", Owner),
    ("/roost.v1.Owner/SignIn", Owner),
    ("/roost.v1.Owner/SignOut", User),
    ("/roost.v1.Owner/CreateKey", Owner),
    ("/roost.v1.Owner/ListKeys", User),
    ("/roost.v1.Owner/RevokeKey", User),
    ("/roost.v1.Owner/GetSettings", User),
    ("/roost.v1.Owner/ChangeSettings", Owner),
    ("/roost.v1.Owner/Listen", Owner),
    ("/roost.v1.Owner/StopListening", User),
    ("/roost.v1.Approvals/List", User),
    ("/roost.v1.Approvals/Get", User),
    ("/roost.v1.Approvals/Watch", User),
    ("/roost.v1.Approvals/Approve", Owner),
    ("/roost.v1.Approvals/Confirm", User),
    ("/roost.v1.Approvals/Deny", User),
    ("/roost.v1.Automations/List", User),
    ("/roost.v1.Automations/Run", User),
    ("/roost.v1.Connections/List", User),
    ("/roost.v1.Connections/Configure", User),
    ("/roost.v1.Connections/LogIn", User),
    ("/roost.v1.Connections/FinishLogin", User),
    ("/roost.v1.Connections/Status", User),
    ("/roost.v1.Connections/Test", User),
    ("/roost.v1.Connections/Disconnect", User),
    ("/roost.v1.Connections/Unbind", User),
    ("/roost.v1.Corpus/Index", User),
    ("/roost.v1.Evals/Run", User),
    ("/roost.v1.Spending/Report", User),
    ("/roost.v1.Spending/ListCaps", User),
    ("/roost.v1.Spending/SetCaps", User),
    ("/roost.v1.Spending/UnsetCaps", User),
    ("/roost.v1.Traces/List", User),
    ("/roost.v1.Traces/Get", User),
    ("/roost.v1.Retention/Get", User),
    ("/roost.v1.Retention/Set", User),
    ("/roost.v1.Hub/Start", User),
    ("/roost.v1.Hub/Stop", User),
    ("/roost.v1.Hub/Status", User),
    ("/roost.v1.Hub/SetOidc", OwnerIfAny),
    ("/roost.v1.Hub/AddUser", OwnerIfAny),
    ("/roost.v1.Hub/ResetUser", OwnerIfAny),
    ("/roost.v1.Hub/RemoveUser", OwnerIfAny),
    ("/roost.v1.Hub/ListUsers", User),
    ("/roost.v1.Hub/CreateToken", OwnerIfAny),
    ("/roost.v1.Hub/ListTokens", User),
    ("/roost.v1.Hub/RevokeToken", User),
    ("/roost.v1.Hub/CreateRunner", OwnerIfAny),
    ("/roost.v1.Hub/RekeyRunner", OwnerIfAny),
    ("/roost.v1.Hub/RemoveRunner", OwnerIfAny),
    ("/roost.v1.Hub/ListRunners", User),
    ("/roost.v1.Deployments/Deploy", User),
    ("/roost.v1.Deployments/Get", User),
    ("/roost.v1.Deployments/Activate", User),
    ("/roost.v1.Deployments/List", User),
    ("/roost.v1.Deployments/Promote", User),
    ("/roost.v1.Deployments/Rollback", User),
    ("/roost.v1.Deployments/Settings", User),
    ("/roost.v1.Logins/LogIn", User),
    ("/roost.v1.Logins/LogOut", User),
    ("/roost.v1.Logins/Get", User),
    ("/roost.v1.Logins/Check", User),
    ("/roost.v1.Logins/Select", User),
    ("/roost.v1.Logins/Gateway", User),
    ("/roost.v1.Logins/Trust", Owner),
    ("/roost.v1.Logins/Distrust", User),
];

const RESTART: &str = "run `roost daemon restart`; sessions and mounts carry on";

pub(super) async fn check(State(daemon): State<Arc<Daemon>>, mut request: Request, next: Next) -> Response {
    let needed = RPCS.iter().find(|(path, _)| *path == request.uri().path()).map(|(_, authority)| *authority);
    let admitted = match refusal(&daemon, &request) {
        Some(status) => Err(status),
        None => {
            owner(&daemon, MetadataMap::from_headers(request.headers().clone()), needed).await.map_err(super::refusal)
        }
    };
    let mut response = match admitted {
        Ok(owner) => {
            owner.map(|owner| request.extensions_mut().insert(owner));
            next.run(request).await
        }
        Err(status) => status.into_http(),
    };
    response.headers_mut().insert(header::VERSION, HeaderValue::from_static(VERSION));
    response
}

/// Checks the owner's word if the call carries it, and insists on it if the call needs it.
async fn owner(daemon: &Daemon, metadata: MetadataMap, needed: Option<Authority>) -> Result<Option<Verified>, Failure> {
    let Ok(runtime) = &daemon.runtime else { return Ok(None) };
    let (owner, text) = (&runtime.gateway().owner, |name| metadata.get(name).and_then(|value| value.to_str().ok()));
    match (metadata.get_bin(header::PASSPHRASE).and_then(|value| value.to_bytes().ok()), text(header::SIGN_IN)) {
        (Some(passphrase), _) => {
            let proof = Proof {
                passphrase: String::from_utf8_lossy(&passphrase).into(),
                code: text(header::CODE).map(Into::into),
            };
            owner.verify(proof).await.map(Some)
        }
        (None, Some(token)) => owner.signed_in(token).await.map(Some),
        (None, None) if needed == Some(User) => Ok(None),
        (None, None) if owner.status().await?.0 => Err(not_owner()),
        (None, None) if needed == Some(OwnerIfAny) => Ok(None),
        (None, None) => Err(Failure::NoOwner),
    }
}

fn refusal(daemon: &Daemon, request: &Request) -> Option<Status> {
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred);
    if peer.is_none_or(|peer| peer.uid() != roost_os::own_uid()) {
        return Some(Status::permission_denied("this daemon serves only the user that runs it"));
    }
    let path = request.uri().path();
    if !RPCS.iter().any(|(known, _)| *known == path) {
        return Some(Status::unimplemented(format!("roostd {VERSION} has no {path}; {RESTART}")));
    }
    if !path.starts_with("/roost.") || path.starts_with("/roost.v1.Daemon/") {
        return None;
    }
    let protocol = request.headers().get(header::PROTOCOL).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let error = match (protocol.filter(|protocol| protocol.parse() != Ok(PROTOCOL)), &daemon.runtime) {
        (Some(other), _) => {
            Error::conflict(format!("the daemon speaks protocol {PROTOCOL}, and this client {other}")).hint(RESTART)
        }
        (None, Err(_)) if path.starts_with("/roost.v1.Data/") => return None,
        (None, Err(why)) => Error::conflict(format!("the daemon cannot open its store: {why}"))
            .hint("`roost doctor` says what can be done"),
        (None, Ok(_)) => return None,
    };
    Some(status(error))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use prost::Message;

    #[test]
    fn every_rpc_declares_its_authority() {
        let files = prost_types::FileDescriptorSet::decode(roost_proto::DESCRIPTORS).unwrap().file;
        let services = files.iter().flat_map(|file| &file.service);
        let served: BTreeSet<_> = services
            .flat_map(|service| {
                service.method.iter().map(|method| format!("/roost.v1.{}/{}", service.name(), method.name()))
            })
            .collect();
        let declared = super::RPCS.iter().map(|(path, _)| path.to_string()).filter(|path| path.starts_with("/roost."));
        assert_eq!(declared.collect::<BTreeSet<_>>(), served);
    }
}
