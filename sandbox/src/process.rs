//! Child processes that cannot outlive their parent.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};
use tokio::time::{sleep, timeout};

use crate::lock;
use crate::wait::DEADLINE;

const POLL: Duration = Duration::from_millis(25);

/// A process group that ends when this value is dropped or this process dies, however it dies.
///
/// Its leader is a guard that reads a pipe which only we hold, and kills the group when the pipe closes.
#[derive(Debug)]
pub(crate) struct Group {
    guard: Mutex<Option<Child>>,
}

impl Group {
    pub fn new() -> Result<Arc<Self>> {
        let guard = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0", "keelson-sandbox-guard"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        Ok(Arc::new(Self { guard: Mutex::new(Some(guard)) }))
    }

    /// Starts `command` with both of its output streams appended to `log`.
    pub fn spawn(&self, command: &mut Command, log: &Path) -> Result<Process> {
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        self.spawn_redirected(command.stdout(file.try_clone()?).stderr(file), log)
    }

    /// Starts a command whose output already has somewhere to go.
    pub fn spawn_redirected(&self, command: &mut Command, log: &Path) -> Result<Process> {
        let name = file_name(command);
        let guard = lock(&self.guard);
        let guard =
            guard.as_ref().with_context(|| format!("cannot start {name}: the sandbox has stopped"))?;
        let child = command.process_group(guard.id().cast_signed()).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Process { name, child: Mutex::new(child), log: log.to_owned() })
    }

    pub fn end(&self) {
        if let Some(mut guard) = lock(&self.guard).take() {
            // The guard is not reaped yet, so its ID cannot have passed to another group.
            let _ = kill_process_group(Pid::from_child(&guard), Signal::KILL);
            let _ = guard.wait();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}

/// A supervised child. It is killed when dropped, and when its sandbox ends.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().ok().flatten()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut child = lock(&self.child);
        if let Some(status) = child.try_wait()? {
            bail!("{} has already ended ({status}); see {}", self.name, self.log.display());
        }
        Ok(kill_process(Pid::from_child(&child), signal)?)
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self) {
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait().await
    }

    /// Waits for the exit, for as long as [`wait_for`](crate::wait_for) would.
    pub async fn wait(&self) -> Result<ExitStatus> {
        self.wait_within(DEADLINE).await
    }

    pub async fn wait_within(&self, deadline: Duration) -> Result<ExitStatus> {
        let exit = async {
            loop {
                match self.exit_status() {
                    Some(status) => return status,
                    None => sleep(POLL).await,
                }
            }
        };
        timeout(deadline, exit).await.map_err(|_| self.failure(&format!("did not end within {deadline:?}")))
    }

    /// Everything written to stdout and stderr so far.
    pub fn log(&self) -> String {
        read_text(&self.log)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Stands for `successor` from now on.
    pub(crate) fn take_over(&self, successor: Self) {
        std::mem::swap(&mut *lock(&self.child), &mut *lock(&successor.child));
    }

    pub(crate) fn named(mut self, name: &str) -> Self {
        name.clone_into(&mut self.name);
        self
    }

    /// Fails, naming the log, if the process has ended.
    pub(crate) fn check_running(&self) -> Result<()> {
        self.exit_status().map_or(Ok(()), |status| Err(self.failure(&format!("ended ({status})"))))
    }

    /// Repeats `probe` until it succeeds, the process ends or the deadline passes.
    pub(crate) async fn until_ready<T, F>(&self, probe: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last = anyhow!("no answer");
        let attempts = async {
            loop {
                self.check_running()?;
                match probe().await {
                    Ok(value) => return Ok(value),
                    Err(error) => last = error,
                }
                sleep(4 * POLL).await;
            }
        };
        let outcome = timeout(2 * DEADLINE, attempts).await;
        outcome.unwrap_or_else(|_| Err(self.failure(&format!("did not become ready ({last})"))))
    }

    pub(crate) fn failure(&self, what: &str) -> anyhow::Error {
        let log = self.log();
        let last = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no output");
        anyhow!("{} {what}: {:.300} (see {})", self.name, last.trim(), self.log.display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn file_name(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string()
}

/// A log that does not exist yet is empty.
pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn closing_the_pipe_as_a_dying_parent_does_ends_the_group() {
        let directory = tempfile::tempdir().unwrap();
        let group = Group::new().unwrap();
        let child = group.spawn(Command::new("sleep").arg("600"), &directory.path().join("log")).unwrap();
        drop(lock(&group.guard).as_mut().unwrap().stdin.take());
        assert!(!child.wait().await.unwrap().success());
    }

    #[tokio::test]
    async fn a_program_that_dies_while_starting_is_reported_with_its_last_words() {
        let directory = tempfile::tempdir().unwrap();
        let group = Group::new().unwrap();
        let mut command = Command::new("sh");
        let child = group.spawn(command.args(["-c", "echo bad flag; exit 3"]), &directory.path().join("log"));
        let error =
            child.unwrap().until_ready(|| async { Err::<(), _>(anyhow!("refused")) }).await.unwrap_err();
        assert!(error.to_string().starts_with("sh ended (exit status: 3): bad flag (see "), "{error}");
    }
}
