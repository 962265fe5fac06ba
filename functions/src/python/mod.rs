//! Runs a Python function in worker processes.

mod channel;
mod worker;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::json;
use tempfile::TempDir;

use self::worker::Worker;
use crate::{
    CodeFolder, Function, Settings,
    instance::{Fault, Instance, Program},
    watch::Watch,
};

const SCRIPTS: [(&str, &str); 4] = [
    ("gleaner_worker.py", include_str!("gleaner_worker.py")),
    ("gleaner_confine.py", include_str!("gleaner_confine.py")),
    ("gleaner_packages.py", include_str!("gleaner_packages.py")),
    ("gleaner_results.py", include_str!("gleaner_results.py")),
];

/// The beginnings of the names of the only variables that a worker inherits.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_",
    "TZ",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "PYTHON",
    "PYENV_",
    "CUDA_",
    "NVIDIA_",
    "SSL_CERT_",
];
/// Likewise for uv, whose variables may hold an index's password and are not shown to the function.
const FOR_UV: &[&str] =
    &["UV_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
/// There is a worker for each thread already.
const THREAD_COUNTS: [&str; 3] = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"];
const FOLDER_PREFIX: &str = "function-";
const DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// A folder with the worker's scripts, and the function's source and files.
pub(crate) struct Layout {
    function: Arc<Function>,
    interpreter: PathBuf,
    gpus: usize,
    environments: PathBuf,
    folder: TempDir,
    /// Tells the folder from one that a killed process left.
    _lock: File,
}

impl Layout {
    pub(crate) fn new(settings: &Settings, function: &Arc<Function>, code: &CodeFolder) -> io::Result<Self> {
        let interpreter =
            settings.python.clone().ok_or_else(|| io::Error::other("this agent does not allow Python"))?;
        let (lasting, scratch) = match rustix::process::geteuid().is_root() {
            true => folder_for_nobody().map(|folder| (folder.clone(), folder))?,
            false => (settings.folder.clone(), settings.scratch.clone()),
        };
        remove_abandoned(&scratch)?;
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(scratch)?;
        let lock = File::open(&folder).and_then(|lock| lock.lock().map(|()| lock))?;
        let (files, environments) = (folder.path().join("files"), std::path::absolute(lasting)?.join("environments"));
        fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
        for private in [&files, &environments] {
            DirBuilder::new().recursive(true).mode(0o700).create(private)?;
        }
        for (name, script) in SCRIPTS {
            fs::write(folder.path().join(name), script)?;
        }
        let named = function.files.iter().map(|(name, &hash)| (name.as_str(), hash));
        for (name, hash) in named.chain([("gleaner_function.py", function.code)]) {
            let (from, to) = (code.path(hash), files.join(name));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
        }
        Ok(Self {
            function: function.clone(),
            interpreter,
            gpus: settings.gpus.unwrap_or(0),
            environments,
            folder,
            _lock: lock,
        })
    }

    fn command(&self, gpu: Option<usize>) -> Command {
        let mut command = Command::new(&self.interpreter);
        command.arg(self.folder.path().join(SCRIPTS[0].0)).process_group(0);
        command.env_clear().envs(variables(INHERITED)).envs(THREAD_COUNTS.map(|name| (name, "1")));
        match gpu.map(|place| place.checked_rem(self.gpus)) {
            None => _ = command.env(DEVICES, ""),
            Some(Some(ordinal)) => {
                let visible = env::var(DEVICES).ok().and_then(|all| all.split(',').nth(ordinal).map(str::to_owned));
                command.env(DEVICES, visible.unwrap_or_else(|| ordinal.to_string()));
            }
            // The agent could use none itself, but the function's libraries may.
            Some(None) => {}
        }
        // SAFETY: between fork and exec the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(|| Ok(rustix::thread::set_no_new_privs(true)?)) };
        command
    }
}

impl Program for Layout {
    fn start(&self, gpu: Option<usize>, watch: &mut Watch) -> Result<Box<dyn Instance>, Fault> {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let setup = json!({
            "entries": self.function.signatures.iter().map(|signature| &signature.name).collect::<Vec<_>>(),
            "packages": self.function.packages,
            "environments": text(self.environments.clone().into()),
            "uv": variables(FOR_UV).map(|(name, value)| (text(name), text(value))).collect::<BTreeMap<_, _>>(),
        });
        let spawned = Worker::spawn(self.command(gpu), self.function.clone(), gpu.is_some());
        let cannot = |cause| Fault::machine(format!("cannot start {}: {cause}", self.interpreter.display()));
        let mut worker = spawned.map_err(cannot)?;
        worker.load(setup.to_string().as_bytes(), watch)?;
        Ok(Box::new(worker))
    }
}

fn variables(beginnings: &[&str]) -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| beginnings.iter().any(|start| name.to_string_lossy().starts_with(start)))
}

/// An empty folder may be one that is about to be locked.
fn remove_abandoned(scratch: &Path) -> io::Result<()> {
    for entry in
        scratch.read_dir()?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX))
    {
        if entry.path().join("files").exists() && File::open(entry.path()).is_ok_and(|lock| lock.try_lock().is_ok()) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// The workers of an agent that is root cannot enter its home.
fn folder_for_nobody() -> io::Result<PathBuf> {
    let folder = env::temp_dir().join("gleaner-python");
    DirBuilder::new().recursive(true).mode(0o711).create(&folder)?;
    if !is_roots_alone(&folder)? {
        return Err(io::Error::other(format!("{} is not root's own folder", folder.display())));
    }
    fs::set_permissions(&folder, Permissions::from_mode(0o711)).map(|()| folder)
}

fn is_roots_alone(folder: &Path) -> io::Result<bool> {
    folder.symlink_metadata().map(|found| found.is_dir() && found.uid() == 0 && found.mode() & 0o022 == 0)
}
