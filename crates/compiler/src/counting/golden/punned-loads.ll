; options: --gc=rc
@root = global ptr addrspace(1) null

define void @f(ptr addrspace(1) %to) {
  %word = load i64, ptr @root
  store i64 %word, ptr addrspace(1) %to
  ret void
}
