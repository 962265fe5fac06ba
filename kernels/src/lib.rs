//! Filters and joins with no equality, on a GPU or on its CPU twin.

#[derive(Default)]
pub struct Gpus {}

impl Gpus {
    pub fn find() -> Self {
        Self::default()
    }

    pub fn is_present(&self) -> bool {
        false
    }

    pub fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}
