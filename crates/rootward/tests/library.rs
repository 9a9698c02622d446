//! The Rust interface, and the JIT inside a host.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use rootward::{Heap, Input, Jit, Loaded, Options};
use support::{Ended, STRESS, Scratch};

/// A module whose global root holds `value`, which `@get_NAME` reads after a collection.
fn holder(name: &str, value: i64) -> String {
    format!(
        "@root = internal global ptr addrspace(1) null
         @llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] [{{ i32, ptr, ptr }} {{ i32 65535, ptr @fill, ptr null }}]
         define internal void @fill() {{
           %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
           store i64 {value}, ptr addrspace(1) %box
           store volatile ptr addrspace(1) %box, ptr @root
           ret void
         }}
         define i64 @get_{name}() personality ptr @__gcc_personality_v0 {{
           %before = load volatile ptr addrspace(1), ptr @root
           invoke void @rootward_collect() to label %read unwind label %pad
         read:
           %after = load volatile ptr addrspace(1), ptr @root
           %same = icmp eq ptr addrspace(1) %before, %after
           %value = load i64, ptr addrspace(1) %before
           %result = select i1 %same, i64 %value, i64 -1
           ret i64 %result
         pad:
           %thrown = landingpad {{ ptr, i32 }} cleanup
           store volatile ptr addrspace(1) null, ptr @root
           resume {{ ptr, i32 }} %thrown
         }}
         declare ptr addrspace(1) @rootward_alloc_bytes(i64)
         declare void @rootward_collect()
         declare i32 @__gcc_personality_v0(...)"
    )
}

fn load(jit: &Jit, text: &str) -> rootward::Result<Loaded> {
    // SAFETY: the modules are this file's, and none runs after its test.
    unsafe { jit.load([jit.compile(Input::new("module", text))?]) }
}

fn unload(jit: &Jit, loaded: Loaded) -> rootward::Result<()> {
    // SAFETY: the tests unload only what has returned, and keep no address.
    unsafe { jit.unload(loaded) }
}

fn call(jit: &Jit, name: &str, argument: i64) -> i64 {
    // SAFETY: every function that the tests call takes at most an integer, and returns one.
    let function: extern "C-unwind" fn(i64) -> i64 =
        unsafe { std::mem::transmute(jit.lookup(name).unwrap()) };
    function(argument)
}

fn live_objects(jit: &Jit) -> i64 {
    call(jit, "rootward_collect_cycles", 0);
    call(jit, "rootward_stat", 2)
}

/// A process has one heap, so each test of the JIT runs in a process of its own, under stress.
fn alone(test: impl FnOnce()) {
    const INSIDE: &str = "ROOTWARD_TEST_ALONE";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let (scratch, name) = (Scratch::new(), std::thread::current().name().unwrap().to_owned());
    let mut again = scratch.command(std::env::current_exe().unwrap());
    again
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .env(INSIDE, "1")
        .envs(STRESS.iter().copied());
    let said = Ended::of(&mut again).ok();
    assert!(said.contains("1 passed"), "{said}");
    print!("{said}");
}

#[test]
fn threads_compile_at_once_and_agree() {
    let compile = |level| {
        rootward::compile(Input::new("m", holder("a", 1)), &Options::new().level(level)).unwrap().bytes
    };
    let expected = [0, 1, 2, 3].map(compile);
    std::thread::scope(|scope| {
        for (level, expected) in (0..).zip(&expected) {
            scope.spawn(move || assert!((0..4).all(|_| compile(level) == *expected)));
        }
    });
}

#[test]
fn what_would_end_llvm_is_an_error() {
    let text = "define void @f() {\n call void @llvm.aarch64.clrex()\n call void @llvm.x86.sse2.pause()\n ret void\n}";
    let error = rootward::compile(Input::new("foreign.ll", text), &Options::new()).unwrap_err();
    assert_eq!((error.diagnostics()[0].code, error.diagnostics()[0].file.as_str()), ("llvm", "foreign.ll"));
    rootward::compile(Input::new("m", holder("a", 1)), &Options::new()).unwrap();
}

#[test]
fn a_collector_of_the_host_must_hear_of_modules() {
    let jit = Jit::new(&Options::new().heap(Heap::External)).unwrap();
    let error = load(&jit, "@root = global ptr addrspace(1) null").unwrap_err();
    assert!(error.to_string().contains("nothing defines @rootward_abi_register"), "{error}");
}

