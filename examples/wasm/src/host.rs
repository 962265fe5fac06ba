//! What every guest needs, whatever its functions.

use std::{cell::RefCell, ffi::c_char, panic, slice, sync::Once};

#[repr(C)]
pub struct Column {
    length: usize,
    validity: *const u8,
    values: *mut u8,
    offsets: *const usize,
    children: *const Column,
}

#[repr(align(16))]
#[derive(Clone, Default)]
struct Aligned {
    _bytes: [u8; 16],
}

thread_local! {
    static BLOCK: RefCell<Vec<Aligned>> = RefCell::default();
    /// The host copies a result before the next call.
    static RESULT: RefCell<(String, Vec<usize>)> = RefCell::default();
    static MESSAGE: RefCell<String> = RefCell::new("\0".into());
}

#[unsafe(no_mangle)]
extern "C" fn reserve(bytes: usize) -> *mut Aligned {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|panic| MESSAGE.set(format!("{}\0", panic.payload_as_str().unwrap_or_default()))));
    });
    BLOCK.with_borrow_mut(|block| {
        block.resize(block.len().max(bytes.div_ceil(16)), Aligned::default());
        block.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
extern "C" fn message() -> *const c_char {
    MESSAGE.with_borrow(|message| message.as_ptr().cast())
}

impl Column {
    pub fn is_valid(&self, row: usize) -> bool {
        // SAFETY: a bitmap has a bit for each row.
        row < self.length && (self.validity.is_null() || unsafe { *self.validity.add(row / 8) } >> (row % 8) & 1 == 1)
    }

    /// # Safety
    /// The column must hold values of `T`.
    pub unsafe fn values<T>(&self) -> &[T] {
        unsafe { slice::from_raw_parts(self.values.cast(), self.length) }
    }

    /// # Safety
    /// The column must hold values of `T`.
    pub unsafe fn values_mut<T>(&mut self) -> &mut [T] {
        unsafe { slice::from_raw_parts_mut(self.values.cast(), self.length) }
    }

    /// # Safety
    /// The column must hold text.
    pub unsafe fn text(&self, row: usize) -> &str {
        unsafe {
            let offsets = slice::from_raw_parts(self.offsets, self.length + 1);
            str::from_utf8_unchecked(slice::from_raw_parts(
                self.values.add(offsets[row]),
                offsets[row + 1] - offsets[row],
            ))
        }
    }

    pub fn set_text(&mut self, mut text: String, offsets: Vec<usize>) {
        (self.values, self.offsets) = (text.as_mut_ptr(), offsets.as_ptr());
        RESULT.set((text, offsets));
    }
}
