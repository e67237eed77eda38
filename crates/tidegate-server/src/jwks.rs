//! Keeps a token issuer's published keys up to date.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::Request;
use http::header::{ACCEPT, USER_AGENT};
use http_body_util::{BodyExt, Full, Limited};
use tidegate::jwt::{Key, KeySource, Verifier};
use tidegate::settings::Settings;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long a start or a reload waits for the keys. An issuer that is down must not stop it.
const FIRST_FETCH: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// Anybody can send a token that names an unknown key, so such fetches are this far apart.
const UNKNOWN_KEY_PAUSE: Duration = Duration::from_secs(10);

/// Ten times a document of a hundred RSA keys.
const MAX_DOCUMENT: usize = 1 << 20;

/// Fetches the keys, if `settings` have a `jwks_url`, and again for as long as they are in force.
pub(crate) async fn follow(settings: &Settings) {
    let Some(verifier) = &settings.jwt else { return };
    let Some(source) = verifier.source() else { return };
    let (fetching, fetched) = oneshot::channel();
    tokio::spawn(keep_fresh(Arc::downgrade(verifier), source.clone(), fetching));
    let _ = timeout(FIRST_FETCH, fetched).await;
}

async fn keep_fresh(verifier: Weak<Verifier>, source: KeySource, first: oneshot::Sender<()>) {
    let mut first = Some(first);
    let mut is_failing = false;
    let mut paused_until = Instant::now();
    while let Some(unknown_key) = verifier.upgrade().map(|verifier| verifier.unknown_key_seen()) {
        let fetched = timeout(FETCH_TIMEOUT, fetch(&source)).await.context("no answer in time");
        let fetched = fetched.flatten();
        match &fetched {
            Ok(_) if is_failing => tracing::info!(url = source.url, "fetched the token keys again"),
            Err(error) if !is_failing => tracing::warn!(
                url = source.url,
                "cannot fetch the token keys, so only those already known verify: {error:#}"
            ),
            _ => {}
        }
        is_failing = fetched.is_err();
        if let (Ok(keys), Some(verifier)) = (fetched, verifier.upgrade()) {
            verifier.set_fetched_keys(keys);
        }
        drop(first.take());
        tokio::select! {
            () = sleep(if is_failing { RETRY } else { source.refresh }) => {}
            () = async { sleep_until(paused_until).await; unknown_key.await } => {
                paused_until = Instant::now() + UNKNOWN_KEY_PAUSE;
            }
        }
    }
}

/// A redirect is a failure: keys come only from the URL that the operator named.
async fn fetch(source: &KeySource) -> Result<Vec<Key>> {
    let request = Request::get(&source.url)
        .header(ACCEPT, "application/json")
        .header(USER_AGENT, "tidegate")
        .body(Full::default())?;
    let response = crate::fetch::send(request, source.ca.clone())?.await?;
    ensure!(response.status().is_success(), "the answer was {}", response.status());
    let body = Limited::new(response.into_body(), MAX_DOCUMENT).collect().await;
    Ok(Key::from_jwks(&body.map_err(|error| anyhow!(error))?.to_bytes())?)
}
