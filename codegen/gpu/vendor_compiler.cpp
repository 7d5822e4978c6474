#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/TargetParser.h>

#include <algorithm>
#include <format>

#include "codegen/gpu/compiler.hpp"
#include "codegen/gpu/rtc_api.hpp"
#include "runtime/gpu/driver.hpp"
#include "runtime/gpu/library.hpp"

namespace warpweld::gpu {
namespace {

/// The same number in both libraries.
constexpr int invalidOption = 5;

struct Rtc {
  std::string name;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WARPWELD_FIELD(field, cuda, hip, Result, parameters) Result(*field) parameters = nullptr;
  WARPWELD_RTC_FUNCTIONS(WARPWELD_FIELD)
#undef WARPWELD_FIELD
  int (*ptxSize)(void*, size_t*) = nullptr;
  int (*ptx)(void*, char*) = nullptr;

  void check(int result, std::string_view action) const {
    if (result != 0)
      throw Error(ErrorKind::Device, std::format("{} could not {}: {}", name, action, describe(result)));
  }

  std::string read(void* program, int (*size)(void*, size_t*), int (*content)(void*, char*)) const {
    size_t bytes = 0;
    check(size(program, &bytes), "tell the size of its output");
    std::string text(bytes, '\0');
    if (bytes > 0) check(content(program, text.data()), "hand over its output");
    return text;
  }
};

/// 0 if there is no driver, which compiling does not need.
int installedCudaVersion() {
  try {
    int version = 0;
    return cudaDriver().version(&version) == status::success ? version : 0;
  } catch (const Error&) {
    return 0;
  }
}

Rtc loadNvrtc() {
  std::vector<std::string> names{"libnvrtc.so.13", "libnvrtc.so.12"};
  // A driver loads only code from a compiler of its own major version or an earlier one.
  if (installedCudaVersion() / 1000 == 12) std::ranges::reverse(names);
  const std::optional<Library> library = Library::find(names, "/usr/local/cuda/lib64");
  if (!library) {
    throw Error(
        ErrorKind::Device,
        "NVIDIA's run-time compiler is not installed: neither libnvrtc.so.13 nor libnvrtc.so.12 was found\n"
        "  install NVRTC, or add its folder to LD_LIBRARY_PATH");
  }
  Rtc rtc{.name = "NVRTC"};
#define WARPWELD_BIND(field, cuda, hip, Result, parameters) library->bind(rtc.field, #cuda);
  WARPWELD_RTC_FUNCTIONS(WARPWELD_BIND)
#undef WARPWELD_BIND
  library->bind(rtc.ptxSize, "nvrtcGetPTXSize");
  library->bind(rtc.ptx, "nvrtcGetPTX");
  return rtc;
}

Rtc loadHiprtc() {
  const std::optional<Library> library =
      Library::find({"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"}, "/opt/rocm/lib");
  if (!library) {
    throw Error(
        ErrorKind::Device,
        "AMD's run-time compiler is not installed: neither libhiprtc.so.7 nor libhiprtc.so.6 was found\n"
        "  install ROCm, or add its library folder to LD_LIBRARY_PATH");
  }
  Rtc rtc{.name = "hiprtc"};
#define WARPWELD_BIND(field, cuda, hip, Result, parameters) library->bind(rtc.field, #hip);
  WARPWELD_RTC_FUNCTIONS(WARPWELD_BIND)
#undef WARPWELD_BIND
  return rtc;
}

const Rtc& rtcFor(const Architecture& arch) {
  if (arch.isCuda()) {
    static const Rtc nvrtc = loadNvrtc();
    return nvrtc;
  }
  // hiprtc ends the process if it is given an architecture that it does not know.
  if (llvm::AMDGPU::parseArchAMDGCN(arch.name) == llvm::AMDGPU::GK_NONE)
    throw Error(ErrorKind::InvalidInput, std::format("there is no AMD architecture \"{}\"", arch.name));
  static const Rtc hiprtc = loadHiprtc();
  return hiprtc;
}

std::vector<std::byte> bytesOf(const std::string& text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

class VendorCompiler final : public Compiler {
 public:
  explicit VendorCompiler(const Architecture& arch) : rtc_(rtcFor(arch)), arch_(arch) {
    rtc_.check(rtc_.version(&major_, &minor_), "tell its version");
    if (arch.isCuda()) {
      flags_ = {"--gpu-architecture=" + arch.name, "--fmad=false", "--std=c++17"};
    } else {
      flags_ = {"--offload-arch=" + arch.name, "-O3", "-ffp-contract=off", "-std=c++17"};
    }
  }

  std::string identity() const override {
    return std::format("{} {}.{} {}", rtc_.name, major_, minor_, llvm::join(flags_, " "));
  }

  void statePrerequisites(Plan& plan) const override {
    if (!arch_.isCuda()) return;
    plan.oldestDriver = major_ * 1000;
    plan.oldestPtxDriver = major_ * 1000 + minor_ * 10;
  }

  CodeModule compile(const std::string& source) const override {
    const std::shared_ptr<void> program = build(source);
    CodeModule module{.bytes = bytesOf(rtc_.read(program.get(), rtc_.codeSize, rtc_.code))};
    if (arch_.isCuda()) module.ptx = bytesOf(rtc_.read(program.get(), rtc_.ptxSize, rtc_.ptx));
    return module;
  }

 private:
  std::shared_ptr<void> build(const std::string& source) const {
    void* handle = nullptr;
    rtc_.check(rtc_.create(&handle, source.c_str(), "kernels.cu", 0, nullptr, nullptr), "create a program");
    std::shared_ptr<void> program(handle, [destroy = rtc_.destroy](void* done) { destroy(&done); });
    std::vector<const char*> flags;
    for (const std::string& flag : flags_) flags.push_back(flag.c_str());
    const int result = rtc_.compile(handle, static_cast<int>(flags.size()), flags.data());
    if (result == 0) return program;
    if (result == invalidOption)
      throw Error(ErrorKind::InvalidInput,
                  std::format("{} {}.{} cannot compile for {}", rtc_.name, major_, minor_, arch_.name));
    const std::string log = rtc_.read(handle, rtc_.logSize, rtc_.log);
    throw Error(ErrorKind::Internal,
                std::format("{} could not compile the kernels for {}: {}\n{:.2000}", rtc_.name, arch_.name,
                            rtc_.describe(result), log.substr(0, log.find('\0'))));
  }

  const Rtc& rtc_;
  Architecture arch_;
  int major_ = 0;
  int minor_ = 0;
  std::vector<std::string> flags_;
};

}  // namespace

std::unique_ptr<Compiler> vendorCompiler(const Architecture& arch) {
  return std::make_unique<VendorCompiler>(arch);
}

}  // namespace warpweld::gpu
