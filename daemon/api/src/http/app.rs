//! An agent's own UI.

use std::{path::PathBuf, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use roost_runtime::mounts::Mount;
use tower::ServiceExt;
use tower_http::services::{ServeDir, ServeFile};

use super::{Failure, assets};

const API: [&str; 6] = ["/api/", "/chat/", "/sessions/", "/webhooks/", "/auth/", "/_roost/"];

fn built(mount: &Mount) -> Option<PathBuf> {
    let dist = mount.record().dir.join(mount.status().serving?.version.bundle.manifest.dist()?);
    dist.join("index.html").exists().then_some(dist)
}

/// `/`, and whatever no route has.
pub(super) async fn serve(State(mount): State<Arc<Mount>>, request: Request) -> Response {
    let path = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy().into_owned();
    let is_page =
        matches!(*request.method(), Method::GET | Method::HEAD) && !API.iter().any(|start| path.starts_with(start));
    let Some(dist) = built(&mount).filter(|_| is_page && !path.contains("/.")) else {
        return match path.as_str() {
            "/" => assets::chat_page().await.into_response(),
            _ => Failure::new(StatusCode::NOT_FOUND, "NOT_FOUND", "there is no such route").into_response(),
        };
    };
    let public = ServeDir::new(mount.record().dir.join("public"));
    // A path without an extension is a route of the app's own.
    let mut response = match path.rsplit('/').next().is_some_and(|name| name.contains('.')) {
        true => ServeDir::new(dist).fallback(public).oneshot(request).await.into_response(),
        false => ServeDir::new(&dist)
            .fallback(ServeFile::new(dist.join("index.html")))
            .oneshot(request)
            .await
            .into_response(),
    };
    // The app decides what it loads. No other site may frame it, since it acts as the user.
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("frame-ancestors 'self'"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
