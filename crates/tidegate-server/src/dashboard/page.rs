//! The page's files, which are part of the binary.

use axum::Router;
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

/// Nothing from elsewhere, nothing inline, and no framing: the page can grant allowance.
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A path, its media type and its text.
type File = (&'static str, &'static str, &'static str);

macro_rules! files {
    ($($media_type:literal: $($name:literal)+;)+) => {
        &[
            ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
            $($((concat!("/dashboard/", $name), $media_type, include_str!(concat!("assets/", $name))),)+)+
        ]
    };
}

const FILES: &[File] = files! {
    "image/svg+xml": "icon.svg";
    "text/css": "page.css" "charts.css";
    "text/javascript": "main.js" "api.js" "dom.js" "format.js" "parts.js" "charts.js";
    "text/javascript": "traffic.js" "clients.js" "override.js" "health.js" "playground.js";
};

/// Whether `path` is one of the files. They hold no figures, and must load to ask for the token.
pub(crate) fn is_public(path: &str) -> bool {
    FILES.iter().any(|&(served, ..)| served == path)
}

pub(super) fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, text)| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, text)))
    })
}
