//! A real S3 server on loopback.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::TempDir;

pub(crate) const KEY_ID: &str = "key-id-of-the-tests";
pub(crate) const SECRET: &str = "secret-of-the-tests";

pub(crate) struct Minio {
    pub(crate) address: SocketAddr,
    process: Child,
    folder: TempDir,
}

impl Minio {
    pub(crate) fn start(buckets: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("data");
        buckets.iter().for_each(|bucket| fs::create_dir_all(data.join(bucket)).unwrap());
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let process = Command::new("minio")
            .args(["server", "--quiet", "--address", &address.to_string()])
            .arg(&data)
            .env("HOME", folder.path())
            .envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET), ("MINIO_CI_CD", "on")])
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("these tests need `minio` on PATH; conda-forge has it as minio-server");
        let server = Self { address, process, folder };
        let is_ready = (0..1200).any(|_| {
            thread::sleep(Duration::from_millis(100));
            server.health().is_ok_and(|answer| answer.contains(" 200 OK"))
        });
        assert!(is_ready, "minio did not start");
        server
    }

    fn health(&self) -> std::io::Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(self.address)?, String::new());
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    /// A bucket's keys, from the server's own disk, where each object is a folder.
    pub(crate) fn keys(&self, bucket: &str) -> Vec<String> {
        fn objects(folder: &Path) -> Vec<PathBuf> {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries
                .flat_map(|e| if e.file_name() == "xl.meta" { vec![folder.into()] } else { objects(&e.path()) })
                .collect()
        }
        let root = self.folder.path().join("data").join(bucket);
        let mut keys: Vec<_> =
            objects(&root).iter().map(|key| key.strip_prefix(&root).unwrap().display().to_string()).collect();
        keys.sort();
        keys
    }

    /// Waits until the bucket holds just these keys.
    pub(crate) fn settles_to(&self, bucket: &str, keys: &[&str]) {
        for _ in (0..1200).take_while(|_| self.keys(bucket) != keys) {
            thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(self.keys(bucket), keys);
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
