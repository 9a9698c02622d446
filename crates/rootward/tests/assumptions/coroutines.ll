; Each coroutine has its frame in a mapping of its own, which is gone before the next collection.
; So a frame that is still a root is a crash, and one that stops too early gives a wrong number.
declare REF @rootward_alloc_bytes(i64)
declare void @rootward_collect()
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare ptr @__cxa_allocate_exception(i64)
declare void @__cxa_throw(ptr, ptr, ptr)
declare ptr @__cxa_begin_catch(ptr)
declare void @__cxa_end_catch()
declare i32 @__gxx_personality_v0(...)
@_ZTIi = external constant ptr
@total = global i64 0

define ptr @map() {
  %memory = call ptr @mmap(ptr null, i64 4096, i32 3, i32 34, i32 -1, i64 0)
  ret ptr %memory
}

define void @unmap(ptr %memory) {
  call i32 @munmap(ptr %memory, i64 4096)
  call void @rootward_collect()
  ret void
}

define REF @one() {
  %box = call REF @rootward_alloc_bytes(i64 8)
  store volatile i64 1, REF %box
  ret REF %box
}

define void @count(REF %box) {
  call void @rootward_collect()
  %number = load volatile i64, REF %box
  %before = load i64, ptr @total
  %after = add i64 %before, %number
  store i64 %after, ptr @total
  ret void
}

define void @throw() {
  %exception = call ptr @__cxa_allocate_exception(i64 4)
  call void @__cxa_throw(ptr %exception, ptr @_ZTIi, ptr null)
  unreachable
}

; Counts at each of so many resumptions, and once more if it is destroyed before its end.
define ptr @looping(ptr %memory, i64 %turns) presplitcoroutine {
entry:
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
  %box = call REF @one()
  br label %test
test:
  %turn = phi i64 [ 0, %entry ], [ %next, %resumed ]
  %is_over = icmp eq i64 %turn, %turns
  br i1 %is_over, label %end, label %wait
wait:
  %why = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %why, label %end [ i8 0, label %resumed  i8 1, label %destroyed ]
resumed:
  call void @count(REF %box)
  %next = add i64 %turn, 1
  br label %test
destroyed:
  call void @count(REF %box)
  br label %end
end:
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}

; Counts, and then throws or waits at its final suspension.
define ptr @finishing(ptr %memory, i1 %throws) presplitcoroutine {
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
  %box = call REF @one()
  %why = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %why, label %end [ i8 0, label %resumed  i8 1, label %end ]
resumed:
  call void @count(REF %box)
  br i1 %throws, label %fails, label %final
fails:
  call void @throw()
  unreachable
final:
  %last = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %last, label %end [ i8 1, label %end ]
end:
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}

; Leaves a reference in its promise. When it is destroyed, it releases its own memory and collects.
define ptr @promising(ptr %memory) presplitcoroutine {
  %promise = alloca REF
  %id = call token @llvm.coro.id(i32 8, ptr %promise, ptr null, ptr null)
  %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
  %box = call REF @one()
  store REF %box, ptr %promise
  %why = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %why, label %end [ i8 1, label %destroyed ]
destroyed:
  call i32 @munmap(ptr %handle, i64 4096)
  call void @rootward_collect()
  br label %end
end:
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}

define i32 @main() personality ptr @__gxx_personality_v0 {
  %a = call ptr @map()
  call ptr @looping(ptr %a, i64 0)
  call void @unmap(ptr %a)

  %b = call ptr @map()
  %completed = call ptr @looping(ptr %b, i64 2)
  call void @llvm.coro.resume(ptr %completed)
  call void @llvm.coro.resume(ptr %completed)
  call void @unmap(ptr %b)

  %c = call ptr @map()
  %destroyed = call ptr @looping(ptr %c, i64 2)
  call void @llvm.coro.resume(ptr %destroyed)
  call void @llvm.coro.destroy(ptr %destroyed)
  call void @unmap(ptr %c)

  %d = call ptr @map()
  %abandoned = call ptr @finishing(ptr %d, i1 false)
  call void @llvm.coro.resume(ptr %abandoned)
  call void @unmap(ptr %d)

  %e = call ptr @map()
  %done = call ptr @promising(ptr %e)
  call void @rootward_collect()
  %promise = call ptr @llvm.coro.promise(ptr %done, i32 8, i1 false)
  %promised = load REF, ptr %promise
  call void @count(REF %promised)
  call void @llvm.coro.destroy(ptr %done)

  %f = call ptr @map()
  %throwing = call ptr @finishing(ptr %f, i1 true)
  invoke void @llvm.coro.resume(ptr %throwing) to label %wrong unwind label %caught
wrong:
  ret i32 100
caught:
  %pad = landingpad { ptr, i32 } catch ptr null
  %exception = extractvalue { ptr, i32 } %pad, 0
  call ptr @__cxa_begin_catch(ptr %exception)
  call void @__cxa_end_catch()
  call void @unmap(ptr %f)
  %total = load i64, ptr @total
  %missing = sub i64 7, %total
  %status = trunc i64 %missing to i32
  ret i32 %status
}
