// warpweld._native: thin bindings of the public C++ API, on which the Python package builds its own.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include <warpweld/constants.hpp>
#include <warpweld/hosting.hpp>
#include <warpweld/serialize.hpp>
#include <warpweld/stream.hpp>
#include <warpweld/tune.hpp>
#include <warpweld/warpweld.hpp>

#include "python/native/tensors.hpp"
#include "python/native/without_gil.hpp"

namespace warpweld::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Path = std::filesystem::path;
using Pairs = std::vector<std::pair<std::string, Tensor>>;

NamedTensors named(const Pairs& pairs) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : pairs) tensors.add(name, tensor);
  return tensors;
}

std::string_view contentOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename Write>
nb::bytes bytesFrom(const Write& write) {
  const std::string content = withoutGil(write);
  return nb::bytes(content.data(), content.size());
}

/// Decodes text that may not be UTF-8, such as a path or a name from a file. Invalid bytes are escaped.
nb::str lenient(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its length goes with it.
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

using RangePairs = std::map<std::string, std::pair<int64_t, int64_t>>;

/// Warnings wait here until the call returns, since the library reports them while it holds its locks.
std::vector<std::string>& pendingWarnings() {
  thread_local std::vector<std::string> warnings;
  return warnings;
}

nb::list takeWarnings() {
  nb::list warnings;
  for (const std::string& warning : std::exchange(pendingWarnings(), {})) warnings.append(lenient(warning));
  return warnings;
}

void translateError(const std::exception_ptr& exception, void* kinds) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyObject* kind = PyTuple_GetItem(static_cast<PyObject*>(kinds), static_cast<Py_ssize_t>(error.kind()));
    PyErr_SetObject(kind, lenient(error.what()).ptr());
  }
}

void bindOptions(nb::module_& module) {
  nb::enum_<Target>(module, "Target")
      .value("cpu", Target::Cpu)
      .value("cuda", Target::Cuda)
      .value("hip", Target::Hip)
      .value("ref", Target::Reference);
  nb::enum_<Precision>(module, "Precision")
      .value("f32", Precision::F32)
      .value("tf32", Precision::Tf32)
      .value("fp16", Precision::F16)
      .value("bf16", Precision::BF16);
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def("__init__",
           [](CompileOptions* self) {
             new (self) CompileOptions{
                 .onWarning = [](const std::string& warning) { pendingWarnings().push_back(warning); }};
           })
      .def_rw("target", &CompileOptions::target)
      .def_rw("arch", &CompileOptions::arch)
      .def_rw("emulate", &CompileOptions::emulate)
      .def_rw("device", &CompileOptions::device)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("keep_f32", &CompileOptions::keepF32)
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("spin", &CompileOptions::spin)
      .def_rw("shapes", &CompileOptions::shapes)
      .def_rw("dims", &CompileOptions::dims)
      .def_prop_rw(
          "dim_ranges",
          [](const CompileOptions& options) {
            RangePairs ranges;
            for (const auto& [name, range] : options.dimRanges) ranges[name] = {range.low, range.high};
            return ranges;
          },
          [](CompileOptions& options, const RangePairs& ranges) {
            options.dimRanges.clear();
            for (const auto& [name, range] : ranges) options.dimRanges[name] = {range.first, range.second};
          })
      .def_rw("disabled_passes", &CompileOptions::disabledPasses)
      .def_rw("cache", &CompileOptions::cache)
      .def_rw("dump", &CompileOptions::dumpFolder)
      .def_rw("extra_outputs", &CompileOptions::extraOutputs)
      .def_rw("prepared_only", &CompileOptions::preparedOnly);
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("spin", &LoadOptions::spin)
      .def_rw("device", &LoadOptions::device)
      .def_rw("arch", &LoadOptions::arch)
      .def_rw("lazy", &LoadOptions::lazy);
  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(nb::init<>())
      .def_rw("seed", &VerifyOptions::seed)
      .def_rw("stress", &VerifyOptions::stress)
      .def_rw("rtol", &VerifyOptions::rtol)
      .def_rw("atol", &VerifyOptions::atol)
      .def_rw("against_onnxruntime", &VerifyOptions::againstOnnxRuntime)
      .def_rw("onnxruntime_library", &VerifyOptions::onnxRuntimeLibrary)
      .def_rw("reduce", &VerifyOptions::reduceFolder)
      .def_rw("check", &VerifyOptions::checkCommand)
      .def_rw("error_budget", &VerifyOptions::errorBudget)
      .def_rw("report", &VerifyOptions::reportFile);
}

// Structs go to Python as tuples, in the field order of the package's dataclasses.

