//! Where V8 keeps what we read.
//!
//! Node.js exports many offsets and type numbers for debuggers, as `v8dbg_` symbols. The rest are
//! listed here for each version, since V8 changes them freely.

use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

/// The layout of a binary, or else the version of its V8, if it tells that.
pub type Build = Result<Layout, Option<(u32, u32)>>;

/// Offsets are from the start of an object.
pub struct Layout {
    pub types: Types,
    pub code: CodeLayout,
    pub function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    /// The index of a scope's first local.
    pub scope_locals: u64,
    /// Whether the position of a scope's source comes before its locals, and not after its names.
    pub has_early_position: bool,
    pub bytecode_positions: u64,
    pub bytecode_constants: u64,
    pub bytecodes: u64,
    /// The length of each bytecode, for each of three widths of operands. Empty if that is unknown.
    pub bytecode_sizes: Vec<u8>,
    /// The binary is not stripped, so its built-in code has names.
    pub has_names: bool,
}

pub struct Types {
    pub map: u16,
    pub shared: u16,
    pub shared_wrapper: Option<u16>,
    pub scope: u16,
    pub script: u16,
    pub debug_info: u16,
    pub bytecode_array: u16,
    pub interpreter_data: u16,
    pub code: u16,
    /// Of the object that holds machine code. Up to Node.js 19, that is the `Code` itself.
    pub instructions: u16,
}

pub struct CodeLayout {
    /// In the object that holds machine code, where that starts.
    pub instructions: u64,
    /// A baseline function has its bytecodes here.
    pub deoptimisation_data: u64,
    pub positions: u64,
    /// From Node.js 20 on, the address of the first instruction is here.
    pub first_instruction: u64,
    pub flags: u64,
    pub size: u64,
    pub baseline_kind: u32,
    /// Indices in the deoptimisation data.
    pub inlined_count: u64,
    pub literals: u64,
    pub shared: u64,
    pub inlining_positions: u64,
}

pub fn read(file: &object::File) -> Option<Build> {
    const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
    let contents = |symbol: &object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        // A variable that is 0 takes no room in the file.
        Some(section.data_range(symbol.address(), symbol.size()).ok()?.unwrap_or_default())
    };
    let numbers: FxHashMap<&str, u32> =
        FxHashMap::from_iter(file.dynamic_symbols().filter_map(|symbol| {
            let name = symbol.name_bytes().ok()?;
            let name =
                name.strip_prefix(b"v8dbg_").or(name.strip_prefix(b"_ZN2v88internal7Version6"))?;
            let name = str::from_utf8(name).ok()?;
            // A member's name ends with its type, which varies.
            let member = name.strip_prefix("class_").and_then(|it| it.rsplit_once("__"));
            let value = contents(&symbol)?.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
            Some((member.map_or(name, |it| it.0), value))
        }));
    numbers.get("SmiTag")?;
    let version = numbers.get("major_E").copied().zip(numbers.get("minor_E").copied());
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let sizes = symbols.find(|it| it.name_bytes() == Ok(BYTECODE_SIZES.as_bytes()));
    let sizes = sizes.and_then(|it| contents(&it)).unwrap_or_default();
    let has_names = file.symbol_table().is_some();
    Some(
        version.and_then(|version| Layout::new(version, &numbers, sizes, has_names)).ok_or(version),
    )
}

impl Layout {
    fn new(
        version: (u32, u32),
        numbers: &FxHashMap<&str, u32>,
        bytecode_sizes: &[u8],
        has_names: bool,
    ) -> Option<Self> {
        let number =
            |name: &str| numbers.get(name).map(|&it| u64::from(it)).filter(|&it| it < 1 << 16);
        let type_of = |name: &str| Some(number(&format!("type_{name}_TYPE"))? as u16);
        // Chromium's builds compress pointers.
        number("TaggedSize").filter(|&size| size == 8)?;
        // All are in a `Code`, but for the last, which is in a `BytecodeArray`.
        let (deoptimisation_data, first_instruction, flags, size, bytecode_positions) =
            match version {
                (10, 2 | 8) => (16, 40, 48, 40, 32),
                (11, 3) => (16, 40, 48, 56, 32),
                (11, 8) => (8, 32, 40, 44, 32),
                (12, 4 | 9) => (8, 40, 48, 52, 24),
                (13, 6) => (8, 40, 52, 56, 24),
                _ => return None,
            };
        let index = |name: &str, before_node_20| {
            number(&format!("DeoptimizationData{name}Index")).unwrap_or(before_node_20)
        };
        let inlining_positions = index("InliningPositions", 7);
        let code = type_of("Code__CODE")?;
        Some(Self {
            types: Types {
                map: type_of("Map__MAP")?,
                shared: type_of("SharedFunctionInfo__SHARED_FUNCTION_INFO")?,
                shared_wrapper: type_of("SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER"),
                scope: type_of("ScopeInfo__SCOPE_INFO")?,
                script: type_of("Script__SCRIPT")?,
                debug_info: type_of("DebugInfo__DEBUG_INFO")?,
                bytecode_array: type_of("BytecodeArray__BYTECODE_ARRAY")?,
                interpreter_data: type_of("InterpreterData__INTERPRETER_DATA")?,
                code,
                instructions: type_of("InstructionStream__INSTRUCTION_STREAM").unwrap_or(code),
            },
            code: CodeLayout {
                instructions: number("InstructionStream__instruction_start")
                    .or(number("Code__instruction_start"))?,
                deoptimisation_data,
                positions: deoptimisation_data + 8,
                first_instruction,
                flags,
                size,
                baseline_kind: number("CodeKindBaseline")? as u32,
                inlined_count: index("InlinedFunctionCount", 1),
                literals: index("LiteralArray", 2),
                shared: inlining_positions.checked_sub(1)?,
                inlining_positions,
            },
            function_shared: number("JSFunction__shared")?,
            shared_name: number("SharedFunctionInfo__name_or_scope_info")?,
            shared_script: number("SharedFunctionInfo__script")
                .or(number("SharedFunctionInfo__script_or_debug_info"))?,
            scope_locals: number("scopeinfo_idx_first_vars")?,
            has_early_position: version >= (12, 8),
            bytecode_positions,
            bytecode_constants: if version >= (12, 4) { 40 } else { 16 },
            bytecodes: number("BytecodeArray__data")?,
            bytecode_sizes: bytecode_sizes.into(),
            has_names,
        })
    }
}
