//! Builds a module with inkwell and runs it in the JIT. Given a path, it also links an executable.
//!
//! ```text
//! sum(n):  if n == 0 return 0;  box = new(n);  rest = sum(n - 1);  return *box + rest
//! ```

use std::error::Error;

use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::{AddressSpace, IntPredicate};
use rootward::{Input, Jit, Linker, Options};

fn build(context: &Context) -> Result<Module<'_>, BuilderError> {
    let (module, builder) = (context.create_module("sum"), context.create_builder());
    let (word, int) = (context.i64_type(), context.i32_type());
    let reference = context.ptr_type(AddressSpace::from(1));
    let alloc = module.add_function("rootward_alloc_bytes", reference.fn_type(&[word.into()], false), None);

    let sum = module.add_function("sum", word.fn_type(&[word.into()], false), None);
    let [entry, more, done] = ["entry", "more", "done"].map(|name| context.append_basic_block(sum, name));
    let n = sum.get_params()[0].into_int_value();
    builder.position_at_end(entry);
    let is_zero = builder.build_int_compare(IntPredicate::EQ, n, word.const_zero(), "is_zero")?;
    builder.build_conditional_branch(is_zero, done, more)?;
    builder.position_at_end(done);
    builder.build_return(Some(&n))?;

    builder.position_at_end(more);
    let boxed = builder.build_call(alloc, &[word.size_of().into()], "box")?;
    let boxed = boxed.try_as_basic_value().unwrap_basic().into_pointer_value();
    builder.build_store(boxed, n)?;
    let less = builder.build_int_sub(n, word.const_int(1, false), "less")?;
    // The box may move during this call. Nothing here needs to say so.
    let rest = builder.build_call(sum, &[less.into()], "rest")?.try_as_basic_value().unwrap_basic();
    let value = builder.build_load(word, boxed, "value")?;
    let total = builder.build_int_add(value.into_int_value(), rest.into_int_value(), "total")?;
    builder.build_return(Some(&total))?;

    let main = module.add_function("main", int.fn_type(&[], false), None);
    builder.position_at_end(context.append_basic_block(main, "entry"));
    let total = builder.build_call(sum, &[word.const_int(10, false).into()], "total")?;
    let total = total.try_as_basic_value().unwrap_basic().into_int_value();
    builder.build_return(Some(&builder.build_int_truncate(total, int, "status")?))?;
    Ok(module)
}

fn main() -> Result<(), Box<dyn Error>> {
    let context = Context::create();
    let module = build(&context)?;
    // SAFETY: the module is live, and only this thread has its context.
    let input = unsafe { Input::from_module("sum", module.as_mut_ptr()) };
    let options = Options::new();

    let jit = Jit::new(&options)?;
    // SAFETY: `sum` has this type, and returns before the JIT is dropped.
    unsafe {
        jit.load([jit.compile(input.clone())?])?;
        let sum: extern "C" fn(i64) -> i64 = std::mem::transmute(jit.lookup("sum")?);
        println!("sum(100) = {}", sum(100));
    }

    if let Some(executable) = std::env::args_os().nth(1) {
        Linker::new(&options).object(rootward::compile(input, &options)?).link(executable)?;
    }
    Ok(())
}
