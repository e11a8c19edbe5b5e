//! Watches that back off on their own and notice silence.

mod namespaces;
mod text;

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
pub use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout_at};

pub use self::namespaces::{events_in, texts_in};
pub use self::text::Text;
use crate::kubernetes::KubernetesError;

/// A load balancer may drop an idle watch without closing it, so each one is renewed this often.
const RENEW_SECONDS: u32 = 60;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// Lists, then follows changes, for ever. After an error it waits and goes on by itself, so a caller
/// decides only whether to give up, as it may on a 403 or 404. `what` names the objects in errors.
///
/// Objects that were deleted during a disconnect get no `Delete`: drop those not listed again between
/// `Init` and `InitDone`.
pub fn events<K>(
    what: &str,
    api: Api<K>,
    config: Config,
) -> impl Stream<Item = Result<Event<K>, KubernetesError>> + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = config.timeout(RENEW_SECONDS);
    let start = move || kube::runtime::watcher(api.clone(), config.clone()).boxed();
    let watch = Watch {
        doing: format!("watch {what}"),
        inner: start(),
        start: Box::new(start),
        listing: true,
        delay: Duration::ZERO,
        last_error: None,
    };
    futures::stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
}

type Inner<K> = BoxStream<'static, kube::runtime::watcher::Result<Event<K>>>;

struct Watch<K> {
    doing: String,
    start: Box<dyn Fn() -> Inner<K> + Send>,
    inner: Inner<K>,
    listing: bool,
    delay: Duration,
    last_error: Option<Instant>,
}

impl<K> Watch<K> {
    async fn next(&mut self) -> Result<Event<K>, KubernetesError> {
        if let Some(failed) = self.last_error {
            sleep_until(failed + self.delay).await;
        }
        // kube limits the silence of a running watch, but not that of a list.
        let next = if self.listing {
            timeout_at(Instant::now() + PAGE_DEADLINE, self.inner.next()).await.ok().flatten()
        } else {
            self.inner.next().await
        };
        let error = match next {
            Some(Ok(event)) => {
                self.listing = matches!(event, Event::Init | Event::InitApply(_));
                return Ok(event);
            }
            Some(Err(error)) => KubernetesError::of_watch(&self.doing, &error),
            None => {
                self.inner = (self.start)();
                KubernetesError::timed_out(&self.doing, PAGE_DEADLINE)
            }
        };
        // What was known may have been dropped meanwhile, so it comes back with a list.
        if error.is_forbidden() {
            (self.inner, self.listing) = ((self.start)(), true);
        }
        // Each failing list first yields a good `Init`, so only a quiet spell resets the delay.
        let repeated = self.last_error.is_some_and(|failed| failed.elapsed() < 2 * LONGEST_DELAY);
        self.delay = if repeated { (2 * self.delay).min(LONGEST_DELAY) } else { FIRST_DELAY };
        self.last_error = Some(Instant::now());
        Err(error)
    }
}
