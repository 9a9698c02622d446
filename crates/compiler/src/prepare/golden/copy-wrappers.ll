; options: --gc=rc
declare ptr @memcpy(ptr, ptr, i64)

define ptr @f() {
  ret ptr @memcpy
}
