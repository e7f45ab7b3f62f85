//! Writes and jobs that end together may share a commit, but never each other's fate.

use futures_util::future::join_all;

use super::*;

on_both! {
    async fn inserts_made_together_keep_their_own_records_history_and_jobs(database) {
        let check = Probe::on("check", "before_insert").refuses("reject", "7").notes("${field.code}");
        let rig = Rig::open(database, "", &[check, Probe::job("count").counts()]).await;
        let inputs = numbered(40);
        let outcomes = join_all(inputs.chunks(2).map(|pair| rig.insert("item", pair).into_future())).await;
        rig.work().await;

        let stored = records(&rig, "item").await;
        assert_eq!((stored.len(), rig.job_sizes().await), (38, vec![2; 19]));
        for (pair, outcome) in inputs.chunks(2).zip(outcomes) {
            if pair[0]["code"] == "7" {
                assert_says(outcome.unwrap_err(), &["record 1", "not 7"]);
                continue;
            }
            for (given, saved) in pair.iter().zip(outcome.unwrap().records::<Value>().unwrap()) {
                let record = stored.iter().find(|record| record["id"] == saved["id"]).unwrap();
                assert_eq!((&record["note"], &record["count"]), (&given["code"], &json!(1)));
                let step = rig.last_step(saved["id"].as_i64().unwrap(), "check").await;
                assert_eq!(step.changes[0].new, given["code"]);
            }
        }
    }

    async fn single_inserts_made_together_keep_their_own_history(database) {
        let check = Probe::on("check", "before_insert").refuses("reject", "7").notes("${field.code}");
        let rig = Rig::open(database, "", &[check]).await;
        // Enough to cross from one bucket of history into the next.
        let inputs = numbered(300);
        let outcomes = join_all(inputs.chunks(1).map(|one| rig.insert("item", one).into_future())).await;

        let stored = records(&rig, "item").await;
        assert_eq!((stored.len(), rig.metrics()[0].activity.records), (299, 299));
        for (given, outcome) in inputs.iter().zip(outcomes).filter(|(given, _)| given["code"] != "7") {
            let saved: Value = outcome.unwrap().records().unwrap().remove(0);
            assert!(stored.contains(&saved) && saved["note"] == given["code"], "{saved}");
            let trace = rig.trace("item", saved["id"].as_i64().unwrap()).await.unwrap();
            let [entry] = &trace.entries[..] else { panic!("{trace:?}") };
            assert_eq!((entry.event, entry.job), (Event::AfterInsert, None));
            assert_eq!(entry.steps[0].changes[0].new, given["code"]);
        }
    }

    async fn a_single_insert_whose_history_is_refused_keeps_nothing(database) {
        let rig = Rig::open(database, "", &[Probe::on("note", "before_insert").notes("x")]).await;
        let sql = rig.project.sql().await;
        sql.execute("CREATE UNIQUE INDEX only_one ON tripline_history (object)").await;
        rig.add(&["first"]).await;
        rig.insert("item", &numbered(1)).await.unwrap_err();
        sql.execute("DROP INDEX only_one").await;
        rig.add(&["last"]).await;
        assert_eq!(rig.column("item", "code").await, json!(["first", "last"]));
    }

    async fn a_trigger_of_the_apps_that_adds_a_row_confuses_no_keys(database) {
        let rig = Rig::open(database, "", &[Probe::on("note", "before_insert").notes("x")]).await;
        let copy = "INSERT INTO item (code) VALUES ('copy');";
        let trigger = "CREATE TRIGGER copy AFTER INSERT ON item FOR EACH ROW WHEN (new.code <> 'copy')";
        let trigger = match database {
            Database::Sqlite => format!("{trigger} BEGIN {copy} END"),
            Database::Postgres => format!(
                "CREATE FUNCTION add_copy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {copy} RETURN NULL; END $$;
                {trigger} EXECUTE FUNCTION add_copy()"
            ),
        };
        rig.project.sql().await.execute(&trigger).await;
        // Before the host knows of the trigger, and after.
        for key in [1, 3] {
            let saved = rig.insert("item", &numbered(1)).await.unwrap();
            assert_eq!(saved.records::<Value>().unwrap()[0]["id"], key);
            assert_eq!(rig.last_step(key, "note").await.changes[0].new, "x");
            rig.reload().await.unwrap();
        }
        assert_eq!(rig.column("item", "code").await, json!(["1", "copy", "1", "copy"]));
    }

    async fn of_inserts_made_together_only_the_duplicate_is_refused(database) {
        let unique = "object.item.fields.serial = { type = 'integer', unique = true }";
        let rig = Rig::open(database, unique, &[]).await;
        let inputs = [1, 2, 3, 2, 4].map(|serial| json!({ "serial": serial }));
        let outcomes = join_all(inputs.chunks(1).map(|one| rig.insert("item", one).into_future())).await;

        let refused: Vec<_> = (0..5).filter(|index| outcomes[*index].is_err()).collect();
        assert!(refused == [1] || refused == [3], "{outcomes:?}");
        assert_eq!(records(&rig, "item").await.len(), 4);
    }

    async fn an_insert_that_is_no_longer_polled_holds_no_other_up(database) {
        let (rig, inputs) = (Rig::open(database, "", &[]).await, numbered(1));
        let mut paused: Vec<_> = (0..3).map(|_| rig.insert("item", &inputs).into_future()).collect();
        for insert in &mut paused {
            _ = futures_util::poll!(insert);
        }
        rig.add(&["last"]).await;
        join_all(paused).await;
        assert_eq!(rig.column("item", "code").await, json!(["1", "1", "1", "last"]));
    }

    async fn a_job_whose_commit_fails_takes_no_other_with_it(database) {
        let server = Endpoint::start(|_| Reply::ok(""));
        let link = Probe::job("link").with("max_attempts = 1\nwrites = ['link']").calls("/");
        let link = link.then("insert", "object = 'link', fields = { id = '${key}', target = '${field.code}' }");
        let project = Project::new(database, &settings(&api(&server, "object.link = {}"), &[link]));
        let tables = "CREATE TABLE target (code text PRIMARY KEY);
            INSERT INTO target VALUES ('known');
            CREATE TABLE link (id integer PRIMARY KEY,
                target text REFERENCES target DEFERRABLE INITIALLY DEFERRED)";
        project.sql().await.execute(tables).await;
        let rig = Rig::of(project).await;
        for code in ["known", "known", "unknown", "known"] {
            rig.add(&[code]).await;
        }
        server.hold();
        tokio::join!(rig.work(), async {
            server.arrived(4).await;
            server.release();
        });

        let (done, parked) = (JobState::Completed, JobState::Parked);
        assert_eq!(rig.states().await, [done, done, parked, done]);
        assert_eq!((rig.column("link", "id").await, server.requests().len()), (json!([1, 2, 4]), 4));
    }
}

#[tokio::test]
async fn a_new_postgres_trigger_that_drops_a_row_fails_the_insert_and_keeps_nothing() {
    let rig = Rig::open(Database::Postgres, "", &[]).await;
    let trigger = "
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
        CREATE TRIGGER skip BEFORE INSERT ON item FOR EACH ROW WHEN (new.code = '1') EXECUTE FUNCTION skip()";
    rig.project.sql().await.execute(trigger).await;
    rig.insert("item", &numbered(2)).await.unwrap_err();
    assert_eq!(rig.column("item", "code").await, json!([]));
}
