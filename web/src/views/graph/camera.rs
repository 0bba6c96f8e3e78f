//! Which part of the drawing is on screen. Moving it sets one attribute and renders nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::link::parts::GRAPH_CAMERA;
use stackglass_analysis::graph::{Point, Rect};
use stackglass_analysis::query::FunctionKey;
use wasm_bindgen::JsCast;
use web_sys::{Element, SvgElement};
use yew::prelude::*;

use super::questions::Drawn;
use crate::app::{self, Postponed};
use crate::browser;

const SCALES: [f64; 2] = [0.03, 4.0];
/// A drawing with room to spare is enlarged, up to this.
const ROOMY: f64 = 1.25;
/// A drawing that fits at this scale or more opens whole.
const READABLE: f64 = 0.75;
/// So much of the drawing always stays in the frame, and a revealed node stays so far from its edge.
const KEPT: f64 = 80.0;
const INSET: f64 = 48.0;
/// A press that moves no farther is a click.
const SLOP: f64 = 4.0;

thread_local! {
    static HELD: RefCell<Option<FunctionKey>> = RefCell::default();
}

/// Has the next drawing placed so that the node of `function` does not move.
pub(super) fn hold(function: Option<FunctionKey>) {
    HELD.set(function);
}

/// A point of the drawing is at `(x, y) + point * scale` in the frame.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct CameraPosition {
    x: f64,
    y: f64,
    scale: f64,
    /// The size of the drawing, which tells whether a position from the URL is still of this one.
    of: [u32; 2],
}

#[derive(Clone)]
pub(super) struct Camera(Rc<CameraState>);

#[derive(Default)]
struct CameraState {
    frame: NodeRef,
    position: Cell<CameraPosition>,
    drawn: RefCell<Option<Rc<Drawn>>>,
    /// Each pointer that is down, and where it was last.
    pointers: RefCell<Vec<(i32, Point)>>,
    saving: RefCell<Option<Postponed>>,
}

#[hook]
pub(super) fn use_camera(frame: &NodeRef, drawn: &Rc<Drawn>, selected: Option<usize>) -> Camera {
    let camera =
        Camera(use_memo((), |()| CameraState { frame: frame.clone(), ..CameraState::default() }));
    let listening = camera.clone();
    use_effect_with((), move |()| {
        let listeners = listening.listen();
        move || drop((listeners, listening.0.saving.take()))
    });
    let (aimed, shown) = (camera.clone(), drawn.clone());
    use_effect_with(Rc::as_ptr(drawn), move |_| aimed.show(shown, selected));
    let (following, rect) = (camera.clone(), selected.map(|node| drawn.drawing.nodes[node].rect));
    let function = selected.map(|node| drawn.graph.nodes[node].function.clone());
    let has_started = use_mut_ref(|| false);
    use_effect_with(function, move |_| {
        // At first the URL has the say on what is in view.
        if let (true, Some(rect)) = (has_started.replace(true), rect) {
            following.reveal(rect);
        }
    });
    let resized = camera.clone();
    let size = app::use_size(frame);
    use_effect_with(size, move |_| resized.paint());
    camera
}

impl Camera {
    pub fn pan(&self, across: f64, down: f64) {
        let position = self.0.position.get();
        self.aim(CameraPosition { x: position.x + across, y: position.y + down, ..position });
    }

    /// Zooms about a point of the frame, or else its middle.
    pub fn zoom(&self, factor: f64, about: Option<Point>) {
        let (position, about) = (self.0.position.get(), about.unwrap_or(self.frame().centre()));
        let scale = (position.scale * factor).clamp(SCALES[0], SCALES[1]);
        let moved = |about: f64, origin: f64| about - (about - origin) * scale / position.scale;
        self.aim(CameraPosition {
            x: moved(about.x, position.x),
            y: moved(about.y, position.y),
            scale,
            ..position
        });
    }

