; The result is known to be no reference, so optimized code has nothing to count.

@rootward_tags = constant [6 x i8] c"low:1\00"

define ptr addrspace(1) @number_or_zero(ptr addrspace(1) %word) {
  %bits = ptrtoint ptr addrspace(1) %word to i64
  %tag = and i64 %bits, 7
  %is_number = icmp eq i64 %tag, 0
  br i1 %is_number, label %number, label %other
number:
  ret ptr addrspace(1) %word
other:
  ret ptr addrspace(1) null
}
