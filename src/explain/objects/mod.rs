//! Why an object of a generated kind is not ready or not gone, and what is in a VPC.
//!
//! `scene` reads the cluster, and AWS is not called: a controller's conditions say what it met there.

mod causes;
mod contents;
mod scene;
mod verdict;

use anyhow::{Result, bail};
use keelson_runtime::directory::ObjectKey;
use keelson_runtime::kind::Kind;

use self::causes::Inquiry;
use self::scene::Scene;
use super::answer::Answer;
use crate::installation::Installation;

pub async fn explain(
    installation: &Installation,
    kind: &'static Kind,
    namespace: &str,
    name: &str,
) -> Result<Answer> {
    let key = ObjectKey::new(kind.name, namespace, name);
    let scene = Scene::read(installation, &key).await?;
    let Some(object) = scene.get(&key) else { bail!("{key} {}", scene.absence(&key).1) };
    let answer = Inquiry::new(&scene).about(object);
    let is_vpc = kind.name == keelson_ec2::vpc::KIND.name;
    Ok(answer.with_causes(is_vpc.then(|| contents::of(&scene, object))))
}
