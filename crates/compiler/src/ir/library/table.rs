//! The library's functions, by prototype. They are those that LLVM knows, and those that glibc's
//! headers call in their place.
//!
//! A prototype has a letter for the result, then one for each parameter:
//!
//! | Letter | Type |
//! |---|---|
//! | `v`, `s`, `i`, `l` | `void`, and integers of 16, 32 and 64 bits |
//! | `f`, `d`, `x` | `float`, `double` and `long double` |
//! | `F` | each of those three, with C's suffix at the end of the name or in the place of `%` |
//! | `p` | a pointer, through which at most text and numbers are written |
//! | `w` | a pointer, through which any word may be written |
//! | `r` | a result that points into the first argument |
//! | `?` | a type that depends on the target |
//! | `.` | further arguments, which are like `p` |

use super::Behavior;

type Rows = &'static [(&'static str, &'static str)];

/// Matches any prototype. It is for names that are reserved, or that are mangled with their prototype.
pub const ANY: &str = "*";

pub const GROUPS: [(Behavior, Rows); 6] = [
    (Behavior::Leaf, STRINGS),
    (Behavior::Leaf, MATHEMATICS),
    (Behavior::Leaf, SERVICES),
    (Behavior::Blocks, STREAMS),
    (Behavior::Blocks, FILES),
    (Behavior::CallsBack, CALLERS),
];

const STRINGS: Rows = &[
    ("rwpl", "memcpy memmove mempcpy __mempcpy"),
    ("rwpll", "__memcpy_chk __memmove_chk __mempcpy_chk"),
    ("rwil", "memset"),
    ("rwill", "__memset_chk"),
    ("rwpil", "memccpy"),
    ("rwpill", "__memccpy_chk"),
    ("vpwl", "bcopy"),
    ("vwl", "bzero explicit_bzero"),
    ("vwll", "__explicit_bzero_chk"),
    ("vwpl", "memset_pattern4 memset_pattern8 memset_pattern16"),
    ("rpil", "memchr memrchr wmemchr"),
    ("rplpl", "memmem"),
    ("ippl", "bcmp memcmp __memcmpeq strncmp strncasecmp wcsncmp wmemcmp"),
    ("ipp", "strcmp strcasecmp strcoll wcscmp"),
    ("lp", "strlen wcslen atol atoll"),
    ("lpl", "strnlen wcsnlen __strlen_chk"),
    ("lpp", "strspn strcspn"),
    ("rpi", "strchr strrchr strchrnul rawmemchr wcschr wcsrchr"),
    ("rpp", "strcpy stpcpy strcat strpbrk strstr strcasestr wcscpy wcscat wcsstr"),
    (
        "rppl",
        "strncpy stpncpy strncat wcsncpy __strcpy_chk __stpcpy_chk __strcat_chk __wcscpy_chk __wcscat_chk",
    ),
    ("rppll", "__strncpy_chk __stpncpy_chk __strncat_chk __wcsncpy_chk"),
    ("lppl", "strlcpy strlcat strxfrm mbstowcs wcstombs"),
    ("lppll", "__strlcpy_chk __strlcat_chk __mbstowcs_chk __wcstombs_chk"),
    ("pp", "strdup __strdup"),
    ("ppl", "strndup __strndup"),
    ("ppp", "strtok"),
    ("pppw", "strtok_r __strtok_r"),
    ("pi", "strerror"),
    ("iipl", "__xpg_strerror_r"),
    ("ip", "atoi"),
    ("dp", "atof"),
    ("dpw", "strtod"),
    ("fpw", "strtof"),
    ("xpw", "strtold"),
    (
        "lpwi",
        "strtol strtoll strtoul strtoull strtoimax strtoumax __isoc23_strtol __isoc23_strtoll __isoc23_strtoul \
         __isoc23_strtoull __isoc23_strtoimax __isoc23_strtoumax",
    ),
    ("ipp.", "sprintf siprintf __small_sprintf sscanf __isoc99_sscanf __isoc23_sscanf"),
    ("iplp.", "snprintf"),
    ("ipilp.", "__sprintf_chk"),
    ("iplilp.", "__snprintf_chk"),
    ("ippp", "vsprintf vsscanf __isoc99_vsscanf __isoc23_vsscanf"),
    ("iplpp", "vsnprintf"),
    ("ipilpp", "__vsprintf_chk"),
    ("iplilpp", "__vsnprintf_chk"),
    (
        "ii",
        "isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit \
         toascii tolower toupper iswalnum iswalpha iswdigit iswlower iswspace iswupper towlower towupper",
    ),
    ("p", "__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc"),
    ("l", "__ctype_get_mb_cur_max"),
];

