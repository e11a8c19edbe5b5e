//! `keelson sandbox`: a local cluster with emulated AWS.

use std::sync::Arc;

use anyhow::{Result, bail};
use keelson_sandbox::{Options, Sandbox, Session};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the whole job once: a network, a pool, nodes for pending pods, and the clean-up
    Demo,
    /// Start the sandbox, and keep it running until Ctrl-C or `down`
    Up,
    /// Stop the sandbox that `up` started
    Down,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo => demo().await,
        Command::Up => up().await,
        Command::Down => down().await,
    }
}

async fn demo() -> Result<()> {
    let interrupted = interruption()?;
    tokio::select! {
        outcome = keelson_sandbox::demo::run() => outcome,
        () = interrupted => bail!("the demo was interrupted, and its sandbox is down"),
    }
}

async fn up() -> Result<()> {
    let interrupted = interruption()?;
    let session = Session::begin()?;
    let options =
        Options { directory: Some(session.directory()), progress: Arc::new(say), ..Options::default() };
    let serve = async {
        let sandbox = Sandbox::start(options).await?;
        say(&instructions(&sandbox));
        sandbox.failure().await
    };
    tokio::select! {
        outcome = serve => return outcome,
        () = interrupted => {}
        () = session.ended() => {}
    }
    say("The sandbox is down.");
    Ok(())
}

async fn down() -> Result<()> {
    say(if Session::end().await? { "The sandbox is down." } else { "No sandbox is up." });
    Ok(())
}

/// Listens from now on for Ctrl-C, SIGTERM and the closing of the terminal.
fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

fn instructions(sandbox: &Sandbox) -> String {
    format!(
        "
The sandbox is up. In another terminal, point keelson, kubectl, helm and the AWS CLI at it:

  {shell}

Then install keelson, from a checkout:

  helm install keelson charts/keelson --namespace keelson --create-namespace \\
    --set settings.clusterName={cluster} --set aws.region={region} --wait

  Kubeconfig  {kubeconfig}
  AWS         {aws}
  Faults      {control}
  Logs        {logs}

Ctrl-C or `keelson sandbox down` stops it.",
        shell = sandbox.shell_command(),
        cluster = sandbox.cluster_name(),
        region = sandbox.region(),
        kubeconfig = sandbox.kubeconfig().display(),
        aws = sandbox.aws_endpoint(),
        control = sandbox.gateway().control_endpoint(),
        logs = sandbox.logs().display(),
    )
}
