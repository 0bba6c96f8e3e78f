//! The mouse, touch and keys on a chart.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use stackglass_analysis::explorer::chart::{Direction, Hit, HitQuery, Target};
use wasm_bindgen::JsCast;
use web_sys::{Event, HtmlElement, MouseEvent, PointerEvent, WheelEvent};

use super::chart_state::ChartState;
use super::viewport::{ROW, Viewport};
use crate::app::{self, Selected};
use crate::ui::{self, MenuItem, menu, tip};
use crate::views::{flame, timeline};

/// A press that moves further than this many pixels is a drag, not a click.
const DRAG: f64 = 4.0;
const ZOOM_STEP: f64 = 1.6;

type Point = (f64, f64);

struct Mouse {
    chart_state: Rc<ChartState>,
    /// The pointers that are down, each with its id and latest point.
    pressed: RefCell<Vec<(i32, Point)>>,
    travelled: Cell<f64>,
    /// Where it hovers in the window, while it is over the chart.
    hovering: Cell<Option<Point>>,
    probing: Cell<bool>,
}

pub fn listen(chart_state: &Rc<ChartState>) -> Vec<EventListener> {
    let (Some(canvas), Some(scroller)) = (chart_state.canvas.get(), chart_state.scroller.get())
    else {
        return Vec::new();
    };
    let mouse = Rc::new(Mouse {
        chart_state: chart_state.clone(),
        pressed: RefCell::default(),
        travelled: Cell::new(0.0),
        hovering: Cell::new(None),
        probing: Cell::new(false),
    });
    let on = |target, kind, handle: fn(&Rc<Mouse>, &Event)| {
        let (mouse, options) = (mouse.clone(), EventListenerOptions::enable_prevent_default());
        EventListener::new_with_options(target, kind, options, move |event| handle(&mouse, event))
    };
    vec![
        on(&canvas, "pointerdown", |mouse, event| mouse.press(event.unchecked_ref())),
        on(&canvas, "pointermove", |mouse, event| mouse.shift(event.unchecked_ref())),
        on(&canvas, "pointerup", |mouse, _| mouse.pressed.borrow_mut().clear()),
        on(&canvas, "pointercancel", |mouse, _| mouse.pressed.borrow_mut().clear()),
        on(&canvas, "pointerleave", |mouse, _| mouse.leave()),
        on(&canvas, "wheel", |mouse, event| mouse.wheel(event.unchecked_ref())),
        on(&canvas, "click", |mouse, event| mouse.click(event.unchecked_ref())),
        on(&canvas, "dblclick", |mouse, event| mouse.double_click(event.unchecked_ref())),
        on(&canvas, "contextmenu", |mouse, event| mouse.menu(event.unchecked_ref())),
        on(&scroller, "scroll", |mouse, _| mouse.scrolled()),
    ]
}

fn point(event: &MouseEvent) -> Point {
    (event.client_x().into(), event.client_y().into())
}

impl Mouse {
    /// From the window's pixels to the canvas's.
    fn inside(&self, (x, y): Point) -> Point {
        let bounds = self
            .chart_state
            .canvas
            .cast::<HtmlElement>()
            .map(|canvas| canvas.get_bounding_client_rect());
        bounds.map_or((x, y), |bounds| (x - bounds.left(), y - bounds.top()))
    }

    fn query_at(&self, point: Point) -> Option<HitQuery> {
        let (view, (x, y)) = (self.chart_state.view.get(), self.inside(point));
        let x = Some(view.position(x)).filter(|x| (view.from..view.to).contains(x))?;
        Some(HitQuery::At { row: view.row(y)?, x, pixel: view.pixel() })
    }

    fn press(&self, event: &PointerEvent) {
        if let Some(canvas) =
            self.chart_state.canvas.cast::<HtmlElement>().filter(|_| event.button() == 0)
        {
            let _ = canvas.set_pointer_capture(event.pointer_id());
            self.pressed.borrow_mut().push((event.pointer_id(), point(event)));
            self.travelled.set(0.0);
        }
    }

