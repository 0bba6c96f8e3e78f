//! Recording that the program itself starts.

pub fn on_load() {}
