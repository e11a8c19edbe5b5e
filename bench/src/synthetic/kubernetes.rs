//! The Kubernetes front: serves the large kinds from stores, and passes all else to the real API server.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use kube::core::PartialObjectMeta;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::route::Route;
use super::server::{Front, lock};
use super::store::{Store, key};
use crate::cluster::lack;

/// Above any that the real API server gave the seed.
const FIRST_VERSION: u64 = 1_000_000;
const EXPIRED: &str = concat!(
    r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","#,
    r#""message":"too old resource version","reason":"Expired","code":410}}"#,
    "\n"
);

/// By plural.
pub type Stores = BTreeMap<String, Store>;

pub struct Kubernetes {
    real: kube::Client,
    stores: Mutex<Stores>,
    /// Changed only under the lock of the stores.
    versions: watch::Sender<Versions>,
    /// By method and resource.
    writes: Mutex<BTreeMap<String, usize>>,
}

#[derive(Clone, Copy)]
struct Versions {
    /// A watch from before this gets a 410.
    oldest: u64,
    newest: u64,
}

impl Kubernetes {
    pub fn new(real: kube::Client, stores: Stores) -> Self {
        let versions = watch::Sender::new(Versions { oldest: FIRST_VERSION, newest: FIRST_VERSION });
        Self { real, stores: stores.into(), versions, writes: Mutex::default() }
    }

    /// Ends every watch with a 410, also those of the real API server.
    pub fn expire(&self) {
        let mut stores = lock(&self.stores);
        stores.values_mut().for_each(Store::expire);
        self.versions.send_modify(|it| *it = Versions { oldest: it.newest + 1, newest: it.newest + 1 });
    }

    /// Names a kind that has not been listed whole and then watched since the start or the last expiry.
    pub fn unlisted(&self) -> Option<String> {
        lock(&self.stores).iter().find_map(|(plural, store)| Some(format!("{plural}: {}", store.lack()?)))
    }

    /// Without those of leases.
    pub fn writes(&self) -> BTreeMap<String, usize> {
        lock(&self.writes).clone()
    }

    fn with_store<T>(&self, route: &Route, work: impl FnOnce(&mut Store, Versions) -> T) -> Result<T> {
        let mut stores = lock(&self.stores);
        let versions = *self.versions.borrow();
        Ok(work(stores.get_mut(&route.plural).context("the front lacks this kind")?, versions))
    }

