//! A chart's canvas and what it holds. It lives outside Yew's render cycle: a pan repaints the
//! tiles at hand in the next frame, while better ones are on their way from the worker.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use gloo::render::{AnimationFrame, request_animation_frame};

use stackglass_analysis::explorer::chart::{Chart, Hit, HitQuery, Target};
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::link::parts::Zoom;
use wasm_bindgen_futures::spawn_local;
use web_sys::{HtmlCanvasElement, HtmlElement};
use yew::NodeRef;

use super::paint::Painter;
use super::questions::{Draw, HitQuestion, Subject};
use super::viewport::{AXIS, ROW, Viewport};
use crate::app::{self, Postponed, Selected};
use crate::browser;
use crate::ui::canvas;
use crate::views::timeline;

pub struct ChartState {
    /// Its name in performance marks.
    pub name: &'static str,
    pub scroller: NodeRef,
    pub canvas: NodeRef,
    pub filler: NodeRef,
    pub view: Cell<Viewport>,
    pub setting: RefCell<Option<ChartSettings>>,
    pub hovered: RefCell<Option<Hit>>,
    /// The box that the arrow keys start from.
    pub cursor: RefCell<Option<Hit>>,
    /// What this chart last put in the URL, so that it does not follow its own echo.
    told: RefCell<(Option<Zoom>, Option<Selected>)>,
    chart: RefCell<Chart>,
    painter: RefCell<Option<Painter>>,
    frame: RefCell<Option<AnimationFrame>>,
    saving: RefCell<Option<Postponed>>,
    /// It has opened a lane to show the selection, and goes there once the lane is open.
    has_opened_lane: Cell<bool>,
    fetching: Cell<bool>,
    outdated: Cell<bool>,
    /// Counts settings, and so tells whether an answer is for the current one.
    serial: Cell<u32>,
    shown: Cell<u32>,
}

#[derive(Clone, PartialEq)]
pub struct ChartSettings {
    pub subject: Subject,
    pub highlighting: Highlighting,
    /// Where the URL keeps the viewport. A chart without one is secondary: it takes no keys,
    /// and does not follow the selection.
    pub zoom_part: Option<&'static str>,
}

