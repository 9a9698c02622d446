; options: --target=aarch64
declare preserve_nonecc void @g(i64)

define void @f() {
  call preserve_nonecc void @g(i64 1)
  ret void
}
