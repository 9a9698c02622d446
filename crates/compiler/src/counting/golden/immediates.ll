; options: --gc=rc -O2 --tags=low:1
define tailcc ptr addrspace(1) @f(ptr addrspace(1) %word, ptr addrspace(1) %other) {
entry:
  %bits = ptrtoint ptr addrspace(1) %word to i64
  %tag = and i64 %bits, 7
  %is_number = icmp eq i64 %tag, 0
  br i1 %is_number, label %number, label %object
number:
  ret ptr addrspace(1) %other
object:
  %result = musttail call tailcc ptr addrspace(1) @g(ptr addrspace(1) %word, ptr addrspace(1) %other)
  ret ptr addrspace(1) %result
}

declare tailcc ptr addrspace(1) @g(ptr addrspace(1), ptr addrspace(1))