    pub fn fit(&self) {
        let [width, height] = self.0.position.get().of.map(f64::from);
        self.centre(Point { x: width / 2.0, y: height / 2.0 }, self.fitting_scale());
    }

    /// Gives a node the keyboard's focus.
    pub fn focus(&self, node: usize) {
        if let Some(element) = self.part(&format!("[data-node='{node}']")) {
            let _ = element.unchecked_into::<SvgElement>().focus();
        }
    }

    /// Takes the position that the URL has of this drawing, or holds a node still, or starts afresh.
    fn show(&self, drawn: Rc<Drawn>, selected: Option<usize>) {
        let size = drawn.drawing.size;
        let (last, of) = (self.0.position.get(), [size.width as u32, size.height as u32]);
        let was_fitted = last.scale > 0.0 && last.scale < 1.0 && self.has_all_in_view();
        let before = self.0.drawn.replace(Some(drawn.clone()));
        let held = HELD.take();
        let is_new_centre = held.as_ref().is_some_and(|held| {
            drawn.graph.centre.is_some() && drawn.node_of(held) == drawn.graph.centre
        });
        let marked = selected.or(drawn.graph.centre).map(|node| &drawn.graph.nodes[node].function);
        let spot = |drawn: &Drawn| {
            Some(drawn.drawing.nodes[drawn.node_of(held.as_ref().or(marked)?)?].rect.centre())
        };
        let was = before.and_then(|before| spot(&before)).filter(|&was| self.has_in_view(was));
        let saved: CameraPosition = app::url_state().part(GRAPH_CAMERA);
        self.0.position.set(CameraPosition { of, ..last });
        match was.zip(spot(&drawn)) {
            _ if held.is_none()
                && saved.of == of
                && (SCALES[0]..=SCALES[1]).contains(&saved.scale) =>
            {
                self.aim(saved)
            }
            _ if held.is_none() && was_fitted => self.fit(),
            Some((was, is)) => {
                // A new sub-graph is there to be read.
                let scale = if is_new_centre { last.scale.max(1.0) } else { last.scale };
                let (x, y) = (
                    last.x + was.x * last.scale - is.x * scale,
                    last.y + was.y * last.scale - is.y * scale,
                );
                self.aim(CameraPosition { x, y, scale, of });
            }
            None => self.start_at(
                drawn.drawing.nodes[selected.or(drawn.graph.centre).unwrap_or(drawn.hottest())]
                    .rect
                    .centre(),
            ),
        }
    }

    fn has_all_in_view(&self) -> bool {
        // A drawing's own margin may be cut off.
        let [width, height] = self.0.position.get().of.map(f64::from);
        let corners = [Point { x: 15.0, y: 15.0 }, Point { x: width - 15.0, y: height - 15.0 }];
        corners.into_iter().all(|corner| self.has_in_view(corner))
    }

    /// As near to `spot` as leaves the frame full, and never so small that text is hard to read.
    fn start_at(&self, spot: Point) {
        let (frame, scale) =
            (self.frame(), Some(self.fitting_scale()).filter(|&it| it >= READABLE).unwrap_or(1.0));
        let [width, height] = self.0.position.get().of.map(f64::from);
        let near = |spot: f64, length: f64, room: f64| {
            let half = (room / scale).min(length) / 2.0;
            spot.min(length - half).max(half)
        };
        let middle =
            Point { x: near(spot.x, width, frame.width), y: near(spot.y, height, frame.height) };
        self.centre(middle, scale);
    }

    fn fitting_scale(&self) -> f64 {
        let (frame, [width, height]) = (self.frame(), self.0.position.get().of.map(f64::from));
        (frame.width / width).min(frame.height / height).clamp(SCALES[0], ROOMY)
    }

    fn centre(&self, spot: Point, scale: f64) {
        let middle = self.frame().centre();
        let (x, y) = (middle.x - spot.x * scale, middle.y - spot.y * scale);
        self.aim(CameraPosition { x, y, scale, ..self.0.position.get() });
    }

