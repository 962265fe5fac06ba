//! Grows fragments from the leaves up. Joins, aggregates and sorts have files of their own.

use datafusion::{
    common::tree_node::TreeNodeRecursion,
    error::Result,
    logical_expr::{Expr, FetchType, Limit, LogicalPlan, SkipType, lit},
};
use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use gleaner_protocol::OutputSpec;

use super::{
    Planner,
    asks::Asks,
    cost,
    fragment::{Axis, Fragment, Reason},
    input::Data,
    leaf::Leaf,
    pass_keys,
    place_sources::is_transfer,
};

/// In small stages.
const WORTH_SPREADING: f64 = 8.0;

/// Whether a node's inputs make sense only beneath it, so that no stage can be cut out of them.
pub(super) fn is_opaque(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::RecursiveQuery(_))
}

impl Planner<'_> {
    /// The fragment for `node`.
    pub(super) fn cut<'a>(&'a self, node: &'a LogicalPlan, asks: Asks) -> BoxFuture<'a, Result<Fragment>> {
        async move {
            if let Some(leaf) = Leaf::of(node) {
                return Ok(Fragment::of_leaf(pass_keys::into_leaf(leaf, asks.keys)));
            }
            if is_opaque(node) {
                return opaque(node);
            }
            if let LogicalPlan::Join(join) = node {
                return self.cut_join(join, asks).await;
            }
            let inputs = node.inputs().into_iter().enumerate();
            let children = inputs.map(|(index, input)| self.cut(input, asks.beneath(node, index)));
            match <[Fragment; 1]>::try_from(try_join_all(children).await?) {
                Ok([child]) => self.cut_unary(node, child).await,
                Err(children) if matches!(node, LogicalPlan::Union(_)) => self.cut_union(node, children).await,
                Err(children) => self.in_one_unit(node, children, Reason::NoRule("no rule cuts this operator")).await,
            }
        }
        .boxed()
    }

    async fn cut_unary(&self, node: &LogicalPlan, mut child: Fragment) -> Result<Fragment> {
        // Calls over the rows of one unit are worth a stage of their own, which can be spread.
        let is_at_source = child.inputs.iter().any(|input| input.export().is_some());
        if child.is_whole()
            && !is_at_source
            && child.estimate.rows > 1.0
            && child.call_work(node) > WORTH_SPREADING * self.pool.small_work
        {
            child = self.spool(child).await?;
        }
        match node {
            LogicalPlan::Projection(projection) => {
                let computed = projection.expr.iter().filter(|expr| !matches!(expr, Expr::Column(_))).count();
                child.then(node, 2.0 * cost::VALUE * computed as f64)
            }
            LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => child.then(node, 3.0 * cost::VALUE),
            LogicalPlan::SubqueryAlias(_) => child.then(node, 0.0),
            LogicalPlan::Repartition(_) => {
                let is_stored = child.inputs.iter().any(|input| !matches!(input.data, Data::Spool(_)));
                if is_transfer(node) && is_stored { self.spool(child).await } else { Ok(child) }
            }
            LogicalPlan::Aggregate(aggregate) => self.cut_aggregate(node, aggregate, child).await,
            LogicalPlan::Window(window) => {
                let partitions = |expr: &Expr| match expr.clone().unalias() {
                    Expr::WindowFunction(function) => function.params.partition_by,
                    _ => Vec::new(),
                };
                let mut common = window.window_expr.first().map(partitions).unwrap_or_default();
                common.retain(|key| window.window_expr.iter().all(|expr| partitions(expr).contains(key)));
                let keyed = self.key_on(child, &common, "a window has no PARTITION BY to cut on").await?;
                keyed.then(node, cost::SORT_ROW)
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_some() => self.cut_first_rows(node, node, child, None).await,
            LogicalPlan::Sort(sort) => self.cut_sort(node, sort, child).await,
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) => {
                    let rows = skip.saturating_add(fetch).min(i64::MAX as usize);
                    let first =
                        Limit { skip: None, fetch: Some(Box::new(lit(rows as i64))), input: limit.input.clone() };
                    self.cut_first_rows(node, &LogicalPlan::Limit(first), child, Some(rows as u64)).await
                }
                _ => self.gather(child, Reason::Merge).await?.then(node, 0.0),
            },
            _ => self.in_one_unit(node, vec![child], Reason::NoRule("no rule cuts this operator")).await,
        }
    }

    /// Each unit emits its `first` rows, and `node` picks from all of those.
    async fn cut_first_rows(
        &self,
        node: &LogicalPlan,
        first: &LogicalPlan,
        mut child: Fragment,
        enough_rows: Option<u64>,
    ) -> Result<Fragment> {
        if !child.is_whole() && !child.is_small(&self.pool) {
            let firsts = child.then(first, 2.0 * cost::VALUE)?;
            child = self.read_back(self.close(&firsts, OutputSpec::Rows, enough_rows).await?, &firsts);
        }
        self.gather(child, Reason::Merge).await?.then(node, 2.0 * cost::VALUE)
    }

    /// A branch that streams one input stays in place, and any other is a stage of its own. The
    /// union's axis is then the parts of one branch after another.
    async fn cut_union(&self, node: &LogicalPlan, branches: Vec<Fragment>) -> Result<Fragment> {
        let whole = Fragment::uncut(node, branches.clone(), Reason::Small)?;
        if whole.is_small(&self.pool) {
            return Ok(whole);
        }
        let streamed = branches.into_iter().map(|branch| async {
            let streams = matches!(&branch.rows, Axis::Split(cut) if cut.len() == branch.inputs.len());
            if streams { Ok(branch) } else { self.spool(branch).await }
        });
        let mut union = Fragment::uncut(node, try_join_all(streamed).await?, Reason::Small)?;
        union.rows = Axis::Split(union.inputs.iter().map(|input| input.id).collect());
        Ok(union)
    }

    pub(super) async fn in_one_unit(
        &self,
        node: &LogicalPlan,
        children: Vec<Fragment>,
        reason: Reason,
    ) -> Result<Fragment> {
        let children = try_join_all(children.into_iter().map(|child| self.gather(child, reason))).await?;
        let mut fragment = Fragment::uncut(node, children, reason)?;
        fragment.charge(cost::work(fragment.estimate.rows * cost::VALUE));
        Ok(fragment)
    }
}

fn opaque(node: &LogicalPlan) -> Result<Fragment> {
    let mut fragment = Fragment::uncut(node, Vec::new(), Reason::NoRule("a recursive query reads its own output"))?;
    node.apply_with_subqueries(|node| {
        if let Some(leaf) = Leaf::of(node) {
            fragment.charge(leaf.input.cost());
            fragment.inputs.push(leaf.input.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(fragment)
}
