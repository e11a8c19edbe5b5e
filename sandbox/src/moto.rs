//! The moto process, and plain HTTP to programs on loopback.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use crate::gateway::{Upstream, images};
use crate::port::Port;
use crate::process::{Group, Process};
use crate::tools::Tools;

const SERVE: &str = include_str!("../python/serve.py");

pub(crate) struct Moto {
    pub process: Process,
    pub client: Upstream,
    _port: Port,
}

impl Moto {
    pub async fn start(tools: &Tools, group: &Group, directory: &Path, logs: &Path) -> Result<Self> {
        let port = Port::claim()?;
        let images_path = directory.join("images.json");
        std::fs::write(&images_path, images::for_moto().to_string())?;
        let mut command = Command::new(tools.python());
        command
            .args(["-I", "-c", SERVE, "--host", "127.0.0.1", "--port", &port.number().to_string()])
            .env_clear()
            .env("HOME", directory)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("MOTO_AMIS_PATH", images_path)
            .env("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
            .env("MOTO_DISABLE_GLOBAL_CORS", "true")
            .stdin(Stdio::null());
        let process = group.spawn(&mut command, &logs.join("moto.log"))?.named("moto");
        let client = Upstream::new(port.to_string());
        process.until_ready(|| async { Ok(client.call("DescribeAvailabilityZones", []).await?) }).await?;
        Ok(Self { process, client, _port: port })
    }
}

/// Sends one request on a connection of its own. No proxy setting applies.
pub(crate) async fn exchange(
    request: http::Request<Body>,
    deadline: Duration,
) -> Result<http::Response<Bytes>> {
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
    let exchange = async {
        let (parts, body) = client.request(request).await?.into_parts();
        Ok(http::Response::from_parts(parts, body.collect().await?.to_bytes()))
    };
    tokio::time::timeout(deadline, exchange).await.with_context(|| format!("no answer in {deadline:?}"))?
}
