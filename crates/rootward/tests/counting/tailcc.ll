; The same in the convention that guarantees tail calls, between functions with different arguments.

define tailcc i64 @ping(ptr addrspace(1) %box, i64 %count) noinline {
  %value = load i64, ptr addrspace(1) %box
  %done = icmp eq i64 %count, 0
  br i1 %done, label %end, label %again
end:
  ret i64 %value
again:
  %next = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  %more = add i64 %value, 1
  store i64 %more, ptr addrspace(1) %next
  %result = tail call tailcc i64 @pong(ptr addrspace(1) %box, ptr addrspace(1) %next, ptr addrspace(1) %next, i64 %count)
  ret i64 %result
}

define tailcc i64 @pong(ptr addrspace(1) %unused, ptr addrspace(1) %box, ptr addrspace(1) %same, i64 %count) noinline {
  %fewer = sub i64 %count, 1
  %result = tail call tailcc i64 @ping(ptr addrspace(1) %box, i64 %fewer)
  ret i64 %result
}

define i32 @main() {
  %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  %result = call tailcc i64 @ping(ptr addrspace(1) %box, i64 5000000)
  %live = call i64 @rootward_stat(i32 2)
  %sum = add i64 %result, %live
  %wrong = icmp ne i64 %sum, 5000000
  %status = zext i1 %wrong to i32
  ret i32 %status
}

declare ptr addrspace(1) @rootward_alloc_bytes(i64)
declare i64 @rootward_stat(i32)
