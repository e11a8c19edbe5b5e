//! The two loopback servers through which one replica reaches everything. They tell its requests from the other's.

mod aws;
mod kubernetes;
mod watches;

use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::Request;
use axum::response::Response;
use axum::serve::ListenerExt;
use keelson_sandbox::Signal;
use keelson_sandbox::dropped_connection;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub use self::watches::WatchTrouble;
use crate::arena::Arena;
use crate::replicas::Replica;
use crate::saboteur::Blow;

const BODY_LIMIT: usize = 16 << 20;

pub struct Fronts {
    pub aws: String,
    pub kubernetes: String,
    _servers: [AbortOnDropHandle<std::io::Result<()>>; 2],
}

/// Who sent a request. An open connection must not keep the sandbox alive.
#[derive(Clone)]
struct Caller {
    arena: Weak<Arena>,
    replica: Arc<Replica>,
}

impl Caller {
    fn arena(&self) -> Result<Arc<Arena>> {
        self.arena.upgrade().context("the campaign is over")
    }

    /// If that is the blow, it falls when the request's handler ends, however that ends, and before any reply.
    fn kill_afterwards(&self, blow: Option<Blow>) -> Option<KillOnDrop> {
        matches!(blow, Some(Blow::KillBefore | Blow::KillAfter)).then(|| KillOnDrop(self.replica.clone()))
    }
}

struct KillOnDrop(Arc<Replica>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.signal(Signal::KILL);
    }
}

impl Fronts {
    pub async fn open(arena: &Arc<Arena>, replica: &Arc<Replica>) -> Result<Self> {
        let caller = Caller { arena: Arc::downgrade(arena), replica: replica.clone() };
        let to_aws = Arc::new(aws::Front::new(caller.clone()));
        let (aws, first) = serve(move |request| to_aws.clone().answer(request)).await?;
        let (kubernetes, second) = serve(move |request| kubernetes::answer(caller.clone(), request)).await?;
        Ok(Self { aws, kubernetes, _servers: [first, second] })
    }
}

/// What lies behind a front may be away, and the caller then loses its connection.
async fn serve<F: Future<Output = Result<Response>> + Send + 'static>(
    answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
) -> Result<(String, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes = Router::new().fallback(move |request: Request<Body>| async move {
        let (parts, body) = request.into_parts();
        let reply = async { answer(Request::from_parts(parts, to_bytes(body, BODY_LIMIT).await?)).await };
        reply.await.unwrap_or_else(|_| dropped_connection())
    });
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok((url, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()))))
}