nb::list toPython(const std::vector<ValueInfo>& values) {
  nb::list list;
  for (const ValueInfo& value : values) {
    nb::list shape;
    for (const auto& [extent, name] : value.shape)
      shape.append(extent >= 0 ? nb::cast(extent) : name.empty() ? nb::none() : lenient(name));
    const nb::object declared = value.hasShape ? nb::object(nb::tuple(shape)) : nb::none();
    list.append(nb::make_tuple(value.name, nameOf(value.type), declared, value.hasDefault));
  }
  return list;
}

nb::tuple toPython(const Metadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[lenient(key)] = lenient(value);
  return nb::make_tuple(lenient(metadata.producer), lenient(metadata.producerVersion),
                        lenient(metadata.domain), metadata.version, lenient(metadata.description),
                        lenient(metadata.graphName), lenient(metadata.graphDescription), properties);
}

nb::tuple toPython(const Compilation& compilation) {
  std::map<std::string, Shape> shapes;
  for (const CompiledInput& input : compilation.inputs) shapes[input.name] = input.shape;
  nb::list kernels;
  for (const KernelInfo& kernel : compilation.kernels) kernels.append(lenient(kernel.name));
  return nb::make_tuple(shapes, compilation.arch, kernels, compilation.seconds);
}

void bindModel(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", [](const Path& path) { return withoutGil([&] { return Model::load(path); }); })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    return withoutGil([content = contentOf(bytes)] { return Model::fromBytes(content); });
                  })
      .def_static("from_text",
                  [](std::string_view text) { return withoutGil([&] { return Model::fromText(text); }); })
      .def("to_bytes", [](const Model& model) { return bytesFrom([&] { return serialize(model); }); })
      .def("initializers", initializerNames)
      .def("with_constants",
           [](const Model& model, const Pairs& values) {
             return withoutGil([&] { return withConstants(model, named(values)); });
           })
      .def("inputs", [](const Model& model) { return toPython(model.inputs()); })
      .def("outputs", [](const Model& model) { return toPython(model.outputs()); })
      .def("unsupported", [](const Model& model) { return withoutGil([&] { return model.unsupported(); }); });
}

/// Lets `RunOptions.terminate` stop the runs that were given it.
struct StopSource {
  std::stop_source source;
};

/// Calls `work` without the GIL. `stop` may be null. `stream` is a GPU stream, or 0 for the program's own.
template <typename Work>
auto asRun(const StopSource* stop, uintptr_t stream, const Work& work) {
  const auto onStream = [&] {
    std::optional<StreamScope> scope;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes addresses as integers.
    if (stream != 0) scope.emplace(reinterpret_cast<void*>(stream));
    return work();
  };
  return withoutGil(onStream, stop != nullptr ? stop->source.get_token() : std::stop_token());
}

/// Asks Python's `allocate` for the outputs of this thread's runs, unless it is None. Needs no GIL.
std::unique_ptr<OutputScope> allocatingWith(nb::handle allocate) {
  if (allocate.is_none()) return nullptr;
  return std::make_unique<OutputScope>([allocate](size_t position, DataType type, const Shape& shape) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Tensor>(allocate(position, nameOf(type), shape));
  });
}

Pairs run(const Program& program, const Pairs& inputs, const StopSource* stop, uintptr_t stream,
          nb::handle allocate) {
  return asRun(stop, stream, [&] {
    const auto scope = allocatingWith(allocate);
    Pairs outputs;
    for (const auto& [name, tensor] : program.run(named(inputs))) outputs.emplace_back(name, tensor);
    return outputs;
  });
}

void runInto(const Program& program, const Pairs& inputs, const Pairs& outputs, const StopSource* stop,
             uintptr_t stream) {
  asRun(stop, stream, [&] { program.run(named(inputs), named(outputs)); });
}

PendingRun enqueue(const Program& program, const Pairs& inputs, const Pairs& outputs, uintptr_t stream,
                   nb::handle allocate) {
  return withoutGil([&] {
    const auto scope = allocatingWith(allocate);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes addresses as integers.
    return program.enqueue(named(inputs), named(outputs), reinterpret_cast<void*>(stream));
  });
}

nb::list profile(const Program& program, const Pairs& inputs, int runs, const Pairs& outputs) {
  nb::list list;
  for (const KernelInfo& kernel :
       withoutGil([&] { return program.profile(named(inputs), runs, named(outputs)); })) {
    nb::list nodes;
    for (const std::string& node : kernel.nodes) nodes.append(lenient(node));
    list.append(nb::make_tuple(lenient(kernel.name), nodes, kernel.seconds, kernel.bytes, kernel.flops,
                               kernel.schedule, kernel.resources));
  }
  return list;
}

