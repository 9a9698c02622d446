; options: -O2
@root = internal global ptr addrspace(1) null
@number = internal global i64 0
