//! The worker's side of a chart.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::picture::chart::{Aim, Chart, Spot, Window};
use stackglass_analysis::picture::flame::{Flame, Shape};
use stackglass_analysis::picture::scene::{Scene, Staging};
use stackglass_analysis::picture::timeline::Timeline;

use crate::protocol::Question;
use crate::views::stage::{self, Stage};
use crate::worker::Session;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Flame {
        shape: Shape,
        fold: bool,
    },
    /// With the lanes that the user has opened or closed.
    Timeline {
        toggled: Vec<String>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Draw(pub Subject, pub Stage, pub Window);

impl Question for Draw {
    type Answer = Chart;

    fn answer(self, session: &mut Session) -> Result<Chart, String> {
        let Self(subject, stage, window) = self;
        Ok(match subject {
            Subject::Flame { shape, fold } => {
                let (scene, flame) =
                    (stage::scene(session, stage.staging)?, flame(session, &stage, shape)?);
                stage.emphasised(session, &scene, |emphasis| {
                    flame.borrow_mut().chart(window, emphasis, fold)
                })
            }
            Subject::Timeline { toggled } => {
                let (scene, timeline) = &*timeline(session, &stage);
                stage.emphasised(session, scene, |emphasis| {
                    timeline.chart(window, emphasis, &toggled)
                })
            }
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Probe(pub Subject, pub Stage, pub Aim);

impl Question for Probe {
    type Answer = Option<Spot>;

    fn answer(self, session: &mut Session) -> Result<Option<Spot>, String> {
        let Self(subject, stage, aim) = self;
        Ok(match subject {
            Subject::Flame { shape, fold } => {
                flame(session, &stage, shape)?.borrow_mut().spot(&aim, fold)
            }
            Subject::Timeline { toggled } => timeline(session, &stage).1.spot(&aim, &toggled),
        })
    }
}

pub fn flame(
    session: &mut Session,
    stage: &Stage,
    shape: Shape,
) -> Result<Rc<RefCell<Flame>>, String> {
    let scene = stage::scene(session, stage.staging)?;
    let key = (stage.staging, stage.flipped, shape.clone());
    let make = |_: &mut Session| RefCell::new(Flame::new(scene, shape.clone(), stage.flipped));
    // Callers and callees are on show together, so each needs its own type of key.
    Ok(match shape {
        Shape::Callers(_) => session.cached([key], make),
        _ => session.cached(key, make),
    })
}

/// Two runs share no clock, so a comparison's timeline is of one side.
fn timeline(session: &mut Session, stage: &Stage) -> Rc<(Rc<Scene>, Timeline)> {
    let staging = Staging { as_shares: false, ..stage.staging };
    session.cached((staging, stage.flipped), |session| {
        let side = session.baseline().filter(|_| stage.flipped).unwrap_or(session.selection());
        let scene = Rc::new(Scene::single(side, staging.by_library));
        (scene.clone(), Timeline::new(scene))
    })
}
