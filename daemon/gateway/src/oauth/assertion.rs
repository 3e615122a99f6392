//! Client credentials that are proved with a signature (RFC 7523). rmcp has these only together with aws-lc.

use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rmcp::transport::auth::OAuthTokenResponse;
use serde_json::json;

use super::{Grant, Resource};
use crate::{Failure, Result, integrations::web_url, rest::Answer};

const LIFETIME_SECONDS: i64 = 300;
const DEADLINE: Duration = Duration::from_secs(30);

fn signed(pem: &[u8], grant: &Grant) -> jsonwebtoken::errors::Result<String> {
    let (algorithm, key) = match EncodingKey::from_ec_pem(pem) {
        Ok(key) => (Algorithm::ES256, key),
        Err(_) => (Algorithm::RS256, EncodingKey::from_rsa_pem(pem)?),
    };
    let (now, server) = (jiff::Timestamp::now().as_second(), &grant.metadata);
    let claims = json!({
        "iss": grant.client_id, "sub": grant.client_id, "aud": server.issuer.as_ref().unwrap_or(&server.token_endpoint),
        "iat": now, "exp": now + LIFETIME_SECONDS, "jti": roost_store::random_id(26),
    });
    jsonwebtoken::encode(
        &Header { typ: Some("client-authentication+jwt".into()), ..Header::new(algorithm) },
        &claims,
        &key,
    )
}

impl Resource<'_> {
    pub(super) async fn exchange_assertion(&self, pem: &str, grant: &Grant) -> Result<OAuthTokenResponse> {
        let assertion = signed(pem.as_bytes(), grant).map_err(|_| {
            Failure::Invalid(
                "the client key is not an unencrypted RSA or PKCS #8 P-256 private key in PEM; \
                 `openssl pkey -in FILE` converts one"
                    .into(),
            )
        })?;
        let (url, scope) = (web_url(&grant.metadata.token_endpoint)?, grant.scopes.join(" "));
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", &assertion),
            ("resource", self.url.as_str()),
        ];
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
        let client = self.network(&url).client().map_err(Failure::Invalid)?;
        let answer = Answer::to(client.post(url).timeout(DEADLINE).form(&form)).await?;
        if !answer.status.is_success() {
            let said = answer.text().unwrap_or_default().replace(&assertion, "[secret]");
            return Err(Failure::Upstream(format!("the token endpoint answered {}: {said:.300}", answer.status)));
        }
        serde_json::from_slice(&answer.body).map_err(|_| Failure::Upstream("the server gave no usable token".into()))
    }
}