    fn list(&self, route: &Route, is_metadata_only: bool) -> Result<Response> {
        let limit = route.parameter("limit").parse().ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let (wanted, token) = (route.selection()?, route.parameter("continue"));
        // Each page has the version of the first, so that the watch brings what changed meanwhile.
        let (first, after) = token.split_once(':').map_or((None, ""), |(at, key)| (at.parse().ok(), key));
        let (page, version) = self.with_store(route, |store, now| {
            (store.page(after, limit, wanted), first.unwrap_or(now.newest))
        })?;
        let next = page.next.map(|key| format!("{version}:{key}"));
        let metadata = json!({"resourceVersion": version.to_string(), "continue": next});
        let mut items: Vec<_> = page.items.iter().map(|source| source()).collect();
        for item in items.iter_mut().filter(|_| is_metadata_only) {
            *item = serde_json::to_string(&serde_json::from_str::<PartialObjectMeta>(item)?)?;
        }
        let list = format!(
            r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{}]}}"#,
            items.join(",")
        );
        Ok(reply(StatusCode::OK, list))
    }

    fn watch(self: Arc<Self>, route: Route) -> Result<Response> {
        ensure!(route.parameter("sendInitialEvents").is_empty(), "the front has no streaming lists");
        let from: u64 = route.parameter("resourceVersion").parse().context("a watch must follow a list")?;
        let lasts = Duration::from_secs(route.parameter("timeoutSeconds").parse().unwrap_or(1800));
        let events = stream::unfold(Some((from, self.versions.subscribe())), move |state| {
            let (front, route) = (self.clone(), route.clone());
            async move {
                let (seen, mut versions) = state?;
                loop {
                    let news = front.with_store(&route, |store, now| {
                        (from >= now.oldest).then(|| (store.follow(seen), now.newest))
                    });
                    match news.ok()? {
                        None => return Some((EXPIRED.to_owned(), None)),
                        Some((events, _)) if events.is_empty() => versions.changed().await.ok()?,
                        Some((events, newest)) => return Some((events, Some((newest, versions)))),
                    }
                }
            }
        });
        Ok(reply(StatusCode::OK, Body::from_stream(events.take_until(sleep(lasts)).map(Ok::<_, Infallible>))))
    }

    fn get(&self, route: &Route) -> Result<Response> {
        Ok(match self.with_store(route, |store, _| store.get(&key(&route.namespace, &route.name)))? {
            Some(object) => reply(StatusCode::OK, object),
            None => refusal(StatusCode::NOT_FOUND, "NotFound"),
        })
    }

    fn patch(&self, route: &Route, patch: &[u8]) -> Result<Response> {
        let (key, patch) = (key(&route.namespace, &route.name), serde_json::from_slice::<Value>(patch)?);
        self.with_store(route, |store, now| {
            let mut object: Value =
                serde_json::from_str(&store.get(&key).context("there is no such object")?)?;
            let (was_ready, expected) =
                (lack(&object, None).is_none(), &patch["metadata"]["resourceVersion"]);
            if !expected.is_null() && *expected != object["metadata"]["resourceVersion"] {
                return Ok(refusal(StatusCode::CONFLICT, "Conflict"));
            }
            if patch.is_array() {
                json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch)?)?;
            } else {
                json_patch::merge(&mut object, &patch);
            }
            if let Some(lack) = lack(&object, None).filter(|_| was_ready) {
                bail!("it is no longer ready: {lack}");
            }
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            if let Some(drift) = conditions.find(|it| it["type"] == "Drifted" && it["status"] == "True") {
                bail!("it has drifted: {}", drift["message"]);
            }
            self.versions.send_modify(|it| it.newest += 1);
            Ok(reply(StatusCode::OK, store.write(&key, object, now.newest + 1)))
        })?
    }

    async fn forward(&self, route: &Route, mut request: Request<Bytes>) -> Result<Response> {
        let mut versions = self.versions.subscribe();
        let oldest = versions.borrow().oldest;
        request.headers_mut().remove(header::HOST);
        let (mut parts, body) = self.real.send(request.map(Into::into)).await?.into_parts();
        parts.headers.remove(header::TRANSFER_ENCODING);
        if !route.is_watch() {
            return Ok(Response::from_parts(parts, Body::new(body)));
        }
        let last = versions.clone();
        let expiry = async move { drop(versions.wait_for(|now| now.oldest > oldest).await) };
        let ending =
            stream::once(
                async move { Ok(Bytes::from(if last.borrow().oldest > oldest { EXPIRED } else { "" })) },
            );
        let events = Body::new(body).into_data_stream().take_until(expiry).chain(ending);
        Ok(Response::from_parts(parts, Body::from_stream(events)))
    }
}

impl Front for Kubernetes {
    async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Result<Response> {
        let (route, method) = (Route::of(request.uri()), request.method().clone());
        if method != Method::GET && route.plural != "leases" {
            let write = format!("{method} {}/{}", route.plural, route.subresource);
            *lock(&self.writes).entry(write.trim_end_matches('/').to_owned()).or_default() += 1;
        }
        let accepts =
            request.headers().get(header::ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_stored = lock(&self.stores).contains_key(&route.plural);
        match method {
            // The real API server lacks the namespaces of the copies.
            Method::POST if route.plural == "events" => Ok(reply(StatusCode::CREATED, request.into_body())),
            _ if !is_stored => self.forward(&route, request).await,
            Method::GET if route.is_watch() => self.watch(route),
            Method::GET if route.name.is_empty() => {
                self.list(&route, accepts.contains("as=PartialObjectMetadata"))
            }
            Method::GET => self.get(&route),
            Method::PATCH => self.patch(&route, request.body()),
            _ => bail!("nothing is to be made, evicted or deleted in a settled cluster"),
        }
    }
}

fn reply(status: StatusCode, json: impl Into<Body>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json.into()).into_response()
}

fn refusal(status: StatusCode, reason: &str) -> Response {
    let body = json!({"kind": "Status", "status": "Failure", "reason": reason, "message": reason, "code": status.as_u16()});
    reply(status, body.to_string())
}
