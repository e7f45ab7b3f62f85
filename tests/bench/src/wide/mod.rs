//! Every feature through every interface that reaches it, at one size and at ten times that.

mod features;
mod fixture;
mod library;
mod program;
mod server;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::features::{FEATURES, Feature, Step};
use self::fixture::Fixture;
use self::{library::Library, program::Program, server::Server};
use crate::Shrink;
use crate::measure::Samples;
use crate::project::{DATABASES, Database};

const ROUNDS: usize = 3;

/// One of the ways to call Tripline.
trait Interface: Sized {
    /// Does what a caller has behind it when a feature's first step begins.
    async fn open(fixture: &Fixture) -> Result<Self>;

    /// Returns how many records, entries or jobs the step wrote or read, if it tells.
    async fn perform(&mut self, step: Step, fixture: &Fixture) -> Result<usize>;

    /// Returns its peak memory in MB, if it was a process of its own.
    async fn close(self) -> Result<Option<f64>>;
}

#[derive(Default)]
struct Measured {
    time: Samples,
    peak: Option<f64>,
    /// What each turn saw, and what it did to the table.
    outputs: Vec<(usize, i64)>,
}

pub async fn run(shrink: Shrink, only: Option<&str>) -> Result<()> {
    for database in DATABASES {
        println!(
            "\n| {database} | Sizes | Library | Program | HTTP | The program's memory |\n|---|---|---|---|---|---|"
        );
        for feature in FEATURES.iter().filter(|it| only.is_none_or(|part| it.name.contains(part))) {
            let size = shrink.of(feature.size).max(1);
            let small = measure(database, feature, size).await.context(feature.name)?;
            let large = measure(database, feature, size * 10).await.context(feature.name)?;
            let times: Vec<_> = small.iter().zip(&large).map(growth).collect();
            let peaks = small[1].peak.zip(large[1].peak);
            let memory = peaks.map(|(small, large)| format!("{small:.0} → {large:.0} MB"));
            println!(
                "| {} | {size} → {} | {} | {} |",
                feature.name,
                size * 10,
                times.join(" | "),
                memory.unwrap_or_default()
            );
        }
    }
    Ok(())
}

fn growth((small, large): (&Measured, &Measured)) -> String {
    if small.outputs.is_empty() {
        return String::new();
    }
    let (small, large) = (&small.time, &large.time);
    format!("{small:#} → {large}, {:.1}×", large.median() / small.median())
}

async fn measure(
    database: Database,
    feature: &'static Feature,
    size: usize,
) -> Result<[Measured; 3]> {
    let mut fixture = Fixture::new(database, feature, size).await?;
    let [mut library, mut program, mut server]: [Measured; 3] = Default::default();
    for _ in 0..if feature.is_long { 1 } else { ROUNDS } {
        library.take_turn::<Library>(&mut fixture).await.context("through the library")?;
        if feature.steps != [Step::Run] {
            program.take_turn::<Program>(&mut fixture).await.context("through the program")?;
        }
        server.take_turn::<Server>(&mut fixture).await.context("over HTTP")?;
    }
    let outputs = [&library.outputs[..], &program.outputs, &server.outputs].concat();
    ensure!(outputs.iter().all(|it| *it == outputs[0]), "the outputs differ: {outputs:?}");
    fixture.clear().await?;
    Ok([library, program, server])
}

impl Measured {
    async fn take_turn<I: Interface>(&mut self, fixture: &mut Fixture) -> Result<()> {
        fixture.renew().await?;
        let (before, opening) = (fixture.checksum().await?, Instant::now());
        let (mut interface, steps) = (I::open(fixture).await?, fixture.feature.steps);
        let (started, mut seen) =
            (if steps[0] == Step::Start { opening } else { Instant::now() }, 0);
        for step in steps {
            seen += match step {
                Step::InsertElsewhere => fixture.insert_with_sql().await?,
                step => interface.perform(*step, fixture).await?,
            };
        }
        self.time.push(started.elapsed());
        self.peak = interface.close().await?;
        self.outputs.push((seen, fixture.checksum().await? - before));
        Ok(())
    }
}

/// Asks less often as time passes, which keeps both the error and the disturbance near 1%.
async fn wait_until(mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds().await? {
        ensure!(started.elapsed() < Duration::from_mins(10), "nothing came of it");
        tokio::time::sleep(started.elapsed() / 100).await;
    }
    Ok(())
}
