//! What the page and the worker say to each other.
//!
//! A message is an array: a [`Request`] or [`Reply`] in postcard, then its attachments.

use std::any::type_name;
use std::collections::BTreeMap;

use js_sys::{Array, Uint8Array};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::given::Role;
use stackglass_analysis::query::Query;
use wasm_bindgen::JsValue;

/// The most bytes of a file that the browser opens.
pub(crate) const LARGEST_INPUT: u64 = 1 << 30;

/// Something that the page wants to know about the open profile, under the current query.
///
/// List each one in its module's `questions`, so that the worker knows it.
pub trait Question: Serialize + DeserializeOwned + Clone + PartialEq + 'static {
    type Answer: Serialize + DeserializeOwned + 'static;

    /// It is about something beside the view, and lets the view's own question go first.
    const ASIDE: bool = false;

    /// Runs in the worker. An error is a sentence for the user.
    fn answer(self, session: &mut Session) -> Result<Self::Answer, String>;
}

type Answerer = fn(&JsValue, &mut Session) -> Result<Uint8Array, String>;

/// Every kind of question that the worker can answer.
#[derive(Default)]
pub struct Questions(BTreeMap<&'static str, Answerer>);

impl Questions {
    pub fn add<Q: Question>(&mut self) {
        self.0.insert(type_name::<Q>(), |question, session| {
            Ok(encode(&decode::<Q>(question).answer(session)?))
        });
    }

    /// Answers an encoded question whose type is named `kind`.
    pub(crate) fn answer(
        &self,
        kind: &str,
        question: &JsValue,
        session: &mut Session,
    ) -> Result<Uint8Array, String> {
        self.0.get(kind).ok_or("The page is out of date. Reload it.")?(question, session)
    }
}

/// Makes questions of types of `analysis` that have an `answer` method of their own.
macro_rules! questions_of_analysis {
    ($($question:ty => $answer:ty),* $(,)?) => {$(
        impl $crate::protocol::Question for $question {
            type Answer = $answer;

            fn answer(
                self,
                session: &mut stackglass_analysis::explorer::Session,
            ) -> Result<$answer, String> {
                <$question>::answer(self, session)
            }
        }
    )*};
}
pub(crate) use questions_of_analysis;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Attached: for each file, the `File`, perhaps its bytes, and perhaps the memory of a
    /// `ReadAhead`. Answered with an `Outline` and a `Usage`.
    Open(Opening),
    /// Attached: the question, whose type is named `kind`.
    Ask { kind: String, query: Query },
}

/// What the files are: so many profiles, so many baselines, then one for each of `roles`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Opening {
    pub profiles: usize,
    pub baselines: usize,
    pub roles: Vec<Role>,
    /// How many of those with a role had been given before.
    pub earlier: usize,
}

/// The worker takes requests in order, so an answer belongs to the oldest one without.
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Bytes read so far of the files being opened.
    Read(u64),
    /// Attached: the answer.
    Answered,
    Failed(String),
}

pub(crate) fn encode(value: &impl Serialize) -> Uint8Array {
    postcard::to_stdvec(value).expect("a message has lengths known in advance")[..].into()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &JsValue) -> T {
    postcard::from_bytes(&Uint8Array::new(bytes).to_vec()).expect("both sides share the types")
}

pub(crate) fn message(head: &impl Serialize, attached: impl IntoIterator<Item = JsValue>) -> Array {
    std::iter::once(encode(head).into()).chain(attached).collect()
}
