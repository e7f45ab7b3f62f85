//! How soon an idle worker starts a step, and what waiting costs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use tripline::{Comparison, Query};

use crate::measure::{Samples, bound, compare_under};
use crate::peers;
use crate::project::{DATABASES, Project};
use crate::writes::{ITEM, items};

const HOPS: usize = 41;

/// The rest between one hop and the next.
pub const PAUSE: Duration = Duration::from_millis(20);

const CLOCK: &str = "[process.clock]\ncomponent = RULE\nobject = \"item\"\nevents = [\"after_insert\"]\nasync = true\nconfig = { clock = true }";

pub async fn run() -> Result<()> {
    for database in DATABASES {
        let project = Project::new(database, &format!("{ITEM}{CLOCK}"))?;
        let (host, mut samples) = (project.open().await?, Samples::default());
        let worker = host.start_worker().await?;
        for _ in 0..HOPS {
            let saved = host.insert("item", &items(1)).await?;
            let committed = SystemTime::now().duration_since(UNIX_EPOCH)?;
            tokio::time::sleep(PAUSE).await;
            worker.until_idle().await?;
            let keys = saved.results.iter().flatten().map(|record| record.key().clone());
            let stored =
                host.query(&Query::new("item").filter("id", Comparison::OneOf, keys)).await?;
            let started = stored[0]
                .get("amount")
                .and_then(|micros| micros.as_i64())
                .filter(|micros| *micros > 0)
                .context("the step did not run")?;
            samples.push(Duration::from_micros(started as u64).saturating_sub(committed));
        }
        worker.stop().await?;
        let apart = Project::new(database, ITEM)?;
        let river = peers::river::hops(&apart.pool().await?, HOPS).await?;
        compare_under(
            &format!("Commit to step, {database}"),
            "River's defaults",
            &samples,
            &river,
            0.005,
        );

        let idle = project.spawn(&["work"])?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut each_second = Samples::default();
        for _ in 0..3 {
            let before = idle.cpu_time()?;
            tokio::time::sleep(Duration::from_secs(4)).await;
            each_second.push(idle.cpu_time()?.saturating_sub(before) / 4);
        }
        bound(&format!("An idle worker's CPU, {database}"), each_second.median() * 100.0, 1.0, "%");
    }
    Ok(())
}
