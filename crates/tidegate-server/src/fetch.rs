//! Single HTTP calls that the binary makes for itself.

use std::path::PathBuf;

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::TokioExecutor;
use tidegate::config::serving::UpstreamTls;

use crate::serve::tls::client_config;

/// Sends `request` on a connection of its own, and follows no redirect. For an `https` URL it
/// trusts the authorities in `ca`, or else the system's.
pub(crate) fn send(
    request: Request<Full<Bytes>>,
    ca: Option<PathBuf>,
) -> anyhow::Result<ResponseFuture> {
    let client = Client::builder(TokioExecutor::new());
    if request.uri().scheme_str() != Some("https") {
        return Ok(client.build_http().request(request));
    }
    let tls = client_config(&UpstreamTls { ca, ..Default::default() })?;
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
    Ok(client.build(connector.enable_http1().build()).request(request))
}
