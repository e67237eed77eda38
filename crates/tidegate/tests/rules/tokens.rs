//! A claim is seen only if its token verifies.

use std::fs;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair,
};
use base64::prelude::*;
use futures_util::FutureExt;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tidegate::Timestamp;
use tidegate::config::Config;
use tidegate::jwt::{Key, Policy, Verifier};

use crate::support::config;

const NOW: u64 = 1_800_000_000;

struct Issuer {
    algorithm: Algorithm,
    private: EncodingKey,
    public_pem: String,
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

impl Issuer {
    fn new(algorithm: Algorithm) -> Self {
        let (private, public) = match algorithm {
            Algorithm::ES256 => {
                let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
                let private = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
                (private, pair.public_key().as_der().unwrap())
            }
            Algorithm::EdDSA => {
                let pair = Ed25519KeyPair::generate().unwrap();
                let private = EncodingKey::from_ed_der(pair.to_pkcs8v1().unwrap().as_ref());
                (private, pair.public_key().as_der().unwrap())
            }
            _ => {
                let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let private = pem("PRIVATE KEY", pair.as_der().unwrap().as_ref());
                let private = EncodingKey::from_rsa_pem(private.as_bytes()).unwrap();
                (private, pair.public_key().as_der().unwrap())
            }
        };
        Self { algorithm, private, public_pem: pem("PUBLIC KEY", public.as_ref()) }
    }

    fn token(&self, kid: &str) -> String {
        let mut header = Header::new(self.algorithm);
        header.kid = Some(kid.into());
        jsonwebtoken::encode(&header, &json!({ "sub": "sam" }), &self.private).unwrap()
    }

    fn jwks(&self, kid: &str) -> String {
        let mut jwk = Jwk::from_encoding_key(&self.private, self.algorithm).unwrap();
        jwk.common.key_id = Some(kid.into());
        json!({ "keys": [{ "kty": "future" }, jwk] }).to_string()
    }
}

fn signed_with(secret: &str, claims: Value) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap()
}

fn accepts(verifier: &Verifier, token: &str, now: u64) -> bool {
    verifier.claims(token.as_bytes(), Timestamp::from_secs(now)).is_some()
}

#[test]
fn public_keys_verify_from_pem_and_jwks_files() {
    let directory = tempfile::tempdir().unwrap();
    let stranger = Issuer::new(Algorithm::ES256);
    for issuer in [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA].map(Issuer::new) {
        for file in [issuer.public_pem.replace('\n', "\r\n"), issuer.jwks("k1")] {
            fs::write(directory.path().join("key"), format!("\u{feff}{file}")).unwrap();
            let config =
                Config::parse("jwt: { keys: key }", directory.path().join("a.yaml")).unwrap();
            assert_eq!(config.files, [directory.path().join("key")]);
            let verifier = config.settings.jwt.unwrap();
            assert!(accepts(&verifier, &issuer.token("k1"), NOW), "{file}");
            assert!(!accepts(&verifier, &stranger.token("k1"), NOW));
            assert!(!accepts(&verifier, &signed_with(&issuer.public_pem, json!({})), NOW));
        }
    }
}

#[test]
fn a_changed_or_unsigned_token_has_no_claims() {
    let verifier = config("jwt: { secret: [old, new] }").settings.jwt.unwrap();
    let token = signed_with("new", json!({ "org": { "plan": "free" }, "roles": ["a", 2] }));
    let claims = verifier.claims(token.as_bytes(), Timestamp::from_secs(NOW)).unwrap();
    assert_eq!(
        (claims.get("org.plan"), claims.get("roles")),
        (&["free".into()][..], &["a".into(), "2".into()][..])
    );

    let [header, payload, signature] = token.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let encoded = |json: &str| BASE64_URL_SAFE_NO_PAD.encode(json);
    for bad in [
        format!("{header}.{}.{signature}", encoded(r#"{"org":{"plan":"pro"}}"#)),
        format!("{}.{payload}.", encoded(r#"{"alg":"none"}"#)),
        format!("{header}.{payload}."),
        signed_with("guess", json!({})),
        signed_with("new", json!({ "padding": "x".repeat(20_000) })),
        String::new(),
    ] {
        assert!(!accepts(&verifier, &bad, NOW), "{bad}");
    }
}

#[test]
fn a_remembered_token_still_expires() {
    let verifier = config("jwt: { secret: s, leeway: 5s }").settings.jwt.unwrap();
    let token = signed_with("s", json!({ "nbf": NOW, "exp": NOW + 100 }));
    let times = [NOW - 6, NOW - 5, NOW + 104, NOW + 105];
    assert_eq!(times.map(|now| accepts(&verifier, &token, now)), [false, true, true, false]);
    assert!(!accepts(&verifier, &signed_with("s", json!({ "exp": "never" })), NOW));
}

#[test]
fn the_issuer_and_the_audience_must_fit_if_they_are_set() {
    let verifier =
        config("jwt: { secret: s, issuer: us, audience: [api, web] }").settings.jwt.unwrap();
    for (claims, fits) in [
        (json!({ "iss": "us", "aud": ["other", "api"] }), true),
        (json!({ "iss": "us", "aud": "other" }), false),
        (json!({ "iss": "them", "aud": "api" }), false),
        (json!({ "iss": "us" }), false),
    ] {
        assert_eq!(accepts(&verifier, &signed_with("s", claims), NOW), fits);
    }
}

#[test]
fn a_withdrawn_key_takes_its_tokens_along() {
    let [old, new] = [Algorithm::ES256; 2].map(Issuer::new);
    let (old_token, new_token) = (old.token("old"), new.token("new"));
    let verifier = Verifier::new(Vec::new(), Policy::default());
    verifier.set_fetched_keys(Key::from_jwks(old.jwks("old").as_bytes()).unwrap());
    assert!(accepts(&verifier, &old_token, NOW));
    assert!(verifier.unknown_key_seen().now_or_never().is_none());
    assert!(!accepts(&verifier, &new_token, NOW));
    assert!(verifier.unknown_key_seen().now_or_never().is_some());

    verifier.set_fetched_keys(Key::from_jwks(new.jwks("new").as_bytes()).unwrap());
    assert!(accepts(&verifier, &new_token, NOW) && !accepts(&verifier, &old_token, NOW));
}

#[test]
fn a_key_that_anybody_could_sign_with_is_refused() {
    assert!(Key::from_secret(b"").is_err());
    assert!(Key::from_secret(Issuer::new(Algorithm::ES256).public_pem.as_bytes()).is_err());
    assert!(Key::from_jwks(br#"{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}"#).is_err());
}
