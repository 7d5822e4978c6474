#include "codegen/gpu/prelude/prelude.hpp"

#include <cctype>
#include <format>
#include <ranges>
#include "codegen/gpu/prelude/helpers.hpp"

namespace warpweld::gpu {
namespace {

constexpr std::string_view emulatedKeywords = R"(
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads ww.barrier
#define threadIdx ww.thread
#define blockIdx ww.block
)";

/// The device's math functions, which the host's compiler knows as built-ins.
std::string emulatedMath(std::string_view code) {
  std::string text;
  for (const std::string_view stem : {"fabs", "floor", "ceil", "rint", "sqrt", "exp", "log", "tanh", "erf",
                                      "sin", "cos", "fmod", "pow", "fma"}) {
    for (const std::string& name : {std::string(stem), std::format("{}f", stem)})
      if (mentions(code, name)) text += std::format("#define {0} __builtin_{0}\n", name);
  }
  return text;
}

void prependUsed(std::string& prelude, std::string_view code, Helpers table) {
  for (const Helper& helper : std::views::reverse(table))
    if (mentions(code, helper.name) || mentions(prelude, helper.name)) prelude.insert(0, helper.code);
}

}  // namespace

bool mentions(std::string_view code, std::string_view identifier) {
  auto continues = [&](size_t at) {
    return at < code.size() && (std::isalnum(static_cast<unsigned char>(code[at])) != 0 || code[at] == '_');
  };
  for (size_t at = code.find(identifier); at != std::string_view::npos; at = code.find(identifier, at + 1))
    if (!continues(at - 1) && !continues(at + identifier.size())) return true;
  return false;
}

std::string preludeFor(std::string_view code, Dialect dialect) {
  std::string prelude;
  prependUsed(prelude, code, composedHelpers());
  if (dialect != Dialect::Cuda) prependUsed(prelude, code, plainMeetingHelpers());
  if (dialect == Dialect::Emulated) {
    prependUsed(prelude, code, emulatedHelpers());
  } else {
    prependUsed(prelude, code, dialect == Dialect::Cuda ? cudaHelpers() : hipHelpers());
    prependUsed(prelude, code, wideAccessHelpers());
  }
  prependUsed(prelude, code, basicHelpers());
  return dialect == Dialect::Emulated ? std::string(emulatedKeywords) + emulatedMath(code) + prelude
                                      : prelude;
}

}  // namespace warpweld::gpu
