use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::Pass;
use crate::http::{OnResponse, RequestBody, ResponseBody, TicketBody, on_response};

type Admitting<B> = BoxFuture<'static, Result<(Request<RequestBody<B>>, Pass), Response<Bytes>>>;

pin_project! {
    /// The response future of [`RateLimit`](super::RateLimit).
    pub struct ResponseFuture<S, B, R> where S: Service<Request<RequestBody<B>>> {
        #[pin]
        state: State<S, S::Future, B, R>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S, F, B, R> {
        Waiting { admitting: Admitting<B>, service: S },
        Called { #[pin] response: F, pass: Pass },
        Finishing { response: OnResponse<R> },
        Refused { response: Response<Bytes> },
    }
}

impl<S: Service<Request<RequestBody<B>>>, B, R> ResponseFuture<S, B, R> {
    pub(super) fn waiting(admitting: Admitting<B>, service: S) -> Self {
        Self { state: State::Waiting { admitting, service } }
    }

    #[inline]
    pub(super) fn called(response: S::Future, pass: Pass) -> Self {
        Self { state: State::Called { response, pass } }
    }

    pub(super) fn refused(response: Response<Bytes>) -> Self {
        Self { state: State::Refused { response } }
    }
}

impl<S, B, R> Future for ResponseFuture<S, B, R>
where
    S: Service<Request<RequestBody<B>>, Response = Response<R>>,
    R: Body<Data = Bytes>,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            let next = match state.as_mut().project() {
                StateProjection::Waiting { admitting, service } => {
                    match ready!(admitting.as_mut().poll(cx)) {
                        Ok((request, pass)) => {
                            State::Called { response: service.call(request), pass }
                        }
                        Err(response) => State::Refused { response },
                    }
                }
                StateProjection::Called { response, pass } => {
                    let result = ready!(response.poll(cx));
                    let Pass { stamp, ticket } = std::mem::take(pass);
                    let mut response = result?;
                    stamp.apply(response.headers_mut());
                    if ticket.is_none() {
                        let response = response.map(|body| TicketBody::unwatched(body).into());
                        return Poll::Ready(Ok(response));
                    }
                    State::Finishing { response: on_response(ticket, response) }
                }
                StateProjection::Finishing { response } => {
                    return Pin::new(response)
                        .poll(cx)
                        .map(|response| Ok(response.map(Into::into)));
                }
                StateProjection::Refused { response } => {
                    return Poll::Ready(Ok(std::mem::take(response).map(Into::into)));
                }
            };
            state.set(next);
        }
    }
}

impl<S: Service<Request<RequestBody<B>>>, B, R> fmt::Debug for ResponseFuture<S, B, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
