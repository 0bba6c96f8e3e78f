//! Names the global variable at an address.

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};

use super::{Binary, demangle};

impl Binary {
    /// `table`, or `table+0x28` inside one. It reads the symbol tables, so it is for a few addresses.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        let covers = |start: u64, size: u64| address.checked_sub(start).filter(|&at| at < size);
        let own = object::File::parse(&*self.bytes).ok()?;
        own.segments().find_map(|segment| covers(segment.address(), segment.size()))?;
        let separate = self.separate.as_deref().and_then(|bytes| object::File::parse(bytes).ok());
        let files = std::iter::once(&own).chain(&separate);
        let mut symbols = files.flat_map(|file| file.symbols().chain(file.dynamic_symbols()));
        symbols.find_map(|symbol| {
            let offset = covers(symbol.address(), symbol.size())?;
            let name = symbol.name().ok().filter(|_| symbol.kind() == SymbolKind::Data)?;
            // A version may follow, or the number that GCC gives a function's static variable.
            let name = name.split('@').next()?;
            let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            let name = name.rsplit_once('.').filter(|it| is_number(it.1)).map_or(name, |it| it.0);
            let name = demangle(name);
            Some(if offset == 0 { name.to_string() } else { format!("{name}+{offset:#x}") })
        })
    }
}
