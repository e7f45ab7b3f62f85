//! The steps, through the `tripline` program. Each is a run of its own, and so includes a start.

use anyhow::{Context, Result};
use serde_json::Value;

use super::fixture::FILE;
use super::{Fixture, Interface, Step, wait_until};
use crate::project::Running;

#[derive(Default)]
pub struct Program {
    peak: f64,
    /// The `work` that is to reload.
    worker: Option<Running>,
}

impl Interface for Program {
    async fn open(fixture: &Fixture) -> Result<Self> {
        let mut program = Self::default();
        if fixture.feature.steps == [Step::Reload] {
            let latest = "SELECT coalesce(max(started_at), 0) FROM tripline_worker";
            let before = fixture.pool.integer(latest).await?;
            program.worker = Some(fixture.project.spawn(&["work"])?);
            wait_until(async || Ok(fixture.pool.integer(latest).await? > before)).await?;
        }
        Ok(program)
    }

    async fn perform(&mut self, step: Step, fixture: &Fixture) -> Result<usize> {
        let command = match step {
            Step::Start if fixture.feature.steps.len() > 1 => return Ok(0),
            Step::Start => "check".to_owned(),
            Step::Write(operation) => format!("{operation} item {FILE} --json"),
            Step::InsertPartly => format!("insert item {FILE} --partial --json"),
            Step::Query => "query item --format csv".to_owned(),
            Step::StartBatch => "batch start rule".to_owned(),
            Step::StartFlow => {
                let keys: Vec<_> = (1..=fixture.size).map(|key| key.to_string()).collect();
                format!("flow start --keys {}{}", keys.join(","), " --action rule".repeat(3))
            }
            Step::Work => "work --until-idle".to_owned(),
            Step::Poll => "poll --once".to_owned(),
            Step::Trace => "trace item 1 --json".to_owned(),
            Step::Inspect => {
                self.run(fixture, "status", 0).await?;
                "jobs --limit 100 --json".to_owned()
            }
            Step::Reload => return fixture.edit_settings().await.map(|()| 0),
            Step::Run | Step::InsertElsewhere => unreachable!("the program has no such command"),
        };
        let output = self.run(fixture, &command, (step == Step::InsertPartly).into()).await?;
        let json = || serde_json::from_str::<Value>(&output);
        let count = match step {
            Step::Write(_) | Step::InsertPartly => {
                json()?["written"].as_u64().map(|it| it as usize)
            }
            Step::Query => Some(output.lines().count() - 1),
            Step::Trace => json()?["entries"].as_array().map(Vec::len),
            Step::Inspect => json()?.as_array().map(Vec::len),
            Step::Poll => Some(fixture.mirrored().await?),
            _ => Some(0),
        };
        count.with_context(|| format!("`{command}` printed no count"))
    }

    async fn close(self) -> Result<Option<f64>> {
        Ok(Some(self.worker.and_then(|worker| worker.peak()).unwrap_or(self.peak)))
    }
}

impl Program {
    async fn run(&mut self, fixture: &Fixture, command: &str, code: i32) -> Result<String> {
        let arguments: Vec<_> = command.split(' ').collect();
        self.peak = self.peak.max(fixture.project.run_to(&arguments, code).await?);
        fixture.project.output("stdout")
    }
}
