//! The ways of moving about the graph. Each is a step that Back undoes.

use stackglass_analysis::graph::Options;
use stackglass_analysis::query::FunctionKey;

use super::{GRAPH, camera};
use crate::app;

/// The slider runs from the first share to the second, in so many steps of equal ratio.
const SLIDER_SHARES: [f64; 2] = [0.5, 0.000_05];
pub(super) const SLIDER_STEPS: f64 = 40.0;

/// Changes the options. The node of `still` stays where it is on the screen.
pub(super) fn change(still: Option<&FunctionKey>, edit: impl FnOnce(&mut Options)) {
    camera::hold(still.cloned());
    app::go(|url_state| url_state.edit_part(GRAPH, edit));
}

pub(super) fn around(function: &FunctionKey) {
    change(Some(function), |options| centre_on(options, Some(function.clone())));
}

pub(super) fn whole() {
    change(None, |options| centre_on(options, None));
}

fn centre_on(options: &mut Options, around: Option<FunctionKey>) {
    *options = Options { around, minimum: None, also: Vec::new(), ..*options };
}

pub(super) fn reveal(still: Option<&FunctionKey>, hidden: &[FunctionKey]) {
    change(still, |options| add(options, hidden));
}

pub(super) fn add(options: &mut Options, functions: &[FunctionKey]) {
    for function in functions {
        if !options.also.contains(function) {
            options.also.push(function.clone());
        }
    }
}

/// Where the slider stands for a minimum share.
pub(super) fn detail_of(minimum: f64) -> f64 {
    let [most, least] = SLIDER_SHARES;
    (SLIDER_STEPS * (minimum.clamp(least, most) / most).ln() / (least / most).ln()).round()
}

/// Like panning, this leaves no step in the history: one drag passes dozens of values.
pub(super) fn set_detail(detail: f64) {
    let [most, least] = SLIDER_SHARES;
    let minimum = most * (least / most).powf((detail / SLIDER_STEPS).clamp(0.0, 1.0));
    let minimum = Some((minimum * 1e6).round() / 1e6);
    app::adjust(|url_state| {
        url_state.edit_part(GRAPH, |options: &mut Options| options.minimum = minimum)
    });
}
