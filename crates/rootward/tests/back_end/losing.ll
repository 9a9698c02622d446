; Callers with a frame pointer, of functions that keep it in no ordinary way.
declare ptr addrspace(1) @rootward_alloc_bytes(i64)
declare void @rootward_collect()
declare i32 @__gcc_personality_v0(...)

define weak void @escape(ptr %memory) { ret void }

define weak void @keeps_nothing() "no_callee_saved_registers" {
  call void asm sideeffect "mov $$1, %ebp; mov $$1, %ebx", "~{rbp},~{rbx}"()
  call void @rootward_collect()
  call void @escape(ptr null)
  ret void
}

define weak ghccc void @haskell() {
  call void asm sideeffect "mov $$1, %ebp; mov $$1, %ebx", "~{rbp},~{rbx}"()
  call void @rootward_collect()
  call void @escape(ptr null)
  ret void
}

; It saves its caller's frame pointer with a flag in it.
define weak swifttailcc void @asynchronous(ptr swiftasync %context) "frame-pointer"="all" {
  call void @rootward_collect()
  call void @escape(ptr %context)
  ret void
}

define weak cxx_fast_tlscc void @accessor() nounwind {
  call void asm sideeffect "mov $$1, %ebx", "~{rbx}"()
  call void @rootward_collect()
  call void @escape(ptr null)
  ret void
}

define weak void @without_roots() "frame-pointer"="all" personality ptr @__gcc_personality_v0 {
  call void @keeps_nothing()
  invoke ghccc void @haskell() to label %done unwind label %failed
done:
  ret void
failed:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
}

declare void @native()

define weak i32 @with_roots(i64 %bytes) "frame-pointer"="all" {
  %aligned = alloca [64 x i8], align 64
  %variable = alloca i8, i64 %bytes
  call void @escape(ptr %aligned)
  call void @escape(ptr %variable)
  %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  store volatile i32 42, ptr addrspace(1) %box
  call void @keeps_nothing()
  call ghccc void @haskell()
  call swifttailcc void @asynchronous(ptr swiftasync null)
  call cxx_fast_tlscc void @accessor()
  call void @without_roots()
  call void @native()
  %value = load volatile i32, ptr addrspace(1) %box
  ret i32 %value
}

define i32 @main() {
  %value = call i32 @with_roots(i64 24)
  ret i32 %value
}
