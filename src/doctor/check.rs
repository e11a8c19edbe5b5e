//! What the checks found, and how that is shown.

use serde::Serialize;

use crate::terminal::{Page, Tone};

/// In the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Area {
    Cluster,
    Crds,
    Controller,
    Rbac,
    Rivals,
    Credentials,
    Endpoints,
    Iam,
    Objects,
    Nodes,
    Unowned,
    Migration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Passed,
    Warning,
    Failed,
    NotChecked,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub area: Area,
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    passed: usize,
    warnings: usize,
    pub failed: usize,
    not_checked: usize,
    checks: Vec<Check>,
}

impl Area {
    fn title(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::Crds => "CRDs",
            Self::Controller => "Controller",
            Self::Rbac => "RBAC",
            Self::Rivals => "Rival controllers",
            Self::Credentials => "Credentials",
            Self::Endpoints => "AWS endpoints, from this machine",
            Self::Iam => "IAM actions",
            Self::Objects => "Objects",
            Self::Nodes => "Classes and pools",
            Self::Unowned => "Resources that no object owns",
            Self::Migration => "Migrating from ACK or Karpenter",
        }
    }
}

impl Check {
    pub fn passed(area: Area, message: impl Into<String>) -> Self {
        Self { area, status: Status::Passed, message: message.into(), remedy: None }
    }

    pub fn unchecked(area: Area, why: impl Into<String>) -> Self {
        Self { status: Status::NotChecked, ..Self::passed(area, why) }
    }

    pub fn failed(area: Area, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { area, status: Status::Failed, message: message.into(), remedy: Some(remedy.into()) }
    }

    pub fn warning(area: Area, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::failed(area, message, remedy).only_if(false)
    }

    /// A failure that is otherwise a warning.
    pub fn only_if(self, is_serious: bool) -> Self {
        if is_serious { self } else { Self { status: Status::Warning, ..self } }
    }
}

impl Report {
    pub fn new(mut checks: Vec<Check>) -> Self {
        checks.sort_by_key(|check| check.area);
        let [passed, warnings, failed, not_checked] =
            [Status::Passed, Status::Warning, Status::Failed, Status::NotChecked]
                .map(|status| checks.iter().filter(|check| check.status == status).count());
        Self { passed, warnings, failed, not_checked, checks }
    }

    pub fn write(&self, page: &mut Page) {
        for checks in self.checks.chunk_by(|one, next| one.area == next.area) {
            page.line(Tone::Strong, checks[0].area.title());
            for check in checks {
                let (tone, mark) = match check.status {
                    Status::Passed => (Tone::Good, "  ✓ "),
                    Status::Warning => (Tone::Warning, "  ! "),
                    Status::Failed => (Tone::Bad, "  ✗ "),
                    Status::NotChecked => (Tone::Faint, "  · not checked: "),
                };
                page.put(tone, mark).line(Tone::Plain, &check.message);
                if let Some(remedy) = &check.remedy {
                    page.put(Tone::Faint, "    remedy: ").line(Tone::Plain, remedy);
                }
            }
        }
        let Self { passed, warnings, failed, not_checked, .. } = self;
        page.line(Tone::Plain, "");
        page.put(if *failed == 0 { Tone::Good } else { Tone::Bad }, &format!("{failed} failed"));
        page.line(
            Tone::Plain,
            &format!(", {warnings} to look at, {not_checked} not checked, {passed} passed"),
        );
    }
}