nb::list compilations(const Program& program) {
  nb::list list;
  for (const Compilation& compilation : withoutGil([&] { return program.compilations(); }))
    list.append(toPython(compilation));
  return list;
}

void bindProgram(nb::module_& module) {
  nb::class_<StopSource>(module, "StopSource").def(nb::init<>()).def("request_stop", [](StopSource& stop) {
    stop.source.request_stop();
  });
  nb::class_<PendingRun>(module, "PendingRun").def("wait", [](const PendingRun& pending) {
    withoutGil([&] { pending.wait(); });
  });
  nb::class_<Program>(module, "Program")
      .def_static("load",
                  [](const Path& path, const LoadOptions& options) {
                    return withoutGil([&] { return Program::load(path, options); });
                  })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const LoadOptions& options) {
                    const std::string_view content = contentOf(bytes);
                    return withoutGil([&] { return Program::fromBytes(content, options); });
                  })
      .def("save", [](const Program& program, const Path& path) { withoutGil([&] { program.save(path); }); })
      .def("to_bytes", [](const Program& program) { return bytesFrom([&] { return program.toBytes(); }); })
      .def("target", &Program::target)
      .def("inputs", [](const Program& program) { return toPython(program.inputs()); })
      .def("outputs", [](const Program& program) { return toPython(program.outputs()); })
      .def("metadata", [](const Program& program) { return toPython(program.metadata()); })
      .def("compilations", compilations)
      .def("is_emulated", &Program::isEmulated)
      .def("run", run, "inputs"_a, "stop"_a.none(), "stream"_a, "allocate"_a = nb::none())
      .def("enqueue", enqueue, "inputs"_a, "outputs"_a, "stream"_a, "allocate"_a.none())
      .def("profile", profile)
      .def("run_into", runInto, "inputs"_a, "outputs"_a, "stop"_a.none(), "stream"_a)
      .def("prepare",
           [](const Program& program, const Pairs& inputs) {
             return toPython(withoutGil([&] { return program.prepare(named(inputs)); }));
           })
      .def("prepare_shapes", [](const Program& program, const std::map<std::string, Shape>& shapes) {
        return toPython(withoutGil([&] { return program.prepareShapes(shapes); }));
      });
}

Program compileModel(const Model& model, const CompileOptions& options,
                     const std::optional<Pairs>& examples) {
  return withoutGil(
      [&] { return examples ? compile(model, options, named(*examples)) : compile(model, options); });
}

nb::tuple verifyModel(const Model& model, const CompileOptions& options, VerifyOptions checks,
                      const Pairs& inputs, const Pairs& expected) {
  checks.inputs = named(inputs);
  checks.expected = named(expected);
  const VerifyReport report = withoutGil([&] { return verify(model, options, checks); });
  return nb::make_tuple(report.passed(), lenient(report.text()), report.json());
}

std::string tuneModel(const Model& model, CompileOptions options, const Pairs& inputs, double seconds,
                      nb::handle onProgress) {
  if (!onProgress.is_none()) {
    options.onProgress = [onProgress](const Progress& progress) {
      const nb::gil_scoped_acquire gil;
      // An exception from a signal handler may be waiting for the call to end.
      if (PyErr_Occurred() == nullptr) onProgress(progress.stage, progress.done, progress.total);
    };
  }
  return withoutGil([&] { return tune(model, options, {named(inputs), seconds}).json(); });
}

size_t forgetTuningOf(const Model& model, const CompileOptions& options, const Pairs& inputs) {
  return withoutGil([&] { return forgetTuning(model, options, named(inputs)); });
}

void bindAll(nb::module_& module) {
  // What a daemon thread or a module still holds at exit is no leak of ours.
  nb::set_leak_warnings(false);
  nb::object kinds = nb::module_::import_("warpweld._errors").attr("KINDS");
  nb::register_exception_translator(translateError, kinds.release().ptr());
  watchForksAndExit();
  bindTensors(module);
  bindOptions(module);
  bindModel(module);
  bindProgram(module);
  module.def("compile", compileModel, "model"_a, "options"_a, "examples"_a.none())
      .def("verify", verifyModel)
      .def("tune", tuneModel, "model"_a, "options"_a, "inputs"_a, "seconds"_a, "progress"_a.none())
      .def("forget_tuning", forgetTuningOf)
      .def("take_warnings", takeWarnings)
      .def("version", version);
}

}  // namespace
}  // namespace warpweld::python

// NOLINTNEXTLINE: the macro's names and parameters are nanobind's.
NB_MODULE(_native, module) { warpweld::python::bindAll(module); }