#[test]
fn global_roots_come_and_go_with_their_modules() {
    alone(|| {
        for heap in [Heap::Tracing, Heap::Counted] {
            let jit = Jit::new(&Options::new().heap(heap)).unwrap();
            let first = load(&jit, &holder("a", 1)).unwrap();
            load(&jit, &holder("b", 2)).unwrap();
            assert_eq!((call(&jit, "get_a", 0), live_objects(&jit)), (1, 2));
            unload(&jit, first).unwrap();
            assert_eq!((call(&jit, "get_b", 0), live_objects(&jit)), (2, 1));
            assert!(jit.lookup("get_a").is_err() && unload(&jit, first).is_err());
            load(&jit, &holder("a", 3)).unwrap();
            assert_eq!(call(&jit, "get_a", 0), 3);
        }
    });
}

#[test]
fn a_module_in_use_stays_and_a_failed_one_leaves_nothing() {
    alone(|| {
        let jit = Jit::new(&Options::new()).unwrap();
        let user = "declare i64 @get_a()\ndefine i64 @use() {\n %a = call i64 @get_a()\n ret i64 %a\n}";
        assert!(load(&jit, user).unwrap_err().to_string().contains("nothing defines @get_a"));
        let tagged = holder("a", 0) + "\n@rootward_tags = constant [6 x i8] c\"low:0\\00\"";
        load(&jit, &holder("b", 0)).unwrap();
        assert_eq!(load(&jit, &tagged).unwrap_err().diagnostics()[0].code, "mismatch");

        let (provider, user) = (load(&jit, &holder("a", 5)).unwrap(), load(&jit, user).unwrap());
        assert!(load(&jit, &holder("a", 6)).unwrap_err().to_string().contains("get_a"));
        assert!(unload(&jit, provider).unwrap_err().to_string().contains("cannot unload @get_a"));
        assert_eq!(call(&jit, "use", 0), 5);
        unload(&jit, user).and_then(|()| unload(&jit, provider)).unwrap();
    });
}

#[test]
fn running_code_may_have_the_host_load_modules_and_unwind() {
    static JIT: OnceLock<Jit> = OnceLock::new();
    extern "C-unwind" fn evaluate(value: i64) -> i64 {
        let jit = JIT.get().unwrap();
        let loaded = load(jit, &holder("inner", value)).unwrap();
        let value = call(jit, "get_inner", 0);
        unload(jit, loaded).unwrap();
        if value == 0 { std::panic::resume_unwind(Box::new("zero")) } else { value }
    }
    let outer = "
        define i64 @outer(i64 %n) {
          %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
          store volatile i64 100, ptr addrspace(1) %box
          %inner = call i64 @evaluate(i64 %n)
          %held = load volatile i64, ptr addrspace(1) %box
          %sum = add i64 %held, %inner
          ret i64 %sum
        }
        declare i64 @evaluate(i64)
        declare ptr addrspace(1) @rootward_alloc_bytes(i64)";
    alone(|| {
        let jit = JIT.get_or_init(|| Jit::new(&Options::new()).unwrap());
        jit.define("evaluate", evaluate as *const c_void).unwrap();
        load(jit, outer).unwrap();
        assert_eq!(call(jit, "outer", 7), 107);
        assert!(std::panic::catch_unwind(|| call(jit, "outer", 0)).is_err());
        assert_eq!(call(jit, "outer", 8), 108);
    });
}

/// Counts the bytes that Rust code holds, which is all of ours outside the heap.
struct Counting(AtomicIsize);

#[global_allocator]
static HELD: Counting = Counting(AtomicIsize::new(0));

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[test]
fn ten_thousand_rounds_hold_no_more_than_a_hundred() {
    alone(|| {
        let jit = Jit::new(&Options::new().level(0)).unwrap();
        // Compiling is most of a round's time, so objects are used again, each time under a new name.
        let object = jit.compile(Input::new("round", holder("00000", 9))).unwrap();
        let name_at = object.bytes.windows(9).position(|name| name == b"get_00000").unwrap();
        let held_after = |rounds: std::ops::Range<i64>| {
            for round in rounds {
                let (mut object, name) = (object.clone(), format!("get_{round:05}"));
                object.bytes[name_at..][..9].copy_from_slice(name.as_bytes());
                // SAFETY: the module is this file's.
                let loaded = unsafe { jit.load([object]) }.unwrap();
                assert_eq!(call(&jit, &name, 0), 9);
                unload(&jit, loaded).unwrap();
            }
            // SAFETY: it only reads.
            let malloc = unsafe { libc::mallinfo2() };
            let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
            (HELD.0.load(Relaxed), live_objects(&jit), malloc.uordblks + malloc.hblkhd, mappings)
        };
        let (early, late) = (held_after(0..100), held_after(100..10_000));
        println!("bytes of ours, objects, bytes with LLVM's, mappings: {early:?}, then {late:?}");
        // The lists of free memory vary by a few entries. One byte for each round would be ten times this.
        assert!(
            late.0 <= early.0 + 1000
                && late.1 == 0
                && late.2 <= early.2 + (64 << 10)
                && late.3 <= early.3 + 2
        );
    });
}
