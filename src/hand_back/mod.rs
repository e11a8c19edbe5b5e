//! `keelson hand-back`: leaves a cluster as ACK and Karpenter expect it.

mod fields;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use keelson_autoscaler::MIRROR_OF;
use keelson_runtime::Context;
use keelson_runtime::accounts::Surroundings;
use keelson_runtime::directory::{Directory, ObjectKey};
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes::call;
use keelson_runtime::reconcile::{Note, Preview};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ListParams};
use tokio::time::{Instant, sleep};

use self::fields::TheirCrds;
use crate::cluster::{self, Objects};
use crate::installation::presence::{self, Presence};
use crate::installation::{self, Installation};
use crate::selection::{Chosen, Selection};
use crate::terminal::{Page, Tone, say, show_progress};
use crate::{run, services};

const EXAMPLES: &str = "\
Stop the controller first, or take the groups out of it. No resource or node is created, replaced or deleted, and
running it again is safe.

Examples:
  keelson hand-back --dry-run --crds karpenter/crds ack/crds
  keelson hand-back --groups autoscaler";

const OLD_PODS_PATIENCE: Duration = Duration::from_secs(120);
const MIRRORED: [&Kind; 2] = [&keelson_ec2::instance::KIND, &keelson_ec2::launch_template::KIND];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,

    /// The CRDs of the version that you go back to, as files or folders. Kinds and fields that they lack are listed
    #[arg(long, value_name = "FILE", num_args = 1..)]
    crds: Vec<PathBuf>,

    /// Only say what would change
    #[arg(long)]
    dry_run: bool,

    /// Go on although some work is unfinished, and leave those objects as they are
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    installation: installation::Flags,
}

pub async fn run(options: Options) -> Result<()> {
    let (chosen, theirs) = (options.selection.resolve()?, TheirCrds::read(&options.crds)?);
    let installation = options.installation.find().await?;
    if !options.dry_run {
        refuse_while_running(&installation, &chosen).await?;
        outlast_old_pods(&installation).await?;
    }
    show_progress("looking at every object");
    let lacking = theirs.lacking(&installation.context.kube, &chosen).await?;
    let foreseen = hand_back(&installation.context, &installation.options, &chosen).await?;
    if options.dry_run || (unfinished(&foreseen) > 0 && !options.force) {
        report("Would change", [foreseen, lacking].concat());
        ensure!(
            options.dry_run,
            "nothing was changed, because of the unfinished work. Let keelson finish it, or pass --force"
        );
        say("Nothing was changed.");
        return Ok(());
    }
    show_progress("handing back");
    let notes = hand_back(&writable(&installation).await?, &installation.options, &chosen).await?;
    let left = unfinished(&notes);
    report("Changed", [notes, lacking].concat());
    ensure!(left == 0, "{left} objects are not handed back. Mend the cause, and run this again");
    say("The old controller can start.");
    Ok(())
}

async fn refuse_while_running(installation: &Installation, chosen: &Chosen) -> Result<()> {
    if !chosen.own_crds().any(|entry| installation.options.groups.runs(&entry.api_group)) {
        return Ok(());
    }
    let is_wanted = installation.deployment.as_ref().filter(|it| presence::wanted_replicas(it) > 0);
    let sign = match (presence::of(installation).await, is_wanted) {
        _ if installation.options.shadow => return Ok(()),
        (Presence::Running(how), _) => how,
        (Presence::Unknown(why), _) => bail!("cannot tell whether keelson runs: {why}"),
        (_, Some(deployment)) => format!("{} is not scaled to 0", presence::title(deployment)),
        _ => return Ok(()),
    };
    bail!("keelson would undo this: {sign}. Scale it to 0, or take these groups out of it")
}

/// A pod that is no longer ready, or has been replaced, still finishes its work in hand.
async fn outlast_old_pods(installation: &Installation) -> Result<()> {
    let Some(deployment) = &installation.deployment else { return Ok(()) };
    let selector = deployment.spec.clone().unwrap_or_default().selector;
    let params = ListParams::default().labels_from(&selector.try_into()?);
    let (pods, namespace) =
        (Objects::new(&installation.context.kube, ApiResource::erase::<Pod>(&())), deployment.namespace());
    let deadline = Instant::now() + OLD_PODS_PATIENCE;
    loop {
        let mut old = None;
        let look = |page: Vec<DynamicObject>| {
            old = old.take().or(page.into_iter().find(|pod| pod.metadata.deletion_timestamp.is_some()));
            Ok(())
        };
        pods.pages_of(namespace.as_deref(), params.clone(), look).await?;
        let Some(title) = old.map(|pod| pods.title(&pod.metadata)) else { return Ok(()) };
        ensure!(Instant::now() < deadline, "keelson may undo this: {title} has not ended");
        show_progress(&format!("waiting for {title} to end"));
        sleep(Duration::from_secs(1)).await;
    }
}

