//! Serves a front on loopback. A request that a front cannot answer fails the run.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Result, bail};
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;

const BODY_LIMIT: usize = 4 << 20;

pub trait Front: Send + Sync + 'static {
    fn answer(self: Arc<Self>, request: Request<Bytes>) -> impl Future<Output = Result<Response>> + Send;
}

pub struct Server<F> {
    pub front: Arc<F>,
    pub url: String,
    first_fault: Arc<OnceLock<String>>,
    task: AbortHandle,
}

impl<F: Front> Server<F> {
    pub async fn start(front: F) -> Result<Self> {
        let (front, first_fault) = (Arc::new(front), Arc::new(OnceLock::new()));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = (front.clone(), first_fault.clone());
        let routes = Router::new().fallback(move |request: Request<Body>| async move {
            let ((front, first_fault), (parts, body)) = (shared, request.into_parts());
            let title = format!("{} {}", parts.method, parts.uri);
            let answer =
                async { front.answer(Request::from_parts(parts, to_bytes(body, BODY_LIMIT).await?)).await };
            answer.await.unwrap_or_else(|error| {
                first_fault.get_or_init(|| format!("{title}: {error:#}"));
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            })
        });
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let task = tokio::spawn(axum::serve(listener, routes).into_future()).abort_handle();
        Ok(Self { front, url, first_fault, task })
    }

    pub fn check(&self) -> Result<()> {
        match self.first_fault.get() {
            Some(fault) => bail!("the controller's request failed: {fault:.1000}"),
            None => Ok(()),
        }
    }
}

impl<F> Drop for Server<F> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
