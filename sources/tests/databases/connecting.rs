//! URLs, TLS, and the secrecy of credentials.

use std::net::TcpListener;

use gleaner_sources::Database;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{
    fixtures::{at, column},
    server::{PASSWORD, Postgres, USER},
};

async fn refusal(url: &str) -> String {
    let error = match Database::at(url) {
        Ok(database) => database.unwrap().table_names().await.unwrap_err(),
        Err(error) => error,
    };
    let shown = format!("{error} {error:?} {:?}", error.failure());
    assert!(!shown.contains(PASSWORD) && !shown.contains(USER), "{shown}");
    error.to_string()
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
async fn sslmode_decides_what_is_encrypted_and_what_is_checked() {
    let server = Postgres::start("CREATE VIEW link AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    let url = |options: &str| format!("{}?{options}", server.url());
    let encrypted = async |options: &str| column(&at(&url(options)), "link").await.1 == "true";
    assert!(!encrypted("").await);
    assert!(refusal(&url("sslmode=require")).await.contains("server does not support TLS"));
    let wrong = refusal(&server.url().replace(PASSWORD, &format!("{PASSWORD}2"))).await;
    assert_eq!(wrong, "cannot connect to PostgreSQL: password authentication failed for user (hidden)");

    let (ours, key) = (authority("ours"), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &ours).unwrap();
    server.give("server.crt", &certificate.pem());
    server.give("server.key", &key.serialize_pem());
    let ours = format!("sslrootcert={}", server.give("ours+.crt", &ours.pem()).display());
    let theirs = format!("sslrootcert={}", server.give("theirs.crt", &authority("theirs").pem()).display());
    server.run("ALTER SYSTEM SET ssl = on");
    server.run("SELECT pg_reload_conf()");
    server.wait_for("SELECT ssl FROM link", "t");

    assert!(!encrypted("sslmode=disable").await);
    for options in ["", "sslmode=require&channel_binding=require", &format!("sslmode=verify-ca&{ours}")] {
        assert!(encrypted(options).await, "{options}");
    }
    let full = url(&format!("{ours}&sslmode=verify-full"));
    assert!(refusal(&full).await.contains("not valid for name"));
    let by_name = format!("{}&hostaddr=127.0.0.1", full.replace("127.0.0.1", "localhost"));
    assert_eq!(column(&at(&by_name), "link").await.1, "true");
    for mode in ["require", "verify-ca", "verify-full"] {
        assert!(refusal(&url(&format!("sslmode={mode}&{theirs}"))).await.contains("UnknownIssuer"), "{mode}");
    }
    assert!(refusal(&url("sslmode=verify-full")).await.contains("certificate"));
}

#[tokio::test]
async fn a_bad_url_or_a_silent_server_is_named_without_credentials() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let place = silent.local_addr().unwrap();
    let url = format!("postgresql://{USER}:{PASSWORD}@{place}/lab");
    assert_eq!(format!("{:?}", at(&url)), "PostgreSQL");
    for (url, reason) in [
        (format!("{url}?connect_timeout=1"), "no answer in 1 s"),
        (format!("{url}?sslmode=always"), "sslmode must be"),
        (format!("{url}?sslmode=verify-ca"), "needs sslrootcert"),
        (format!("{url}?sslrootcert=/dev/null"), "holds no certificate"),
        (format!("{url}?colour=red"), "unknown option `colour`"),
        (format!("postgres://{USER}:x@{PASSWORD}@{place}/lab"), "as %40"),
        (format!("postgres://{USER}:{PASSWORD}@/lab"), "has no host"),
    ] {
        let refusal = refusal(&url).await;
        assert!(refusal.contains(reason), "{refusal}");
    }
}
