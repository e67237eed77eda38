//! gRPC's framing, statuses and deadline, for the few methods of this listener.

use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use h2::SendStream;
use h2::server::SendResponse;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;
use tidegate::http::grpc_code;

use super::{health, should_rate_limit};
use crate::check::{Caller, MAX_BODY_BYTES, Problem, header, unless_reset};

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// A compression flag and a length.
const PREFIX_BYTES: usize = 5;

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// Why a call ends without its answer.
pub(super) enum Failure {
    Status { code: u8, message: String },
    CallerHasGone,
}

impl Failure {
    pub(super) const NOT_FOUND: u8 = 5;
    const UNIMPLEMENTED: u8 = 12;

    pub(super) fn status(code: u8, message: impl ToString) -> Self {
        Self::Status { code, message: message.to_string() }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Status { code: grpc_code(problem.status), message: problem.message }
    }
}

impl From<h2::Error> for Failure {
    fn from(_: h2::Error) -> Self {
        Self::CallerHasGone
    }
}

/// A page from another origin cannot send this content type, so gRPC needs no guard against those.
pub(crate) fn is_grpc(head: &Parts) -> bool {
    let kind = header(head, "content-type");
    matches!(kind, Some(b"application/grpc" | b"application/grpc+proto"))
}

/// All that matters of a call's head, which is too large to carry along.
pub(crate) enum Opening {
    ShouldRateLimit { deadline: Option<Instant> },
    CheckHealth,
    WatchHealth,
    Refused(Problem),
}

impl Opening {
    pub(crate) fn of(head: &Parts, caller: &Caller) -> Self {
        match head.uri.path() {
            SHOULD_RATE_LIMIT => match caller.guard.authenticate(|name| header(head, name)) {
                Ok(()) => Self::ShouldRateLimit { deadline: deadline(head) },
                Err(why) => Self::Refused(Problem::new(why.status(), why.code(), why)),
            },
            "/grpc.health.v1.Health/Check" => Self::CheckHealth,
            "/grpc.health.v1.Health/Watch" => Self::WatchHealth,
            _ => Self::Refused(Problem::new(StatusCode::NOT_FOUND, "not_found", "no such method")),
        }
    }
}

/// Answers one call. Whatever is wrong with it, the connection's other calls go on.
pub(crate) async fn answer_grpc(
    caller: Rc<Caller>,
    opening: Opening,
    body: impl Body<Data = Bytes> + Unpin,
    mut reply: SendResponse<Bytes>,
) {
    if let Err(Failure::Status { code, message }) =
        dispatch(&caller, opening, body, &mut reply).await
    {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

        let mut response = head();
        response.headers_mut().insert(&GRPC_STATUS, u16::from(code).into());
        if let Ok(message) = utf8_percent_encode(&message, ESCAPED).to_string().try_into() {
            response.headers_mut().insert("grpc-message", message);
        }
        // This fails only if the caller has gone.
        let _ = reply.send_response(response, true);
    }
}

async fn dispatch(
    caller: &Caller,
    opening: Opening,
    body: impl Body<Data = Bytes> + Unpin,
    reply: &mut SendResponse<Bytes>,
) -> Result<(), Failure> {
    match opening {
        Opening::ShouldRateLimit { deadline } => {
            let call = decode(caller.read(body).await?)?;
            let judging = pin!(should_rate_limit(caller, &call, deadline));
            let answer = unless_reset(reply, judging).await.ok_or(Failure::CallerHasGone)??;
            Messages::begin(reply)?.end_with(&answer)
        }
        Opening::CheckHealth => {
            health::check(&caller.node, &decode(caller.read(body).await?)?, reply)
        }
        Opening::WatchHealth => {
            let request = decode(caller.read(body).await?)?;
            Box::pin(health::watch(&caller.node, request, reply)).await
        }
        Opening::Refused(problem) => Err(problem.into()),
    }
}

/// When the verdict is due: half-way through the caller's timeout, which began before the call
/// was sent and must also cover the way back.
fn deadline(head: &Parts) -> Option<Instant> {
    Instant::now().checked_add(parse_timeout(header(head, "grpc-timeout")?)? / 2)
}

fn parse_timeout(text: &[u8]) -> Option<Duration> {
    let (unit, digits) = text.split_last()?;
    let count: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count)
}

/// The one message of a call.
fn decode<M: Message + Default>(mut body: Bytes) -> Result<M, Failure> {
    let malformed =
        |cause: &str| Problem::bad_request(format_args!("a malformed call: {cause}")).into();
    if body.len() < PREFIX_BYTES {
        return Err(malformed("it holds no message"));
    }
    match (body.get_u8(), body.get_u32() as usize) {
        (1.., _) => Err(Failure::status(Failure::UNIMPLEMENTED, "compression is not supported")),
        (_, length) if length > MAX_BODY_BYTES => Err(Problem::too_large().into()),
        (_, length) if length != body.len() => Err(malformed("it is not one whole message")),
        _ => M::decode(body).map_err(|error| malformed(&error.to_string())),
    }
}

fn head() -> Response<()> {
    let mut response = Response::new(());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

/// The messages of a call that succeeds.
pub(super) struct Messages(pub(super) SendStream<Bytes>);

impl Messages {
    pub(super) fn begin(reply: &mut SendResponse<Bytes>) -> Result<Self, Failure> {
        Ok(Self(reply.send_response(head(), false)?))
    }

    pub(super) fn send(&mut self, message: &impl Message) -> Result<(), Failure> {
        let length = message.encoded_len();
        let mut frame = Vec::with_capacity(PREFIX_BYTES + length);
        frame.put_u8(0);
        frame.put_u32(length as u32);
        message.encode_raw(&mut frame);
        Ok(self.0.send_data(frame.into(), false)?)
    }

    pub(super) fn end_with(mut self, message: &impl Message) -> Result<(), Failure> {
        self.send(message)?;
        let mut trailers = HeaderMap::with_capacity(1);
        trailers.insert(&GRPC_STATUS, HeaderValue::from_static("0"));
        Ok(self.0.send_trailers(trailers)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_digits_and_a_unit() {
        let parse = |text: &str| parse_timeout(text.as_bytes());
        assert_eq!(parse("20m"), Some(Duration::from_millis(20)));
        assert_eq!(parse("19500u"), Some(Duration::from_micros(19_500)));
        assert_eq!(parse("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
        for malformed in ["", "m", "20", "20ms", "-1S", "99999999999S"] {
            assert_eq!(parse(malformed), None, "{malformed}");
        }
    }
}
