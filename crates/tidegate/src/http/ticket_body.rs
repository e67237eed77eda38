//! A response body that holds its request's ticket to the end.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::usage::Usage;
use crate::rules::Settle;
use crate::{Finish, Ticket};

/// Tells `ticket` how its request ends: by the response's head now, and by its body as that passes.
///
/// The future is ready at once unless the response has no body and a shared store must be told.
#[inline]
pub fn on_response<B: Body>(ticket: Option<Ticket>, response: Response<B>) -> OnResponse<B> {
    let watch = ticket.map(|ticket| Watch::new(ticket, &response));
    OnResponse(Some(response.map(|body| TicketBody { body, watch })))
}

/// The part of [`on_response`] that needs no body, for a tunnel. Keep the ticket until that closes.
pub fn report_head(ticket: &mut Ticket, status: StatusCode, headers: &HeaderMap) {
    let usages = read_head(ticket, status, headers);
    settle(ticket, &usages, false);
}

/// The future of [`on_response`].
#[derive(Debug)]
#[must_use]
pub struct OnResponse<B>(Option<Response<TicketBody<B>>>);

/// The body is only moved, never polled, while it is here.
impl<B> Unpin for OnResponse<B> {}

impl<B> Future for OnResponse<B> {
    type Output = Response<TicketBody<B>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(response) = &mut self.0 {
            ready!(poll_finish(&mut response.body_mut().watch, cx));
        }
        Poll::Ready(self.0.take().expect("polled after completion"))
    }
}

pin_project! {
    /// A response body that holds a request's slots, and settles its cost, as it passes unchanged.
    ///
    /// Its last frame waits until the store knows, so a client's next request finds the slot free
    /// on any node. Dropping it early frees the slots too, and can raise a charge but not lower it.
    #[derive(Debug, Default)]
    pub struct TicketBody<B> {
        #[pin]
        body: B,
        watch: Option<Box<Watch>>,
    }
}

impl<B> TicketBody<B> {
    #[inline]
    pub(super) fn unwatched(body: B) -> Self {
        Self { body, watch: None }
    }
}

impl<B: Body<Data = Bytes>> Body for TicketBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let mut this = self.project();
        let Some(watch) = this.watch else { return this.body.poll_frame(cx) };
        if watch.finish.is_none() {
            match ready!(this.body.as_mut().poll_frame(cx)) {
                Some(Ok(frame)) => {
                    if !(watch.read(&frame) || this.body.is_end_stream()) {
                        return Poll::Ready(Some(Ok(frame)));
                    }
                    watch.last_frame = Some(frame);
                }
                Some(Err(error)) => {
                    *this.watch = None;
                    return Poll::Ready(Some(Err(error)));
                }
                None => {}
            }
            watch.end();
        }
        poll_finish(this.watch, cx).map(|frame| frame.map(Ok))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.watch.is_none() && self.body.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let held = self.watch.as_ref().and_then(|watch| watch.last_frame.as_ref()?.data_ref());
        self.body.size_hint() + SizeHint::with_exact(held.map_or(0, |data| data.len() as u64))
    }
}

/// If the ticket is being finished, waits for that, ends the watch and gives the frame it held back.
#[inline]
fn poll_finish(watch: &mut Option<Box<Watch>>, cx: &mut Context<'_>) -> Poll<Option<Frame<Bytes>>> {
    let Some(finish) = watch.as_mut().and_then(|watch| watch.finish.as_mut()) else {
        return Poll::Ready(None);
    };
    ready!(Pin::new(finish).poll(cx));
    Poll::Ready(watch.take().and_then(|mut watch| watch.last_frame.take()))
}

struct Watch {
    ticket: Option<Ticket>,
    usages: Vec<Usage>,
    /// By `Content-Length`. A client takes the response as complete when these have come.
    bytes_left: Option<u64>,
    last_frame: Option<Frame<Bytes>>,
    finish: Option<Finish>,
}

impl Watch {
    fn new<B: Body>(mut ticket: Ticket, response: &Response<B>) -> Box<Self> {
        let usages = read_head(&mut ticket, response.status(), response.headers());
        let length = response.headers().get(CONTENT_LENGTH).and_then(super::number::read);
        let bytes_left = length.or(response.body().size_hint().exact());
        let (ticket, last_frame, finish) = (Some(ticket), None, None);
        let mut watch = Box::new(Self { ticket, usages, bytes_left, last_frame, finish });
        if bytes_left == Some(0) || response.body().is_end_stream() {
            watch.end();
        }
        watch
    }

    /// Reads a frame, and says whether it is the last that a client waits for.
    fn read(&mut self, frame: &Frame<Bytes>) -> bool {
        if let Some(data) = frame.data_ref() {
            self.usages.iter_mut().for_each(|usage| usage.read_data(data));
            self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(data.len() as u64));
        } else if let Some(trailers) = frame.trailers_ref() {
            self.usages.iter_mut().for_each(|usage| usage.read_trailers(trailers));
        }
        frame.is_trailers() || self.bytes_left == Some(0)
    }

    fn end(&mut self) {
        if let Some(mut ticket) = self.ticket.take() {
            settle(&mut ticket, &self.usages, true);
            self.finish = Some(ticket.finish());
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(ticket) = &mut self.ticket {
            settle(ticket, &self.usages, false);
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("ticket", &self.ticket).finish_non_exhaustive()
    }
}

fn read_head(ticket: &mut Ticket, status: StatusCode, headers: &HeaderMap) -> Vec<Usage> {
    ticket.on_response(status.as_u16(), |name| headers.contains_key(name));
    let mut usages: Vec<Usage> = Vec::new();
    for settle in ticket.rules().filter_map(|rule| rule.settle.as_ref()) {
        if !usages.iter().any(|usage| usage.is_for(settle)) {
            usages.push(Usage::new(settle, headers));
        }
    }
    usages
}

fn settle(ticket: &mut Ticket, usages: &[Usage], body_ended: bool) {
    let figure = |settle: &Settle, is_final: bool| {
        let usage = usages.iter().find(|usage| usage.is_for(settle))?;
        usage.figure().filter(|_| usage.is_final(body_ended) == is_final)
    };
    ticket.settle(|settle| figure(settle, true));
    ticket.settle_at_least(|settle| figure(settle, false));
}
