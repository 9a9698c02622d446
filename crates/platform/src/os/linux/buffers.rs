//! The buffers that the C library and the kernel find in the structures that they are given.
//!
//! The caller of each `unsafe` function passes what a call has just read with success, so it can be read again.

#![allow(clippy::missing_safety_doc, reason = "the module states the one obligation")]

use crate::arch::VaList;

/// Takes an address in a buffer.
pub type Visit<'a> = &'a mut dyn FnMut(usize);

/// The C function that stands for a system call which writes through pointers in memory.
pub enum SystemCall {
    /// `readv`.
    Vectors,
    /// `recvmsg`.
    Message,
    /// `recvmmsg`.
    Messages,
    /// None, since its second and third arguments do not lead to its buffers.
    Unknown,
}

/// What a system call is like, unless it writes only through its arguments.
pub fn system_call(number: usize) -> Option<SystemCall> {
    use libc::*;
    #[allow(non_upper_case_globals, reason = "they are C's names")]
    Some(match number as c_long {
        SYS_readv | SYS_preadv | SYS_preadv2 | SYS_vmsplice | SYS_process_vm_readv => SystemCall::Vectors,
        SYS_recvmsg => SystemCall::Message,
        SYS_recvmmsg => SystemCall::Messages,
        SYS_process_vm_writev | SYS_io_submit | SYS_io_uring_setup | SYS_io_uring_enter | SYS_bpf => {
            SystemCall::Unknown
        }
        _ => return None,
    })
}

/// Visits the buffers of an array of `iovec`.
pub unsafe fn of_vectors(vectors: usize, count: usize, visit: Visit) {
    for index in 0..count {
        // SAFETY: the caller's obligation.
        visit(unsafe { (vectors as *const libc::iovec).add(index).read_unaligned() }.iov_base as usize);
    }
}

/// Visits those of an array of `mmsghdr`, or of one `msghdr`.
pub unsafe fn of_messages(messages: usize, count: usize, visit: Visit) {
    for index in 0..count {
        // SAFETY: the caller's obligation. An `mmsghdr` starts with a `msghdr`.
        unsafe {
            let message =
                (messages as *const libc::mmsghdr).add(index).cast::<libc::msghdr>().read_unaligned();
            visit(message.msg_name as usize);
            visit(message.msg_control as usize);
            of_vectors(message.msg_iov as usize, message.msg_iovlen, visit);
        }
    }
}

/// Visits those of an array of pointers to `aiocb`, some of which may be null.
pub unsafe fn of_requests(requests: usize, count: usize, visit: Visit) {
    for index in 0..count {
        // SAFETY: the caller's obligation.
        let request = unsafe { (*(requests as *const *const libc::aiocb).add(index)).as_ref() };
        request.into_iter().for_each(|request| visit(request.aio_buf as usize));
    }
}

/// Visits the arguments of a format of `scanf`, whose characters are of type `C`.
pub unsafe fn of_scan<C: Copy + Into<u32>>(format: usize, arguments: usize, visit: Visit) {
    // SAFETY: the caller's obligation. A `%` in a set counts as a conversion, which reads one more word of the stack.
    unsafe {
        let mut arguments = (arguments as *const VaList).read();
        let characters = (0..).map(|index| (*(format as *const C).add(index)).into());
        let mut characters = characters.take_while(|&character| character != 0);
        while characters.any(|character| character == u32::from(b'%')) {
            if characters.next().is_some_and(|next| next != u32::from(b'%') && next != u32::from(b'*')) {
                visit(arguments.next_word());
            }
        }
    }
}