/// With the user's credentials, as the installation's read-only context has them.
async fn writable(installation: &Installation) -> Result<Context> {
    let Installation { context, options, .. } = installation;
    let kube = context
        .kube_config
        .clone()
        .try_into()
        .map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
    let aws = run::connect_aws(options, context.metrics.clone()).await?;
    Ok(Context { kube, aws, ..context.clone() })
}

async fn hand_back(context: &Context, options: &run::Options, chosen: &Chosen) -> Result<Vec<Note>> {
    let fresh = || Context { directory: Directory::default(), ..context.clone() };
    let mut notes = Vec::new();
    if chosen.has_autoscaler() || MIRRORED.iter().any(|kind| chosen.has(kind.name.group, kind.name.kind)) {
        notes.extend(remove_mirrors(context).await?);
    }
    if chosen.has_autoscaler() {
        let ec2 = Arc::new(keelson_ec2::Ec2::new(context.aws.clone()));
        notes.extend(Box::pin(keelson_autoscaler::hand_back(fresh(), ec2, options.autoscaler())).await?);
    }
    if chosen.service_kinds().next().is_some() {
        notes.extend(Box::pin(resources(fresh(), options, chosen)).await?);
    }
    Ok(notes)
}

async fn remove_mirrors(context: &Context) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for kind in MIRRORED {
        let objects = Objects::new(&context.kube, kind.api_resource());
        for mirror in objects.all(None).await?.iter().filter(|it| it.labels().contains_key(MIRROR_OF)) {
            let (title, api) = (objects.title(&mirror.metadata), objects.api(mirror.namespace().as_deref()));
            if !context.is_read_only() {
                let deleted =
                    call(&format!("delete {title}"), api.delete(&mirror.name_any(), &Default::default()))
                        .await;
                deleted.map(drop).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })?;
            }
            notes.push(Note::Changed(format!("{title}: the mirror deleted")));
        }
    }
    Ok(notes)
}

/// Every kind is read, since the chosen ones may refer to others.
async fn resources(context: Context, options: &run::Options, chosen: &Chosen) -> Result<Vec<Note>> {
    let surroundings = Surroundings::new(context.clone(), options.kinds.policy()?);
    let mut preview = Preview::new(context.clone(), surroundings.clone());
    for (kind, settings, accounts) in services::with_accounts(&context.aws, options.kinds.settings()?) {
        let crd = cluster::installed(&context.kube, &kind.crd_name()).await?;
        preview.add_kind(kind, settings, accounts, crd.and_then(|crd| fields::outline(&crd)));
        for object in Objects::new(&context.kube, kind.api_resource()).all(None).await? {
            let key = ObjectKey::new(kind.name, &object.namespace().unwrap_or_default(), &object.name_any());
            let is_asked =
                chosen.has(kind.name.group, kind.name.kind) && !object.labels().contains_key(MIRROR_OF);
            preview.add_object(kind, object);
            if is_asked {
                preview.ask_about(&key);
            }
        }
    }
    tokio::select! {
        notes = preview.hand_back(fields::compared_by_ack, Some(&context.kube).filter(|_| !context.is_read_only())) => Ok(notes),
        () = surroundings.follow() => bail!("the watch of namespaces has ended"),
    }
}

fn unfinished(notes: &[Note]) -> usize {
    notes.iter().filter(|note| matches!(note, Note::Unfinished(_))).count()
}

fn report(changed: &str, mut notes: Vec<Note>) {
    notes.sort();
    let (mut page, mut last) = (Page::for_stdout(), "");
    for note in &notes {
        let (tone, heading, text) = match note {
            Note::Changed(text) => (Tone::Good, changed, text),
            Note::CannotGoBack(text) => (Tone::Warning, "Cannot go back", text),
            Note::Unfinished(text) => (Tone::Bad, "Unfinished", text),
        };
        if std::mem::replace(&mut last, heading) != heading {
            page.line(tone, heading);
        }
        page.put(Tone::Plain, "  ").line(Tone::Plain, text);
    }
    say(page.text());
}