impl ChartState {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            scroller: NodeRef::default(),
            canvas: NodeRef::default(),
            filler: NodeRef::default(),
            view: Cell::new(Viewport { from: 0.0, to: 1.0, scroll: 0.0, width: 0.0, height: 0.0 }),
            setting: RefCell::default(),
            hovered: RefCell::default(),
            cursor: RefCell::default(),
            told: RefCell::default(),
            chart: RefCell::default(),
            painter: RefCell::default(),
            frame: RefCell::default(),
            saving: RefCell::default(),
            has_opened_lane: Cell::new(false),
            fetching: Cell::new(false),
            outdated: Cell::new(false),
            serial: Cell::new(0),
            shown: Cell::new(0),
        }
    }

    /// Takes up a new subject, query, size or theme. `zoom` is what the URL says.
    pub fn set(
        self: &Rc<Self>,
        setting: ChartSettings,
        zoom: Option<Zoom>,
        (width, height): (f64, f64),
    ) {
        let selected = setting.highlighting.selected.clone();
        let follows = setting.zoom_part.is_some();
        let is_first = self.setting.replace(Some(setting)).is_none();
        let (old_zoom, old_selected) = self.told.replace((zoom.clone(), selected.clone()));
        let mut view = Viewport { width, height, ..self.view.get() };
        if zoom != old_zoom {
            let (from, to, scroll) =
                zoom.as_ref().map_or((0.0, 1.0, 0.0), |z| (z.from, z.to, z.scroll));
            self.saving.take();
            view.show(from, to);
            view.scroll = scroll.max(0.0);
        }
        self.view.set(view);
        self.hovered.take();
        self.painter.take();
        self.serial.set(self.serial.get() + 1);
        self.set_busy(true);
        self.fetch();

        let is_news = selected != old_selected;
        if is_news {
            self.cursor.take();
        }
        let is_restored = app::state().is_restored;
        let was_seen =
            zoom.is_some_and(|zoom| is_restored || is_first && zoom.with == self.selected_name());
        let is_news = is_news || self.has_opened_lane.take();
        if let Some(Selected { function, path, .. }) =
            selected.filter(|_| follows && is_news && !was_seen)
        {
            self.probe(HitQuery::Function { key: function, path }, move |chart_state, hit| {
                match hit {
                    // Only a closed thread has the function.
                    Some(Hit { target: Target::Lane(label), .. }) if !is_restored => {
                        chart_state.has_opened_lane.set(true);
                        timeline::toggle_lane(&label);
                    }
                    Some(hit) => chart_state.go_to(hit, !is_first),
                    None => {}
                }
            });
        }
    }

    /// Stops everything that would outlive the component.
    pub fn close(&self) {
        self.setting.take();
        self.frame.take();
        self.saving.take();
    }

    pub fn change_view(self: &Rc<Self>, change: impl FnOnce(&mut Viewport)) {
        let mut view = self.view.get();
        change(&mut view);
        if self.view.replace(view) != view {
            self.repaint();
            self.fetch();
            let chart_state = self.clone();
            self.saving.replace(Some(Postponed::new(move || chart_state.save_zoom())));
        }
    }

    /// How far down it can scroll.
    pub fn last_scroll(&self) -> f64 {
        (f64::from(self.chart.borrow().rows + 1) * ROW + AXIS - self.view.get().height).max(0.0)
    }

    pub fn go_to(self: &Rc<Self>, hit: Hit, zoom: bool) {
        self.change_view(|view| view.reveal(hit.row, hit.from, hit.to, zoom));
        self.cursor.replace(Some(hit));
    }

    /// Makes `hit` the cursor, and its function the selection.
    pub fn select(&self, hit: &Hit) {
        self.cursor.replace(Some(hit.clone()));
        browser::announce(&hit.text);
        if let Target::Function { key, path } = hit.target.clone() {
            let selected = Some(Selected { function: key, path, group: None });
            self.told.borrow_mut().1 = selected.clone();
            app::adjust(|url_state| url_state.selected = selected);
        }
    }

    pub fn probe(
        self: &Rc<Self>,
        wanted: HitQuery,
        then: impl FnOnce(&Rc<Self>, Option<Hit>) + 'static,
    ) {
        let Some(ChartSettings { subject, highlighting, .. }) = self.setting.borrow().clone()
        else {
            return;
        };
        let chart_state = self.clone();
        spawn_local(async move {
            let hit = app::ask(HitQuestion(subject, highlighting, wanted)).await.ok().flatten();
            if chart_state.setting.borrow().is_some() {
                then(&chart_state, hit);
            }
        });
    }

    pub fn repaint(self: &Rc<Self>) {
        let chart_state = self.clone();
        self.frame
            .borrow_mut()
            .get_or_insert_with(|| request_animation_frame(move |_| chart_state.paint()));
    }

    fn selected_name(&self) -> String {
        let told = self.told.borrow();
        told.1.iter().flat_map(|selected| selected.function.name.chars().take(24)).collect()
    }

    fn save_zoom(&self) {
        let Some(part) = self.setting.borrow().as_ref().and_then(|setting| setting.zoom_part)
        else {
            return;
        };
        let Viewport { from, to, scroll, .. } = self.view.get();
        let zoom = Some(Zoom { from, to, scroll: scroll.round(), with: self.selected_name() });
        app::adjust(|url_state| {
            url_state.set_part(part, &zoom.filter(|_| (from, to, scroll) != (0.0, 1.0, 0.0)));
            // As it reads back, which may differ in the last digit.
            self.told.borrow_mut().0 = url_state.part(part);
        });
    }

    fn fetch(self: &Rc<Self>) {
        self.outdated.set(true);
        if self.fetching.replace(true) {
            return;
        }
        let chart_state = self.clone();
        spawn_local(async move {
            while chart_state.outdated.replace(false) {
                let Some(ChartSettings { subject, highlighting, .. }) =
                    chart_state.setting.borrow().clone()
                else {
                    break;
                };
                let serial = chart_state.serial.get();
                // The workspace reports whatever makes this fail.
                let chart =
                    app::ask(Draw(subject, highlighting, chart_state.view.get().window())).await;
                chart_state.chart.replace(chart.unwrap_or_default());
                chart_state.shown.set(serial);
                chart_state.repaint();
            }
            chart_state.fetching.set(false);
        });
    }

    fn paint(self: &Rc<Self>) {
        self.frame.take();
        let is_current = self.shown.get() == self.serial.get() && !self.fetching.get();
        if is_current && self.view.get().scroll > self.last_scroll() {
            let last = self.last_scroll();
            self.change_view(|view| view.scroll = last);
        }
        let view = self.view.get();
        let nodes = (
            self.canvas.cast::<HtmlCanvasElement>(),
            self.scroller.cast::<HtmlElement>(),
            self.filler.cast::<HtmlElement>(),
        );
        let (Some(canvas), Some(scroller), Some(filler)) = nodes else { return };
        let _ = filler
            .style()
            .set_property("height", &format!("{}px", self.last_scroll().max(view.scroll)));
        if (f64::from(scroller.scroll_top()) - view.scroll).abs() > 1.0 {
            scroller.set_scroll_top(view.scroll as i32);
        }
        let Some(pen) = canvas::pen(&canvas, (view.width, view.height)) else { return };
        let mut painter = self.painter.borrow_mut();
        let painter = painter.get_or_insert_with(|| Painter::new(&pen));
        painter.paint(&pen, &self.chart.borrow(), &view, self.hovered.borrow().as_ref());
        if self.shown.get() == self.serial.get() && self.set_busy(false) {
            browser::mark_drawn(self.name);
        }
    }

    /// Says whether that was a change.
    fn set_busy(&self, busy: bool) -> bool {
        let Some(scroller) = self.scroller.cast::<HtmlElement>() else { return false };
        let (old, new) = (scroller.get_attribute("aria-busy"), busy.to_string());
        let _ = scroller.set_attribute("aria-busy", &new);
        old != Some(new)
    }
}
