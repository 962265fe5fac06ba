//! The folders and databases that this agent publishes.

mod folder;
mod select;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::Arc,
};

use datafusion::{
    common::{exec_datafusion_err, internal_err, plan_err},
    error::{DataFusionError, Result},
};
use gleaner_protocol::{Ability, Answer, QueryId, Question};
use gleaner_shared_fs::{Mount, Roots, Storage};
use gleaner_sources::{Database, Snapshot};
use parking_lot::Mutex;

pub use self::{folder::receive_survey, select::Selection};
use crate::{external, survey::Surveyor};

/// The names of the schemas that SQL already has.
const TAKEN: [&str; 2] = ["public", "information_schema"];
const MOST_PROBE_BYTES: u32 = 16 << 20;

/// By export and query; `None` while one is being taken.
type Snapshots = HashMap<(String, QueryId), Option<Arc<Snapshot>>>;

pub(crate) struct Exports {
    by_name: BTreeMap<String, Export>,
    snapshots: Mutex<Snapshots>,
}

enum Export {
    Folder(Box<Surveyor>),
    Database(Database),
}

fn failed(error: gleaner_sources::Error) -> DataFusionError {
    external(error.failure())
}

impl Exports {
    /// No error repeats what was `written`, which may hold a password.
    pub(crate) fn new(written: &[String]) -> Result<Self> {
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        };
        let mut by_name = BTreeMap::new();
        for export in written {
            let Some((name, target)) = export.split_once('=').filter(|(name, _)| is_name(name)) else {
                return plan_err!("an export is NAME=PATH or NAME=URL, with a name of letters, digits and _");
            };
            let export = match Database::at(target).map_err(failed)? {
                Some(database) => Export::Database(database),
                None if target.contains("://") || target.contains("password=") => {
                    return plan_err!("the URL of export {name} must be postgres://");
                }
                None => {
                    let roots = Roots::Data(vec![Mount::shared(Path::new(target)).map_err(external)?]);
                    Export::Folder(Box::new(Surveyor::new(Arc::new(Storage::new(roots).map_err(external)?))))
                }
            };
            // SQL lowers the case of a name that is not quoted.
            let name = name.to_ascii_lowercase();
            if TAKEN.contains(&name.as_str()) || by_name.insert(name.clone(), export).is_some() {
                return plan_err!("the name {name} is taken; give the export another");
            }
        }
        Ok(Self { by_name, snapshots: Mutex::default() })
    }

    pub(crate) fn abilities(&self) -> impl Iterator<Item = Ability> {
        self.by_name.keys().cloned().map(Ability::Export)
    }

    fn get(&self, name: &str) -> Result<&Export> {
        self.by_name.get(name).ok_or_else(|| exec_datafusion_err!("this agent does not export {name}"))
    }

    pub(crate) fn storage(&self, name: &str) -> Result<Arc<Storage>> {
        match self.get(name)? {
            Export::Folder(surveyor) => Ok(surveyor.storage.clone()),
            Export::Database(_) => internal_err!("{name} is not a folder"),
        }
    }

    /// Answers may come in any order, but a query's `End` always counts after its `Begin`.
    pub(crate) fn answer(self: Arc<Self>, name: String, question: Question) -> impl Future<Output = Result<Answer>> {
        match question {
            Question::Begin(query) => _ = self.snapshots.lock().insert((name.clone(), query), None),
            Question::End(query) => _ = self.snapshots.lock().remove(&(name.clone(), query)),
            _ => {}
        }
        async move { self.find_out(name, question).await }
    }

    async fn find_out(&self, name: String, question: Question) -> Result<Answer> {
        Ok(match (self.get(&name)?, question) {
            (_, Question::Probe(bytes)) => Answer::Padding(vec![0; bytes.min(MOST_PROBE_BYTES) as usize]),
            (Export::Folder(surveyor), Question::Tables) => {
                Answer::Tables(surveyor.storage.entries().map_err(external)?.into_keys().collect())
            }
            (Export::Folder(surveyor), Question::Describe { table, options, known }) => {
                folder::send_survey(surveyor, &table, &options, known).await?
            }
            (Export::Database(database), Question::Tables) => {
                Answer::Tables(database.table_names().await.map_err(failed)?)
            }
            (Export::Database(database), Question::Describe { table, .. }) => {
                match database.describe(&table).await.map_err(failed)? {
                    Some(table) => Answer::Described(serde_json::to_string(&table).map_err(external)?),
                    None => Answer::NoTable,
                }
            }
            (Export::Database(database), Question::Begin(query)) => {
                let snapshot = Arc::new(database.snapshot().await.map_err(failed)?);
                self.snapshots.lock().entry((name, query)).and_modify(|taken| *taken = Some(snapshot));
                Answer::Done
            }
            (_, Question::Begin(_) | Question::End(_)) => Answer::Done,
        })
    }

    /// For when the coordinator is gone, and will never say that its queries have ended.
    pub(crate) fn end_all(&self) {
        self.snapshots.lock().clear();
    }
}
