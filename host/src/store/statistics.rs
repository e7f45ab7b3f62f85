//! Keeps PostgreSQL's planner from taking a full queue for an empty one.
//!
//! A table that was vacuumed or analysed just after it drained is on record with many pages and no
//! rows. The planner then expects no rows however large it grows, and would scan a whole backlog
//! for each job until the next autovacuum.

use super::Store;
use super::sql::Dialect;
use crate::Result;

impl Store {
    pub(crate) async fn correct_statistics(&self) -> Result<()> {
        let session = self.writer();
        if session.dialect() != Dialect::Postgres {
            return Ok(());
        }
        let misjudged = r"
            SELECT oid::regclass::text FROM pg_class
            WHERE relname LIKE 'tripline\_%' AND relkind = 'r' AND pg_table_is_visible(oid)
                AND pg_has_role(relowner, 'USAGE')
                AND reltuples < relpages AND pg_stat_get_live_tuples(oid) > 1000 + 10 * reltuples";
        for mut row in session.fetch(sql!(session, misjudged)).await? {
            session.run(format!("ANALYZE (SKIP_LOCKED) {}", row.name())).await?;
        }
        Ok(())
    }
}
