// The part of the C API that needs the compiler.

#include <warpweld/compile.hpp>

#include "integrations/c/boundary.hpp"

namespace warpweld::c {
namespace {

/// The element of `choices` that one of the header's constants stands for.
template <typename T>
T chosen(int32_t number, std::initializer_list<T> choices, std::string_view what) {
  if (number < 0 || number >= std::ssize(choices))
    throw Error(ErrorKind::InvalidInput, std::format("there is no {} number {}", what, number));
  return choices.begin()[number];
}

std::vector<std::string> namesOf(const char* const* names, size_t count, std::string_view what) {
  std::vector<std::string> all;
  for (const char* name : listOf(names, count, what)) all.emplace_back(required(name, "a name"));
  return all;
}

CompileOptions compileOptionsFrom(const WarpweldCompileOptions& given) {
  CompileOptions options{
      .target = chosen(given.target, {Target::Cpu, Target::Cuda, Target::Hip, Target::Reference}, "target"),
      .arch = given.arch != nullptr ? given.arch : "",
      .emulate = given.emulate != 0,
      .threads = given.threads,
      .cache = given.no_cache == 0,
      .extraOutputs = namesOf(given.extra_outputs, given.extra_output_count, "extra_outputs"),
      .spin = given.no_spin == 0,
      .preparedOnly = given.prepared_only != 0,
      .device = given.device,
      .precision = chosen(given.precision, {Precision::F32, Precision::Tf32, Precision::F16, Precision::BF16},
                          "precision"),
      .keepF32 = namesOf(given.keep_f32, given.keep_f32_count, "keep_f32")};
  for (const auto& [name, low, high] : listOf(given.dims, given.dim_count, "dims")) {
    required(name, "a dimension's name");
    if (low == high) {
      options.dims[name] = low;
    } else {
      options.dimRanges[name] = {low, high};
    }
  }
  for (const auto& [input, first, rank] : listOf(given.shapes, given.shape_count, "shapes")) {
    const std::span extents = listOf(first, rank, "a shape's list of extents");
    options.shapes[required(input, "a shape's input")] = Shape(extents.begin(), extents.end());
  }
  if (given.on_warning != nullptr) {
    options.onWarning = [warn = given.on_warning, data = given.user_data](const std::string& message) {
      warn(message.c_str(), data);
    };
  }
  return options;
}

}  // namespace
}  // namespace warpweld::c

using namespace warpweld;
using namespace warpweld::c;

WarpweldError* warpweld_model_load(const char* path, WarpweldModel** model) {
  return create(model, [&] { return Model::load(required(path, "the path")); });
}

WarpweldError* warpweld_model_from_bytes(const void* bytes, size_t size, WarpweldModel** model) {
  return create(model, [&] { return Model::fromBytes(bytesOf(bytes, size)); });
}

WarpweldError* warpweld_model_from_text(const char* text, WarpweldModel** model) {
  return create(model, [&] { return Model::fromText(required(text, "the text")); });
}

void warpweld_model_free(WarpweldModel* model) { delete model; }

size_t warpweld_model_input_count(const WarpweldModel* model) { return model->model.inputs().size(); }

size_t warpweld_model_output_count(const WarpweldModel* model) { return model->model.outputs().size(); }

const WarpweldValue* warpweld_model_input(const WarpweldModel* model, size_t position) {
  return valueAt(model->model.inputs(), position);
}

const WarpweldValue* warpweld_model_output(const WarpweldModel* model, size_t position) {
  return valueAt(model->model.outputs(), position);
}

WarpweldError* warpweld_compile(const WarpweldModel* model, const WarpweldCompileOptions* options,
                                WarpweldProgram** program) {
  return create(program, [&] {
    return compile(required(model, "the model")->model, compileOptionsFrom(optionsFrom(options)));
  });
}
