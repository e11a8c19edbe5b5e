//! What can happen to an open watch.

use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep_until};

const LAG: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub enum WatchTrouble {
    /// It ends with a 410.
    Expired,
    /// It stays open and says nothing more.
    Silent,
    /// Its next events come late.
    Lagging,
    /// Its next claim that has a node cannot be read.
    Garbled,
}

pub(super) fn relay(
    plural: String,
    events: Body,
    mut troubles: Receiver<(&'static str, WatchTrouble)>,
    edit: impl Fn(String) -> String + Send + 'static,
) -> Body {
    let (mut sender, receiver) = futures::channel::mpsc::channel::<Result<String>>(16);
    let pass_on = async move {
        let (mut events, mut pending) = (events.into_data_stream(), Vec::new());
        let (mut due, mut garbles, mut is_silent) = (Instant::now(), false, false);
        while !sender.is_closed() {
            tokio::select! {
                Ok((of, trouble)) = troubles.recv() => match trouble {
                    _ if is_silent || !(of.is_empty() || of == plural) => {}
                    WatchTrouble::Expired => return Ok(sender.send(Ok(expiry())).await?),
                    WatchTrouble::Silent => is_silent = true,
                    WatchTrouble::Lagging => due = Instant::now() + LAG,
                    WatchTrouble::Garbled => garbles = true,
                },
                () = tokio::time::sleep(LAG), if is_silent => {}
                chunk = events.next(), if !is_silent => {
                    let Some(chunk) = chunk else { break };
                    pending.extend(chunk?);
                }
            }
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let line = edit(String::from_utf8(pending.drain(..=end).collect())?);
                let is_hit = line.starts_with(r#"{"type":"MODIFIED""#)
                    && line.contains(r#""nodeName":""#)
                    && std::mem::take(&mut garbles);
                sleep_until(due).await;
                sender.send(Ok(if is_hit { garbled(&line)? } else { line })).await?;
            }
        }
        anyhow::Ok(())
    };
    tokio::spawn(pass_on);
    Body::from_stream(receiver)
}

fn expiry() -> String {
    let status = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"});
    format!("{}\n", json!({"type": "ERROR", "object": status}))
}

fn garbled(line: &str) -> Result<String> {
    let mut event: Value = serde_json::from_str(line)?;
    event["object"]["spec"]["nodeClassRef"] = json!(7);
    Ok(format!("{event}\n"))
}
