; Functions that only read count nothing, in any convention, and their arguments still die in time.

define internal tailcc i64 @even(ptr addrspace(1) %node, i64 %count) noinline {
  %none = icmp eq ptr addrspace(1) %node, null
  br i1 %none, label %end, label %more
end:
  ret i64 %count
more:
  %rest = load ptr addrspace(1), ptr addrspace(1) %node
  %next = add i64 %count, 1
  %all = musttail call tailcc i64 @odd(ptr addrspace(1) %rest, ptr addrspace(1) %node, i64 %next)
  ret i64 %all
}

define internal tailcc i64 @odd(ptr addrspace(1) %node, ptr addrspace(1) %unused, i64 %count) noinline {
  %all = musttail call tailcc i64 @even(ptr addrspace(1) %node, i64 %count)
  ret i64 %all
}

define i64 @in_c(ptr addrspace(1) %node, i64 %count) noinline {
  %none = icmp eq ptr addrspace(1) %node, null
  br i1 %none, label %end, label %more
end:
  ret i64 %count
more:
  %rest = load ptr addrspace(1), ptr addrspace(1) %node
  %next = add i64 %count, 1
  %all = musttail call i64 @in_c(ptr addrspace(1) %rest, i64 %next)
  ret i64 %all
}

define internal ptr addrspace(1) @cons(ptr addrspace(1) %rest) noinline {
  %node = call ptr addrspace(1) @rootward_alloc_refs(i64 1)
  store ptr addrspace(1) %rest, ptr addrspace(1) %node
  ret ptr addrspace(1) %node
}

; Nothing else holds the list when the readers start.
define internal tailcc i64 @make_and_read(i64 %length) noinline {
start:
  br label %loop
loop:
  %list = phi ptr addrspace(1) [null, %start], [%longer, %loop]
  %made = phi i64 [0, %start], [%more, %loop]
  %longer = call ptr addrspace(1) @cons(ptr addrspace(1) %list)
  %more = add i64 %made, 1
  %again = icmp ne i64 %more, %length
  br i1 %again, label %loop, label %read
read:
  %first = call i64 @in_c(ptr addrspace(1) %longer, i64 0)
  %all = musttail call tailcc i64 @even(ptr addrspace(1) %longer, i64 %first)
  ret i64 %all
}

define i32 @main() {
  %length = call tailcc i64 @make_and_read(i64 1000000)
  %live = call i64 @rootward_stat(i32 2)
  %sum = add i64 %length, %live
  %wrong = icmp ne i64 %sum, 2000000
  %status = zext i1 %wrong to i32
  ret i32 %status
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
declare i64 @rootward_stat(i32)
