//! Whether a profile of the user's own exists. A private network has no way to IAM, which is the usual reason to
//! bring one, so a class does not wait long for the answer. The call goes on, and the last answer holds until the next.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::profile::NOT_FOUND;
use crate::fault::Fault;

pub const PATIENCE: Duration = Duration::from_secs(5);

/// The message for a profile that is missing, or `None` for one that exists.
type Answer = Result<Option<String>, Fault>;

#[derive(Default)]
pub struct ProfileCheck {
    /// `None` until the first refresh, so that what was recalled holds for that.
    name: Option<String>,
    last: Option<Answer>,
    /// One at most. Dropping it ends the call.
    call: JoinSet<Answer>,
}

impl ProfileCheck {
    /// Starts from what an earlier run was told.
    pub fn missing(message: String) -> Self {
        Self { last: Some(Ok(Some(message))), ..Self::default() }
    }

    /// Fails if IAM has last said that the profile is missing.
    pub async fn refresh<F>(&mut self, name: &str, ask: impl FnOnce() -> F) -> Result<(), Fault>
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        if self.name.replace(name.to_owned()).is_some_and(|before| before != name) {
            (self.last, self.call) = Default::default();
        }
        let ended = if self.call.is_empty() {
            self.call.spawn(ask());
            timeout(PATIENCE, self.call.join_next()).await.ok().flatten()
        } else {
            self.call.try_join_next()
        };
        match (ended.and_then(Result::ok), &self.last) {
            (None, Some(_)) => {}
            (Some(Err(outage)), Some(Ok(_))) if outage.passing => {}
            (Some(answer), _) => self.last = Some(answer),
            (None, None) => {
                let late = format!("iam:GetInstanceProfile had no answer in {} s", PATIENCE.as_secs());
                self.last = Some(Err(Fault::passing("TimedOut", late)));
            }
        }
        match &self.last {
            Some(Ok(Some(message))) => Err(Fault::new(NOT_FOUND, message)),
            _ => Ok(()),
        }
    }

    pub fn is_awaited(&self) -> bool {
        !self.call.is_empty()
    }

    /// Why the profile is used unchecked.
    pub fn doubt(&self) -> Option<&Fault> {
        self.last.as_ref()?.as_ref().err()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Whether the profile counts as found and is in doubt: at once, and when the call has ended.
    async fn ask(check: &mut ProfileCheck, name: &str, seconds: u64, answer: Answer) -> [(bool, bool); 2] {
        let call = || {
            let answer = answer.clone();
            async move {
                sleep(Duration::from_secs(seconds)).await;
                answer
            }
        };
        let first = (check.refresh(name, call).await.is_ok(), check.doubt().is_some());
        sleep(Duration::from_secs(seconds)).await;
        [first, (check.refresh(name, call).await.is_ok(), check.doubt().is_some())]
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_counts_and_neither_slowness_nor_an_outage_overturns_it() {
        let (found, missing, unverified) = ((true, false), (false, false), (true, true));
        let (no, outage) = (|| Ok(Some("no".to_owned())), || Err(Fault::passing("TimedOut", "")));
        let check = &mut ProfileCheck::default();
        assert_eq!(ask(check, "a", 8, no()).await, [unverified, missing]);
        assert_eq!(ask(check, "a", 8, no()).await, [missing; 2]);
        assert_eq!(ask(check, "a", 50, outage()).await, [missing; 2]);
        assert_eq!(ask(check, "a", 8, Ok(None)).await, [missing, found]);
        assert_eq!(ask(check, "a", 50, outage()).await, [found; 2]);
        assert_eq!(ask(check, "a", 1, no()).await, [missing; 2]);
        assert_eq!(ask(check, "b", 50, outage()).await, [unverified; 2]);

        let restarted = &mut ProfileCheck::missing("no".to_owned());
        assert_eq!(ask(restarted, "a", 50, outage()).await, [missing; 2]);
        // Without the permission no answer will ever come, and the profile may have been made since.
        assert_eq!(ask(restarted, "a", 1, Err(Fault::new("NotPermitted", ""))).await, [unverified; 2]);
    }
}
