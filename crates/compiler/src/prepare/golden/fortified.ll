declare ptr @__memcpy_chk(ptr, ptr, i64, i64)

define internal void @copy(ptr %to, ptr %from) alwaysinline {
  %r = call ptr @__memcpy_chk(ptr %to, ptr %from, i64 8, i64 -1)
  ret void
}

define void @f(ptr %a, ptr %b) {
  call void @copy(ptr %a, ptr %b)
  ret void
}
