//! Users' functions and types: the statements about them, and their code.

mod body;
mod create;
mod inline;
mod library;
mod options;
mod statement;
mod types;

use std::sync::{Arc, Weak};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use bytes::{Bytes, BytesMut};
use datafusion::{common::plan_err, error::Result, execution::SessionState};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use gleaner_functions::{CodeFolder, Function};
use gleaner_operators::{Worker, classify, external};
use gleaner_protocol::{CodeHash, Failure};
use gleaner_shared_fs::Storage;
use parking_lot::Mutex;
use tokio::{fs::File, io::AsyncReadExt};

use self::{
    library::Library,
    statement::{Change, Statement},
    types::Types,
};
use crate::store::Store;

const PART_BYTES: usize = 1 << 20;
const FUNCTION: &str = "function";
const TYPE: &str = "type";

pub struct Functions {
    /// With only the built-in functions.
    base: SessionState,
    store: Arc<Store>,
    storage: Arc<Storage>,
    code: CodeFolder,
    library: Mutex<Arc<Library>>,
    /// Every version that the library or a running query may still hold. Locked during a change.
    versions: tokio::sync::Mutex<Vec<Weak<Function>>>,
}

/// What a statement about functions or types came to.
pub enum Outcome {
    Changed,
    Listing(RecordBatch),
}

impl Functions {
    pub(super) fn new(base: SessionState, worker: &Worker, store: Arc<Store>) -> Result<Self> {
        let (functions, types) = (store.declarations(FUNCTION), store.declarations(TYPE));
        let library = Library::new(&base, functions.map_err(external)?, Types(types.map_err(external)?));
        for (name, fault) in library.faults.iter().filter_map(|(name, fault)| Some((name, fault.as_ref()?))) {
            tracing::warn!("function {name} cannot be called: {}", classify(fault));
        }
        let code = CodeFolder(store.code_folder().unwrap_or_else(|| worker.scratch.join("code")));
        code.keep_only(library.shipped.iter().flat_map(|function| function.hashes()));
        let versions = library.shipped.iter().map(Arc::downgrade).collect::<Vec<_>>().into();
        Ok(Self { base, store, storage: worker.storage.clone(), code, library: Arc::new(library).into(), versions })
    }

    /// A query that is planned in it keeps its functions as they are now.
    pub(super) fn session(&self) -> SessionState {
        self.library().session()
    }

    /// Carries out the statement, if it is about functions or types.
    pub async fn run(&self, sql: &str, is_admin: bool) -> Result<Option<Outcome>> {
        match statement::parse(sql)? {
            None => {
                if let Ok(mut versions) = self.versions.try_lock()
                    && versions.iter().any(|version| version.strong_count() == 0)
                {
                    self.sweep(&mut versions);
                }
                Ok(None)
            }
            Some(Statement::Show) => Ok(Some(Outcome::Listing(self.library().listing()?))),
            Some(Statement::Change(change)) => {
                let mut versions = self.versions.lock().await;
                let changed = self.change(change, is_admin).await.map(|library| {
                    versions.extend(library.shipped.iter().map(Arc::downgrade));
                    *self.library.lock() = Arc::new(library);
                });
                self.sweep(&mut versions);
                changed.map(|()| Some(Outcome::Changed))
            }
        }
    }

    /// What `run` would give, if the statement is one that it takes.
    pub fn columns(&self, sql: &str) -> Result<Option<SchemaRef>> {
        Ok(match statement::parse(sql)? {
            None => None,
            Some(Statement::Show) => Some(self.library().listing()?.schema()),
            Some(Statement::Change(_)) => Some(Arc::new(Schema::empty())),
        })
    }

