//! Runs two replicas of keelson in the sandbox, makes random changes while it injects faults, and checks that nothing
//! was lost. It must not know the controller's code: it sees only requests, objects and resources.
//!
//! `stage` prepares the sandbox, and the `world` plays the users. Each of the `replicas` reaches AWS and Kubernetes
//! through a `front` of its own, where the `saboteur` picks faults and the `referee` looks at every write.
//! `upheavals` are the faults that are not of one request. Once the faults stop, the `audit` compares what is there
//! with what was asked for.

mod arena;
mod audit;
mod front;
mod objects;
mod referee;
mod replicas;
mod report;
mod saboteur;
mod stage;
mod upheavals;
mod world;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use self::arena::Arena;
pub use self::report::Report;
use self::saboteur::Mood;
use self::upheavals::Upheavals;
use self::world::World;

/// Runs random changes against keelson while faults are injected, and checks that nothing is lost. AWS is emulated.
#[derive(Clone, clap::Parser)]
pub struct Settings {
    /// keelson's binary
    #[arg(long, value_name = "PATH")]
    pub controller: PathBuf,

    /// Decides the changes and the faults, but not their timing
    #[arg(long, default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    pub seed: u64,

    /// Go on until this many faults have been injected
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    pub faults: usize,

    /// Go on for at least this long
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    pub minutes: u32,

    /// The share of the kinds of write before and after which the leader is killed. All of them take 10 minutes
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(..=100))]
    pub kill_percent: u8,

    /// Leave out the faults that end a process or restart the autoscaler, and require the leader's memory to stay flat
    #[arg(long)]
    pub soak: bool,

    /// Switch a protection off, to see the campaign fail
    #[arg(long, value_name = "PROTECTION")]
    pub without: Option<Protection>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Protection {
    /// Both replicas run without leader election
    Lease,
    /// Reads lag for longer than the controller waits, and AWS gets no client tokens
    Idempotency,
    /// The controller is not shown that annotation on pods
    DoNotDisrupt,
}

/// An error names the seed, and where the logs are kept.
pub async fn run(settings: Settings) -> Result<Report> {
    let seed = settings.seed;
    let sandbox = stage::start().await.with_context(|| format!("seed {seed}"))?;
    let arena = Arc::new(Arena::new(sandbox, settings));
    let outcome = async {
        let scenery = stage::prepare(&arena).await?;
        tokio::select! {
            biased;
            foul = arena.referee.first_foul() => Err(foul),
            error = replicas::keep_running(&arena) => Err(error),
            foul = referee::watch_limit(&arena) => Err(foul),
            report = play(&arena, &scenery) => report,
        }
    };
    let outcome = outcome.await.with_context(|| {
        arena.sandbox.keep_logs();
        format!("seed {seed} failed, with logs in {}", arena.sandbox.logs().display())
    });
    let ended = arena.end().await;
    outcome.and_then(|report| ended.map(|()| report))
}

async fn play(arena: &Arena, scenery: &stage::Scenery) -> Result<Report> {
    let (settings, started) = (&arena.settings, Instant::now());
    let mut dice = Rng::with_seed(settings.seed);
    let (mut world, mut upheavals) = (World::new(arena, dice.fork()), Upheavals::new(arena, dice.fork()));
    let (least, mut memory) =
        (Duration::from_secs(60 * u64::from(settings.minutes)), report::Memory::default());
    world.begin().await?;
    arena.saboteur().mood = Mood::Wild;
    while arena.saboteur().total() < settings.faults || started.elapsed() < least {
        upheavals.next(&mut world).await?;
        if settings.soak {
            memory.sample(arena)?;
        }
    }
    let faulty = started.elapsed();
    arena.calm();
    world.finish().await?;
    audit::settled(arena, scenery, &mut world).await?;
    let settling = started.elapsed() - faulty;
    arena.saboteur().mood = Mood::DueKills;
    world.tear_down().await?;
    audit::settled(arena, scenery, &mut world).await.context("after everything was deleted")?;
    replicas::refuse_panics(arena)?;
    let memory = settings.soak.then(|| memory.judge()).transpose()?;
    let tally = arena.saboteur().tally.clone();
    let looks = arena.referee.looks.each_ref().map(|count| count.load(Ordering::Relaxed));
    Ok(Report { looks, seed: settings.seed, changes: world.changes, tally, faulty, settling, memory })
}
