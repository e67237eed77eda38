//! An axum application with a limit for each address, and a stricter one for wrong passwords.
//!
//! ```text
//! cargo run -p tidegate --example axum
//! curl -i localhost:3000
//! curl -i localhost:3000/login -d 'username=ann&password=wrong'
//! ```

use std::error::Error;
use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use tidegate::Limiter;
use tidegate::config::Config;
use tidegate::http::RateLimitLayer;
use tokio::net::TcpListener;

/// Add `store: redis://…` and every copy of the application shares these counts.
const RULES: &str = "
rules:
  - name: per-address
    key: ip
    limit: 20/minute

  - name: login
    match: { method: POST, path: /login }
    key: [ip, body.username]
    limit: 3/15m
    charge_when: { status: [401] }
";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(listener).await
}

pub(crate) async fn serve(listener: TcpListener) -> Result<(), Box<dyn Error + Send + Sync>> {
    let limiter = Limiter::new(Config::parse(RULES, "rules.yaml")?.settings)?;
    let app = Router::new()
        .route("/", get(async || "hello\n"))
        .route("/login", post(login))
        .layer(RateLimitLayer::new(limiter));

    // The connect info tells the layer each client's address.
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

/// The body arrives whole, though the layer has read the user's name from it.
async fn login(form: String) -> StatusCode {
    let is_right = form.split('&').any(|field| field == "password=sesame");
    if is_right { StatusCode::NO_CONTENT } else { StatusCode::UNAUTHORIZED }
}
