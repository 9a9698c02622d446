; options: --target=riscv64
define void @f() {
  ret void
}