    pub async fn code(&self, hash: CodeHash) -> Result<BoxStream<'static, Result<Bytes, Failure>>, Failure> {
        let unread = |cause| Failure::Query(format!("the coordinator cannot read its code: {cause}"));
        let next = move |mut file: File| async move {
            let mut part = BytesMut::with_capacity(PART_BYTES);
            Ok((file.read_buf(&mut part).await.map_err(unread)? > 0).then(|| (part.freeze(), file)))
        };
        Ok(stream::try_unfold(File::open(self.code.path(hash)).await.map_err(unread)?, next).boxed())
    }

    fn library(&self) -> Arc<Library> {
        self.library.lock().clone()
    }

    fn sweep(&self, versions: &mut Vec<Weak<Function>>) {
        let held: Vec<_> = versions.iter().filter_map(Weak::upgrade).collect();
        *versions = held.iter().map(Arc::downgrade).collect();
        self.code.keep_only(held.iter().flat_map(|function| function.hashes()));
    }

    /// Stores the change, and gives the library that follows from it.
    async fn change(&self, change: Change, is_admin: bool) -> Result<Library> {
        let old = self.library();
        let (mut functions, mut types) = (old.functions.clone(), old.types.clone());
        let check_admin = |name: &str, is_python: bool| {
            let was_python = old.functions.get(name).is_some_and(|old| old.language() == "python");
            if (is_python || was_python) && !is_admin {
                return plan_err!("only an admin may create, replace or drop a Python function");
            }
            Ok(())
        };
        let (kind, name) = match change {
            Change::CreateFunction(create) => {
                check_admin(&create.name, create.language == "python")?;
                check_free(
                    FUNCTION,
                    &create.name,
                    self.is_built_in(&create.name),
                    functions.contains_key(&create.name) && !create.replace,
                )?;
                functions.insert(create.name.clone(), self.declare(&create, &old.session()).await?);
                (FUNCTION, create.name)
            }
            Change::CreateType { name, replace, kind } => {
                check_free(TYPE, &name, types::is_built_in(&name), types.0.contains_key(&name) && !replace)?;
                types.0.insert(name.clone(), types::resolve(&kind, &old.session())?);
                (TYPE, name)
            }
            Change::DropFunction { name, if_exists } if functions.remove(&name).is_some() || if_exists => {
                check_admin(&name, false)?;
                (FUNCTION, name)
            }
            Change::DropType { name, if_exists } if types.0.remove(&name).is_some() || if_exists => (TYPE, name),
            Change::DropFunction { name, .. } => return plan_err!("there is no function {name}"),
            Change::DropType { name, .. } => return plan_err!("there is no type {name}"),
        };
        let new = Library::new(&self.base, functions, types);
        if let Some(Some(fault)) = new.faults.get(&name).filter(|_| kind == FUNCTION) {
            return plan_err!("function {name}: {}", classify(fault));
        }
        for (other, fault) in new.faults.iter().filter(|(other, _)| matches!(old.faults.get(*other), Some(None))) {
            if let Some(fault) = fault {
                return plan_err!("function {other} needs {name} as it is, or else: {}", classify(fault));
            }
        }
        let stored = match kind {
            TYPE => self.store.declare(kind, &name, new.types.0.get(&name)),
            _ => self.store.declare(kind, &name, new.functions.get(&name)),
        };
        stored.map(|()| new).map_err(external)
    }

    fn is_built_in(&self, name: &str) -> bool {
        self.base.scalar_functions().contains_key(name)
            || self.base.aggregate_functions().contains_key(name)
            || self.base.window_functions().contains_key(name)
            || self.base.higher_order_functions().contains_key(name)
    }
}

fn check_free(kind: &str, name: &str, is_built_in: bool, is_taken: bool) -> Result<()> {
    let is_plain = name.chars().all(|next| next.is_alphanumeric() || next == '_');
    match (is_built_in, is_taken) {
        _ if name.is_empty() || !is_plain => plan_err!("the name of a {kind} has only letters, digits and underscores"),
        (true, _) => plan_err!("{name} is a built-in {kind}"),
        (_, true) => plan_err!("{kind} {name} already exists; use CREATE OR REPLACE"),
        _ => Ok(()),
    }
}
