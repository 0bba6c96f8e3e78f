//! The call graph as PDF.