    fn has_in_view(&self, spot: Point) -> bool {
        let (frame, CameraPosition { x, y, scale, .. }) = (self.frame(), self.0.position.get());
        (0.0..frame.width).contains(&(x + spot.x * scale))
            && (0.0..frame.height).contains(&(y + spot.y * scale))
    }

    /// Pans no farther than brings `rect` in. One that is half in stays put: it may be under the
    /// pointer, between two clicks.
    fn reveal(&self, rect: Rect) {
        if self.has_in_view(rect.centre()) {
            return;
        }
        let (frame, CameraPosition { x, y, scale, .. }) = (self.frame(), self.0.position.get());
        let short = |start: f64, length: f64, room: f64| {
            (room - INSET - start - length).min(0.0).max(INSET - start)
        };
        self.pan(
            short(x + rect.x * scale, rect.width * scale, frame.width),
            short(y + rect.y * scale, rect.height * scale, frame.height),
        );
    }

    fn aim(&self, position: CameraPosition) {
        let (frame, [width, height]) = (self.frame(), position.of.map(f64::from));
        let kept = |origin: f64, length: f64, room: f64| {
            origin.min(room - KEPT).max(KEPT - length * position.scale)
        };
        self.0.position.set(CameraPosition {
            x: kept(position.x, width, frame.width),
            y: kept(position.y, height, frame.height),
            ..position
        });
        self.paint();
        let position = self.0.position.get();
        let position = CameraPosition {
            x: position.x.round(),
            y: position.y.round(),
            scale: (position.scale * 1e3).round() / 1e3,
            ..position
        };
        let save = move || app::adjust(|url_state| url_state.set_part(GRAPH_CAMERA, &position));
        self.0.saving.replace(Some(Postponed::new(save)));
    }

    fn paint(&self) {
        let (frame, CameraPosition { x, y, scale, .. }) = (self.frame(), self.0.position.get());
        let parts =
            self.part(".graph-world").zip(self.part(".graph-map")).zip(self.part(".graph-window"));
        let Some(((world, map), window)) = parts.filter(|_| scale > 0.0) else { return };
        let _ =
            world.set_attribute("transform", &format!("translate({x:.0} {y:.0}) scale({scale})"));
        for (name, value) in
            [("x", -x), ("y", -y), ("width", frame.width), ("height", frame.height)]
        {
            let _ = window.set_attribute(name, &format!("{:.0}", value / scale));
        }
        let _ = map.toggle_attribute_with_force("hidden", self.has_all_in_view());
    }

    fn frame(&self) -> Rect {
        let size = |frame: Element| (frame.client_width().into(), frame.client_height().into());
        let (width, height) = self.0.frame.cast().map(size).unwrap_or_default();
        Rect { x: 0.0, y: 0.0, width, height }
    }

    fn part(&self, selector: &str) -> Option<Element> {
        self.0.frame.cast::<Element>()?.query_selector(selector).ok()?
    }

