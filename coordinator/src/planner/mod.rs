//! Cuts a query into stages, running each as soon as it is known so that the next can be planned
//! from true sizes.
//!
//! The passes, in order: `share_subplans`, DataFusion's optimiser, `narrow_scans`,
//! `inline_subqueries`, `bind_scans`, `order_joins`, `aggregate_early`, `cut`. The last grows
//! fragments from the leaves up, and closes one into a [`Stage`] wherever an operator needs rows
//! that its units do not hold.

mod aggregate_early;
mod asks;
mod bind_scans;
mod close;
mod columns;
mod cost;
mod count_keys;
mod cut;
mod cut_aggregate;
mod cut_join;
mod cut_sort;
mod describe_column;
mod estimate;
mod fetch_late;
mod fragment;
mod inline_subqueries;
mod input;
mod join_fragments;
mod leaf;
mod lower;
mod meeting;
mod narrow_scans;
mod order_joins;
mod pass_keys;
mod share_subplans;
mod space;
mod spooled;
mod stage;

use std::sync::{Arc, atomic::AtomicU64};

use async_trait::async_trait;
use datafusion::{error::Result, execution::SessionState, logical_expr::LogicalPlan};
use futures::{FutureExt, future::BoxFuture};
use gleaner_protocol::OutputSpec;
use gleaner_shared_fs::Storage;

pub use cost::PoolModel;
pub use lower::physical_rules;
pub use spooled::Spooled;
pub use stage::Stage;

/// Runs stages: on a pool, or in pretence for `EXPLAIN`.
#[async_trait]
pub trait Runner: Sync {
    async fn run(&self, stage: Stage) -> Result<Arc<Spooled>>;
}

/// Plans one query.
pub struct Planner<'a> {
    session: &'a SessionState,
    storage: &'a Storage,
    runner: &'a dyn Runner,
    pool: PoolModel,
    inputs: AtomicU64,
}

impl<'a> Planner<'a> {
    /// The session must have [`physical_rules`] as its physical optimiser.
    pub fn new(session: &'a SessionState, storage: &'a Storage, runner: &'a dyn Runner, pool: PoolModel) -> Self {
        Self { session, storage, runner, pool, inputs: AtomicU64::new(0) }
    }

    /// Runs a query, as parsed, to its result.
    pub async fn run(&self, plan: LogicalPlan, output: OutputSpec) -> Result<Arc<Spooled>> {
        let analyzed = self.session.analyzer().execute_and_check(plan, self.session.config_options(), |_, _| {})?;
        self.run_analyzed(analyzed, output).await
    }

    fn run_analyzed(&self, plan: LogicalPlan, output: OutputSpec) -> BoxFuture<'_, Result<Arc<Spooled>>> {
        async move {
            let plan = self.session.optimizer().optimize(self.share_subplans(plan).await?, self.session, |_, _| {})?;
            self.run_optimized(self.narrow_scans(plan)?, output).await
        }
        .boxed()
    }

    fn run_optimized(&self, plan: LogicalPlan, output: OutputSpec) -> BoxFuture<'_, Result<Arc<Spooled>>> {
        async move {
            let plan = self.bind_scans(self.inline_subqueries(plan).await?).await?;
            let plan = order_joins::order_joins(plan, &self.pool)?;
            let plan = aggregate_early::aggregate_early(plan, &self.pool)?;
            self.close(&self.cut(&plan, Default::default()).await?, output, None).await
        }
        .boxed()
    }
}
