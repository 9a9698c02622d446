declare ptr @__memcpy_chk(ptr, ptr, i64, i64)

define void @f(ptr %to, ptr %from, i64 %n, i64 %size) {
entry:
  %r = call ptr @__memcpy_chk(ptr %to, ptr %from, i64 %n, i64 %size)
  ret void
}