    fn listen(&self) -> Vec<EventListener> {
        let on = |selector: &str, kind: &'static str, handle: fn(&Self, &Element, &Event)| {
            let (camera, element) = (self.clone(), self.part(selector)?);
            let (target, options) =
                (element.clone(), EventListenerOptions::enable_prevent_default());
            let handle = move |event: &Event| handle(&camera, &element, event);
            Some(EventListener::new_with_options(&target, kind, options, handle))
        };
        let listeners = [
            on(".graph-canvas", "wheel", Self::wheel),
            on(".graph-canvas", "pointerdown", Self::press),
            on(".graph-canvas", "pointermove", Self::drag),
            on(".graph-canvas", "pointerup", Self::release),
            on(".graph-canvas", "pointercancel", Self::release),
            on(".graph-world", "keyup", Self::follow_focus),
            on(".graph-map", "pointerdown", Self::jump),
            on(".graph-map", "pointermove", Self::jump),
        ];
        listeners.into_iter().flatten().collect()
    }

    fn wheel(&self, canvas: &Element, event: &Event) {
        let event: &WheelEvent = event.unchecked_ref();
        event.prevent_default();
        let pixels = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { 20.0 };
        let (across, down) = (event.delta_x() * pixels, event.delta_y() * pixels);
        if event.ctrl_key() || event.meta_key() {
            self.zoom((-down.clamp(-25.0, 25.0) / 100.0).exp(), Some(within(canvas, event)));
        } else if event.shift_key() {
            self.pan(-across - down, 0.0);
        } else {
            self.pan(-across, -down);
        }
    }

    fn press(&self, canvas: &Element, event: &Event) {
        let event: &PointerEvent = event.unchecked_ref();
        let mut pointers = self.0.pointers.borrow_mut();
        if event.is_primary() {
            pointers.clear();
        }
        if event.button() != 2 {
            pointers.push((event.pointer_id(), within(canvas, event)));
        }
    }

    fn drag(&self, canvas: &Element, event: &Event) {
        let event: &PointerEvent = event.unchecked_ref();
        let (id, now) = (event.pointer_id(), within(canvas, event));
        let mut pointers = self.0.pointers.borrow_mut();
        let Some(index) = pointers.iter().position(|&(other, _)| other == id) else { return };
        let (last, fingers) = (pointers[index].1, pointers.len() as f64);
        let distance = |one: Point, other: Point| (one.x - other.x).hypot(one.y - other.y);
        if event.buttons() == 0 || !canvas.has_pointer_capture(id) && distance(now, last) <= SLOP {
            return;
        }
        // The click that ends a drag then goes to the canvas, and not to a node.
        let _ = canvas.set_pointer_capture(id);
        pointers[index].1 = now;
        self.pan((now.x - last.x) / fingers, (now.y - last.y) / fingers);
        if let [(_, one), (_, other)] = pointers[..] {
            let factor = distance(one, other) / distance(last, [other, one][index]).max(1.0);
            self.zoom(factor, Some((one + other) * 0.5));
        }
    }

    fn release(&self, _: &Element, event: &Event) {
        let id = event.unchecked_ref::<PointerEvent>().pointer_id();
        self.0.pointers.borrow_mut().retain(|&(other, _)| other != id);
    }

    /// Brings in what Tab has reached.
    fn follow_focus(&self, world: &Element, event: &Event) {
        let is_tab = event.unchecked_ref::<KeyboardEvent>().key() == "Tab";
        let focused = browser::closest(event, "[tabindex]").filter(|_| is_tab);
        let Some((focused, canvas)) = focused.zip(world.parent_element()) else { return };
        let (bounds, origin) =
            (focused.get_bounding_client_rect(), canvas.get_bounding_client_rect());
        let CameraPosition { x, y, scale, .. } = self.0.position.get();
        self.reveal(Rect {
            x: (bounds.x() - origin.x() - x) / scale,
            y: (bounds.y() - origin.y() - y) / scale,
            width: bounds.width() / scale,
            height: bounds.height() / scale,
        });
    }

    fn jump(&self, map: &Element, event: &Event) {
        let event: &PointerEvent = event.unchecked_ref();
        if event.type_() == "pointerdown" {
            let _ = map.set_pointer_capture(event.pointer_id());
        }
        if map.has_pointer_capture(event.pointer_id()) {
            let position = self.0.position.get();
            let scale = f64::from(position.of[0]) / map.get_bounding_client_rect().width();
            self.centre(within(map, event) * scale, position.scale);
        }
    }
}

fn within(element: &Element, event: &MouseEvent) -> Point {
    let bounds = element.get_bounding_client_rect();
    Point {
        x: f64::from(event.client_x()) - bounds.x(),
        y: f64::from(event.client_y()) - bounds.y(),
    }
}