    fn shift(self: &Rc<Self>, event: &PointerEvent) {
        let (now, mut pressed) = (point(event), self.pressed.borrow_mut());
        let other = pressed.iter().find(|(id, _)| *id != event.pointer_id()).map(|(_, at)| *at);
        let Some((_, last)) = pressed.iter_mut().find(|(id, _)| *id == event.pointer_id()) else {
            self.hovering.set(Some(now));
            return self.hover();
        };
        let before = std::mem::replace(last, now);
        self.travelled
            .set(self.travelled.get() + (now.0 - before.0).abs() + (now.1 - before.1).abs());
        if self.travelled.get() <= DRAG {
            return;
        }
        self.leave();
        let last_scroll = self.chart_state.last_scroll();
        self.chart_state.change_view(|view| match other {
            Some(other) => {
                let apart = |finger: Point| (finger.0 - other.0).abs().max(10.0);
                view.zoom(view.position(self.inside(other).0), apart(now) / apart(before));
            }
            None => {
                view.pan(before.0 - now.0);
                view.scroll = (view.scroll + before.1 - now.1).clamp(0.0, last_scroll);
            }
        });
    }

    fn hover(self: &Rc<Self>) {
        let Some(at) = self.hovering.get().filter(|_| !self.probing.get()) else { return };
        let Some(wanted) = self.query_at(at) else { return self.leave() };
        self.probing.set(true);
        let mouse = self.clone();
        self.chart_state.probe(wanted, move |chart_state, hit| {
            mouse.probing.set(false);
            let Some(now) = mouse.hovering.get() else { return };
            hit.as_ref().map_or_else(tip::hide, |hit| tip::show(now.0, now.1, &hit.text));
            if chart_state.hovered.replace(hit.clone()) != hit {
                chart_state.repaint();
            }
            if now != at {
                mouse.hover();
            }
        });
    }

    fn leave(&self) {
        self.hovering.set(None);
        tip::hide();
        if self.chart_state.hovered.take().is_some() {
            self.chart_state.repaint();
        }
    }

    fn wheel(&self, event: &WheelEvent) {
        self.leave();
        let unit = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { ROW };
        let (across, down) = (event.delta_x() * unit, event.delta_y() * unit);
        // A touchpad's pinch comes as Ctrl+wheel too.
        if event.ctrl_key() || event.meta_key() {
            let (x, factor) =
                (self.inside(point(event)).0, (-down.clamp(-40.0, 40.0) / 100.0).exp());
            self.chart_state.change_view(|view| view.zoom(view.position(x), factor));
        } else if event.shift_key() || across.abs() > down.abs() {
            self.chart_state
                .change_view(|view| view.pan(if across == 0.0 { down } else { across }));
        } else {
            return;
        }
        event.prevent_default();
    }

    fn scrolled(&self) {
        let Some(scroller) = self.chart_state.scroller.cast::<HtmlElement>() else { return };
        let scroll = f64::from(scroller.scroll_top());
        if (scroll - self.chart_state.view.get().scroll).abs() > 1.0 || scroll == 0.0 {
            self.chart_state.change_view(|view| view.scroll = scroll);
        }
    }

    fn click(&self, event: &MouseEvent) {
        let is_click = self.travelled.get() <= DRAG && event.detail() <= 1;
        let Some(wanted) = self.query_at(point(event)).filter(|_| is_click) else { return };
        self.chart_state.probe(wanted, |chart_state, hit| match hit {
            // In a secondary chart a click would swap the very picture that was clicked.
            _ if !is_main(chart_state) => {}
            Some(hit) => {
                chart_state.select(&hit);
                activate(&hit.target);
            }
            None => app::adjust(|url_state| url_state.selected = None),
        });
    }

