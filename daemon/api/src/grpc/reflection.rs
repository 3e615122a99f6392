//! gRPC reflection. Decoding the descriptors takes a fifth of the daemon's start, so it waits for the first request.

use std::sync::LazyLock;

use axum::{Router, extract::Request, routing::post};
use tonic::service::Routes;
use tonic_reflection::server::Builder;
use tower::ServiceExt;

static SERVICES: LazyLock<Router> = LazyLock::new(|| {
    let described = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(roost_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let valid = "the build has made the descriptors";
    Routes::new(described().build_v1().expect(valid))
        .add_service(described().build_v1alpha().expect(valid))
        .into_axum_router()
});

pub(super) fn add_to(router: Router) -> Router {
    let answer = post(|request: Request| SERVICES.clone().oneshot(request));
    router
        .route("/grpc.reflection.v1.ServerReflection/{method}", answer.clone())
        .route("/grpc.reflection.v1alpha.ServerReflection/{method}", answer)
}
