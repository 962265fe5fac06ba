//! Tests of storage that need no query engine.

mod bucket;
mod cache;
mod folder;
mod minio;
mod proxy;
mod relay;
