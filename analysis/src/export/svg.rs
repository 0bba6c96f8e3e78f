//! The call graph as SVG.
