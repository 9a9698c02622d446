declare void @take(ptr addrspace(1))

declare ptr @malloc(i64)
declare void @free(ptr)

define ptr @f(ptr addrspace(1) %a) presplitcoroutine nounwind {
entry:
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %size = call i64 @llvm.coro.size.i64()
  %memory = call ptr @malloc(i64 %size)
  %handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
  %state = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %state, label %end [ i8 0, label %resume i8 1, label %cleanup ]
resume:
  call void @take(ptr addrspace(1) %a)
  br label %cleanup
cleanup:
  %dead = call ptr @llvm.coro.free(token %id, ptr %handle)
  call void @free(ptr %dead)
  br label %end
end:
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}
