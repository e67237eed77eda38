//! A throwaway certificate authority and a certificate for loopback.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tempfile::TempDir;

/// PEM files that are deleted on drop. Each set has an authority of its own.
pub struct Certificates {
    /// The authority's certificate.
    pub ca: PathBuf,
    /// A certificate for `localhost`, `127.0.0.1` and `::1`, good for a server or a client.
    pub cert: PathBuf,
    /// The private key of `cert`.
    pub key: PathBuf,
    _directory: TempDir,
}

impl Certificates {
    /// Generates a new set.
    pub fn generate() -> Self {
        let authority_key = KeyPair::generate().expect("a key");
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Tidegate test authority");
        let ca = authority.self_signed(&authority_key).expect("a self-signed certificate");

        let key = KeyPair::generate().expect("a key");
        let cert = CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))
            .and_then(|names| names.signed_by(&key, &Issuer::new(authority, authority_key)))
            .expect("a signed certificate");

        let directory = TempDir::new().expect("a temporary directory");
        let write = |name: &str, pem: String| {
            let path = directory.path().join(name);
            fs::write(&path, pem).expect("the directory is writable");
            path
        };
        Self {
            ca: write("ca.pem", ca.pem()),
            cert: write("cert.pem", cert.pem()),
            key: write("key.pem", key.serialize_pem()),
            _directory: directory,
        }
    }

    /// A client that trusts this authority alone.
    pub fn client_config(&self) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(&self.ca).expect("our own PEM"))
            .expect("our own authority");
        trusting(roots)
    }

    /// A server that presents this certificate and offers HTTP/2 and HTTP/1.1.
    pub fn server_config(&self) -> ServerConfig {
        let chain = vec![CertificateDer::from_pem_file(&self.cert).expect("our own PEM")];
        let key = PrivateKeyDer::from_pem_file(&self.key).expect("our own PEM");
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default versions")
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .expect("our own certificate");
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        config
    }
}

pub(crate) fn trusting(roots: RootCertStore) -> ClientConfig {
    ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}
