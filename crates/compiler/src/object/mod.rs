//! Turns the back end's stack maps into GC maps.

mod stack_maps;

use rootward_map::record::{self, Location, Number, Register, Safepoint, StateValue};

use self::stack_maps::Operand;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Linkage, Module, word_bytes};
use crate::maps::Maps;
use crate::options::Step;
use crate::system;
use crate::unit::Unit;

/// Chooses the sections of a module's functions and constructors.
///
/// - Needs: the back end runs next.
/// - Ensures: each function has a section of its own, so the linker can drop it together with its map.
///
/// ```diff
/// -define void @f() {
/// +define void @f() section ".text.f" {
/// ```
pub fn arrange(module: &Module) {
    for function in module.emitted_functions().into_iter().filter(|function| !function.has_section()) {
        function.set_section(&system::text_section(&function.name()));
    }
    // Through the C API, LLVM would list these in `.ctors` and `.dtors`, which lld does not run.
    for (list, is_start) in [("llvm.global_ctors", true), ("llvm.global_dtors", false)] {
        for entry in module.take_array(list).into_iter().filter(|entry| !entry.is_zero()) {
            let [priority, function, owner] = [0, 1, 2].map(|field| entry.operand(field));
            let owner = Some(owner).filter(|owner| owner.is_variable() || owner.is_function());
            if owner.is_some_and(|owner| owner.is_declaration()) {
                continue;
            }
            let pointer =
                module.add_variable("rootward.constructor", function.ty()).aligned(word_bytes() as u32);
            pointer.set_initializer(function);
            pointer.set_linkage(Linkage::LLVMPrivateLinkage);
            pointer.set_section(&system::constructor_section(is_start, priority.integer().unwrap_or(0)));
            owner.into_iter().for_each(|owner| pointer.share_comdat(owner));
        }
    }
}

pub fn write_maps(object: &[u8], maps: &Maps, unit: &Unit) -> Fallible<Vec<u8>> {
    let target = unit.target;
    let unexpected = |what: &str| Box::new(Diagnostic::from_llvm(format!("its object has {what}")));
    let file = system::ObjectFile::parse(object).ok_or_else(|| unexpected("a damaged structure"))?;
    let mut safepoints = vec![Vec::new(); maps.functions.len()];
    for site in stack_maps::read(file.stack_maps()).ok_or_else(|| unexpected("unreadable stack maps"))? {
        let (function, live) =
            maps.sites.get(site.id as usize).ok_or_else(|| unexpected("a stack map that is not ours"))?;
        let known: &mut Vec<Safepoint> = &mut safepoints[*function];
        let out_of_reach = || {
            unexpected(&format!("the roots of @{} out of the walker's reach", maps.functions[*function].name))
        };
        let place = |register, offset| {
            let is_steady =
                |&register: &_| register != Register::Stack || !maps.functions[*function].shifts_stack;
            Some(Location { register: target.register(register).filter(is_steady)?, offset })
        };
        let number = |operand: &Operand| match *operand {
            Operand::Constant(number) => Some(Number::Constant(number)),
            Operand::Stored(register, offset) => place(register, offset).map(Number::Stored),
            Operand::Address(register, offset) => place(register, offset).map(Number::Address),
        };
        let numbers: Vec<_> =
            site.operands.iter().map(number).collect::<Option<_>>().ok_or_else(out_of_reach)?;
        let roots = maps.states.get(&(site.id as usize));
        let (location, numbers) = match (&numbers[..], roots.map_or(0, Vec::len)) {
            // A safepoint without roots needs no location. Repeating the previous one takes the fewest bits.
            ([], 0) => (known.last().map(|last| last.location).unwrap_or_default(), &[][..]),
            ([Number::Address(block), rest @ ..], count) if rest.len() == count => (*block, rest),
            _ => return Err(unexpected("a stack map with other operands than its call")),
        };
        let value = |(&root, &number)| StateValue { root, number };
        known.extend(unit.takes(Step::Records).then(|| Safepoint {
            offset: site.offset,
            location,
            live: live.clone(),
            state: roots.map(|roots| roots.iter().zip(numbers).map(value).collect()),
        }));
    }
    let records = maps.functions.iter().zip(safepoints).map(|(function, mut safepoints)| {
        safepoints.sort_by_key(|safepoint| safepoint.offset);
        record::encode(&function.frame, &safepoints).map_err(|error| {
            let error = Diagnostic::unsupported(error.to_string(), "split the function");
            Box::new(Diagnostic { function: Some(function.name.clone()), ..error })
        })
    });
    file.with_records(&records.collect::<Fallible<Vec<_>>>()?)
        .ok_or_else(|| unexpected("a section of Rootward's that it did not make"))
}
