//! Runs many queries as few. Those that differ only in their literals are one template, which is
//! planned once and marked into one ordinary plan. Whatever cannot be shared, or fails when shared,
//! is left to run alone, so that each answer and each error is the statement's own.

mod group;
mod lift;
mod mark;
mod merge;
mod parameters;
mod print;
mod run;
mod separate;
mod shape;
mod step;
mod template;

use std::sync::Arc;

use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result},
    execution::SessionState,
};
use gleaner_operators::{
    classify,
    shared::{MOST_QUERIES, QuerySet},
};
use gleaner_shared_fs::{Storage, spool::Spool};

use self::{group::Group, run::Run, template::Template};
pub use self::{
    separate::Rows,
    shape::{Reading, Shape},
};
use crate::{
    catalog::Catalog,
    planner::{PoolModel, Runner},
};
pub(crate) use lift::replace_expressions;

/// When so few fail together, finding which one did costs more than running each alone.
const FEWEST_HALVED: usize = 4;

/// Where a batch runs.
pub struct Site<'a> {
    pub catalog: &'a Catalog,
    pub storage: &'a Storage,
    pub spool: &'a Arc<Spool>,
    pub runner: &'a dyn Runner,
    pub pool: PoolModel,
}

pub enum Outcome {
    Shared(Rows),
    /// The caller must run it, for this reason.
    Alone(String),
}

/// Queries of a group that have yet to run together.
struct Job {
    group: Arc<Group>,
    members: QuerySet,
    session: Arc<SessionState>,
}

#[derive(Default)]
enum Fate {
    #[default]
    Unplanned,
    Waiting(Arc<Job>),
    Known(Outcome),
}

pub struct Batch {
    statements: Vec<String>,
    fates: Vec<Fate>,
    /// A line for each set of statements that has run together.
    pub notes: Vec<String>,
}

impl Batch {
    pub fn new(statements: Vec<String>) -> Self {
        Self { fates: statements.iter().map(|_| Fate::Unplanned).collect(), statements, notes: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.statements.len()
    }

    pub fn statement(&self, number: usize) -> &str {
        &self.statements[number]
    }

    /// Must be asked of each statement in turn, once the one before has run: none is planned until
    /// every write before it has taken effect.
    pub async fn outcome(&mut self, number: usize, site: &Site<'_>) -> Outcome {
        loop {
            match std::mem::take(&mut self.fates[number]) {
                Fate::Unplanned => self.plan(number, site).await,
                Fate::Waiting(job) => self.run(&job, site).await,
                Fate::Known(outcome) => return outcome,
            }
        }
    }

    /// Plans the queries from `first` up to the next statement that is not one.
    async fn plan(&mut self, first: usize, site: &Site<'_>) {
        let (rest, session) = (&self.statements[first..], Arc::new(site.catalog.session()));
        let readings: Vec<_> = rest.iter().map_while(|sql| Reading::of(sql)).collect();
        let why = if readings.is_empty() { "it is not a query" } else { "no other statement is like it" };
        self.fates[first..][..readings.len().max(1)].fill_with(|| Fate::Known(Outcome::Alone(why.to_owned())));
        let asked = (first..).zip(rest).zip(&readings).map(|((number, sql), reading)| (number, &**sql, reading));
        let mut templates = Vec::new();
        for alike in template::sort(asked.filter(|_| readings.len() > 1), &session) {
            match Template::plan(&alike, &session).await {
                Ok(template) => templates.extend(template.cut(MOST_QUERIES)),
                Err(error) => {
                    let statements = alike.iter().flat_map(|asked| &asked.statements);
                    statements.for_each(|&number| self.fates[number] = Fate::Known(Outcome::Alone(reason(&error))));
                }
            }
        }
        let groups = merge::merge(templates, &Run { site, session: &session }).await.unwrap_or_default();
        for group in groups {
            self.wait(Job::new(group, &session));
        }
    }

    fn wait(&mut self, job: Job) {
        let (statements, job) = (job.statements(), Arc::new(job));
        if statements.len() > 1 {
            statements.into_iter().for_each(|number| self.fates[number] = Fate::Waiting(job.clone()));
        }
    }

    async fn run(&mut self, job: &Job, site: &Site<'_>) {
        let Job { group, members, session } = job;
        let instances: Vec<_> = group.instances().collect();
        match (Run { site, session }).group(group, members).await {
            Ok(results) => {
                for (query, rows) in results {
                    for &number in &instances[query].statements {
                        self.fates[number] = Fate::Known(Outcome::Shared(rows.clone()));
                    }
                }
                self.notes.push(job.describe());
            }
            Err(error) => {
                tracing::debug!(%error, "queries are not shared");
                for number in job.statements() {
                    self.fates[number] = Fate::Known(Outcome::Alone(reason(&error)));
                }
                // The fault may be one template's or one query's, so each part has another try.
                let queries: Vec<_> = members.iter().collect();
                let is_refusal = matches!(error.find_root(), DataFusionError::NotImplemented(_));
                if group.common.is_some() {
                    group.apart.iter().for_each(|template| self.wait(Job::new(Group::of(template.clone()), session)));
                } else if queries.len() > FEWEST_HALVED && !is_refusal {
                    for half in queries.chunks(queries.len().div_ceil(2)) {
                        let members = members.of(half.iter().copied());
                        self.wait(Job { group: group.clone(), members, session: session.clone() });
                    }
                }
            }
        }
    }

    /// All the statements as one, in standard SQL.
    pub async fn rewrite(&self, session: &SessionState) -> Result<String> {
        let mut readings = Vec::new();
        for (number, sql) in (1..).zip(&self.statements) {
            let Some(reading) = Reading::of(sql) else { return plan_err!("statement {number} is not a query") };
            readings.push(reading);
        }
        let asked = self.statements.iter().zip(&readings).enumerate().map(|(number, (sql, r))| (number, &**sql, r));
        let mut printer = print::Printer::default();
        for alike in template::sort(asked, session) {
            if let Err(error) = Template::plan(&alike, session).await.and_then(|plan| printer.add(plan, session)) {
                return plan_err!("statement {} cannot be rewritten: {}", alike[0].statements[0] + 1, reason(&error));
            }
        }
        Ok(printer.finish())
    }
}

fn reason(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::NotImplemented(why) => why.clone(),
        _ => classify(error).to_string(),
    }
}

impl Job {
    fn new(group: Group, session: &Arc<SessionState>) -> Self {
        Self { members: group.everyone(), group: Arc::new(group), session: session.clone() }
    }

    fn statements(&self) -> Vec<usize> {
        let own = self.group.instances().enumerate().filter(|(query, _)| self.members.contains(*query));
        let mut statements: Vec<_> = own.flat_map(|(_, instance)| instance.statements.clone()).collect();
        statements.sort_unstable();
        statements
    }

    fn describe(&self) -> String {
        let (statements, templates) = (self.statements(), &self.group.templates);
        let runs = statements.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{}-{}", first + 1, last + 1),
            one => (one[0] + 1).to_string(),
        });
        let parameters: usize = templates.iter().map(|template| template.parameters.len()).sum();
        format!(
            "statements {}: shared, as {} distinct queries of {} template(s) with {parameters} parameter(s)",
            runs.collect::<Vec<_>>().join(", "),
            self.members.count(),
            templates.len()
        )
    }
}
