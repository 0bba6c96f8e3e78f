//! Writes a C++ function's parameters from the debug information, as a demangler would.

use super::entries::Entry;
use super::functions::Functions;

impl<'a, 'data> Functions<'a, 'data> {
    /// Such as `(int, char const*) const`. `function` is a declaration or a function's type.
    pub(super) fn parameters(&self, function: Entry<'a, 'data>, steps: &mut u32) -> String {
        let children = function.children().into_iter().flat_map(|child| match child.tag() {
            Some(gimli::DW_TAG_GNU_formal_parameter_pack) => child.children(),
            _ => vec![child],
        });
        let (mut types, mut qualifier) = (Vec::new(), "");
        for child in children {
            match child.tag() {
                Some(gimli::DW_TAG_formal_parameter) if child.has(gimli::DW_AT_artificial) => {
                    let object = self.unqualified_type(child).and_then(|this| self.type_of(this));
                    if object.and_then(Entry::tag) == Some(gimli::DW_TAG_const_type) {
                        qualifier = " const";
                    }
                }
                Some(gimli::DW_TAG_formal_parameter) => {
                    types.push(self.type_name(self.unqualified_type(child), steps));
                }
                Some(gimli::DW_TAG_unspecified_parameters) => types.push("...".into()),
                _ => {}
            }
        }
        format!("({}){qualifier}", types.join(", "))
    }

    fn type_of(&self, entry: Entry<'a, 'data>) -> Option<Entry<'a, 'data>> {
        self.units.follow(entry, gimli::DW_AT_type)
    }

    /// A parameter's own `const` is no part of its function's signature.
    fn unqualified_type(&self, parameter: Entry<'a, 'data>) -> Option<Entry<'a, 'data>> {
        const LONGEST_CHAIN: usize = 32;
        let is_transparent = |entry: &Entry| {
            matches!(
                entry.tag(),
                Some(
                    gimli::DW_TAG_typedef
                        | gimli::DW_TAG_const_type
                        | gimli::DW_TAG_volatile_type
                        | gimli::DW_TAG_restrict_type
                )
            )
        };
        let chain = std::iter::successors(self.type_of(parameter), |&entry| self.type_of(entry));
        chain.take(LONGEST_CHAIN).find(|entry| !is_transparent(entry))
    }

    fn type_name(&self, entry: Option<Entry<'a, 'data>>, steps: &mut u32) -> String {
        const UNKNOWN: &str = "?";
        let Some(entry) = entry else { return "void".into() };
        let (Some(tag), Some(left)) = (entry.tag(), steps.checked_sub(1)) else {
            return UNKNOWN.into();
        };
        *steps = left;
        let inner = self.type_of(entry);
        let suffix = match tag {
            gimli::DW_TAG_typedef | gimli::DW_TAG_restrict_type => "",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_ptr_to_member_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_array_type => " []",
            gimli::DW_TAG_subroutine_type => &format!(" {}", self.parameters(entry, steps)),
            gimli::DW_TAG_base_type | gimli::DW_TAG_unspecified_type => {
                let name = entry.string(gimli::DW_AT_name);
                return name.as_deref().map_or(UNKNOWN, usual_spelling).into();
            }
            _ => return self.scope_name(entry, steps).unwrap_or(UNKNOWN.into()),
        };
        self.type_name(inner, steps) + suffix
    }
}

fn usual_spelling(gcc: &str) -> &str {
    match gcc {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        "__int128 unsigned" => "unsigned __int128",
        same => same,
    }
}
