//! The page's end of a worker.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use gloo::events::EventListener;
use js_sys::{Array, Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageEvent, Worker};

use crate::browser;
use crate::protocol::{self, Reply, Request};

const CRASHED: &str = "The analysis stopped, most likely for lack of memory. Reload the page; if \
    it happens again, convert the file with `stackglass export --format glass` first.";

/// One worker, which holds one set of open files.
pub(super) struct WorkerClient {
    worker: Worker,
    waiting: Rc<RefCell<Waiting>>,
    _listeners: [EventListener; 2],
}

#[derive(Default)]
struct Waiting {
    /// The `resolve` and `reject` of each request without an answer, oldest first.
    promises: VecDeque<(Function, Function)>,
    /// Why no more answers will come.
    ended: Option<&'static str>,
}

impl Waiting {
    fn settle(&mut self, outcome: Result<JsValue, JsValue>) {
        let Some((resolve, reject)) = self.promises.pop_front() else { return };
        let _ = match outcome {
            Ok(value) => resolve.call1(&JsValue::NULL, &value),
            Err(reason) => reject.call1(&JsValue::NULL, &reason),
        };
    }

    fn end(&mut self, reason: &'static str) {
        self.ended = Some(reason);
        while !self.promises.is_empty() {
            self.settle(Err(reason.into()));
        }
    }
}

impl WorkerClient {
    /// `started` is a promise from [`browser::start_worker`].
    pub async fn new(started: Promise, on_read: impl Fn(u64) + 'static) -> Result<Self, String> {
        let worker: Worker = JsFuture::from(started)
            .await
            .map_err(|error| format!("The analysis could not start: {}.", browser::reason(error)))?
            .unchecked_into();
        let waiting = Rc::<RefCell<Waiting>>::default();
        let (replied, crashed) = (waiting.clone(), waiting.clone());
        let replies = EventListener::new(&worker, "message", move |event| {
            let message: Array = event.unchecked_ref::<MessageEvent>().data().unchecked_into();
            match protocol::decode(&message.get(0)) {
                Reply::Read(bytes) => on_read(bytes),
                Reply::Answered => replied.borrow_mut().settle(Ok(message.get(1))),
                Reply::Failed(reason) => replied.borrow_mut().settle(Err(reason.into())),
            }
        });
        let crashes =
            EventListener::new(&worker, "error", move |_| crashed.borrow_mut().end(CRASHED));
        Ok(Self { worker, waiting, _listeners: [replies, crashes] })
    }

    /// Resolves to the encoded answer.
    pub async fn send(&self, request: &Request, attached: Vec<JsValue>) -> Result<JsValue, String> {
        if let Some(reason) = self.waiting.borrow().ended {
            return Err(reason.into());
        }
        self.worker.post_message(&protocol::message(request, attached)).map_err(browser::reason)?;
        let answer = Promise::new(&mut |resolve, reject| {
            self.waiting.borrow_mut().promises.push_back((resolve, reject));
        });
        JsFuture::from(answer).await.map_err(browser::reason)
    }

    /// Ends the worker at once, which is also the only way to give its memory back.
    pub fn close(&self) {
        self.worker.terminate();
        self.waiting.borrow_mut().end("The profile was closed.");
    }
}

impl Drop for WorkerClient {
    fn drop(&mut self) {
        self.close();
    }
}
