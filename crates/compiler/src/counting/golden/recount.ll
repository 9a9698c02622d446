; options: --gc=rc
declare void @parse(ptr addrspace(1), ptr)

define i8 @f(ptr addrspace(1) %text) {
  %end = alloca ptr
  call void @parse(ptr addrspace(1) %text, ptr %end)
  %rest = load ptr, ptr %end
  %next = load i8, ptr %rest
  ret i8 %next
}

!llvm.ident = !{!0}
!0 = !{!"clang"}
