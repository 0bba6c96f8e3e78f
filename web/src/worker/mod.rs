//! The worker: opens files and answers the page's questions, one at a time.

mod open;

use gloo::events::EventListener;
use js_sys::{Array, Uint8Array};
use stackglass_analysis::explorer::Session;
use wasm_bindgen::prelude::*;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};

use crate::protocol::{self, Questions, Reply, Request};

pub fn start() {
    std::panic::set_hook(Box::new(|panic| web_sys::console::error_1(&panic.to_string().into())));
    let mut questions = Questions::default();
    crate::shell::questions(&mut questions);
    crate::views::questions(&mut questions);
    crate::share::questions(&mut questions);

    let mut session = None;
    EventListener::new(&scope(), "message", move |event| {
        let message: Array = event.unchecked_ref::<MessageEvent>().data().unchecked_into();
        match serve(&message, &questions, &mut session) {
            Ok(answer) => reply(&Reply::Answered, Some(answer)),
            Err(cause) => reply(&Reply::Failed(cause), None),
        }
    })
    .forget();
}

fn serve(
    message: &Array,
    questions: &Questions,
    session: &mut Option<Session>,
) -> Result<Uint8Array, String> {
    match protocol::decode(&message.get(0)) {
        Request::Open(opening) => {
            let files: Vec<_> = message.iter().skip(1).map(open::Input::from).collect();
            let (opened, outline, usage) = open::open(&files, &opening)?;
            *session = Some(opened);
            Ok(protocol::encode(&(outline, usage)))
        }
        Request::Ask { kind, query } => {
            let session = session.as_mut().ok_or("No profile is open.")?;
            session.apply(&query)?;
            questions.answer(&kind, &message.get(1), session)
        }
    }
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn reply(reply: &Reply, attached: Option<Uint8Array>) {
    let moved: Array = attached.iter().map(Uint8Array::buffer).collect();
    let message = protocol::message(reply, attached.map(JsValue::from));
    scope().post_message_with_transfer(&message, &moved).unwrap_throw();
}
