//! A checkout: its overrides, and the files that they give.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::bump::{self, Published, Upgrade};
use crate::compat::accepted::{self, Accepted};
use crate::compat::release::Release;
use crate::compat::{self, Contracts};
use crate::edits::Edits;
use crate::mistakes::Written;
use crate::resolve::Service;
use crate::sdk::Locked;
use crate::{emit, model, names, yaml};

pub const OVERRIDES: &str = "codegen/overrides";

pub struct Workspace {
    pub root: PathBuf,
    pub services: Vec<Written>,
}

impl Workspace {
    pub fn read(root: &Path) -> Result<Self> {
        let folders = crate::overrides::sorted_entries(&root.join(OVERRIDES))?;
        let services =
            folders.iter().filter(|it| it.is_dir()).map(|it| Written::read(it)).collect::<Result<_>>()?;
        Ok(Self { root: root.to_owned(), services })
    }

    pub fn service(&self, name: &str) -> Result<&Written> {
        let known = || self.services.iter().map(|it| it.overrides.service.name.as_str());
        let found = self.services.iter().find(|it| it.overrides.service.name == name);
        found
            .with_context(|| format!("{OVERRIDES} has no service {name}{}", names::suggestion(name, known())))
    }

    /// `models` has files that stand in for pinned models, by service. `tell` gets what a user should know.
    pub fn resolve(
        &self,
        models: &BTreeMap<String, PathBuf>,
        tell: &mut dyn FnMut(&str),
    ) -> Result<Vec<Service>> {
        models.keys().try_for_each(|name| self.service(name).map(drop)).context("--model")?;
        let locked = Locked::read(&self.root)?;
        let mut services = Vec::new();
        for written in &self.services {
            let settings = &written.overrides.service;
            let service = match models.get(&settings.name) {
                Some(file) => self.with_model(written, &locked, file, tell)?,
                None => {
                    let Published { model, sdk } =
                        Published::pinned(&settings.model, &locked, &settings.sdk)?;
                    written.resolve(&model, &sdk)?
                }
            };
            for member in &service.missing_in_sdk {
                tell(&format!(
                    "note: left out {member}, which the model has and the locked {} lacks",
                    settings.sdk
                ));
            }
            services.push(service);
        }
        Ok(services)
    }

    /// Another model gets the care of a bump, but no pin moves and no amendment is recorded.
    fn with_model(
        &self,
        written: &Written,
        locked: &Locked,
        file: &Path,
        tell: &mut dyn FnMut(&str),
    ) -> Result<Service> {
        let settings = &written.overrides.service;
        let new = Published { model: model::read(file)?, sdk: locked.sdk(&settings.sdk)? };
        let old = match Published::pinned(&settings.model, locked, &settings.sdk) {
            Ok(old) => old,
            Err(error) => {
                tell(&format!("note: {} is not compared with the pinned model: {error:#}", file.display()));
                return Ok(written.resolve(&new.model, &new.sdk)?);
            }
        };
        // The files on disk may come from yet another model.
        let before = match written.resolve(&old.model, &old.sdk) {
            Ok(service) => compat::contracts(emit::crds(&[service])),
            Err(_) => self.crds_on_disk()?,
        };
        let (upgrade, accepted) = (Upgrade::plan(written, &old, &new, &before)?, Accepted::read(&self.root)?);
        Some(bump::report::of(&upgrade, &accepted))
            .iter()
            .filter(|it| !it.is_empty())
            .for_each(|it| tell(it));
        bump::passed(upgrade, &accepted)
    }

    /// What brings the generated files up to date. Fails if that would break the last release.
    pub fn edits(&self, services: &[Service]) -> Result<Edits> {
        if let Some(release) = Release::read(&self.root)? {
            release.check_kept(&compat::contracts(emit::crds(services)), &Accepted::read(&self.root)?)?;
        }
        let mut tree = emit::tree(services)?;
        tree.format_rust(&self.root)?;
        Ok(Edits::from(tree.changes(&self.root)?))
    }

    /// What records these CRDs as the last release. The breaks that it accepted are then history.
    pub fn release(&self, services: &[Service], version: &str) -> Result<Edits> {
        let release =
            Release { version: version.to_owned(), contracts: compat::contracts(emit::crds(services)) };
        let mut edits = Edits::from(release.files().changes(&self.root)?);
        edits.remove(&self.root, accepted::FILE.into());
        Ok(edits)
    }

    pub fn crds_on_disk(&self) -> Result<Contracts> {
        // With nothing to compare with, no change would count as a break.
        const REMEDY: &str = "there are no CRDs to compare with: run `cargo codegen` first";
        let mut files = crate::overrides::sorted_entries(&self.root.join("crds")).context(REMEDY)?;
        files.retain(|file| file.extension().is_some_and(|it| it == "yaml"));
        ensure!(!files.is_empty(), REMEDY);
        let crds = files.iter().map(|file| yaml::read(file));
        Ok(compat::contracts(crds.collect::<Result<Vec<_>>>()?))
    }
}
