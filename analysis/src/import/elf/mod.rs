//! Names addresses from an ELF file.
