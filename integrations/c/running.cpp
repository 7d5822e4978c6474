// The part of the C API that the small runtime has too: errors, values and programs.

#include <optional>

#include <warpweld/compile.hpp>
#include <warpweld/dlpack.hpp>
#include <warpweld/stop.hpp>
#include <warpweld/stream.hpp>

#include "integrations/c/boundary.hpp"

struct WarpweldError {
  WarpweldErrorKind kind;
  std::string message;
};

struct WarpweldPendingRun {
  warpweld::PendingRun run;
};

namespace warpweld::c {
namespace {

/// The error for when no other can be allocated.
WarpweldError outOfMemory{WARPWELD_ERROR_INVALID_INPUT, "out of memory"};

WarpweldErrorKind kindOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidInput: return WARPWELD_ERROR_INVALID_INPUT;
    case ErrorKind::Unsupported: return WARPWELD_ERROR_UNSUPPORTED;
    case ErrorKind::Device: return WARPWELD_ERROR_DEVICE;
    case ErrorKind::Stopped: return WARPWELD_ERROR_STOPPED;
    case ErrorKind::Internal: break;
  }
  return WARPWELD_ERROR_INTERNAL;
}

const ValueInfo& infoOf(const WarpweldValue* value) { return *reinterpret_cast<const ValueInfo*>(value); }

const Dimension* dimensionOf(const WarpweldValue* value, int32_t axis) {
  const std::vector<Dimension>& shape = infoOf(value).shape;
  return axis >= 0 && axis < std::ssize(shape) ? &shape[static_cast<size_t>(axis)] : nullptr;
}

const Program& programOf(const WarpweldProgram* program) { return required(program, "the program")->program; }

Tensor viewOf(const DLTensor& tensor) {
  if (tensor.ndim > 0) required(tensor.shape, "its shape");
  return fromDlpack(
      new DLManagedTensorVersioned{.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                   .deleter = [](DLManagedTensorVersioned* self) { delete self; },
                                   .dl_tensor = tensor});
}

NamedTensors viewsOf(const WarpweldTensor* tensors, size_t count, std::string_view role) {
  NamedTensors views;
  for (const auto& [name, tensor] : listOf(tensors, count, "a list of tensors")) {
    required(name, "a tensor's name");
    try {
      views.add(name, viewOf(*required(tensor, "its tensor")));
    } catch (const Error& error) {
      throw Error(error.kind(), std::format("{} \"{}\": {}", role, name, error.what()));
    }
  }
  return views;
}

LoadOptions loadOptionsFrom(const WarpweldLoadOptions* given) {
  const WarpweldLoadOptions options = optionsFrom(given);
  return {.threads = options.threads,
          .spin = options.no_spin == 0,
          .device = options.device,
          .arch = options.arch != nullptr ? options.arch : "",
          .lazy = options.lazy != 0};
}

/// Puts a run's options in force on this thread.
class RunScope {
 public:
  explicit RunScope(const WarpweldRunOptions* given) {
    const WarpweldRunOptions options = optionsFrom(given);
    if (options.stream != nullptr) stream_.emplace(*options.stream);
    if (options.should_stop != nullptr)
      stop_.emplace(std::stop_token(), std::bind_front(options.should_stop, options.user_data));
  }

 private:
  std::optional<StreamScope> stream_;
  std::optional<StopScope> stop_;
};

void exportAll(const NamedTensors& tensors, std::span<DLManagedTensorVersioned*> exported) {
  try {
    for (size_t position = 0; position < exported.size(); ++position)
      exported[position] = toDlpack(tensors[position]);
  } catch (...) {
    for (DLManagedTensorVersioned*& tensor : exported) {
      if (tensor != nullptr) tensor->deleter(tensor);
      tensor = nullptr;
    }
    throw;
  }
}

}  // namespace

WarpweldError* currentError() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new WarpweldError{kindOf(error.kind()), error.what()};
  } catch (const std::bad_alloc&) {
    return &outOfMemory;
  } catch (const std::exception& error) {
    return new WarpweldError{WARPWELD_ERROR_INTERNAL, error.what()};
  } catch (...) {
    return new WarpweldError{WARPWELD_ERROR_INTERNAL, "an exception of an unknown type"};
  }
} catch (const std::bad_alloc&) {
  return &outOfMemory;
}

}  // namespace warpweld::c

using namespace warpweld;
using namespace warpweld::c;

// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
const char* warpweld_version() { return version().data(); }

WarpweldErrorKind warpweld_error_kind(const WarpweldError* error) { return error->kind; }

