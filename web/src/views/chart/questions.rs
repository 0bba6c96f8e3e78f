//! The worker's side of a chart.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::chart::{Chart, Hit, HitQuery, Window};
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::selections::{ComparedSelections, DisplayOptions};
use stackglass_analysis::explorer::timeline::Timeline;

use crate::protocol::Question;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Flame {
        shape: FlameKind,
        fold: bool,
    },
    /// With the lanes that the user has opened or closed.
    Timeline {
        toggled: Vec<String>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Draw(pub Subject, pub Highlighting, pub Window);

impl Question for Draw {
    type Answer = Chart;

    fn answer(self, session: &mut Session) -> Result<Chart, String> {
        let Self(subject, highlighting, window) = self;
        Ok(match subject {
            Subject::Flame { shape, fold } => {
                let (selections, flame) = (
                    session.selections(highlighting.display)?,
                    session.flame(&highlighting, shape)?,
                );
                highlighting.emphasised(session, &selections, |emphasis| {
                    flame.borrow_mut().chart(window, emphasis, fold)
                })
            }
            Subject::Timeline { toggled } => {
                let (selections, timeline) = &*timeline(session, &highlighting);
                highlighting.emphasised(session, selections, |emphasis| {
                    timeline.chart(window, emphasis, &toggled)
                })
            }
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct HitQuestion(pub Subject, pub Highlighting, pub HitQuery);

impl Question for HitQuestion {
    type Answer = Option<Hit>;

    fn answer(self, session: &mut Session) -> Result<Option<Hit>, String> {
        let Self(subject, highlighting, wanted) = self;
        Ok(match subject {
            Subject::Flame { shape, fold } => {
                session.flame(&highlighting, shape)?.borrow_mut().hit(&wanted, fold)
            }
            Subject::Timeline { toggled } => {
                timeline(session, &highlighting).1.hit(&wanted, &toggled)
            }
        })
    }
}

/// Two runs share no clock, so a comparison's timeline is of one side.
fn timeline(
    session: &mut Session,
    highlighting: &Highlighting,
) -> Rc<(Rc<ComparedSelections>, Timeline)> {
    let display = DisplayOptions { as_shares: false, ..highlighting.display };
    session.cached((display, highlighting.flipped), |session| {
        let side = session.side(highlighting.flipped);
        let selections = Rc::new(ComparedSelections::single(side, display.by_library));
        (selections.clone(), Timeline::new(selections))
    })
}
