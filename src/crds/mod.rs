//! `keelson crds`: the CRDs' life without Helm. No command here deletes one.

mod apply;
mod findings;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use kube::{Client, ResourceExt};

pub use self::findings::{Finding, Situation};
use crate::cluster::{self, Crd, Target};
use crate::selection::Selection;
use crate::terminal::say;

// A new file also changes the list of kinds, which makes Cargo read this folder again.
static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/crds");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the CRDs as YAML
    Print(Choice),
    /// Compare the cluster's CRDs with this binary's. Exits with 1 if any needs attention
    Check {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        target: Target,
    },
    /// Install, upgrade and repair the CRDs
    Apply {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        options: apply::Options,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    #[command(flatten)]
    selection: Selection,

    /// Leave the CRDs of services.k8s.aws to something else, such as one of ACK's charts
    #[arg(long)]
    no_shared: bool,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Print(choice) => {
            choice.texts()?.iter().for_each(|text| say(&format!("---\n{}", text.trim_end())));
            Ok(())
        }
        Command::Check { choice, target } => {
            check(&choice.survey(&target.connect().await?).await?, &choice.flags())
        }
        Command::Apply { choice, options, target } => {
            let client = target.connect().await?;
            apply::run(&client, &choice.survey(&client).await?, &options).await
        }
    }
}

/// The YAML of one of this binary's CRDs.
pub fn text_of(name: &str) -> Result<&'static str> {
    let text = FILES.get_file(format!("{name}.yaml")).and_then(|file| file.contents_utf8());
    text.with_context(|| format!("this binary was built without the CRD {name}"))
}

pub async fn survey(client: &Client, selection: &Selection) -> Result<Vec<Situation>> {
    Choice { selection: selection.clone(), no_shared: false }.survey(client).await
}

fn check(situations: &[Situation], flags: &str) -> Result<()> {
    let mut wrong = 0;
    for situation in situations {
        let findings = situation.findings();
        wrong += usize::from(!findings.is_empty());
        for finding in &findings {
            let repair = finding.repair(situation, flags);
            say(&format!("{}: {finding}\n  repair: {repair}", situation.own.name_any()));
        }
    }
    let (all, version) = (situations.len(), env!("CARGO_PKG_VERSION"));
    ensure!(wrong == 0, "{wrong} of {all} CRDs need attention");
    say(&format!("All {all} CRDs are those of keelson {version}."));
    Ok(())
}

impl Choice {
    fn flags(&self) -> String {
        self.selection.flags() + if self.no_shared { " --no-shared" } else { "" }
    }

    fn texts(&self) -> Result<Vec<&'static str>> {
        let chosen = self.selection.resolve()?;
        let entries: Vec<_> =
            if self.no_shared { chosen.own_crds().collect() } else { chosen.crds().collect() };
        entries.iter().map(|entry| text_of(&entry.crd_name())).collect()
    }

    async fn survey(&self, client: &Client) -> Result<Vec<Situation>> {
        let mut situations = Vec::new();
        for text in self.texts()? {
            let own: Crd = serde_saphyr::from_str(text)?;
            situations.push(Situation { installed: cluster::installed(client, &own.name_any()).await?, own });
        }
        Ok(situations)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::Entry;

    /// Client-side apply keeps a copy in an annotation, and all annotations share 256 KiB.
    #[test]
    fn every_kind_has_a_crd_of_this_version_that_fits_client_side_apply() {
        assert_eq!(FILES.files().count(), Entry::all().count());
        for entry in Entry::all() {
            let text = FILES.get_file(format!("{}.yaml", entry.crd_name())).unwrap().contents_utf8().unwrap();
            let crd: Crd = serde_saphyr::from_str(text).unwrap();
            assert_eq!(crd.annotations()[keelson_api::VERSION_ANNOTATION], env!("CARGO_PKG_VERSION"));
            assert!(serde_json::to_string(&crd).unwrap().len() < 200 * 1024, "{}", entry.kind);
        }
    }
}
