//! Calls a node's admin listener.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cli::write_out;
use crate::fetch;

/// A node answers at once, unless it has a large import to check and store.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_PER_MEGABYTE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(super) struct Api {
    /// The admin listener of any node
    #[arg(long, global = true, value_name = "URL", env = "TIDEGATE_ADMIN")]
    #[arg(default_value = "http://127.0.0.1:8082")]
    admin: String,
    /// That listener's token
    #[arg(long, global = true, env = "TIDEGATE_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A PEM file with the authority to trust for an https URL
    #[arg(long, global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Print the API's answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// One call on the API.
pub(super) struct Call {
    method: Method,
    target: String,
    body: Bytes,
}

impl Call {
    pub(super) fn new(method: Method, path: &str) -> Self {
        Self { method, target: path.into(), body: Bytes::new() }
    }

    pub(super) fn segment(mut self, text: &str) -> Self {
        self.target += &format!("/{}", utf8_percent_encode(text, NON_ALPHANUMERIC));
        self
    }

    /// Adds the parameter once for each of `values`.
    pub(super) fn query(mut self, name: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        for value in values.into_iter().map(|value| value.to_string()) {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target +=
                &format!("{joint}{name}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC));
        }
        self
    }

    pub(super) fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?.into(), ..self })
    }

    /// Sends a file, or for `-` standard input.
    pub(super) fn file(self, path: &Path) -> Result<Self> {
        let mut body = Vec::new();
        let read = match path.to_str() {
            Some("-") => io::stdin().read_to_end(&mut body),
            _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut body)),
        };
        read.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { body: body.into(), ..self })
    }
}

impl Api {
    /// Makes the call and prints its answer: as it came under `--json`, and else as `words` puts it.
    pub(super) async fn report<T: DeserializeOwned>(
        &self,
        call: Call,
        words: impl FnOnce(T) -> String,
    ) -> Result<()> {
        let answer = self.send(call).await?.collect().await?.to_bytes();
        let json = if answer.is_empty() { b"null" } else { &answer[..] };
        let text = if self.json {
            serde_json::from_slice(json).map(|value: serde_json::Value| format!("{value:#}"))
        } else {
            serde_json::from_slice(json).map(words)
        };
        let text = text.with_context(|| format!("{} is not an admin listener", self.admin))?;
        write_out(format!("{}\n", text.trim_end()))
    }

    /// Prints the answer as it arrives.
    pub(super) async fn stream(&self, call: Call) -> Result<()> {
        let mut body = self.send(call).await?;
        while let Some(frame) = body.frame().await {
            let frame = frame.context("the answer was cut short")?;
            write_out(frame.into_data().unwrap_or_default())?;
        }
        Ok(())
    }

    async fn send(&self, Call { method, target, body }: Call) -> Result<Incoming> {
        let admin = self.admin.trim_end_matches('/');
        let scheme = if admin.contains("://") { "" } else { "http://" };
        let uri: Uri = format!("{scheme}{admin}{target}").parse().context("`--admin` is no URL")?;
        let patience = PATIENCE + PATIENCE_PER_MEGABYTE * (body.len() >> 20) as u32;
        let mut request = Request::builder().method(method).uri(uri);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = fetch::send(request.body(Full::new(body))?, self.ca.clone())?;
        let response = tokio::time::timeout(patience, response)
            .await
            .map_err(|_| anyhow!("{admin} gave no answer in {} s", patience.as_secs()))?
            .with_context(|| format!("cannot reach {admin} (name a node with `--admin`)"))?;

        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let answer = serde_json::from_slice::<serde_json::Value>(&body.collect().await?.to_bytes());
        let answer = answer.unwrap_or_default();
        match answer["message"].as_str() {
            _ if status == StatusCode::UNAUTHORIZED => {
                bail!("{admin} needs its token: set TIDEGATE_ADMIN_TOKEN, or pass `--token`")
            }
            Some(message) if let Some(version) = answer["version"].as_u64() => {
                bail!("{message} with `--base {version}`")
            }
            Some(message) => bail!("{message}"),
            None => bail!("{admin} answered {status}"),
        }
    }
}
