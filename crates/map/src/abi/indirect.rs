//! The C library's *indirect writers*: the functions that write through a pointer which is none of their arguments,
//! because they find it in memory or keep it for later. See [`super::symbol::WROTE_INDIRECTLY`].

/// How the runtime finds what a function writes, and from which operands.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Reach {
    /// An array of `iovec`, and its length.
    Vectors,
    /// A `msghdr`.
    Message,
    /// An array of `mmsghdr`. The result tells how many were filled.
    Messages,
    /// A pointer to the end of the output.
    Cursor,
    /// A format, and a copy of the `va_list` from before the call.
    Scan,
    /// The same with a format of wide characters.
    WideScan,
    /// A buffer that later calls write.
    Buffer,
    /// An `aiocb`, whose buffer is written later.
    Request,
    /// An array of pointers to such, and its length.
    Requests,
    /// The number of a system call, and its second and third arguments.
    SystemCall,
    /// None. The program's own `operator new` reports this, since the C++ library may store its result anywhere.
    Allocator,
}

/// The names of some functions, their reach, and the positions of the arguments that are its operands.
pub const WRITERS: [(&str, Reach, &[usize]); 14] = [
    ("readv preadv preadv64 preadv2 preadv64v2 vmsplice process_vm_readv", Reach::Vectors, &[1, 2]),
    ("process_vm_writev", Reach::Vectors, &[3, 4]),
    ("recvmsg", Reach::Message, &[1]),
    ("recvmmsg", Reach::Messages, &[1]),
    ("iconv", Reach::Cursor, &[3]),
    ("vscanf __isoc99_vscanf __isoc23_vscanf", Reach::Scan, &[0, 1]),
    (
        "vsscanf __isoc99_vsscanf __isoc23_vsscanf vfscanf __isoc99_vfscanf __isoc23_vfscanf",
        Reach::Scan,
        &[1, 2],
    ),
    ("vwscanf __isoc99_vwscanf __isoc23_vwscanf", Reach::WideScan, &[0, 1]),
    (
        "vswscanf __isoc99_vswscanf __isoc23_vswscanf vfwscanf __isoc99_vfwscanf __isoc23_vfwscanf",
        Reach::WideScan,
        &[1, 2],
    ),
    ("fmemopen", Reach::Buffer, &[0]),
    ("setbuf setbuffer setvbuf", Reach::Buffer, &[1]),
    ("aio_read aio_read64", Reach::Request, &[0]),
    ("lio_listio lio_listio64", Reach::Requests, &[1, 2]),
    ("syscall", Reach::SystemCall, &[0, 2, 3]),
];
