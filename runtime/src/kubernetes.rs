//! Calls to the API server with a deadline, which kube does not give them, and errors in plain words.

use std::fmt;
use std::time::Duration;

use http::{Method, Request};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;
use kube::api::DynamicObject;
use kube::api::ListParams;
use kube::client::{Body, ClientBuilder};
use kube::runtime::watcher;
use serde::de::DeserializeOwned;
use tower::filter::FilterLayer;

use crate::fence::Fence;
use crate::util::root_cause;

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {doing}: {why}")]
pub struct KubernetesError {
    doing: String,
    why: String,
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
}

/// Runs one request. `doing` completes the words "cannot ...".
pub async fn call<T>(
    doing: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubernetesError> {
    call_within(DEADLINE, doing, request).await
}

pub(crate) async fn call_within<T>(
    deadline: Duration,
    doing: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubernetesError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(outcome) => outcome.map_err(|error| KubernetesError::new(doing, &error)),
        Err(_) => Err(KubernetesError::timed_out(doing, deadline)),
    }
}

/// The question whether a ServiceAccount may do something.
pub fn access_review(namespace: &str, account: &str, action: ResourceAttributes) -> SubjectAccessReview {
    let groups =
        ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{account}")),
        groups: Some(groups.map(str::to_owned).into()),
        resource_attributes: Some(action),
        ..SubjectAccessReviewSpec::default()
    };
    SubjectAccessReview { spec, ..SubjectAccessReview::default() }
}

/// A client that refuses, unsent, every request that could change the cluster.
pub fn read_only_client(config: kube::Config) -> kube::Result<kube::Client> {
    let guard = FilterLayer::new(|request: Request<Body>| {
        if changes_nothing(&request) { Ok(request) } else { Err("this keelson only reads") }
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&guard).build())
}

/// A client that sends nothing once the fence has closed.
pub fn fenced_client(config: kube::Config, fence: Fence) -> kube::Result<kube::Client> {
    Ok(ClientBuilder::try_from((config, fence))?.build())
}

fn changes_nothing<B>(request: &Request<B>) -> bool {
    const REVIEWS: [&str; 2] = ["/apis/authorization.k8s.io/v1", "/apis/authentication.k8s.io/v1"];
    let uri = request.uri();
    let is_review = uri.path().rsplit_once('/').is_some_and(|(group, plural)| {
        plural.ends_with("reviews") && REVIEWS.iter().any(|review| group.ends_with(review))
    });
    let is_dry_run = uri.query().is_some_and(|query| query.split('&').any(|part| part == "dryRun=All"));
    // A deletion takes its options from its body.
    request.method() == Method::GET || (request.method() != Method::DELETE && (is_review || is_dry_run))
}

/// Reads an object that a user has named. It is absent also if its whole kind is.
pub async fn get(
    what: &str,
    api: &Api<DynamicObject>,
    name: &str,
) -> Result<Option<DynamicObject>, KubernetesError> {
    match call(&format!("read {what}"), api.get(name)).await {
        Err(error) if error.is_not_found() => Ok(None),
        found => found.map(Some),
    }
}

/// Whether text can be a name or a namespace. Those go into URLs, so users' text is checked first.
pub fn is_name(text: &str) -> bool {
    let is_plain =
        text.chars().all(|character| character.is_ascii_alphanumeric() || "-.".contains(character));
    is_plain && (1..=253).contains(&text.len()) && text != "." && !text.starts_with("..")
}

impl KubernetesError {
    pub fn new(doing: &str, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::answered(doing, status),
            other => Self { doing: doing.to_owned(), why: root_cause(other), status: None },
        }
    }

    pub(crate) fn of_watch(doing: &str, error: &watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => Self::new(doing, error),
            watcher::Error::WatchError(status) => Self::answered(doing, status),
            other => Self { doing: doing.to_owned(), why: root_cause(other), status: None },
        }
    }

    pub(crate) fn timed_out(doing: &str, deadline: Duration) -> Self {
        let why = format!("the API server did not reply in {} s", deadline.as_secs());
        Self { doing: doing.to_owned(), why, status: None }
    }

    fn answered(doing: &str, status: &kube::core::Status) -> Self {
        Self { doing: doing.to_owned(), why: status.message.trim().to_owned(), status: Some(status.code) }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// A watch has fallen behind, which is routine: it lists again.
    pub fn is_expired(&self) -> bool {
        self.status == Some(410)
    }

    /// The object changed meanwhile, or already exists.
    pub fn is_conflict(&self) -> bool {
        self.status == Some(409)
    }
}

/// Follows a list to its end, with a deadline for each page. `params` has their size.
pub async fn pages<K, E>(
    doing: &str,
    api: &Api<K>,
    mut params: ListParams,
    mut take: impl FnMut(Vec<K>) -> Result<(), E>,
) -> Result<(), E>
where
    K: Clone + DeserializeOwned + fmt::Debug,
    E: From<KubernetesError>,
{
    loop {
        let page = call(doing, api.list(&params)).await?;
        take(page.items)?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_dry_runs_and_reviews_change_nothing() {
        let passes = |method: &str, uri: &str| {
            changes_nothing(&Request::builder().method(method).uri(uri).body(()).unwrap())
        };
        assert!(passes("GET", "/api/v1/pods?watch=true"));
        assert!(passes("PUT", "/apis/karpenter.sh/v1/nodepools/a?&dryRun=All&fieldManager=kubectl"));
        assert!(passes("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews?"));
        assert!(!passes("POST", "/api/v1/namespaces/a/pods/b/eviction"));
        assert!(!passes("PATCH", "/api/v1/nodes/reviews?fieldManager=dryRun=All"));
        assert!(!passes("DELETE", "/api/v1/nodes/a?dryRun=All"));
    }
}