const MATHEMATICS: Rows = &[
    (
        "FF",
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp10 exp2 expm1 fabs floor lgamma log \
         log10 log1p log2 logb nearbyint rint round roundeven sin sinh sqrt tan tanh tgamma trunc __cospi __sinpi \
         __acos%_finite __acosh%_finite __asin%_finite __atanh%_finite __cosh%_finite __exp%_finite \
         __exp10%_finite __exp2%_finite __log%_finite __log10%_finite __log2%_finite __sinh%_finite __sqrt%_finite",
    ),
    (
        "FFF",
        "atan2 copysign fdim fmax fmaximum_num fmin fminimum_num fmod hypot nextafter pow remainder \
         __atan2%_finite __pow%_finite",
    ),
    ("FFFF", "fma"),
    ("FFx", "nexttoward"),
    ("FFi", "ldexp scalbn"),
    ("FFl", "scalbln"),
    ("FFp", "frexp modf"),
    ("FFFp", "remquo"),
    ("vFpp", "sincos"),
    ("Fp", "nan"),
    ("iF", "ilogb __fpclassify __isinf __isnan __finite __signbit __issignaling"),
    ("lF", "lrint llrint lround llround"),
    ("ii", "abs ffs fls htonl ntohl"),
    ("il", "ffsl ffsll flsl flsll"),
    ("ll", "labs llabs imaxabs __fdelt_chk"),
    ("ss", "htons ntohs"),
    ("?ii", "div"),
    ("?ll", "ldiv lldiv"),
    (
        ANY,
        "cabs cabsf cabsl __sincospi_stret __sincospif_stret __mulsc3 __muldc3 __mulxc3 __multc3 __divsc3 __divdc3 \
         __divxc3 __divtc3",
    ),
];

const SERVICES: Rows = &[
    ("pl", "malloc valloc pvalloc vec_malloc __cxa_allocate_exception __kmpc_alloc_shared"),
    ("pll", "calloc aligned_alloc memalign vec_calloc"),
    ("ppl", "realloc reallocf vec_realloc"),
    ("ppll", "reallocarray"),
    ("iwll", "posix_memalign"),
    ("vp", "free vec_free __cxa_guard_abort __cxa_guard_release"),
    ("vpl", "__kmpc_free_shared"),
    ("v", "abort __stack_chk_fail"),
    ("vi", "srand _Exit _exit"),
    ("vppip", "__assert_fail"),
    ("vpi", "longjmp _longjmp siglongjmp __longjmp_chk"),
    ("i", "rand"),
    ("l", "clock"),
    ("lp", "time times mktime"),
    ("dll", "difftime"),
    ("iip", "clock_gettime getitimer"),
    ("iipp", "setitimer"),
    ("ipp", "gettimeofday"),
    ("ip", "uname unsetenv __nvvm_reflect"),
    ("p", "__errno_location __h_errno_location"),
    ("pp", "getenv ctermid __emutls_get_address __cxa_begin_catch"),
];

