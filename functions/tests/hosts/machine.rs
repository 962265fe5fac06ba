//! A host, and a source of code that counts what is fetched.

use std::{
    collections::HashMap,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::{
    array::{ArrayRef, Int64Array},
    datatypes::DataType,
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use gleaner_functions::{Caller, Definition, Entry, Function, Host, Language, Settings, Type};
use gleaner_protocol::{ByteCount, CodeHash, Failure, transport::Fingerprint};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).build().unwrap());

pub(crate) struct Machine {
    pub(crate) host: Host,
    pub(crate) fetches: Arc<AtomicUsize>,
    /// Any account may write in it.
    pub(crate) shared: TempDir,
    code: Arc<Mutex<HashMap<CodeHash, Bytes>>>,
    _home: TempDir,
}

impl Machine {
    pub(crate) fn new() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let (home, shared) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();
        let (folder, scratch, python) = (home.path().join("functions"), home.path().to_owned(), Some("python3".into()));
        let mut settings = Settings { folder, scratch, python, gpus: None, memory: ByteCount::mib(4096) };
        change(&mut settings);
        Self { host: Host::new(settings), fetches: Arc::default(), shared, code: Arc::default(), _home: home }
    }

    pub(crate) fn publish(&self, text: &str) -> CodeHash {
        let hash = CodeHash(Fingerprint::of(text.as_bytes()).0);
        self.code.lock().insert(hash, Bytes::from(text.to_owned()));
        hash
    }

    /// `f(BIGINT) RETURNS BIGINT`. In Python, `SHARED` is the shared folder.
    pub(crate) fn define(&self, language: Language, code: &str) -> Definition {
        static HAS_PACKAGES: LazyLock<bool> = LazyLock::new(|| {
            Command::new("python3").args(["-c", "import pyarrow, numpy"]).status().is_ok_and(|status| status.success())
        });
        assert!(language == Language::Wasm || *HAS_PACKAGES, "these tests need python3 with pyarrow and numpy");
        let code = self.publish(&code.replace("SHARED", self.shared.path().to_str().unwrap()));
        Definition::new("f".into(), vec![Type(DataType::Int64)], Type(DataType::Int64), language, code)
    }

    pub(crate) fn caller(&self) -> Caller {
        let (code, fetches) = (self.code.clone(), self.fetches.clone());
        let source = move |hash| {
            fetches.fetch_add(1, Relaxed);
            stream::iter([Ok(code.lock()[&hash].clone())]).boxed()
        };
        Caller::new(&self.host, Arc::new(source))
    }

    pub(crate) fn call(&self, definition: &Definition, argument: ArrayRef) -> Result<ArrayRef, Failure> {
        call(&self.caller(), definition, argument)
    }

    /// Asserts that the function fails the query on the numbers below 100, with all these words.
    #[track_caller]
    pub(crate) fn assert_fails(&self, definition: &Definition, words: &[&str]) {
        let result = self.call(definition, numbers(0..100));
        let Err(Failure::Query(said)) = result else { panic!("{result:?}") };
        assert!(said.starts_with("function f failed: ") && words.iter().all(|word| said.contains(word)), "{said}");
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.host.release();
    }
}

pub(crate) fn call(caller: &Caller, definition: &Definition, argument: ArrayRef) -> Result<ArrayRef, Failure> {
    let (_entered, rows) = (RUNTIME.enter(), argument.len());
    caller.call(&Function::new(definition.clone()), Entry::Scalar, &[argument], rows)
}

pub(crate) fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}
