; options: --gc=rc -O2
define void @fill(ptr addrspace(1) %object, i64 %count) nounwind {
entry:
  br label %loop
loop:
  %done = phi i64 [0, %entry], [%next, %loop]
  %new = call ptr addrspace(1) @rootward_alloc_refs(i64 2)
  store ptr addrspace(1) %new, ptr addrspace(1) %object
  %next = add i64 %done, 1
  %more = icmp ne i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
