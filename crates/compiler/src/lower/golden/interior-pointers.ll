; options: --tags=low:1
define ptr addrspace(1) @f(ptr addrspace(1) %a) {
entry:
  %next = getelementptr i8, ptr addrspace(1) %a, i64 8
  ret ptr addrspace(1) %next
}
