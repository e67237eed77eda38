//! The headers that let a script in a browser read refusals and rate-limit headers.

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use crate::settings::answers::{Answers, Cors, IetfHeaders};

/// What one response allows its request's origin.
#[derive(Debug)]
pub(super) struct Grant {
    origin: Option<HeaderValue>,
    credentials: bool,
    exposed: Option<&'static str>,
}

impl Grant {
    /// `is_ours` tells a response that Tidegate wrote from the application's. Of the latter,
    /// neither `*` nor a client's cookies open anything that the application has not.
    pub(super) fn new(
        answers: &Answers,
        origin: Option<&HeaderValue>,
        is_ours: bool,
    ) -> Option<Self> {
        let cors = answers.cors.as_ref()?;
        let is_named = origin.is_some_and(|origin| names(cors, origin));
        let may_read = is_named || origin.is_some() && cors.allows_any();
        Some(Self {
            origin: origin.filter(|_| is_named || may_read && is_ours).cloned(),
            credentials: may_read && is_ours,
            exposed: may_read.then(|| exposed(answers.ietf_headers)),
        })
    }

    pub(super) fn write(self, headers: &mut HeaderMap) {
        headers.append(VARY, HeaderValue::from_static("origin"));
        if let Some(origin) = self.origin {
            headers.entry(ACCESS_CONTROL_ALLOW_ORIGIN).or_insert(origin);
        }
        if self.credentials {
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
        if let Some(exposed) = self.exposed {
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        }
    }
}

/// The answer to a preflight that was over a limit, if its origin is named.
///
/// A browser hides why a preflight failed. Letting it pass, for this once, brings the request
/// itself, whose refusal the script can read.
pub(super) fn pass_preflight(answers: &Answers, head: &Parts) -> Option<Response<Bytes>> {
    let cors = answers.cors.as_ref().filter(|_| head.method == Method::OPTIONS)?;
    let origin = head.headers.get(ORIGIN).filter(|origin| names(cors, origin))?;
    let method = head.headers.get(ACCESS_CONTROL_REQUEST_METHOD)?;

    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    Grant::new(answers, Some(origin), true)?.write(headers);
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("0"));
    for wanted in head.headers.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    Some(response)
}

fn names(cors: &Cors, origin: &HeaderValue) -> bool {
    origin.to_str().is_ok_and(|origin| cors.names(origin))
}

fn exposed(dialect: IetfHeaders) -> &'static str {
    macro_rules! usual_and {
        ($more:literal) => {
            concat!(
                "X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, Retry-After",
                $more
            )
        };
    }
    match dialect {
        IetfHeaders::Off => usual_and!(""),
        IetfHeaders::Draft6 => {
            usual_and!(", RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, RateLimit-Policy")
        }
        IetfHeaders::Draft10 | IetfHeaders::Draft12 => usual_and!(", RateLimit, RateLimit-Policy"),
    }
}
