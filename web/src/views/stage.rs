//! What the page tells the worker, beside the query, so that it can colour and mark a picture.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::picture::chart::Emphasis;
use stackglass_analysis::picture::scene::{Paint, Scene, Staging};
use stackglass_analysis::picture::search::Matches;

use crate::app::{Place, Selected};
use crate::worker::Session;

/// The legend's part of the URL.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Colouring {
    pub by_library: bool,
    pub picked: Option<Paint>,
}

pub(super) const COLOURING: &str = "colour";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub staging: Staging,
    pub flipped: bool,
    selected: Option<Selected>,
    search: String,
    picked: Option<Paint>,
}

pub(crate) fn staging(place: &Place) -> Staging {
    Staging {
        by_library: place.part::<Colouring>(COLOURING).by_library,
        as_shares: place.as_shares,
    }
}

pub(crate) fn scene(session: &mut Session, staging: Staging) -> Result<Rc<Scene>, String> {
    let scene = session.cached(staging, |session| {
        let scene = Scene::new(session.selection(), session.baseline(), staging);
        scene
            .map(Rc::new)
            .map_err(|error| format!("These cannot be compared as they are: {error}."))
    });
    (*scene).clone()
}

impl Stage {
    pub fn of(place: &Place) -> Self {
        Self {
            staging: staging(place),
            flipped: place.flipped,
            selected: place.selected.clone(),
            search: place.search.clone(),
            picked: place.part::<Colouring>(COLOURING).picked,
        }
    }

    pub fn selected(&self) -> Option<&Selected> {
        self.selected.as_ref()
    }

    pub fn emphasised<T>(
        &self,
        session: &mut Session,
        scene: &Scene,
        draw: impl FnOnce(&Emphasis) -> T,
    ) -> T {
        let key = (self.search.clone(), Rc::as_ptr(&scene.after), scene.before().is_some());
        let search = session.cached(key, |_| Matches::in_scene(scene, &self.search));
        draw(&Emphasis {
            function: self.selected().and_then(|selected| scene.find(&selected.function)),
            path: self.selected().and_then(|selected| selected.path),
            search: &search,
            paint: self.picked,
        })
    }
}
