//! A request body of which rules may have read the start.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

/// A request's body as the application gets it: whole, whether or not a rule has read it.
#[derive(Debug, Default)]
pub struct RequestBody<B> {
    read: Option<Box<Read>>,
    rest: B,
}

#[derive(Debug, Default)]
struct Read {
    data: Bytes,
    trailers: Option<HeaderMap>,
    is_all: bool,
}

impl<B> RequestBody<B> {
    pub(super) fn unread(body: B) -> Self {
        Self { read: None, rest: body }
    }

    /// What has been read ahead.
    pub(super) fn start(&self) -> &[u8] {
        self.read.as_ref().map_or(&[], |read| &read.data)
    }
}

impl<B: Body<Data = Bytes> + Unpin> RequestBody<B> {
    /// Reads to the end, or until there is more than `limit`. `None` if the body breaks off.
    pub(super) async fn read_ahead(mut body: B, limit: usize) -> Option<Self> {
        let (mut data, mut read) = (BytesMut::new(), Read::default());
        while data.len() <= limit && !read.is_all {
            match body.frame().await.transpose().ok()?.map(Frame::into_data) {
                Some(Ok(more)) => data.extend_from_slice(&more),
                Some(Err(other)) => read.trailers = other.into_trailers().ok(),
                None => read.is_all = true,
            }
        }
        read.data = data.freeze();
        Some(Self { read: Some(Box::new(read)), rest: body })
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.read.as_deref_mut() {
            Some(Read { data, .. }) if !data.is_empty() => {
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(data)))))
            }
            Some(Read { trailers, is_all: true, .. }) => {
                Poll::Ready(trailers.take().map(Frame::trailers).map(Ok))
            }
            _ => Pin::new(&mut self.rest).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.read {
            Some(read) if !read.data.is_empty() => false,
            Some(read) if read.is_all => read.trailers.is_none(),
            _ => self.rest.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let Some(read) = &self.read else { return self.rest.size_hint() };
        let (ahead, rest) = (read.data.len() as u64, self.rest.size_hint());
        // A stated length would leave no room for trailers in HTTP/1.1.
        let upper = if read.is_all { read.trailers.is_none().then_some(0) } else { rest.upper() };
        let mut hint = SizeHint::new();
        hint.set_lower(ahead.saturating_add(if read.is_all { 0 } else { rest.lower() }));
        if let Some(upper) = upper {
            hint.set_upper(ahead.saturating_add(upper));
        }
        hint
    }
}
