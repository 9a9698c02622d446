//! C library functions that call none of the program's code.

use crate::llvm::{Kind, Value};

/// These return promptly.
const PROMPT: &str = "abort abs labs llabs atof atoi atol atoll bcmp bzero calloc free malloc realloc aligned_alloc \
    posix_memalign memchr memcmp memcpy memmove mempcpy memrchr memset stpcpy stpncpy strcasecmp strcat strchr strcmp \
    strcoll strcpy strcspn strdup strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn \
    strstr strtod strtof strtok strtol strtold strtoll strtoul strtoull snprintf sprintf sscanf vsnprintf vsprintf \
    getenv isalnum isalpha isascii isdigit isspace toascii tolower toupper ffs htonl htons ntohl ntohs rand srand \
    clock clock_gettime gettimeofday time __errno_location __assert_fail __stack_chk_fail __emutls_get_address \
    longjmp _longjmp siglongjmp __longjmp_chk __cxa_allocate_exception __cxa_begin_catch";

/// These too, also with the suffixes `f` and `l`.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 \
    expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llround log log10 log1p log2 logb lrint \
    lround modf nan nearbyint nextafter pow remainder remquo rint round roundeven scalbn sin sincos sinh sqrt tan tanh \
    tgamma trunc";

/// These may wait, while another thread wants to collect.
const STREAMS: &str = "clearerr dprintf fclose fdopen feof ferror fflush fgetc fgets fileno fopen fprintf fputc fputs \
    fread fscanf fseek ftell fwrite getc getchar perror printf putc putchar puts rewind scanf setvbuf ungetc vfprintf \
    vprintf __printf_chk __fprintf_chk";

/// The result of these points into their first argument.
const SEARCHES: &str = "memchr memrchr memcpy memmove mempcpy memset stpcpy stpncpy strcat strchr strcpy strncpy strpbrk strrchr strstr";

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub fn is_prompt(name: &str) -> bool {
    lists(PROMPT, name)
        || lists(MATHEMATICS, name)
        || name.strip_suffix(['f', 'l']).is_some_and(|stem| lists(MATHEMATICS, stem))
}

pub fn is_stream(name: &str) -> bool {
    lists(STREAMS, name)
}

/// Whether an instruction is a call with a used result that points into its first argument.
pub fn returns_into_first_argument(call: Value) -> bool {
    call.called_function().is_some_and(|callee| callee.is_declaration() && lists(SEARCHES, &callee.name()))
        && call.ty().kind() == Kind::Pointer
        && call.is_used()
        && call.argument_count() > 0
}
