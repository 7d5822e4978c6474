// From GCC 13 on, libstdc++ sets up std::cout itself, and <iostream> asks for a symbol that says so. An older
// one leaves that to each program and library.

#include <ios>

namespace {

[[gnu::init_priority(101)]] const std::ios_base::Init streams;

}  // namespace

[[gnu::visibility("hidden")]] void streamsAreSetUp() asm("_ZSt21ios_base_library_initv");
void streamsAreSetUp() {}
