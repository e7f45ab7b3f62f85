//! A batch over a large table, run by the program.

use anyhow::{Result, ensure};

use crate::measure::{Samples, bound, compare};
use crate::project::{DATABASES, Database, Pool, Project};
use crate::writes::{ITEM, finish, insert_with_sql};
use crate::{Shrink, peers};

const BATCH: &str = "[batch.rule]\ncomponent = RULE\nobject = \"item\"\n";

async fn filled(database: Database, rows: usize) -> Result<(Project, Pool)> {
    let project = Project::new(database, &format!("{ITEM}{BATCH}"))?;
    let pool = project.pool().await?;
    insert_with_sql(&pool, rows).await?;
    pool.analyze().await?;
    Ok((project, pool))
}

pub async fn run(shrink: Shrink) -> Result<()> {
    let rows = shrink.of(5_000_000);
    for database in DATABASES {
        let (mut tripline, mut plain) = (Samples::default(), Samples::default());
        let (project, pool) = filled(database, rows).await?;
        let batch = async {
            project.run(&["batch", "start", "rule"]).await?;
            project.run(&["work", "--until-idle"]).await
        };
        let (peak, sum) = (tripline.time(batch).await?, finish(&pool).await?);
        let (_project, pool) = filled(database, rows).await?;
        plain.time(peers::sql::update_all(&pool)).await?;
        ensure!(sum == finish(&pool).await?, "the tables differ");
        compare(
            &format!("A batch over {rows} rows, {database}"),
            "A hand-written sqlx loop",
            &tripline,
            &plain,
            0.5,
        );
        bound("The same, peak memory", peak, 200.0, " MB");
    }
    Ok(())
}
