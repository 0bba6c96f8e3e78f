//! The call graph in Graphviz's language: the same nodes, words and colours, for `dot` to place.

use std::io::{self, Write};

use crate::graph::{CallGraph, Colour, Edge, Node, Options};
use crate::select::Selection;
use crate::words::plain;

/// Graphviz refuses a quoted string of more than 16,384 bytes, and an escape takes five.
const LONGEST: usize = 3000;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    CallGraph::new(selection, &Options::default()).write_dot(out)
}

impl CallGraph {
    pub fn write_dot(&self, out: &mut dyn Write) -> io::Result<()> {
        let heading = quoted(std::iter::once(&self.title).chain(&self.notes), "\\l");
        writeln!(out, "digraph calls {{")?;
        writeln!(
            out,
            "  graph [label={heading}, labelloc=t, labeljust=l, fontname=Helvetica, fontsize=12];"
        )?;
        let (text, line) = (colour(Colour::Text), colour(Colour::Line));
        write!(out, r#"  node [shape=box, style="filled,rounded", fontname=Helvetica, "#)?;
        writeln!(out, "fontcolor={text}, color={line}];")?;
        writeln!(out, "  edge [fontname=Helvetica, fontsize=11, fontcolor={text}];")?;
        for (index, node) in self.nodes.iter().enumerate() {
            write_node(index, node, out)?;
        }
        for (index, group) in self.groups.iter().enumerate() {
            writeln!(out, "  subgraph cluster{index} {{")?;
            write!(out, "    graph [label={}, ", quoted(&group.heading, "\\l"))?;
            writeln!(
                out,
                r#"style="dashed,rounded", color={line}, bgcolor={}];"#,
                colour(Colour::Tint)
            )?;
            for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].group == Some(index))
            {
                writeln!(out, "    n{node};")?;
            }
            writeln!(out, "  }}")?;
        }
        for (index, edge) in self.edges.iter().enumerate() {
            write_edge(index, edge, out)?;
        }
        writeln!(out, "}}")
    }
}

fn write_node(index: usize, node: &Node, out: &mut dyn Write) -> io::Result<()> {
    let name = format!("{}{}", node.name, if node.recursive { " ↻" } else { "" });
    let label = quoted(std::iter::once(&name).chain(&node.figures), "\\n");
    let (size, fill) = (node.name_size() - 1.0, colour(Colour::Paint(node.paint)));
    let tooltip = tooltip(&node.explanation);
    writeln!(
        out,
        "  n{index} [label={label}, fontsize={size}, fillcolor={fill}, tooltip={tooltip}];"
    )
}

fn write_edge(index: usize, edge: &Edge, out: &mut dyn Write) -> io::Result<()> {
    let [from, to] = [edge.from, edge.to]
        .map(|end| end.map_or_else(|| format!("stub{index}"), |node| format!("n{node}")));
    let (tooltip, colour) = (tooltip(&edge.explanation), colour(edge.colour));
    if edge.is_stub() {
        write!(out, "  stub{index} [label={}, ", quoted(&edge.label, "\\n"))?;
        writeln!(out, "style=rounded, fontsize=11, height=0.25, tooltip={tooltip}];")?;
        return writeln!(out, "  {from} -> {to} [style=dashed, arrowhead=none, color={colour}];");
    }
    let label = quoted(edge.label.iter().map(|line| format!(" {line}")), "\\l");
    let style = if edge.hides.is_empty() { "solid" } else { "dashed" };
    let (thickness, weight) = (edge.thickness(), 1.0 + (5.0 * edge.weight.sqrt()).round());
    write!(out, "  {from} -> {to} [label={label}, style={style}, color={colour}, ")?;
    writeln!(out, "penwidth={thickness:.1}, weight={weight}, tooltip={tooltip}];")
}

fn colour(colour: Colour) -> String {
    format!(r##""#{:06x}""##, colour.rgb())
}

/// A label in which each line is followed by `end`. Graphviz reads escapes such as `\N` and
/// entities such as `&lt;` there.
fn quoted(lines: impl IntoIterator<Item = impl AsRef<str>>, end: &str) -> String {
    let mut text = String::from('"');
    for line in lines {
        for c in plain(line.as_ref()).chars().take(LONGEST) {
            match c {
                '"' | '\\' => text.extend(['\\', c]),
                '&' => text += "&amp;",
                '\u{fffe}' | '\u{ffff}' => text.push('\u{fffd}'),
                _ => text.push(c),
            }
        }
        text += end;
    }
    text + "\""
}

/// Graphviz reads a tooltip's escapes twice.
fn tooltip(explanation: &str) -> String {
    quoted([explanation.replace('\n', ". ").replace('\\', "\\\\").replace('&', "&amp;")], "")
}
