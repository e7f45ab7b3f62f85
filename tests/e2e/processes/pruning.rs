//! Old history goes, and costs nothing while it stays.

use super::*;

/// Adds 100,000 jobs that finished in 1970, each with its history.
const LONG_HISTORY: &str = "
    INSERT INTO tripline_job (kind, process, members, object, state, calls_out, records, attempts,
        run_at, created_at, finished_at)
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    SELECT 'chain', 'old', 'old', 'item', 'completed', 0, 1, 1, 1, 1, 1 FROM numbers;
    INSERT INTO tripline_history (object, bucket, job, at, entry)
    SELECT 'old', id, id, 1, '{}' FROM tripline_job;
    ANALYZE";

on_both! {
    async fn pruning_keeps_failures_pending_work_and_what_they_rest_on(database) {
        let chain = |refused| {
            let second = Probe::job("second").with("depends_on_success = 'first'");
            [
                Probe::job("first").then("data", "value = 'from ${field.code}'"),
                second.refuses("fail", refused).notes("${earlier.first.data}"),
            ]
        };
        let rig = Rig::open(database, "", &chain("failed")).await;
        let sql = rig.project.sql().await;
        sql.execute(LONG_HISTORY).await;
        rig.change("jobs.keep_history = '36000d'", &chain("failed")).await;
        for code in ["done", "failed", "pending"] {
            if code == "pending" {
                rig.pause(Some("second")).await.unwrap();
            }
            for _ in 0..5 {
                rig.add(&[code]).await;
                rig.work().await;
            }
        }
        let count = async |table| sql.integer(&format!("SELECT count(*) FROM {table}")).await;
        assert_eq!(count("tripline_job").await, 100_030);

        rig.change("jobs.keep_history = '1ms'", &chain("")).await;
        let worker = rig.start_worker().await.unwrap();
        let pruned =
            async || (count("tripline_job").await, count("tripline_task").await) == (10, 20);
        eventually("the history is pruned", pruned).await;
        assert_eq!(rig.states().await, [[JobState::Failed; 5], [JobState::Paused; 5]].concat());
        assert_eq!(count("tripline_history").await, 5);

        rig.resume(None).await.unwrap();
        rig.retry(&JobFilter::default()).await.unwrap();
        worker.until_idle().await.unwrap();
        let notes = ["from done", "from failed", "from pending"].map(|note| [note; 5]).concat();
        assert_eq!(rig.column("item", "note").await, json!(notes));
    }

    async fn the_recycle_bin_is_emptied_by_age(database) {
        let rig = Rig::open(database, "jobs.keep_deleted = '1h'", &[]).await;
        rig.add(&["old", "recent"]).await;
        rig.delete("item", [1, 2]).await.unwrap();
        let sql = rig.project.sql().await;
        let aged =
            "UPDATE tripline_bin SET deleted_at = deleted_at - 7200000000 WHERE record = '1'";
        sql.execute(aged).await;
        let _worker = rig.start_worker().await.unwrap();
        let emptied = async || sql.integer("SELECT count(*) FROM tripline_bin").await < 2;
        eventually("the bin is pruned", emptied).await;

        rig.undelete("item", [1, 2]).partial().await.unwrap();
        assert_eq!(rig.column("item", "code").await, json!(["recent"]));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn running_jobs_reads_none_of_the_finished_ones() {
    let probes = [Probe::job("count").counts()];
    let rig = Rig::open(Database::Postgres, "jobs.keep_history = '36000d'", &probes).await;
    let sql = rig.project.sql().await;
    sql.execute(LONG_HISTORY).await;
    let counted = "FROM pg_stat_user_tables WHERE relname = 'tripline_job'";
    let rows_read = async || {
        sql.integer(&format!("SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) {counted}")).await
    };
    let inserted = async || sql.integer(&format!("SELECT n_tup_ins {counted}")).await >= 100_000;
    eventually("the statistics are up to date", inserted).await;
    let before = rows_read().await;

    for _ in 0..20 {
        rig.add(&["a"]).await;
    }
    let worker = rig.start_worker().await.unwrap();
    worker.until_idle().await.unwrap();
    rig.status().await.unwrap();
    worker.stop().await.unwrap();
    rig.close().await.unwrap();
    let updated = async || sql.integer(&format!("SELECT n_tup_upd {counted}")).await >= 20;
    eventually("the statistics are up to date", updated).await;

    let read = rows_read().await - before;
    assert!(read < 10_000, "20 jobs read {read} rows");
}

#[tokio::test]
async fn postgres_learns_that_a_drained_queue_has_filled_again() {
    let rig = Rig::open(Database::Postgres, "", &[Probe::job("count").counts()]).await;
    let sql = rig.project.sql().await;
    sql.execute("ALTER TABLE tripline_task SET (autovacuum_enabled = false)").await;
    rig.add(&["first"]).await;
    rig.work().await;
    sql.execute("ANALYZE tripline_task").await;
    let expected = "SELECT reltuples::int8 FROM pg_class WHERE oid = 'tripline_task'::regclass";
    assert_eq!(sql.integer(expected).await, 0);

    rig.pause(None).await.unwrap();
    rig.insert("item", &numbered(2_000)).await.unwrap();
    let worker = rig.start_worker().await.unwrap();
    eventually("the planner expects the backlog", async || sql.integer(expected).await == 2_000)
        .await;
    worker.stop().await.unwrap();
}
