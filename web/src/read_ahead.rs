//! Lets the page read a large file while the worker parses it.
//!
//! An importer cannot await, so the worker's own reads make it stand still. Here the page fills a
//! ring in shared memory instead. Browsers allow that only to a page that is cross-origin isolated.

use std::cell::Cell;
use std::rc::Rc;

use js_sys::{Atomics, Int32Array, Promise, Reflect, SharedArrayBuffer, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{File, ReadableStream};

use crate::protocol::LARGEST_INPUT;

const CAPACITY: u32 = 8 << 20;
/// The most that the page reads at once.
pub(crate) const PIECE: u32 = 1 << 20;

/// The counters that follow the ring's bytes. Each is an offset in the file.
const WRITTEN: u32 = 0;
const TAKEN: u32 = 1;
/// In place of the first: the page reads no further.
const ENDED: i32 = -1;

#[wasm_bindgen]
extern "C" {
    /// Unlike a stream's default reader, it fills the same buffer again and again.
    #[wasm_bindgen(js_name = ReadableStreamBYOBReader)]
    type StreamReader;

    #[wasm_bindgen(constructor, catch, js_class = "ReadableStreamBYOBReader")]
    fn new(stream: &ReadableStream) -> Result<StreamReader, JsValue>;

    #[wasm_bindgen(method, js_class = "ReadableStreamBYOBReader")]
    fn read(this: &StreamReader, into: &Uint8Array) -> Promise;

    #[wasm_bindgen(method, js_class = "ReadableStreamBYOBReader")]
    fn cancel(this: &StreamReader) -> Promise;
}

#[derive(Clone)]
pub(crate) struct Ring {
    bytes: Uint8Array,
    counters: Int32Array,
}

impl Ring {
    /// `memory` is that of a [`ReadAhead`].
    pub fn new(memory: &JsValue) -> Self {
        Self {
            bytes: Uint8Array::new_with_byte_offset_and_length(memory, 0, CAPACITY),
            counters: Int32Array::new_with_byte_offset(memory, CAPACITY),
        }
    }

    /// In the worker, waits for the bytes at `offset` and says how many it copied. `None` once the
    /// page has stopped reading, whether at the end of the file or before it.
    pub fn take(&self, offset: u32, into: &mut [u8]) -> Option<u32> {
        let written = loop {
            match Atomics::load(&self.counters, WRITTEN).ok()? {
                ENDED => return None,
                written if written as u32 > offset => break written as u32,
                written => Atomics::wait(&self.counters, WRITTEN, written).ok()?,
            };
        };
        let start = offset % CAPACITY;
        let length = (written - offset).min(CAPACITY - start).min(into.len() as u32);
        self.bytes.subarray(start, start + length).copy_to(&mut into[..length as usize]);
        self.publish(TAKEN, (offset + length) as i32);
        Some(length)
    }

    fn publish(&self, counter: u32, value: i32) {
        let _ = Atomics::store(&self.counters, counter, value);
        let _ = Atomics::notify(&self.counters, counter);
    }

    /// In the page, copies the file in as the worker makes room, and waits until it has all of it.
    async fn fill(&self, reader: &StreamReader, is_wanted: &Cell<bool>) -> Result<(), JsValue> {
        let (mut buffer, mut written) = (js_sys::ArrayBuffer::new(PIECE), 0);
        while is_wanted.get() {
            let start = written % CAPACITY;
            let room = Uint8Array::new_with_byte_offset_and_length(
                &buffer,
                0,
                PIECE.min(CAPACITY - start),
            );
            let result = JsFuture::from(reader.read(&room)).await?;
            if Reflect::get(&result, &"done".into())?.is_truthy() {
                return self.until_taken(written, is_wanted).await;
            }
            let piece: Uint8Array = Reflect::get(&result, &"value".into())?.unchecked_into();
            written += piece.length();
            self.until_taken(written.saturating_sub(CAPACITY), is_wanted).await?;
            self.bytes.set(&piece, start);
            self.publish(WRITTEN, written as i32);
            buffer = piece.buffer();
        }
        Ok(())
    }

    async fn until_taken(&self, offset: u32, is_wanted: &Cell<bool>) -> Result<(), JsValue> {
        loop {
            let taken = Atomics::load(&self.counters, TAKEN)?;
            if !is_wanted.get() {
                return Err(JsValue::NULL);
            } else if taken as u32 >= offset {
                return Ok(());
            }
            let waiting = Atomics::wait_async(&self.counters, TAKEN, taken)?;
            JsFuture::from(Promise::resolve(&Reflect::get(&waiting, &"value".into())?)).await?;
        }
    }
}

/// The page's reading of one file. Dropping it stops that.
pub(crate) struct ReadAhead {
    ring: Ring,
    is_wanted: Rc<Cell<bool>>,
}

impl ReadAhead {
    /// `None` if the file is too small to gain, or the browser lacks the means.
    pub fn start(file: &File) -> Option<Self> {
        let is_isolated = Reflect::get(&js_sys::global(), &"crossOriginIsolated".into()).ok()?;
        let sizes = u64::from(CAPACITY)..=LARGEST_INPUT;
        if !is_isolated.is_truthy() || !sizes.contains(&(file.size() as u64)) {
            return None;
        }
        let reader = StreamReader::new(&file.stream()).ok()?;
        let ring = Ring::new(&SharedArrayBuffer::new(CAPACITY + 8));
        let reading = Self { ring: ring.clone(), is_wanted: Rc::new(Cell::new(true)) };
        let is_wanted = reading.is_wanted.clone();
        spawn_local(async move {
            // After a failure the worker reads the rest itself, and reports the cause if it lasts.
            let _ = ring.fill(&reader, &is_wanted).await;
            ring.publish(WRITTEN, ENDED);
            let _ = JsFuture::from(reader.cancel()).await;
        });
        Some(reading)
    }

    /// What the worker needs for its [`Ring`].
    pub fn memory(&self) -> JsValue {
        self.ring.bytes.buffer().into()
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.is_wanted.set(false);
        let _ = Atomics::notify(&self.ring.counters, TAKEN);
    }
}
