; Helpers that leaf code shares with other code. Each returns the thread's `may_run`. Native code calls them
; with the thread suspended, so that is 0 in leaf code, and 1 in code that has entered.
@rootward_abi_thread = external thread_local(initialexec) global [5 x i64]
@countdown = global i64 0

declare void @start_collector()
declare i64 @collections()
declare i32 @puts(ptr)
declare i32 @__gcc_personality_v0(...)
declare i32 @usleep(i32)
@ok = constant [3 x i8] c"ok\00"

define internal i64 @innermost() noinline personality ptr @__gcc_personality_v0 {
entry:
  br label %loop
loop:
  %turn = phi i64 [0, %entry], [%next, %slept]
  store volatile i64 %turn, ptr @countdown
  invoke i32 @usleep(i32 1) to label %slept unwind label %pad
slept:
  %next = add i64 %turn, 1
  switch i64 %next, label %loop [i64 3, label %done]
pad:
  %exception = landingpad { ptr, i32 } cleanup
  store volatile i64 -1, ptr @countdown
  resume { ptr, i32 } %exception
done:
  %may_run = load volatile i64, ptr getelementptr (i8, ptr @rootward_abi_thread, i64 32)
  ret i64 %may_run
}

define internal i64 @recursive(i64 %depth) noinline {
  %is_last = icmp eq i64 %depth, 0
  br i1 %is_last, label %last, label %deeper
last:
  %may_run = call i64 @innermost()
  ret i64 %may_run
deeper:
  %less = sub i64 %depth, 1
  %result = call i64 @recursive(i64 %less)
  store volatile i64 %result, ptr @countdown
  ret i64 %result
}

define i64 @exported() noinline {
  %may_run = call i64 @recursive(i64 3)
  ret i64 %may_run
}
@other_name = alias i64 (), ptr @exported

define weak i64 @kept_helper() {
  %may_run = call i64 @exported()
  ret i64 %may_run
}

define weak i64 @replaced_helper() {
  %may_run = call i64 @exported()
  ret i64 %may_run
}

; 77 comes from the native `replaced_helper`.
define i64 @leaf() "gc-leaf-function" {
  %a = call i64 @exported()
  %b = call i64 @other_name()
  %c = call i64 @kept_helper()
  %d = call i64 @replaced_helper()
  %ab = add i64 %a, %b
  %cd = add i64 %c, %d
  %sum = add i64 %ab, %cd
  ret i64 %sum
}

define i64 @leaf_call() {
  %may_run = call i64 @exported() "gc-leaf-function"
  ret i64 %may_run
}

; It ends only if its loop polls, although leaf code calls it too.
define internal void @spin(i64 %until) noinline {
  br label %loop
loop:
  %count = call i64 @collections() "gc-leaf-function"
  %is_done = icmp sge i64 %count, %until
  br i1 %is_done, label %done, label %loop
done:
  ret void
}

define void @leaf_spin(i64 %until) "gc-leaf-function" {
  call void @spin(i64 %until)
  ret void
}

declare void @check_leaves()

define i32 @main() {
  call void @check_leaves()
  call void @start_collector()
  call void @spin(i64 3)
  call i32 @puts(ptr @ok)
  ret i32 0
}
