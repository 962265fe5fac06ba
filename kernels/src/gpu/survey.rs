//! Learns what GPUs there are without starting the driver, which takes far longer than a small query.

use std::fs;

use cudarc::{driver, nvrtc};

/// As the driver writes CUDA 12.0.
const OLDEST_DRIVER: i32 = 12_000;

/// It loads NVIDIA's libraries, which takes some milliseconds.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) names: Vec<String>,
    pub(super) has_driver: bool,
    /// Why kernels cannot use the cards.
    pub(super) obstacle: Option<String>,
}

fn entries(folder: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The cards that this process may see.
pub(super) fn count_cards() -> usize {
    let is_card = |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    let listed = |cards: String| cards.split(',').take_while(|card| !card.is_empty() && !card.starts_with('-')).count();
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").map_or(usize::MAX, listed);
    entries("/dev").filter(|entry| entry.file_name().to_str().is_some_and(is_card)).take(visible).count()
}

impl Survey {
    pub(super) fn take() -> Self {
        let name = |card: fs::DirEntry| {
            let text = fs::read_to_string(card.path().join("information")).ok()?;
            Some(format!("GPU: {}", text.lines().find_map(|line| line.strip_prefix("Model:"))?.trim()))
        };
        let names = entries("/proc/driver/nvidia/gpus").filter_map(name).collect();
        // SAFETY: loading NVIDIA's libraries runs only their own initialisers.
        let has_driver = unsafe { driver::sys::is_culib_present() };
        Self { names, has_driver, obstacle: obstacle(has_driver) }
    }
}

fn obstacle(has_driver: bool) -> Option<String> {
    if !has_driver {
        return Some("the driver's libcuda.so.1 was not found".into());
    }
    let mut version = 0;
    // SAFETY: the library is present, and this call needs no initialisation.
    _ = unsafe { driver::sys::cuDriverGetVersion(&mut version) };
    if version < OLDEST_DRIVER {
        return Some(format!("the driver is for CUDA {}.{}, and 12 is needed", version / 1000, version % 1000 / 10));
    }
    // SAFETY: as above.
    let has_compiler = unsafe { nvrtc::sys::is_culib_present() };
    (!has_compiler).then(|| "libnvrtc.so was not found; put CUDA's libraries on LD_LIBRARY_PATH".into())
}
