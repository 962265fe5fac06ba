//! Whether the machine runs on a battery.

use std::{fs, path::Path};

/// `supplies` is laid out as /sys/class/power_supply is.
pub fn on_battery(supplies: &Path) -> bool {
    let (mut discharging, mut plugged_in) = (false, false);
    for supply in fs::read_dir(supplies).into_iter().flatten().flatten() {
        let read = |name| fs::read_to_string(supply.path().join(name)).unwrap_or_default();
        // A mouse's battery has the scope "Device".
        match (read("type").trim(), read("scope").trim()) {
            (_, "Device") => {}
            ("Battery" | "UPS", _) => discharging |= read("status").trim() == "Discharging",
            _ => plugged_in |= matches!(read("online").trim(), "1" | "2"),
        }
    }
    discharging && !plugged_in
}
