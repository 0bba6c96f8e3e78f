//! OProfile profiles.

use super::{Input, OpenError, OpenOptions};
use crate::model::Profile;

pub(super) fn recognises(_head: &[u8]) -> bool {
    false
}

pub(super) fn import(_: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    Err(OpenError::new("this format cannot be read yet"))
}
