; options: --gc=rc --tags=low:1
define ptr addrspace(1) @f() {
entry:
  %tag = ashr i64 ptrtoint (ptr addrspace(1) inttoptr (i64 8 to ptr addrspace(1)) to i64), 3
  %new = call ptr addrspace(1) @rootward_alloc_refs(i64 2)
  %pair = getelementptr i8, ptr addrspace(1) %new, i64 %tag
  ret ptr addrspace(1) %pair
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
