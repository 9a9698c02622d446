@buffer = internal global [512 x i8] zeroinitializer, align 16
@static = internal addrspace(1) global i64 2

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare ptr @malloc(i64)
declare void @free(ptr)

define i64 @check_shared_pad_with_a_constant_and_a_derived_pointer() personality ptr @__gcc_personality_v0 {
entry:
  %one = invoke REF @rootward_alloc(i64 16, i64 2) to label %allocated unwind label %pad
allocated:
  store i64 40, REF %one
  %far = getelementptr i8, REF %one, i64 -4096
  invoke void @collect() to label %later unwind label %pad
later:
  invoke void @throw() to label %wrong unwind label %pad
pad:
  %a = phi REF [ null, %entry ], [ null, %allocated ], [ %far, %later ]
  %b = phi REF [ null, %entry ], [ %one, %allocated ], [ @static, %later ]
  %caught = landingpad { ptr, i32 } cleanup
  call void @collect()
  %near = getelementptr i8, REF %a, i64 4096
  %sum = call i64 @sum(REF %near, REF %b)
  ret i64 %sum
wrong:
  ret i64 0
}

define void @add_while_unwinding(REF %total) personality ptr @__gcc_personality_v0 {
entry:
  %part = call REF @new(i64 2)
  invoke void @throw() to label %done unwind label %pad
pad:
  %token = landingpad token cleanup
  %sum = call i64 @sum(REF %total, REF %part)
  call void @collect()
  store i64 %sum, REF %total
  resume token %token
done:
  ret void
}

define i64 @check_token_pad_resumes() personality ptr @__gcc_personality_v0 {
entry:
  %total = call REF @new(i64 40)
  invoke void @add_while_unwinding(REF %total) to label %wrong unwind label %pad
pad:
  %caught = landingpad { ptr, i32 } cleanup
  %number = load i64, REF %total
  ret i64 %number
wrong:
  ret i64 0
}

define void @jump_back() noinline {
  call void @collect()
  call void @_longjmp(ptr @buffer, i32 1)
  unreachable
}

define i64 @check_longjmp_past_other_roots_and_dynamic_allocas() {
entry:
  %changed = alloca REF
  %kept = call REF @new(i64 40)
  %again = call i32 @_setjmp(ptr @buffer)
  %is_first = icmp eq i32 %again, 0
  br i1 %is_first, label %first, label %second
first:
  %count = load volatile i64, ptr @two
  %cells = alloca REF, i64 %count
  %other = call REF @new(i64 7)
  store volatile REF %other, ptr %cells
  %late = call REF @new(i64 2)
  store volatile REF %late, ptr %changed
  call void @jump_back()
  %wrong = call i64 @sum(REF %other, REF %late)
  ret i64 %wrong
second:
  call void @collect()
  %seen = load volatile REF, ptr %changed
  %sum = call i64 @sum(REF %kept, REF %seen)
  ret i64 %sum
}

; Keeps an argument, an array of roots and a far pointer over its suspensions.
define ptr @generator(REF %out) presplitcoroutine {
entry:
  %cells = alloca [2 x REF]
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %size = call i64 @llvm.coro.size.i64()
  %memory = call ptr @malloc(i64 %size)
  %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
  %index = load volatile i1, ptr @true
  %lane = zext i1 %index to i64
  %cell = getelementptr REF, ptr %cells, i64 %lane
  %one = call REF @new(i64 40)
  store volatile REF %one, ptr %cell
  %other = call REF @new(i64 2)
  %far = getelementptr i8, REF %other, i64 100000
  %first = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %first, label %suspended [ i8 0, label %resumed
                                       i8 1, label %destroyed ]
resumed:
  call void @collect()
  %a = load volatile REF, ptr %cell
  %b = getelementptr i8, REF %far, i64 -100000
  %sum = call i64 @sum(REF %a, REF %b)
  store i64 %sum, REF %out
  %second = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %second, label %suspended [ i8 1, label %destroyed ]
destroyed:
  %freed = call ptr @llvm.coro.free(token %id, ptr %handle)
  call void @free(ptr %freed)
  br label %suspended
suspended:
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}

define i64 @check_coroutine() {
  %out = call REF @new(i64 0)
  %handle = call ptr @generator(REF %out)
  call void @collect()
  call void @llvm.coro.resume(ptr %handle)
  call void @collect()
  call void @llvm.coro.destroy(ptr %handle)
  call void @collect()
  %number = load i64, REF %out
  ret i64 %number
}
