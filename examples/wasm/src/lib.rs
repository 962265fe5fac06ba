//! Two functions for Gleaner. docs/functions.md says how to build and use them.

mod host;

use host::Column;

/// `twice(BIGINT) RETURNS BIGINT`. The host has made room for a result of fixed width.
#[unsafe(no_mangle)]
extern "C" fn twice(_rows: usize, [numbers]: &[Column; 1], result: &mut Column) {
    // SAFETY: both columns are BIGINT.
    let (values, doubled) = unsafe { (numbers.values::<i64>(), result.values_mut::<i64>()) };
    for (row, (value, doubled)) in values.iter().zip(doubled).enumerate() {
        let (product, overflowed) = value.overflowing_add(*value);
        assert!(!overflowed || !numbers.is_valid(row), "{value} is too large to double");
        *doubled = product;
    }
}

/// `initials(VARCHAR) RETURNS VARCHAR`. Any other result is in the guest's own memory.
#[unsafe(no_mangle)]
extern "C" fn initials(rows: usize, [names]: &[Column; 1], result: &mut Column) {
    let (mut text, mut offsets) = (String::new(), vec![0]);
    for row in 0..rows {
        // SAFETY: the column is VARCHAR.
        let name = unsafe { names.text(row) };
        text.extend(name.split_whitespace().filter_map(|word| word.chars().next()));
        offsets.push(text.len());
    }
    result.set_text(text, offsets);
}