const char* warpweld_error_message(const WarpweldError* error) { return error->message.c_str(); }

void warpweld_error_free(WarpweldError* error) {
  if (error != &outOfMemory) delete error;
}

const char* warpweld_value_name(const WarpweldValue* value) { return infoOf(value).name.c_str(); }

DLDataType warpweld_value_type(const WarpweldValue* value) {
  DLManagedTensorVersioned* empty = toDlpack(Tensor::allocate(infoOf(value).type, {0}));
  const DLDataType type = empty->dl_tensor.dtype;
  empty->deleter(empty);
  return type;
}

int32_t warpweld_value_rank(const WarpweldValue* value) {
  return infoOf(value).hasShape ? static_cast<int32_t>(infoOf(value).shape.size()) : -1;
}

int64_t warpweld_value_extent(const WarpweldValue* value, int32_t axis) {
  const Dimension* dimension = dimensionOf(value, axis);
  return dimension != nullptr ? dimension->extent : -1;
}

const char* warpweld_value_dim_name(const WarpweldValue* value, int32_t axis) {
  const Dimension* dimension = dimensionOf(value, axis);
  return dimension != nullptr ? dimension->name.c_str() : "";
}

bool warpweld_value_has_default(const WarpweldValue* value) { return infoOf(value).hasDefault; }

WarpweldError* warpweld_program_load(const char* path, const WarpweldLoadOptions* options,
                                     WarpweldProgram** program) {
  return create(program, [&] { return Program::load(required(path, "the path"), loadOptionsFrom(options)); });
}

WarpweldError* warpweld_program_from_bytes(const void* bytes, size_t size, const WarpweldLoadOptions* options,
                                           WarpweldProgram** program) {
  return create(program, [&] { return Program::fromBytes(bytesOf(bytes, size), loadOptionsFrom(options)); });
}

WarpweldError* warpweld_program_save(const WarpweldProgram* program, const char* path) {
  return attempt([&] { programOf(program).save(required(path, "the path")); });
}

void warpweld_program_free(WarpweldProgram* program) { delete program; }

size_t warpweld_program_input_count(const WarpweldProgram* program) {
  return program->program.inputs().size();
}

size_t warpweld_program_output_count(const WarpweldProgram* program) {
  return program->program.outputs().size();
}

const WarpweldValue* warpweld_program_input(const WarpweldProgram* program, size_t position) {
  return valueAt(program->program.inputs(), position);
}

const WarpweldValue* warpweld_program_output(const WarpweldProgram* program, size_t position) {
  return valueAt(program->program.outputs(), position);
}

const char* warpweld_program_property(const WarpweldProgram* program, const char* key) {
  for (const auto& [name, value] : program->program.metadata().properties) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

WarpweldError* warpweld_program_run(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                    size_t inputCount, DLManagedTensorVersioned** outputs, size_t outputCount,
                                    const WarpweldRunOptions* options) {
  return attempt([&] {
    const std::span results = listOf(outputs, outputCount, "the list for the outputs");
    std::ranges::fill(results, nullptr);
    if (const size_t count = programOf(program).outputs().size(); count != outputCount) {
      throw Error(ErrorKind::InvalidInput,
                  std::format("output_count is {}, but the program has {}", outputCount, count));
    }
    const RunScope scope(options);
    exportAll(programOf(program).run(viewsOf(inputs, inputCount, "input")), results);
  });
}

WarpweldError* warpweld_program_run_into(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                         size_t inputCount, const WarpweldTensor* outputs, size_t outputCount,
                                         const WarpweldRunOptions* options) {
  return attempt([&] {
    const RunScope scope(options);
    programOf(program).run(viewsOf(inputs, inputCount, "input"), viewsOf(outputs, outputCount, "output"));
  });
}

WarpweldError* warpweld_program_enqueue(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                        size_t inputCount, const WarpweldTensor* outputs, size_t outputCount,
                                        void* stream, WarpweldPendingRun** run) {
  return create(run, [&] {
    return programOf(program).enqueue(viewsOf(inputs, inputCount, "input"),
                                      viewsOf(outputs, outputCount, "output"), stream);
  });
}

WarpweldError* warpweld_pending_run_wait(const WarpweldPendingRun* run) {
  return attempt([&] { required(run, "the run")->run.wait(); });
}

void warpweld_pending_run_free(WarpweldPendingRun* run) { delete run; }

WarpweldError* warpweld_program_prepare(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                        size_t inputCount) {
  return attempt([&] { programOf(program).prepare(viewsOf(inputs, inputCount, "input")); });
}
