//! Sends a process's parent and command line, since it may be gone before the recorder could ask.

use stackglass_ring::image::File;
use stackglass_ring::{MAX_COMMAND, Plain, kind};

use crate::thread::Thread;

/// `born` is when the image began.
pub fn send(thread: &Thread, parent: u32, born: u64) {
    thread.with_ring(|ring| {
        let (file, mut draft) = (File::open(c"/proc/self/cmdline")?, ring.draft()?);
        draft.push(u64::from(parent).bytes());
        let (mut buffer, mut sent) = ([0; 1024], 0);
        while sent < MAX_COMMAND {
            let length = file.read_at(sent as u64, &mut buffer);
            sent += length;
            if !draft.push(&buffer[..length]) || length < buffer.len() {
                break;
            }
        }
        draft.commit(kind::COMMAND, born);
        Some(())
    });
}
