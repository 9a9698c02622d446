// The C library writes a young object's address into an old object that is none of its arguments.
#define _GNU_SOURCE
#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <wchar.h>

#include "common.h"

static int sockets[2], ends[2], file;
// The word to be written has a card to itself. `sent` keeps the young object alive until then.
static Node **volatile place, *volatile sent;
static struct iovec vectors[2];
static long count;

static NOINLINE void prepare(void) {
  place = (Node **)GC_MALLOC(4096) + 256;
  vectors[1] = (struct iovec){place, 8};
  age();
}

static NOINLINE void *make(void) { return sent = node(++count, 0), (void *)&sent; }
static NOINLINE void check(void) { sent = 0, churn(), CHECK(holds(*place, count)); }

#define STORES(send, receive) (prepare(), CHECK(send), CHECK(receive), check())
#define TO(descriptor) write(descriptor, make(), 8) == 8
#define TO_FILE pwrite(file, make(), 8, 0) == 8

#define SCANNER(name, Source, Character, call) \
  static NOINLINE int name(Source source, const Character *format, ...) { \
    va_list arguments; \
    va_start(arguments, format); \
    int result = call; \
    va_end(arguments); \
    return result; \
  }
SCANNER(scan_text, char *, char, vsscanf(source, format, arguments))
SCANNER(scan_file, FILE *, char, vfscanf(source, format, arguments))
SCANNER(scan_input, int, char, vscanf(format, arguments))
SCANNER(scan_wide, wchar_t *, wchar_t, vswscanf(source, format, arguments))

static NOINLINE long by_tail_call(int from, struct iovec *into, int length) { return readv(from, into, length); }

#ifdef GC_THREADS
static void *receive(void *by_vectors) {
  CHECK((by_vectors ? readv(ends[0], vectors, 2) : read(ends[0], place, 8)) == 8);
  return 0;
}

// Several collections pass while the call waits.
static void waiting(void *by_vectors) {
  pthread_t thread;
  prepare();
  CHECK(!pthread_create(&thread, 0, receive, by_vectors));
  usleep(20000), churn();
  CHECK(TO(ends[1]) && !pthread_join(thread, 0));
  check();
}
#endif

static void at_once(void) {
  STORES(TO(ends[1]), readv(ends[0], vectors, 2) == 8);
  STORES(TO(ends[1]), by_tail_call(ends[0], vectors, 2) == 8);
  STORES(TO_FILE, preadv(file, vectors, 2, 0) == 8);
  STORES(TO(ends[1]), syscall(SYS_readv, ends[0], vectors, 2) == 8);
  STORES(TO(ends[1]), syscall(SYS_read, ends[0], (long)place, 8) == 8);

  char byte;
  struct iovec first = {&byte, 1};
  struct mmsghdr messages[2] = {{{.msg_iov = &first, .msg_iovlen = 1}}, {{.msg_iov = vectors, .msg_iovlen = 2}}};
  STORES(TO(sockets[1]), recvmsg(sockets[0], &messages[1].msg_hdr, 0) == 8);
  STORES(TO(sockets[1]), syscall(SYS_recvmsg, sockets[0], &messages[1].msg_hdr, 0) == 8);
  STORES(write(sockets[1], "", 1) && TO(sockets[1]), recvmmsg(sockets[0], messages, 2, 0, 0) == 2);

  // An emulator may lack these calls, and a sandbox may refuse them.
  struct iovec source = {(void *)&sent, 8};
  prepare();
  if (process_vm_readv(getpid(), vectors, 2, &source, 1, 0) == 8) {
    STORES(make(), process_vm_readv(getpid(), vectors, 2, &source, 1, 0) == 8);
    STORES(make(), process_vm_writev(getpid(), &source, 1, vectors + 1, 1, 0) == 8);
    STORES(TO_FILE, preadv2(file, vectors, 2, 0, 0) == 8);
  }

  char text[64];
  wchar_t wide[32];
  int n;
  STORES(make() && sprintf(text, "%p", sent), scan_text(text, "%p", place) == 1);
  STORES(make() && sprintf(text, "1 2 3 4 5 6 7 %% %p", sent),
         scan_text(text, "%d%d%d%d%d%d%*d%n %% %p", &n, &n, &n, &n, &n, &n, &n, place) == 7);
  STORES(make() && swprintf(wide, 32, L"%p", sent), scan_wide(wide, L"%p", place) == 1);
  CHECK(dup2(ends[0], 0) == 0);
  STORES(make() && dprintf(ends[1], "%p\n", sent), scan_file(stdin, "%p", place) == 1);
  STORES(make() && dprintf(ends[1], "%p\n", sent), scan_input(0, "%p", place) == 1);

  // Each of these code points takes a byte, so the conversion copies whatever it is given.
  iconv_t copy = iconv_open("ISO-8859-1", "ISO-8859-1");
  if (copy != (iconv_t)-1) {
    char *in, *out;
    size_t in_bytes = 8, out_bytes = 8;
    STORES((in = make(), out = (char *)place), !iconv(copy, &in, &in_bytes, &out, &out_bytes));
  }
#ifdef GC_THREADS
  waiting(0), waiting(vectors);
#endif
}

