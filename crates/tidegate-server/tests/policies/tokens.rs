//! `jwt`: keys and tiers from claims, and keys from the issuer's URL.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use http::Response;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tidegate_testkit::{Certificates, Client, Tidegate, Upstream, eventually, full};

use crate::fleet::{BINARY, Fleet, Store, admitted, respond};

pub(crate) async fn a_verified_token_names_the_client_and_its_tier(store: Store) {
    let api = Upstream::ok();
    let rules = "
jwt: { secret: sesame }
tier_from: jwt.plan
rules: [{ name: api, key: jwt.sub, limit: 2/day, tiers: { pro: 4/day } }]";
    let fleet = Fleet::start(store, &api, rules);
    let client = Client::new();
    for (secret, claims, expected) in [
        ("sesame", json!({ "sub": "sam" }), 2),
        ("sesame", json!({ "sub": "sam", "jti": "another token" }), 0),
        ("sesame", json!({ "sub": "kim", "plan": "pro" }), 4),
        // These two count as their address, and so together.
        ("guess", json!({ "sub": "lee", "plan": "pro" }), 2),
        ("sesame", json!({ "sub": "lee", "plan": "pro", "exp": 1 }), 0),
        ("sesame", json!({ "sub": "lee" }), 2),
    ] {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        let token = jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap();
        let call = || client.get(fleet.url("/")).header("authorization", format!("Bearer {token}"));
        assert_eq!(admitted(6, call).await, expected, "{claims}");
    }
}

/// A new key, as a JWKS document, and a token that it signed.
fn issue(kid: &str) -> (Option<Value>, String) {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
    let mut jwk = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
    let mut header = Header::new(Algorithm::ES256);
    (jwk.common.key_id, header.kid) = (Some(kid.into()), Some(kid.into()));
    let token = jsonwebtoken::encode(&header, &json!({ "sub": "sam" }), &key).unwrap();
    (Some(json!({ "keys": [jwk] })), token)
}

/// Serves its document over TLS, or fails while it has none.
struct Issuer {
    document: Arc<Mutex<Option<Value>>>,
    server: Upstream,
    certificates: Certificates,
}

impl Issuer {
    fn start(document: Option<Value>) -> Self {
        let (document, certificates) = (Arc::new(Mutex::new(document)), Certificates::generate());
        let published = Arc::clone(&document);
        let server = Upstream::start_tls(&certificates, move |_| {
            let text = published.lock().unwrap().as_ref().map(Value::to_string);
            async { text.map_or(respond(503), |text| Response::new(full(text))) }
        });
        Self { document, server, certificates }
    }

    fn publish(&self, document: Option<Value>) {
        *self.document.lock().unwrap() = document;
    }

    fn rules(&self, limit: u32) -> String {
        format!(
            "jwt: {{ jwks_url: '{}/keys', ca: '{}' }}\n\
             rules: [{{ name: api, key: jwt.sub, on_missing_key: deny, limit: {limit}/second }}]",
            self.server.url(),
            self.certificates.ca.display(),
        )
    }
}

/// The limit that the bearer of `token` gets, if it verifies.
async fn limit_of(node: &Tidegate, token: &str) -> Option<u64> {
    let look = json!({ "attributes": { "bearer": token } });
    Client::new().post(node.check_url("/v1/check")).json(look).send().await.json()["limit"].as_u64()
}

#[tokio::test]
async fn follows_the_issuers_keys_through_a_rotation_an_outage_and_a_reload() {
    let [(old_keys, old_token), (new_keys, new_token)] = ["old", "new"].map(issue);
    let issuer = Issuer::start(old_keys);
    let node = Tidegate::start(BINARY, &issuer.rules(1_000));
    eventually("the first keys", async || limit_of(&node, &old_token).await.is_some()).await;

    issuer.publish(new_keys);
    eventually("the new key", async || limit_of(&node, &new_token).await.is_some()).await;
    for _ in 0..50 {
        assert_eq!(limit_of(&node, &old_token).await, None);
    }
    assert!(issuer.server.hits() <= 4, "unknown keys do not cause a fetch each");

    issuer.publish(None);
    node.rewrite(&issuer.rules(2_000));
    eventually("the reload", async || limit_of(&node, &new_token).await.unwrap() == 2_000).await;
    node.process.wait_for_log("cannot fetch the token keys");
    assert_eq!(limit_of(&node, &new_token).await, Some(2_000));
}

#[tokio::test]
async fn starts_while_the_issuer_is_down_and_trusts_only_its_certificate() {
    let (keys, token) = issue("k");
    let issuer = Issuer::start(None);
    let node = Tidegate::start(BINARY, &issuer.rules(1_000));
    assert_eq!(limit_of(&node, &token).await, None);
    issuer.publish(keys);
    eventually("the keys", async || limit_of(&node, &token).await.is_some()).await;

    let impostor = Issuer { certificates: Certificates::generate(), ..issuer };
    let node = Tidegate::start(BINARY, &impostor.rules(1_000));
    node.process.wait_for_log("invalid peer certificate");
    assert_eq!(limit_of(&node, &token).await, None);
}
