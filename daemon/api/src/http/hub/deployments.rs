//! The Deployment API. A change runs to its end even if its caller hangs up.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use roost_proto::{Deploy, DeploySettings, DeploySettingsChange, Deployment, DeploymentList, Promote, Rollback};
use serde_json::json;

use super::{Answer, At, By, Detail, Within, agents::Of};
use crate::http::request::{Body, Raw};

pub(super) async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], include_str!("deployment-api.json"))
}

pub(super) async fn settings(State(hub): At, Of(agent): Of) -> Answer<DeploySettings> {
    Ok(Json(hub.deploy_settings(&agent).await?))
}

pub(super) async fn change_settings(
    State(hub): At,
    Of(agent): Of,
    Body(body): Body<DeploySettingsChange>,
) -> Answer<DeploySettings> {
    let change = body?;
    Ok(Json(hub.clone().finish(async move { hub.change_deploy_settings(&agent, change).await }).await?))
}

pub(super) async fn list(State(hub): At, Of(agent): Of) -> Answer<DeploymentList> {
    Ok(Json(DeploymentList { deployments: hub.deployments(&agent.id).await? }))
}

pub(super) async fn deploy(
    State(hub): At,
    Extension(by): By,
    Of(agent): Of,
    Body(body): Body<Deploy>,
) -> Result<(StatusCode, Json<Deployment>), Detail> {
    Ok((StatusCode::ACCEPTED, Json(hub.deploy(&agent, body?, by.name()).await?)))
}

pub(super) async fn promote(
    State(hub): At,
    Extension(by): By,
    Of(agent): Of,
    Body(body): Body<Promote>,
) -> Answer<Deployment> {
    let call = body?;
    Ok(Json(hub.clone().finish(async move { hub.promote(&agent, call, by.name()).await }).await?))
}

pub(super) async fn rollback(State(hub): At, Of(agent): Of, Body(body): Body<Rollback>) -> Answer<Deployment> {
    let call = body?;
    Ok(Json(hub.clone().finish(async move { hub.rollback(&agent, call).await }).await?))
}

pub(super) async fn show(State(hub): At, Path((org, id)): Within) -> Answer<Deployment> {
    Ok(Json(hub.deployment(&org, &id, false).await?))
}

pub(super) async fn wait(State(hub): At, Path((org, id)): Within) -> Answer<Deployment> {
    Ok(Json(hub.deployment(&org, &id, true).await?))
}

pub(super) async fn activate(State(hub): At, Path((org, id)): Within) -> Answer<Deployment> {
    Ok(Json(hub.clone().finish(async move { hub.activate(&org, &id).await }).await?))
}

pub(super) async fn push(
    State(hub): At,
    Path(id): Path<String>,
    headers: HeaderMap,
    Raw(body): Raw,
) -> Result<Response, Detail> {
    Ok(match hub.hear_push(&id, &headers, &body?).await? {
        Ok(deployment) => (StatusCode::ACCEPTED, Json(json!({ "id": deployment.id }))).into_response(),
        Err(why) => Json(json!({ "ignored": why })).into_response(),
    })
}