static int complete(struct aiocb *request) {
  while (aio_error(request) == EINPROGRESS) usleep(100);
  return aio_return(request) == 8;
}

// Buffers that the collector does not read, and pointers that the kernel refuses.
static void harmless(void) {
  char local[8], *atomic = GC_MALLOC_ATOMIC(4096);
  struct iovec buffers[] = {{local, 4}, {atomic, 4}};
  CHECK(TO(ends[1]) && readv(ends[0], buffers, 2) == 8);
  struct aiocb request = {.aio_fildes = file, .aio_buf = atomic, .aio_nbytes = 8};
  CHECK(TO_FILE && !aio_read(&request) && complete(&request));
  CHECK(!fclose(fmemopen(atomic, 8, "w")) && !fclose(fmemopen(local, 8, "w")) && !setvbuf(stdout, 0, _IOLBF, 0));
  void *volatile bad = (void *)8;
  CHECK(readv(ends[0], bad, 1) == -1 && errno == EFAULT && syscall(SYS_recvmsg, sockets[0], bad, 0) == -1);
  churn();
}

// The library is given the buffer before the collections, and writes it after them.
static void later(const char *scene) {
  prepare();
  struct aiocb request = {.aio_fildes = ends[0], .aio_buf = place, .aio_nbytes = 8, .aio_lio_opcode = LIO_READ};
  struct aiocb *list[] = {0, &request};
  if (!strcmp(scene, "aio") || !strcmp(scene, "list")) {
    CHECK(!(*scene == 'a' ? aio_read(&request) : lio_listio(LIO_NOWAIT, list, 2, 0)));
    churn();
    CHECK(TO(ends[1]) && complete(&request));
  } else if (!strcmp(scene, "memory")) {
    FILE *stream = fmemopen(place, 16, "w");
    churn();
    CHECK(fwrite(make(), 8, 1, stream) == 1 && !fflush(stream));
  } else {
    FILE *stream = fdopen(ends[0], "r");
    CHECK(!setvbuf(stream, (char *)place, _IOFBF, 1024));
    churn();
    CHECK(TO(ends[1]) && getc(stream) != EOF);
  }
  check();
}

int main(int argc, char **argv) {
  GC_INIT();
  file = fileno(tmpfile());
  CHECK(!pipe(ends) && !socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
  ssize_t (*volatile function)(int, const struct iovec *, int) = readv;
  if (!strcmp(argv[1], "at_once")) at_once();
  else if (!strcmp(argv[1], "harmless")) harmless();
  else if (!strcmp(argv[1], "pointer")) STORES(TO(ends[1]), function(ends[0], vectors, 2) == 8);
  else later(argv[1]);
  puts("done");
}
