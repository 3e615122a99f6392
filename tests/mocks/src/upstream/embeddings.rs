//! OpenAI's embeddings, by a model to which words mean the same if their first four letters are.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::Shared;
use crate::{KEY, list, text};

const DIMENSIONS: usize = 384;
const MAX_INPUTS: usize = 2048;

pub fn embedding(text: &str) -> Vec<i32> {
    let mut vector = vec![0; DIMENSIONS];
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let mut hasher = DefaultHasher::new();
        word[..word.floor_char_boundary(4)].hash(&mut hasher);
        let mut state = hasher.finish();
        for value in &mut vector {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            *value += (state >> 57) as i32 - 64;
        }
    }
    vector
}

pub(super) async fn serve(State(service): State<Shared>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let refuse = |status, message: &str| (status, Json(json!({"error": {"message": message}}))).into_response();
    let (inputs, mut service) = (list(&request["input"]), service.lock());
    if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {KEY}")) {
        return refuse(StatusCode::UNAUTHORIZED, "Incorrect API key provided");
    }
    if !request["model"].is_string()
        || !(1..=MAX_INPUTS).contains(&inputs.len())
        || inputs.iter().any(|input| text(input).is_empty())
    {
        return refuse(StatusCode::BAD_REQUEST, "'$.input' is invalid");
    }
    if std::mem::take(&mut service.limits_next_embedding) {
        return ([("retry-after", "0")], refuse(StatusCode::TOO_MANY_REQUESTS, "Rate limit reached")).into_response();
    }
    service.embedded += inputs.len();
    let data = inputs
        .iter()
        .enumerate()
        .rev()
        .map(|(index, input)| format!(r#"{{"index":{index},"embedding":{:?}}}"#, embedding(text(input))));
    format!(r#"{{"object":"list","data":[{}]}}"#, data.collect::<Vec<_>>().join(",")).into_response()
}
