//! Settings, services and packages.

mod packages;
mod service;
mod settings;
