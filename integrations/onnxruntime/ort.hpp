#pragma once

// ONNX Runtime's C++ wrappers. Its functions come from the table that it passes when it loads the provider.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <string>

#include <warpweld/error.hpp>

namespace warpweld::provider {

inline constexpr const char* providerName = "WarpweldExecutionProvider";

/// Calls `work`, and returns its failure as a status, since no exception may reach ONNX Runtime.
template <typename Work>
OrtStatus* attempt(const Work& work) noexcept {
  const auto status = [](OrtErrorCode code, const std::exception& error) {
    return Ort::GetApi().CreateStatus(code, (std::string("Warpweld: ") + error.what()).c_str());
  };
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return status(error.kind() == ErrorKind::InvalidInput ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, error);
  } catch (const Ort::Exception& error) {
    return status(error.GetOrtErrorCode(), error);
  } catch (const std::exception& error) {
    return status(ORT_EP_FAIL, error);
  }
}

[[noreturn]] inline void refuse(const std::string& message) { throw Error(ErrorKind::InvalidInput, message); }

/// Writes to the session's log.
inline void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored(
      Ort::GetApi().Logger_LogMessage(logger, level, message.c_str(), providerName, 0, "Warpweld"));
}

}  // namespace warpweld::provider
