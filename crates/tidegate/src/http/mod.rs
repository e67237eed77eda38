//! Rate limiting for HTTP: the one place where a decision becomes a response.
//!
//! | To | Use |
//! |---|---|
//! | limit an axum, tonic or hyper server | [`RateLimitLayer`] |
//! | keep a client within a server's limits | [`PaceLayer`] |
//! | build a proxy or an integration of your own | [`admit`], [`Answers::write_headers`] and [`on_response`], in that order |
//!
//! [`Answers::write_headers`]: crate::settings::answers::Answers::write_headers

mod admit;
mod cors;
mod headers;
mod ietf;
mod layer;
mod marks;
pub mod names;
mod number;
mod pace;
mod refusal;
mod request;
mod request_body;
mod response_body;
mod ticket_body;
mod usage;

pub use self::admit::{Headroom, Refused, admit, wait_out};
pub use self::layer::{RateLimit, RateLimitLayer, ResponseFuture};
pub use self::marks::{for_each_mark, mark_request};
pub use self::pace::{Pace, PaceFuture, PaceLayer};
pub use self::refusal::{error_of, grpc_code, refusal_body, status_of};
pub use self::request::HttpRequest;
pub use self::request_body::RequestBody;
pub use self::response_body::ResponseBody;
pub use self::ticket_body::{OnResponse, TicketBody, on_response, report_head};
