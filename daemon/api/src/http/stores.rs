//! /api/stores.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use roost_runtime::{
    mounts::Mount,
    stores::{Document, Query},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    failure::{Failure, Plain},
    request::{Body, Params, Scope},
};

pub(super) async fn list(State(mount): State<Arc<Mount>>, Params(scope): Params<Scope>) -> Result<Json<Value>, Plain> {
    let (version, scope) = (mount.version().await?, mount.scope(scope.named())?);
    let mut stores = Vec::new();
    for (name, def) in &version.bundle.stores {
        let count = mount.rows(&version, name, &scope)?.count().await?;
        stores.push(json!({"name": name, "entity": def.entity, "documentCount": count}));
    }
    Ok(Json(json!({ "stores": stores })))
}

#[derive(Deserialize)]
pub(super) struct Selection {
    filter: Option<String>,
    sort: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    documents: Vec<Document>,
    total: usize,
    has_more: bool,
}

pub(super) async fn query(
    State(mount): State<Arc<Mount>>,
    Path(store): Path<String>,
    Params(scope): Params<Scope>,
    Params(selection): Params<Selection>,
) -> Result<Json<Page>, Plain> {
    let version = mount.version().await?;
    let rows = mount.rows(&version, &store, &mount.scope(scope.named())?)?;
    let filter = selection
        .filter
        .filter(|filter| !filter.is_empty())
        .map_or(Ok(Map::new()), |filter| serde_json::from_str(&filter));
    let query =
        Query::matching(&filter.map_err(|error| Failure::invalid(format!("`filter` is not a JSON object: {error}")))?);
    let (limit, offset) = (selection.limit.unwrap_or(query.limit), selection.offset.unwrap_or(0));
    let found =
        rows.query(&Query { sort: selection.sort.filter(|sort| !sort.is_empty()), limit, offset, ..query }).await?;
    let documents = found.rows.into_iter().map(|row| rows.document(row)).collect();
    Ok(Json(Page { documents, total: found.total, has_more: found.has_more }))
}

#[derive(Serialize)]
pub(super) struct WithHistory {
    document: Document,
    history: Vec<Document>,
}

pub(super) async fn get(
    State(mount): State<Arc<Mount>>,
    Path((store, key)): Path<(String, String)>,
    Params(scope): Params<Scope>,
) -> Result<Json<WithHistory>, Plain> {
    let version = mount.version().await?;
    let rows = mount.rows(&version, &store, &mount.scope(scope.named())?)?;
    let document = rows.document(rows.require(&key).await?);
    Ok(Json(WithHistory {
        document,
        history: rows.history(&key).await?.into_iter().map(|row| rows.document(row)).collect(),
    }))
}

pub(super) async fn write(
    State(mount): State<Arc<Mount>>,
    Path(store): Path<String>,
    Params(scope): Params<Scope>,
    Body(payload): Body<Value>,
) -> Result<(StatusCode, Json<Value>), Plain> {
    let (version, scope) = (mount.version().await?, mount.scope(scope.named())?);
    Ok((StatusCode::CREATED, Json(mount.write_row(&version, &store, scope, payload?).await?)))
}
