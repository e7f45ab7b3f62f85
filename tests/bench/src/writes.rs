//! Bulk inserts, with a before-process and with none.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::measure::{Samples, compare};
use crate::project::{DATABASES, Database, Pool, Project, numbers};
use crate::{Shrink, peers, rule};

const ROUNDS: usize = 5;

pub const ITEM: &str = r#"
[object.item.fields]
code = { type = "text" }
amount = { type = "integer" }
name = { type = "text" }
city = { type = "text" }
score = { type = "float" }
"#;

pub const BEFORE_INSERT: &str =
    "[process.rule]\ncomponent = RULE\nobject = \"item\"\nevents = [\"before_insert\"]\n";

pub const AFTER_INSERT: &str = "[process.later]\ncomponent = RULE\nobject = \"item\"\nevents = [\"after_insert\"]\nasync = true\n";

#[derive(Serialize, serde::Deserialize)]
pub struct Item {
    pub code: String,
    pub amount: i64,
    pub name: String,
    pub city: String,
    pub score: f64,
}

pub fn items(count: usize) -> Vec<Item> {
    let item = |number: i64| Item {
        code: format!("Ab-{number:07}"),
        amount: number,
        name: format!("Customer number {number}"),
        city: "Wellington".to_owned(),
        score: number as f64 * 0.25,
    };
    (0..count as i64).map(item).collect()
}

pub async fn insert_with_sql(pool: &Pool, count: usize) -> Result<()> {
    let insert = "INSERT INTO item (code, amount, name, city, score)
        SELECT 'Ab-' || n, n, 'Customer number ' || n, 'Wellington', n FROM numbers";
    pool.execute(&format!("{} {insert}", numbers(count))).await
}

/// Depends on every key, and on both of the rule's fields.
pub async fn checksum(pool: &Pool) -> Result<i64> {
    let each = "(id % 997) * (amount % 991) + length(name) + CASE WHEN substr(code, 1, 2) = 'AB' THEN id % 13 ELSE 0 END";
    pool.integer(&format!("SELECT CAST(sum({each}) AS BIGINT) FROM item")).await
}

pub async fn run(shrink: Shrink) -> Result<()> {
    let items = items(shrink.of(1_000_000));
    let other = |number| {
        format!(
            "[process.p{number}]\ncomponent = RULE\nobject = \"other\"\nevents = [\"before_insert\"]\n"
        )
    };
    let crowded =
        ITEM.replace("object.item", "object.other") + &(0..500).map(other).collect::<String>();
    for database in DATABASES {
        let [mut ruled, mut plain_ruled, mut bare, mut plain, mut among, mut keyless]: [Samples;
            6] = Default::default();
        for _ in 0..ROUNDS {
            let sum = through_tripline(database, BEFORE_INSERT, &items, &mut ruled).await?;
            ensure!(
                sum == through_sqlx(database, rule::apply, true, &items, &mut plain_ruled).await?,
                "the tables differ"
            );
            let sum = through_sqlx(database, |_, _| {}, true, &items, &mut plain).await?;
            if database == Database::Postgres {
                through_sqlx(database, |_, _| {}, false, &items, &mut keyless).await?;
            }
            ensure!(
                sum == through_tripline(database, "", &items, &mut bare).await?,
                "the tables differ"
            );
            ensure!(
                sum == through_tripline(database, &crowded, &items, &mut among).await?,
                "the tables differ"
            );
        }
        let work = format!("Insert {} rows, {database}", items.len());
        compare(&format!("{work}, a before-process"), "Plain sqlx", &ruled, &plain_ruled, 0.7);
        compare(&format!("{work}, no process"), "Plain sqlx", &bare, &plain, 1.0 / 1.1);
        if database == Database::Postgres {
            let beside = "Plain sqlx that does not learn the keys";
            compare(&format!("{work}, no process"), beside, &bare, &keyless, 1.0 / 1.1);
        }
        compare(&format!("{work}, 500 processes elsewhere"), "None elsewhere", &among, &bare, 0.95);
    }
    Ok(())
}

async fn through_tripline(
    database: Database,
    settings: &str,
    items: &[Item],
    samples: &mut Samples,
) -> Result<i64> {
    let project = Project::new(database, &format!("{ITEM}{settings}"))?;
    let (pool, host) = (project.pool().await?, project.open().await?);
    samples.time(async { Ok(host.insert("item", items).await.map(drop)?) }).await?;
    host.close().await?;
    finish(&pool).await
}

async fn through_sqlx(
    database: Database,
    prepare: fn(&mut str, &mut i64),
    needs_keys: bool,
    items: &[Item],
    samples: &mut Samples,
) -> Result<i64> {
    let project = Project::new(database, ITEM)?;
    let pool = project.pool().await?;
    samples.time(peers::sql::insert(&pool, items, prepare, needs_keys)).await?;
    finish(&pool).await
}

/// Drops the table, so that the server does not vacuum it during the next contestant's turn.
pub async fn finish(pool: &Pool) -> Result<i64> {
    let sum = checksum(pool).await?;
    if let Pool::Postgres(_) = pool {
        pool.execute("DROP TABLE item, tripline_history").await?;
    }
    Ok(sum)
}
