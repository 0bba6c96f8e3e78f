//! Stackprof profiles.

use super::{Input, OpenError, OpenOptions};
use crate::model::Profile;

pub(super) fn recognises(_head: &[u8]) -> bool {
    false
}

pub(super) fn import(_: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    Err(OpenError::new("this format cannot be read yet"))
}

pub(super) const JSON_KEYS: &[&str] = &["gc_samples", "missed_samples", "frames"];

pub(super) fn import_json(_: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    Err(OpenError::new("this format cannot be read yet"))
}
