//! Prints the running sums of the numbers on the command line. Compiled code guesses that they are integers.
//! At the first that is not, a guard fails, and the interpreter takes over the compiled frame's state.

mod compiler;
mod interpreter;

use std::error::Error;

use interpreter::{List, Number, Op, State};
use rootward::{Input, Jit, Options};
use rootward_roots::{Anchor, DeoptValue, Walker};
use rootward_runtime::native::{Gc, Heap, Scope};

const SUMS: usize = 0;
const NUMBERS: usize = 1;
const PROGRAM: &[Op] =
    &[Op::PushSum { to: SUMS, from: NUMBERS }, Op::Pop(NUMBERS), Op::JumpIfAny(NUMBERS, 0), Op::Return(SUMS)];

fn word_of(scope: &Scope, list: &List) -> usize {
    list.as_ref().map_or(0, |list| list.get(scope).as_raw())
}

/// # Safety
/// The word is a list, and no collection has run since it was read.
unsafe fn list_of(scope: &Scope, word: usize) -> List {
    // SAFETY: the caller's obligation.
    unsafe { Gc::from_raw(scope, word) }.map(Gc::to_handle)
}

/// The state of the innermost compiled frame.
fn read_state() -> Vec<DeoptValue> {
    // SAFETY: the anchor's frame is this one, and no other thread collects.
    let state = unsafe { Walker::new().next_deopt_state(&mut Anchor::here()) };
    state.expect("the stack can be walked").expect("a guard has failed")
}

/// A guard that fails calls this, and the compiled function returns its result.
extern "C" fn deoptimize() -> usize {
    Heap::hosted().scope(|scope| {
        // A real handler would allocate here, to box numbers say. The state follows the objects.
        let before = read_state();
        scope.collect();
        let after = read_state();
        let moved = before.iter().zip(&after).filter(|(before, after)| before != after).count();

        let [pc, steps, registers @ ..] = <[_; 4]>::try_from(after).expect("each guard lists a `State`");
        // SAFETY: the registers hold lists, and were just read.
        let registers = registers.map(|register| unsafe { list_of(scope, register.bits as usize) });
        let state = State { pc: pc.bits as usize, steps: steps.bits, registers };
        println!("deoptimized after {} steps, and {moved} registers have moved since", state.steps);
        let (result, steps) = interpreter::run(scope, PROGRAM, state);
        println!("the interpreter ended after {steps} steps");
        word_of(scope, &result)
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let parse = |text: String| text.parse().map(Number::Integer).or_else(|_| text.parse().map(Number::Real));
    let numbers = std::env::args().skip(1).map(parse).collect::<Result<Vec<_>, _>>()?;
    if numbers.is_empty() {
        return Err("give some numbers, such as: 1 2 0.5 4".into());
    }
    let jit = Jit::new(&Options::new().deopt(true))?;
    jit.define("__llvm_deoptimize", deoptimize as *const _)?;
    // SAFETY: `compiled` has this type, and returns before the JIT is dropped.
    let compiled: extern "C" fn(usize, usize) -> usize = unsafe {
        jit.load([jit.compile(Input::new("compiled", compiler::compile(PROGRAM)))?])?;
        std::mem::transmute(jit.lookup("compiled")?)
    };
    Heap::hosted().scope(|scope| {
        let sums = interpreter::push(scope, &None, Number::Integer(0));
        let numbers =
            numbers.iter().rev().fold(None, |list, &number| interpreter::push(scope, &list, number));
        let [sums, numbers] = [sums, numbers].map(|list| word_of(scope, &list));
        let result = scope.call(|| compiled(sums, numbers));
        // SAFETY: the program returns a list, and has just done so.
        let mut list = unsafe { list_of(scope, result) };
        while let Some((sum, rest)) = interpreter::split(scope, &list) {
            println!("{sum:?}");
            list = rest;
        }
    });
    Ok(())
}