    fn double_click(&self, event: &MouseEvent) {
        let Some(wanted) = self.query_at(point(event)) else { return };
        self.chart_state.probe(wanted, |chart_state, hit| match hit {
            Some(Hit { target: Target::Function { key, .. }, .. }) if !is_main(chart_state) => {
                app::select(key)
            }
            Some(Hit { from, to, .. }) => chart_state.change_view(|view| view.show(from, to)),
            None => chart_state.change_view(|view| view.show(0.0, 1.0)),
        });
    }

    fn menu(&self, event: &MouseEvent) {
        let (x, y) = point(event);
        let Some(wanted) = self.query_at((x, y)) else { return };
        event.prevent_default();
        self.leave();
        self.chart_state.probe(wanted, move |chart_state, hit| {
            let Some(hit @ Hit { from, to, .. }) = hit else { return };
            let Target::Function { key, path } = hit.target.clone() else { return };
            if is_main(chart_state) {
                chart_state.select(&hit);
            }
            let chart_state = chart_state.clone();
            let zoom = MenuItem::new("Zoom to this box", move || {
                chart_state.change_view(|view| view.show(from, to))
            });
            let items = [
                vec![zoom, MenuItem::heading("")],
                ui::function_items(&Selected { function: key, path, group: None }),
            ];
            menu::open(x, y, items.concat());
        });
    }
}

fn is_main(chart_state: &ChartState) -> bool {
    chart_state.setting.borrow().as_ref().is_some_and(|setting| setting.zoom_part.is_some())
}

/// Does what a box that is no function is there for. Says whether it is one of those.
fn activate(target: &Target) -> bool {
    match target {
        Target::Fold => flame::unfold(),
        Target::Lane(label) => timeline::toggle_lane(label),
        Target::Span(span) => app::go(|url_state| url_state.query.spans = Some(span.clone())),
        Target::Function { .. } | Target::Nothing => return false,
    }
    true
}

pub fn key(chart_state: &Rc<ChartState>, key: &str) -> bool {
    let (last_scroll, cursor) = (chart_state.last_scroll(), chart_state.cursor.borrow().clone());
    let zoom = |factor| {
        chart_state.change_view(|view: &mut Viewport| {
            let middle = view.from.midpoint(view.to);
            let focus = cursor.as_ref().map(|hit| hit.from.midpoint(hit.to));
            view.zoom(focus.filter(|x| (view.from..view.to).contains(x)).unwrap_or(middle), factor);
        });
    };
    let scroll = |rows: f64| {
        chart_state
            .change_view(|view| view.scroll = (view.scroll + rows * ROW).clamp(0.0, last_scroll))
    };
    match key {
        "a" => chart_state.change_view(|view| view.pan(-100.0)),
        "d" => chart_state.change_view(|view| view.pan(100.0)),
        "w" => scroll(-4.0),
        "s" => scroll(4.0),
        "+" | "=" => zoom(ZOOM_STEP),
        "-" => zoom(1.0 / ZOOM_STEP),
        "0" => chart_state
            .change_view(|view| *view = Viewport { from: 0.0, to: 1.0, scroll: 0.0, ..*view }),
        "ArrowUp" => step(chart_state, Direction::Up),
        "ArrowDown" => step(chart_state, Direction::Down),
        "ArrowLeft" => step(chart_state, Direction::Left),
        "ArrowRight" => step(chart_state, Direction::Right),
        " " => match cursor {
            Some(hit) if !activate(&hit.target) => {
                chart_state.change_view(|view| view.show(hit.from, hit.to))
            }
            _ => {}
        },
        _ => return false,
    }
    true
}

fn step(chart_state: &Rc<ChartState>, direction: Direction) {
    let beside =
        |hit: &Hit| HitQuery::Beside { row: hit.row, x: hit.from.midpoint(hit.to), direction };
    let wanted = chart_state.cursor.borrow().as_ref().map_or(HitQuery::First, beside);
    chart_state.probe(wanted, |chart_state, hit| {
        let Some(hit) = hit else { return };
        chart_state.select(&hit);
        chart_state.hovered.replace(Some(hit.clone()));
        chart_state.repaint();
        chart_state.go_to(hit, true);
    });
}
