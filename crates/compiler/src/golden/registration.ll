@root = global ptr addrspace(1) null
@own = thread_local global { i64, ptr addrspace(1) } zeroinitializer
