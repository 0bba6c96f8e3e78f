//! The flame graph as SVG.
