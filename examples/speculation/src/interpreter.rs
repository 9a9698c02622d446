//! A register machine whose values are lists of numbers, and its interpreter.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use rootward_runtime::native::{Field, Gc, Handle, Scope};

pub const REGISTERS: usize = 2;

#[derive(Clone, Copy)]
pub enum Op {
    /// Puts the sum of both lists' first numbers in front of the list `to`.
    PushSum {
        to: usize,
        from: usize,
    },
    /// Drops a list's first number.
    Pop(usize),
    JumpIfAny(usize, usize),
    Return(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i64),
    Real(f64),
}

rootward_runtime::record! {
    pub struct Cell { next: Field<Cell>, is_real: AtomicI64, bits: AtomicI64 }
}

pub type List = Option<Handle<Cell>>;

/// All that the interpreter needs to go on.
pub struct State {
    pub pc: usize,
    pub steps: u64,
    pub registers: [List; REGISTERS],
}

pub fn push(scope: &mut Scope, list: &List, number: Number) -> List {
    let handle = scope.alloc::<Cell>();
    let cell = handle.get(scope);
    let (is_real, bits) = match number {
        Number::Integer(integer) => (0, integer),
        Number::Real(real) => (1, real.to_bits() as i64),
    };
    cell.is_real.store(is_real, Relaxed);
    cell.bits.store(bits, Relaxed);
    cell.next.set(scope, list.as_ref().map(|list| list.get(scope)));
    Some(handle)
}

/// The first number of a list, and the rest.
pub fn split(scope: &Scope, list: &List) -> Option<(Number, List)> {
    let cell = list.as_ref()?.get(scope);
    let number = match (cell.is_real.load(Relaxed), cell.bits.load(Relaxed)) {
        (0, bits) => Number::Integer(bits),
        (_, bits) => Number::Real(f64::from_bits(bits as u64)),
    };
    Some((number, cell.next.get(scope).map(Gc::to_handle)))
}

fn add(left: Number, right: Number) -> Number {
    let real = |number| match number {
        Number::Integer(integer) => integer as f64,
        Number::Real(real) => real,
    };
    match (left, right) {
        (Number::Integer(left), Number::Integer(right)) => Number::Integer(left.wrapping_add(right)),
        _ => Number::Real(real(left) + real(right)),
    }
}

/// Runs to the end, and gives the result with the number of steps.
pub fn run(
    scope: &mut Scope,
    program: &[Op],
    State { mut pc, mut steps, mut registers }: State,
) -> (List, u64) {
    loop {
        let (op, head) =
            (program[pc], |index: usize| split(scope, &registers[index]).expect("the list is not empty"));
        (pc, steps) = (pc + 1, steps + 1);
        match op {
            Op::PushSum { to, from } => {
                let sum = add(head(to).0, head(from).0);
                registers[to] = push(scope, &registers[to], sum);
            }
            Op::Pop(list) => registers[list] = head(list).1,
            Op::JumpIfAny(list, target) if registers[list].is_some() => pc = target,
            Op::JumpIfAny(..) => {}
            Op::Return(list) => return (registers[list].take(), steps),
        }
    }
}
