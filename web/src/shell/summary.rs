//! The figures that frame every view: what is showing, and the threads to choose from.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::summary::Summary;

use crate::protocol::Question;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SummaryQuestion {
    pub most_threads: usize,
}

impl Question for SummaryQuestion {
    type Answer = Summary;
    const ASIDE: bool = true;

    fn answer(self, session: &mut Session) -> Result<Summary, String> {
        Ok(Summary::of(&session.selection(), self.most_threads))
    }
}
