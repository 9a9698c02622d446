// Native code for Microsoft's ABI, with what its C++ library would define.
extern "C" {
[[noreturn]] void exit(int);
extern const void *const type_info_methods __asm__("??_7type_info@@6B@") = nullptr;
void __std_terminate() { exit(4); }
void throw_seven() { throw 7; }
}
