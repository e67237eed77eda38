//! The keys that sign tokens.

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};

/// A token that names no key is tried against each, so their number bounds the cost of a request.
const MAX_KEYS: usize = 100;

/// A shared secret or a public key. It only verifies the algorithms of its own family.
#[derive(Clone, Debug)]
pub struct Key {
    material: DecodingKey,
    /// What the key was read from, if that was a JWKS document.
    jwk: Option<Box<Jwk>>,
    fingerprint: blake3::Hash,
}

/// Why a key was refused. The message never repeats the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidKey(&'static str);

impl Key {
    /// The secret of HS256, HS384 and HS512.
    pub fn from_secret(secret: &[u8]) -> Result<Self, InvalidKey> {
        if secret.trim_ascii_start().starts_with(b"-----BEGIN") {
            return Err(InvalidKey("this is a PEM key, not a shared secret; give it under `keys`"));
        }
        let material = DecodingKey::from_secret(secret).or(Err(InvalidKey("the secret is empty")));
        Ok(Self { material: material?, jwk: None, fingerprint: blake3::hash(secret) })
    }

    /// An RSA, EC or Ed25519 public key.
    pub fn from_pem(pem: &str) -> Result<Self, InvalidKey> {
        if pem.contains("PRIVATE KEY") {
            return Err(InvalidKey("this is a private key; give the public one"));
        }
        let readers =
            [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let material = readers.iter().find_map(|read| read(pem.as_bytes()).ok());
        let material = material.ok_or(InvalidKey("this is no RSA, EC or Ed25519 public key"))?;
        Ok(Self { material, jwk: None, fingerprint: blake3::hash(pem.as_bytes()) })
    }

    /// The public signing keys of a JWKS document. Keys of other kinds are passed over.
    pub fn from_jwks(document: &[u8]) -> Result<Vec<Self>, InvalidKey> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }

        let Document { keys } = serde_json::from_slice(document)
            .or(Err(InvalidKey("this is no JWKS document, which is JSON with a list `keys`")))?;
        let keys: Vec<_> = keys.iter().filter_map(Self::from_jwk).collect();
        match keys.len() {
            0 => Err(InvalidKey("the document holds no public signing key")),
            1..=MAX_KEYS => Ok(keys),
            _ => Err(InvalidKey("the document holds more than 100 keys")),
        }
    }

    fn from_jwk(json: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(json).ok()?;
        // A secret that is published is none.
        let is_secret = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        if is_secret || jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
            return None;
        }
        Some(Self {
            material: DecodingKey::from_jwk(&jwk).ok()?,
            jwk: Some(jwk.into()),
            fingerprint: blake3::hash(json.to_string().as_bytes()),
        })
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.jwk.as_ref()?.common.key_id.as_deref()
    }

    /// The payload of `token`, if this key signed it.
    pub(super) fn open(&self, token: &[u8], header: &Header) -> Option<Map<String, Value>> {
        let names_another = self.id().zip(header.kid.as_deref()).is_some_and(|(id, kid)| id != kid);
        if names_another || header.alg.family() != self.material.family() {
            return None;
        }
        // The claims are judged by the caller, on the limiter's clock.
        let mut signature_only = Validation::new(header.alg);
        signature_only.required_spec_claims.clear();
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        Some(jsonwebtoken::decode(token, &self.material, &signature_only).ok()?.claims)
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}
