//! Passes a replica's requests to the API server, under the chart's ServiceAccount.

use std::time::Instant;

use anyhow::Result;
use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{BODY_LIMIT, Caller, dropped_connection, watches};
use crate::saboteur::{Blow, Target};
use crate::{Protection, referee, stage};

pub(super) async fn answer(caller: Caller, request: Request<Bytes>) -> Result<Response> {
    let (arena, (mut parts, body)) = (caller.arena()?, request.into_parts());
    let (path, method) = (parts.uri.path().to_owned(), parts.method.clone());
    let (resource, name) = resource_and_name(&path);
    let is_watch = parts.uri.query().is_some_and(|query| query.contains("watch=true"));
    let (is_lease, kind) = (resource == "leases", format!("{method} {resource}"));
    let is_write = method != Method::GET && !is_lease && !resource.ends_with("reviews");
    if is_write {
        referee::judge_kubernetes_write(&arena, caller.replica.number, &kind, name).await;
    }
    // The lease has faults of its own, which are pauses and restarts of the API server.
    let target = Target { replica: caller.replica.number, kind: &kind, is_write, ..Target::default() };
    let blow = (!is_lease).then(|| arena.saboteur().strike(target, Instant::now())).flatten();
    let (client, troubles) = (arena.sandbox.client(), arena.watch_troubles.subscribe());
    let hides_protection = arena.lacks(Protection::DoNotDisrupt);
    drop(arena);
    let _kill = caller.kill_afterwards(blow);
    match blow {
        Some(Blow::KillBefore) => return Ok(dropped_connection()),
        Some(Blow::Hang) => return std::future::pending().await,
        Some(Blow::ServerError) => return Ok(server_error()),
        _ => {}
    }
    parts.headers.remove(header::HOST);
    parts.headers.insert("impersonate-user", HeaderValue::from_static(stage::ACCOUNT));
    let (mut parts, reply) =
        client.send(Request::from_parts(parts, body.to_vec().into())).await?.into_parts();
    if is_lease && method != Method::GET && parts.status.is_success() {
        caller.arena()?.referee.note_holder(caller.replica.number);
    }
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.remove(header::TRANSFER_ENCODING);
    let edit =
        move |text: String| if hides_protection { text.replace("/do-not-disrupt", "/hidden") } else { text };
    let reply = match blow {
        Some(Blow::KillAfter | Blow::LostReply) => return Ok(dropped_connection()),
        _ if is_watch && parts.status.is_success() => {
            watches::relay(resource, Body::new(reply), troubles, edit)
        }
        _ => edit(String::from_utf8(to_bytes(Body::new(reply), BODY_LIMIT).await?.into())?).into(),
    };
    Ok(Response::from_parts(parts, reply))
}

fn server_error() -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "code": 500, "reason": "InternalError", "message": "injected"});
    (StatusCode::INTERNAL_SERVER_ERROR, Json(status)).into_response()
}

/// The resource has any subresource, as in `pods/eviction`.
fn resource_and_name(path: &str) -> (String, &str) {
    let parts: Vec<_> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
    let rest = match &parts[..] {
        ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
        all => all,
    };
    match *rest {
        [plural, name, part, ..] => (format!("{plural}/{part}"), name),
        [plural, name] => (plural.to_owned(), name),
        _ => (rest.concat(), ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_its_resource_and_name() {
        for (path, resource, name) in [
            ("/api/v1/namespaces/a/pods/b/eviction", "pods/eviction", "b"),
            ("/api/v1/namespaces/a", "namespaces", "a"),
            ("/apis/karpenter.sh/v1/nodeclaims", "nodeclaims", ""),
            ("/version", "", ""),
        ] {
            assert_eq!(resource_and_name(path), (resource.to_owned(), name));
        }
    }
}
