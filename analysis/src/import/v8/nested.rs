//! A tree whose nodes hold their children. A JSON parser would recurse on its depth, so the text
//! is first cut into one flat object for each node.

use super::{Node, Nodes};
use crate::import::{OpenError, json};

/// `head` is well-formed JSON.
pub(super) fn nodes(head: &[u8]) -> Result<Nodes, OpenError> {
    let (mut nodes, mut ids) = (Nodes::default(), Vec::new());
    for (text, parent) in flatten(head) {
        let mut node: Node = json::inner(&text, "head")?;
        // The oldest files have the frame's fields in the node itself.
        if node.call_frame == Default::default() {
            node.call_frame = json::inner(&text, "head")?;
        }
        if node.id == 0 {
            node.id = -1 - ids.len() as i32;
        }
        node.parent = parent.map(|parent| ids[parent]);
        ids.push(node.id);
        nodes.push(node);
    }
    Ok(nodes)
}

/// Each node's text, with an empty list of children, and its parent's row. Parents come first.
fn flatten(head: &[u8]) -> Vec<(Vec<u8>, Option<usize>)> {
    let mut rows = vec![(Vec::new(), None)];
    // The open nodes, each with the number of braces that are open in it.
    let mut open = vec![(0, 0)];
    let mut strings = json::Strings::default();
    for &byte in head {
        let Some((row, braces)) = open.last_mut() else { break };
        let text = &mut rows[*row].0;
        let among_children = text.ends_with(b"\"children\":[");
        match byte {
            _ if strings.hold(byte) => text.push(byte),
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b',' if among_children => {}
            b'{' if among_children => {
                rows.push((vec![byte], Some(*row)));
                open.push((rows.len() - 1, 1));
            }
            _ => {
                text.push(byte);
                *braces += i64::from(byte == b'{') - i64::from(byte == b'}');
                if byte == b'}' && *braces == 0 {
                    open.pop();
                }
            }
        }
    }
    rows
}
