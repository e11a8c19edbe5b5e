//! What `keelson explain` found out: a statement, and under it the statements that account for it.

use serde::Serialize;

use crate::terminal::{Page, Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Good,
    /// Resolves without anybody's help.
    Waiting,
    Bad,
    /// A fact that is neither.
    Neutral,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub subject: String,
    pub health: Health,
    /// One word for programs, as in a condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub message: String,
    pub causes: Vec<Answer>,
}

impl Answer {
    pub fn new(health: Health, subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), health, reason: None, message: message.into(), causes: Vec::new() }
    }

    pub fn good(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Health::Good, subject, message)
    }

    pub fn waiting(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Health::Waiting, subject, message)
    }

    pub fn bad(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Health::Bad, subject, message)
    }

    pub fn neutral(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Health::Neutral, subject, message)
    }

    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn with_causes(mut self, causes: impl IntoIterator<Item = Answer>) -> Self {
        self.causes.extend(causes);
        self
    }

    /// Draws the tree, an answer a line.
    pub fn write(&self, page: &mut Page) {
        self.write_branch(page, "");
    }

    fn write_branch(&self, page: &mut Page, indent: &str) {
        let (tone, mark) = match self.health {
            Health::Good => (Tone::Good, "✓ "),
            Health::Waiting => (Tone::Warning, "… "),
            Health::Bad => (Tone::Bad, "✗ "),
            Health::Neutral => (Tone::Faint, "· "),
        };
        page.put(tone, mark).put(Tone::Strong, &self.subject);
        if let Some(reason) = &self.reason {
            page.put(tone, &format!(" [{reason}]"));
        }
        let separator = if self.subject.is_empty() || self.message.is_empty() { "" } else { ": " };
        page.put(Tone::Plain, separator).line(Tone::Plain, &self.message);
        for (index, cause) in self.causes.iter().enumerate() {
            let (fork, stem) =
                if index + 1 == self.causes.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            page.put(Tone::Faint, &format!("{indent}{fork}"));
            cause.write_branch(page, &format!("{indent}{stem}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_hang_under_what_they_account_for() {
        let vpc = Answer::bad("VPC a/main", "denied").with_reason("AccessDenied");
        let subnet = Answer::waiting("Subnet a/one", "waits").with_causes([vpc]);
        let causes = [subnet, Answer::good("ElasticIPAddress a/ip", "")];
        let mut page = Page::new(false);
        Answer::waiting("NATGateway a/out", "waits").with_causes(causes).write(&mut page);
        let lines = [
            "… NATGateway a/out: waits",
            "├─ … Subnet a/one: waits",
            "│  └─ ✗ VPC a/main [AccessDenied]: denied",
            "└─ ✓ ElasticIPAddress a/ip",
        ];
        assert_eq!(page.text(), lines.join("\n"));
    }
}
