//! C library functions that call none of the program's code.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::llvm::{Kind, Value};

type Names = LazyLock<FxHashSet<&'static str>>;

/// These return promptly.
static PROMPT: Names = Names::new(|| {
    names(
        "abort abs labs llabs atof atoi atol atoll bcmp bzero calloc free malloc realloc aligned_alloc \
    posix_memalign memchr memcmp memcpy memmove mempcpy memrchr memset stpcpy stpncpy strcasecmp strcat strchr strcmp \
    strcoll strcpy strcspn strdup strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn \
    strstr strtod strtof strtok strtol strtold strtoll strtoul strtoull snprintf sprintf sscanf vsnprintf vsprintf \
    getenv isalnum isalpha isascii isdigit isspace toascii tolower toupper ffs htonl htons ntohl ntohs rand srand \
    clock clock_gettime gettimeofday time __errno_location __assert_fail __stack_chk_fail __emutls_get_address \
    longjmp _longjmp siglongjmp __longjmp_chk __cxa_allocate_exception __cxa_begin_catch",
    )
});

/// These too, also with the suffixes `f` and `l`.
static MATHEMATICS: Names = Names::new(|| {
    names(
        "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 \
    expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llround log log10 log1p log2 logb lrint \
    lround modf nan nearbyint nextafter pow remainder remquo rint round roundeven scalbn sin sincos sinh sqrt tan tanh \
    tgamma trunc",
    )
});

/// These may wait, while another thread wants to collect.
static STREAMS: Names = Names::new(|| {
    names(
        "clearerr dprintf fclose fdopen feof ferror fflush fgetc fgets fileno fopen fprintf fputc fputs \
    fread fscanf fseek ftell fwrite getc getchar perror printf putc putchar puts rewind scanf setvbuf ungetc vfprintf \
    vprintf __printf_chk __fprintf_chk",
    )
});

/// The result of these points into their first argument.
static SEARCHES: Names = Names::new(|| {
    names(
        "memchr memrchr memcpy memmove mempcpy memset stpcpy stpncpy strcat strchr strcpy strncpy strpbrk strrchr strstr",
    )
});

fn names(list: &'static str) -> FxHashSet<&'static str> {
    list.split(' ').collect()
}

pub fn is_prompt(name: &str) -> bool {
    PROMPT.contains(name)
        || MATHEMATICS.contains(name)
        || name.strip_suffix(['f', 'l']).is_some_and(|stem| MATHEMATICS.contains(stem))
}

pub fn is_stream(name: &str) -> bool {
    STREAMS.contains(name)
}

/// Whether an instruction is a call with a used result that points into its first argument.
pub fn returns_into_first_argument(call: Value) -> bool {
    call.called_function().is_some_and(|callee| callee.is_declaration() && SEARCHES.contains(&*callee.name()))
        && call.ty().kind() == Kind::Pointer
        && call.is_used()
        && call.argument_count() > 0
}
