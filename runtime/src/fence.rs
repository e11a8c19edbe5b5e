//! Stops a leader's requests once its lease may have passed to another.
//!
//! The process exits when it loses the lease. But after a freeze every task wakes at once, and without this
//! some would write before the one that exits has had its turn. A request can wait long for its connection, so the
//! check is made by the connection, in the step in which it writes.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use aws_smithy_types::body::SdkBody;
use futures::FutureExt;
use hyper::body::{Body, Bytes, Frame, SizeHint};
use tokio::sync::watch::Receiver;
use tokio::time::Instant;

/// Open until it is tied to a lease. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<OnceLock<Receiver<Instant>>>);

impl Fence {
    /// A process leads once, so a second call changes nothing.
    pub(crate) fn tie_to(&self, valid_until: Receiver<Instant>) {
        let _ = self.0.set(valid_until);
    }

    /// The same body, which fails if the fence has closed by the time it is written. It must be wrapped and not
    /// copied: the SDK takes a body that is never read for a stalled upload.
    pub(crate) fn around(&self, body: SdkBody) -> SdkBody {
        SdkBody::from_body_1_x(FencedBody(body, self.clone()))
    }

    fn is_closed(&self) -> bool {
        self.0.get().is_some_and(|until| until.has_changed().is_err() || *until.borrow() <= Instant::now())
    }
}

struct FencedBody(SdkBody, Fence);

impl Body for FencedBody {
    type Data = Bytes;
    type Error = aws_smithy_types::body::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.1.is_closed() {
            return Poll::Ready(Some(Err("this replica no longer holds the lease".into())));
        }
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// Runs a client's connections, and drops each instead of waking it once the fence has closed.
impl<F: Future<Output = ()> + Send + Unpin + 'static> hyper::rt::Executor<F> for Fence {
    fn execute(&self, mut connection: F) {
        let fence = self.clone();
        tokio::spawn(poll_fn(move |context| {
            if fence.is_closed() { Poll::Ready(()) } else { connection.poll_unpin(context) }
        }));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::watch::Sender;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_closes_by_the_clock_alone_and_when_the_lease_is_given_up() {
        let (fence, second) = (Fence::default(), Duration::from_secs(1));
        assert!(!fence.is_closed());
        let lease = Sender::new(Instant::now() + second);
        fence.tie_to(lease.subscribe());
        assert!(!fence.is_closed());
        tokio::time::advance(second).await;
        assert!(fence.is_closed());
        lease.send_replace(Instant::now() + second);
        assert!(!fence.is_closed());
        drop(lease);
        assert!(fence.is_closed());
    }

    #[tokio::test]
    async fn what_was_on_its_way_when_it_closed_goes_no_further() {
        let (fence, lease) = (Fence::default(), Sender::new(Instant::now() + Duration::from_secs(3600)));
        fence.tie_to(lease.subscribe());
        let [early, late] = [(); 2].map(|()| http_body_util::BodyExt::collect(fence.around("call".into())));
        assert_eq!(early.await.unwrap().to_bytes(), "call");
        let (write, written) = tokio::sync::oneshot::channel();
        hyper::rt::Executor::execute(&fence, Box::pin(async { write.send(()).unwrap() }));
        drop(lease);
        assert!(late.await.is_err() && written.await.is_err());
    }
}
