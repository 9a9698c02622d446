; options: --gc=rc
declare void @take(ptr addrspace(1))
declare void @take_raw(ptr)

define void @f(ptr addrspace(1) %a) {
  call void @take(ptr addrspace(1) %a)
  %late = alloca i32
  call void @take_raw(ptr %late)
  ret void
}
