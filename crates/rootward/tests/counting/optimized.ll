; Copies of references as integers, which is what an optimizer makes of a small `memcpy`.

define void @copy(ptr addrspace(1) %to, ptr addrspace(1) %from) noinline {
  %word = load i64, ptr addrspace(1) %from
  store i64 %word, ptr addrspace(1) %to
  %rest = getelementptr i64, ptr addrspace(1) %to, i64 1
  %words = load <2 x i64>, ptr addrspace(1) %from, align 8
  store <2 x i64> %words, ptr addrspace(1) %rest, align 8
  ret void
}

define i32 @main() {
  %to = call ptr addrspace(1) @rootward_alloc_refs(i64 3)
  %from = call ptr addrspace(1) @rootward_alloc_refs(i64 2)
  %leaf = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  call void @rootward_store(ptr addrspace(1) %from, i64 0, ptr addrspace(1) %leaf)
  call void @copy(ptr addrspace(1) %to, ptr addrspace(1) %from)
  %before = call i64 @rootward_stat(i32 2)
  call void @rootward_keep_alive(ptr addrspace(1) %to)
  %after = call i64 @rootward_stat(i32 2)
  %is_early = icmp ne i64 %before, 2
  %is_late = icmp ne i64 %after, 0
  %wrong = or i1 %is_early, %is_late
  %status = zext i1 %wrong to i32
  ret i32 %status
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
declare ptr addrspace(1) @rootward_alloc_bytes(i64)
declare void @rootward_store(ptr addrspace(1), i64, ptr addrspace(1))
declare void @rootward_keep_alive(ptr addrspace(1))
declare i64 @rootward_stat(i32)
