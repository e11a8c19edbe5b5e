//! Passes a replica's calls to the gateway, which carries out most of their faults.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, header};
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use keelson_sandbox::Fault;

use super::{BODY_LIMIT, Caller, dropped_connection};
use crate::arena::lock;
use crate::saboteur::{Blow, Target};
use crate::{Protection, referee};

/// How far reads lag. The controller's consistency window is longer.
const LAG_SECONDS: u32 = 4;
const LAG: Duration = Duration::from_secs(LAG_SECONDS as u64);

pub struct Front {
    caller: Caller,
    client: Client<HttpConnector, Body>,
    /// By request, the latest reply to a read and when it was asked for.
    replies: Mutex<HashMap<Bytes, (Bytes, Instant)>>,
}

impl Front {
    pub fn new(caller: Caller) -> Self {
        Self { caller, client: Client::builder(TokioExecutor::new()).build_http(), replies: Mutex::default() }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Result<Response> {
        let (arena, (mut parts, mut body), now) =
            (self.caller.arena()?, request.into_parts(), Instant::now());
        let mut parameters: BTreeMap<String, String> = form_urlencoded::parse(&body).into_owned().collect();
        let named = parts.headers.get("x-amz-target").and_then(|it| it.to_str().ok()?.rsplit('.').next());
        // Of the services in use, only EKS names its action neither way.
        let action =
            parameters.get("Action").map(String::as_str).or(named).unwrap_or("DescribeCluster").to_owned();
        let action = if parameters.contains_key("DryRun") { format!("DryRun{action}") } else { action };
        let is_write = !["Describe", "Get", "List", "DryRun"].iter().any(|verb| action.starts_with(verb));
        if is_write {
            referee::judge_aws_write(&arena, self.caller.replica.number, &action, &parameters).await;
        }
        if arena.lacks(Protection::Idempotency) && parameters.remove("ClientToken").is_some() {
            body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&parameters).finish().into();
            parts.headers.remove(header::CONTENT_LENGTH);
        }
        let earlier = {
            let mut replies = lock(&self.replies);
            replies.retain(|_, (_, at)| at.elapsed() < LAG);
            replies.get(&body).map(|(reply, _)| reply.clone())
        };
        let (is_paged, has_earlier_reply) = (parameters.contains_key("MaxResults"), earlier.is_some());
        let target = Target {
            replica: self.caller.replica.number,
            is_aws: true,
            kind: &action,
            is_write,
            is_paged,
            has_earlier_reply,
        };
        let blow = arena.saboteur().strike(target, now);
        let _kill = self.caller.kill_afterwards(blow);
        match (blow, earlier) {
            (Some(Blow::KillBefore), _) => return Ok(dropped_connection()),
            (Some(Blow::Stale), Some(reply)) => return Ok(reply.into_response()),
            _ => blow
                .and_then(fault)
                .into_iter()
                .for_each(|it| arena.sandbox.gateway().inject_times(&action, it, 1)),
        }
        parts.uri = format!("{}{}", arena.sandbox.aws_endpoint(), parts.uri).parse()?;
        drop(arena);
        let (parts, reply) =
            self.client.request(Request::from_parts(parts, body.clone().into())).await?.into_parts();
        let reply = to_bytes(Body::new(reply), BODY_LIMIT).await?;
        if blow == Some(Blow::KillAfter) {
            return Ok(dropped_connection());
        }
        if parts.status.is_success() && parameters.contains_key("Action") && action.starts_with("Describe") {
            lock(&self.replies).insert(body, (reply.clone(), now));
        }
        Ok(Response::from_parts(parts, reply.into()))
    }
}

fn fault(blow: Blow) -> Option<Fault> {
    Some(match blow {
        Blow::KillBefore | Blow::KillAfter | Blow::Stale => return None,
        Blow::LostReply => Fault::LostReply,
        Blow::ServerError => Fault::error("InternalError"),
        Blow::Hang => Fault::Hang,
        Blow::Unlisted => Fault::Lag { seconds: LAG_SECONDS },
        Blow::ShortPage => Fault::ShortPage { items: 1 },
        Blow::EmptyPage => Fault::ShortPage { items: 0 },
        Blow::Throttled => Fault::error("RequestLimitExceeded"),
        Blow::ExpiredCredentials => Fault::error("RequestExpired"),
    })
}
