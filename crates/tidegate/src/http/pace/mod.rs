//! The client side: a layer that paces itself by a server's rate-limit headers.

mod advice;
mod budget;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use http::Response;
use parking_lot::Mutex;
use pin_project_lite::pin_project;
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};
use tower_layer::Layer;
use tower_service::Service;

use self::{
    advice::Advice,
    budget::{Budget, Sent},
};

/// Long enough for any limit by the minute, whose reset is rounded up.
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(90);

/// Holds a client's requests back so that they stay within the limit that the server announces.
///
/// Requests go out at once while the server's `Remaining` covers them, and otherwise wait in
/// [`poll_ready`](Service::poll_ready), in order, for its `Reset` or `Retry-After`. The layer reads
/// `X-RateLimit-*` and the IETF `RateLimit` fields, from Tidegate or any other server. It never
/// repeats a request: a 429 reaches the caller.
///
/// Each service that the layer wraps has one budget, shared by its clones. Use one for each server
/// and API key.
///
/// ```
/// use std::{convert::Infallible, time::Duration};
///
/// use http::{Request, Response};
/// use tidegate::http::PaceLayer;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Infallible> {
/// let client = ServiceBuilder::new().layer(PaceLayer::new()).service_fn(|_: Request<()>| async {
///     let spent = Response::builder().header("ratelimit", r#""api";a=0;w=30"#);
///     Ok::<_, Infallible>(spent.body(()).unwrap())
/// });
///
/// let start = tokio::time::Instant::now();
/// client.clone().oneshot(Request::new(())).await?;
/// client.clone().oneshot(Request::new(())).await?;
/// assert_eq!(start.elapsed(), Duration::from_secs(30));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PaceLayer {
    max_wait: Duration,
}

impl PaceLayer {
    /// A layer that holds a request for at most 90 seconds.
    pub fn new() -> Self {
        Self { max_wait: DEFAULT_MAX_WAIT }
    }

    /// Sets how long a request may be held. After that it is sent, and the server decides.
    ///
    /// A pause that is longer from the start, such as for a spent monthly quota, is not waited for
    /// at all, so that the caller sees the server's refusal at once.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait }
    }
}

impl Default for PaceLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for PaceLayer {
    type Service = Pace<S>;

    fn layer(&self, inner: S) -> Pace<S> {
        let pacer = Pacer {
            budget: Mutex::new(Budget::new(Instant::now())),
            queue: tokio::sync::Mutex::new(()),
            request_ended: Notify::new(),
            max_wait: self.max_wait,
        };
        Pace { inner, pacer: Arc::new(pacer), waiting: None, permit: None }
    }
}

/// The service that [`PaceLayer`] makes.
pub struct Pace<S> {
    inner: S,
    pacer: Arc<Pacer>,
    waiting: Option<Pin<Box<dyn Future<Output = Permit> + Send + Sync>>>,
    permit: Option<Permit>,
}

impl<S, Request, B> Service<Request> for Pace<S>
where
    S: Service<Request, Response = Response<B>>,
{
    type Response = Response<B>;
    type Error = S::Error;
    type Future = PaceFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        if self.permit.is_none() {
            let waiting = self.waiting.get_or_insert_with(|| Box::pin(self.pacer.clone().turn()));
            self.permit = Some(ready!(waiting.as_mut().poll(cx)));
            self.waiting = None;
        }
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let permit = self.permit.take().unwrap_or_else(|| self.pacer.permit());
        PaceFuture { response: self.inner.call(request), permit: Some(permit) }
    }
}

impl<S: Clone> Clone for Pace<S> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), pacer: self.pacer.clone(), waiting: None, permit: None }
    }
}

impl<S: fmt::Debug> fmt::Debug for Pace<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pace").field("inner", &self.inner).finish_non_exhaustive()
    }
}

pin_project! {
    /// The response future of [`Pace`].
    pub struct PaceFuture<F> {
        #[pin]
        response: F,
        permit: Option<Permit>,
    }
}

impl<F, B, E> Future for PaceFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let result = ready!(this.response.poll(cx));
        if let (Some(mut permit), Ok(response)) = (this.permit.take(), &result) {
            let advice = Advice::read(response.headers(), jiff::Timestamp::now());
            // A failing server's silence does not mean that the limit is gone.
            let is_silent = advice == Advice::default() && response.status().is_server_error();
            permit.advice = (!is_silent).then_some(advice);
        }
        Poll::Ready(result)
    }
}

struct Pacer {
    budget: Mutex<Budget>,
    /// Fair, so that requests leave in order and only the first in line watches the budget.
    queue: tokio::sync::Mutex<()>,
    request_ended: Notify,
    max_wait: Duration,
}

impl Pacer {
    async fn turn(self: Arc<Self>) -> Permit {
        let in_order = async {
            let _first_in_line = self.queue.lock().await;
            while let Some(ready_at) = self.wait_until() {
                _ = timeout_at(ready_at, self.request_ended.notified()).await;
            }
            self.permit()
        };
        timeout(self.max_wait, in_order).await.unwrap_or_else(|_| self.permit())
    }

    fn wait_until(&self) -> Option<Instant> {
        let (budget, now) = (self.budget.lock(), Instant::now());
        let worth_waiting = budget.paused_until().saturating_duration_since(now) <= self.max_wait;
        Some(budget.ready_at()).filter(|&ready_at| ready_at > now && worth_waiting)
    }

    fn permit(self: &Arc<Self>) -> Permit {
        Permit { sent: self.budget.lock().send(Instant::now()), pacer: self.clone(), advice: None }
    }
}

/// One request's place in the budget, given up however the request ends.
struct Permit {
    pacer: Arc<Pacer>,
    sent: Sent,
    advice: Option<Advice>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pacer.budget.lock().end(self.sent, self.advice, Instant::now());
        self.pacer.request_ended.notify_one();
    }
}
