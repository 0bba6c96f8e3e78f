//! Ruby's own frames.

use stackglass_analysis::model::{ProfileBuilder, StackId};

use super::Source;

#[derive(Default)]
pub struct Ruby {}

impl Ruby {
    pub fn current(&mut self, _: Source, _: u64, _: bool) -> Option<u32> {
        None
    }

    pub fn splice(&self, _: u32, native: StackId, _: &mut ProfileBuilder) -> StackId {
        native
    }
}