const STREAMS: Rows = &[
    ("i", "getchar getchar_unlocked"),
    ("ii", "putchar putchar_unlocked"),
    ("vp", "clearerr clearerr_unlocked perror rewind flockfile funlockfile"),
    (
        "ip",
        "fclose pclose feof feof_unlocked ferror ferror_unlocked fflush fflush_unlocked fgetc fgetc_unlocked fileno \
         fileno_unlocked ftrylockfile getc getc_unlocked _IO_getc __uflow puts",
    ),
    ("iip", "fputc fputc_unlocked putc putc_unlocked _IO_putc ungetc"),
    ("ipi", "__overflow"),
    ("lp", "ftell ftello ftello64"),
    ("ipli", "fseek fseeko fseeko64"),
    (
        "ipp",
        "fputs fputs_unlocked fgetpos fgetpos64 fsetpos fsetpos64 vprintf vscanf __isoc99_vscanf __isoc23_vscanf",
    ),
    ("p", "tmpfile tmpfile64"),
    ("ppp", "fopen fopen64 popen"),
    ("pppp", "freopen freopen64"),
    ("pip", "fdopen"),
    ("vpp", "setbuf"),
    ("ippil", "setvbuf"),
    ("rp", "gets"),
    ("rpip", "fgets fgets_unlocked"),
    ("rplip", "__fgets_chk __fgets_unlocked_chk"),
    ("lpllp", "fread fread_unlocked fwrite fwrite_unlocked"),
    ("lplllp", "__fread_chk __fread_unlocked_chk"),
    ("lwpip", "__getdelim"),
    ("ip.", "printf iprintf __small_printf scanf __isoc99_scanf __isoc23_scanf"),
    ("ipp.", "fprintf fiprintf __small_fprintf fscanf __isoc99_fscanf __isoc23_fscanf"),
    ("iip.", "dprintf __printf_chk"),
    ("ipip.", "__fprintf_chk"),
    ("iiip.", "__dprintf_chk"),
    ("ippp", "vfprintf vfscanf __isoc99_vfscanf __isoc23_vfscanf"),
    ("iipp", "vdprintf __vprintf_chk"),
    ("ipipp", "__vfprintf_chk"),
    ("iiipp", "__vdprintf_chk"),
];

/// Functions on files, and others that may wait for the kernel or for a lock.
const FILES: Rows = &[
    ("ipi.", "open open64"),
    ("ipi", "__open_2 __open64_2 access chmod mkdir"),
    ("ipii", "chown lchown"),
    ("lipl", "read write"),
    ("lipll", "pread pread64 pwrite pwrite64 __read_chk"),
    ("liplll", "__pread_chk __pread64_chk"),
    ("lili", "lseek lseek64"),
    ("ip", "closedir remove rmdir unlink system __cxa_guard_acquire"),
    ("ipp", "rename stat stat64 lstat lstat64 statvfs statvfs64 utime utimes execv execvp"),
    ("iip", "fstat fstat64 fstatvfs fstatvfs64"),
    ("ipp.", "execl execle execlp"),
    ("ippp", "execve execvpe execvP"),
    ("lppl", "readlink"),
    ("lppll", "__readlink_chk"),
    ("ipl", "getlogin_r"),
    ("pp", "opendir getpwnam"),
    ("ppp", "realpath"),
    ("pppl", "__realpath_chk"),
    ("vlpwi", "__atomic_load"),
    ("vlwpi", "__atomic_store"),
];

/// These run handlers, or the program may replace them. `qsort` is not here, since it always calls back.
const CALLERS: Rows = &[
    ("vi", "exit"),
    ("i", "fork"),
    ("ip", "atexit"),
    (
        ANY,
        "__cxa_atexit __cxa_throw _ZSt9terminatev \
         _Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t \
         _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t \
         _Znwm12__hot_cold_t _ZnwmRKSt9nothrow_t12__hot_cold_t _ZnwmSt11align_val_t12__hot_cold_t \
         _ZnwmSt11align_val_tRKSt9nothrow_t12__hot_cold_t \
         _Znam12__hot_cold_t _ZnamRKSt9nothrow_t12__hot_cold_t _ZnamSt11align_val_t12__hot_cold_t \
         _ZnamSt11align_val_tRKSt9nothrow_t12__hot_cold_t \
         _Znwj _ZnwjRKSt9nothrow_t _ZnwjSt11align_val_t _ZnwjSt11align_val_tRKSt9nothrow_t \
         _Znaj _ZnajRKSt9nothrow_t _ZnajSt11align_val_t _ZnajSt11align_val_tRKSt9nothrow_t \
         _ZdlPv _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t \
         _ZdlPvj _ZdlPvjSt11align_val_t _ZdlPvm _ZdlPvmSt11align_val_t \
         _ZdaPv _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t \
         _ZdaPvj _ZdaPvjSt11align_val_t _ZdaPvm _ZdaPvmSt11align_val_t \
         __size_returning_new __size_returning_new_hot_cold __size_returning_new_aligned \
         __size_returning_new_aligned_hot_cold",
    ),
];
