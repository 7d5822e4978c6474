#include "test/support/numeric.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <format>
#include <random>

#include "compiler/onnx/source.hpp"
#include "compiler/reference/elements.hpp"
#include "runtime/base/seed.hpp"
#include "test/support/aarch64.hpp"
#include "test/support/data_extents.hpp"

namespace warpweld::test {
namespace {

CompileOptions onReference() { return {.target = Target::Reference}; }

bool hasFixedShape(const ValueInfo& value) {
  return std::ranges::all_of(value.shape, [](const Dimension& axis) { return axis.extent >= 0; });
}

bool isAarch64(const CompileOptions& target) {
  return target.arch == withDotProducts || target.arch == withoutDotProducts;
}

/// A model with fixed shapes is prepared, so that its kernels read the inputs with the strides that they
/// have.
NamedTensors run(const Model& model, const NamedTensors& inputs, const CompileOptions& target) {
  const bool isFixed = std::ranges::all_of(model.inputs(), hasFixedShape);
  const Program program = isFixed ? compile(model, target, inputs) : compile(model, target);
  if (!isAarch64(target)) return program.run(inputs);
  try {
    // `prepare` would compile the extents as constants. A run compiles code for any, and then cannot load it.
    if (!isFixed) program.run(inputs);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Device) throw;
  }
  return runOnAarch64(program, inputs, target.arch);
}

Shape declaredShape(const ValueInfo& value) {
  Shape shape;
  for (const Dimension& dimension : value.shape) shape.push_back(dimension.extent);
  return shape;
}

Tolerance toleranceFor(DataType type) {
  switch (type) {
    case DataType::F16: return {.relative = 2e-3, .absolute = 2e-3};
    case DataType::BF16: return {.relative = 1.6e-2, .absolute = 1.6e-2};
    case DataType::F32: return {.relative = 1e-5, .absolute = 1e-5};
    default: return {.relative = 1e-12, .absolute = 1e-12};
  }
}

template <typename T>
bool isClose(T actual, T expected, Tolerance tolerance) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(expected)) return std::isnan(actual);
    if (std::isfinite(expected)) {
      return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
    }
  }
  return actual == expected;
}

std::string compareOutputs(const Case& testCase, const NamedTensors& outputs, size_t first = 0) {
  std::string problems;
  for (size_t i = 0; i < testCase.expected.size(); ++i) {
    const std::string problem = compare(outputs[first + i], testCase.expected[i], testCase.tolerance);
    if (!problem.empty())
      problems += std::format("output \"{}\": {}\n", testCase.model.outputs()[i].name, problem);
  }
  return problems;
}

bool canJoin(const Model::Impl& model) {
  return model.functions.empty() && !model.graph.initializers.contains(std::string(seedInputName)) &&
         std::ranges::all_of(model.graph.nodes, [](const auto& node) { return subgraphsOf(node).empty(); });
}

/// Adds a copy of `part` to `whole`, with `prefix` before each of its names.
void append(const Model::Impl& part, const std::string& prefix, Model::Impl& whole) {
  auto renamed = [&](ValueInfo value) {
    value.name = prefix + value.name;
    for (Dimension& dimension : value.shape) dimension.name.clear();
    return value;
  };
  whole.opset = part.opset;
  for (const ValueInfo& input : part.inputs) whole.inputs.push_back(renamed(input));
  for (const ValueInfo& output : part.outputs) whole.outputs.push_back(renamed(output));
  for (const std::string& name : part.graph.outputs) whole.graph.outputs.push_back(prefix + name);
  for (const auto& [name, value] : part.graph.initializers) whole.graph.initializers[prefix + name] = value;
  for (const auto& [name, value] : part.graph.narrow) whole.graph.narrow[prefix + name] = value;
  for (const auto& [name, value] : part.graph.declared) whole.graph.declared[prefix + name] = value;
  for (importer::NodeDef node : part.graph.nodes) {
    node.name = prefix + node.name;
    for (std::string& name : llvm::concat<std::string>(node.inputs, node.outputs)) {
      if (!name.empty()) name.insert(0, prefix);
    }
    whole.graph.nodes.push_back(std::move(node));
  }
}

void report(const Case& testCase, const CompileOptions& target, const std::string& problems) {
  INFO(testCase.name << " on " << describe(target) << "\n" << problems);
  CHECK(problems.empty());
}

void checkAlone(const Case& testCase, const CompileOptions& target) {
  try {
    report(testCase, target, runCase(testCase, target));
  } catch (const Error& error) {
    // Code that is compiled for each value of a size from the data needs the compiler beside it.
    if (isAarch64(target) &&
        std::string_view(error.what()).starts_with("the model is compiled for each value"))
      return;
    report(testCase, target, error.what());
  }
}

void checkJoined(const std::vector<const Case*>& cases, const CompileOptions& target) {
  Model::Impl whole;
  NamedTensors inputs;
  for (size_t i = 0; i < cases.size(); ++i) {
    const std::string prefix = std::format("{}#{}/", cases[i]->name, i);
    append(cases[i]->model.impl(), prefix, whole);
    for (const auto& [name, tensor] : cases[i]->inputs) inputs.add(prefix + name, tensor);
  }
  INFO("on " << describe(target));
  const NamedTensors outputs =
      run(Model(std::make_shared<const Model::Impl>(std::move(whole))), inputs, target);
  size_t first = 0;
  for (const Case* testCase : cases) {
    report(*testCase, target, compareOutputs(*testCase, outputs, first));
    first += testCase->model.outputs().size();
  }
}

}  // namespace

Model parse(std::string_view graph, int opset) {
  return Model::fromText(std::format("<ir_version: 10, opset_import: [\"\" : {}]>\n{}", opset, graph));
}

std::string textOf(DataType type) {
  if (type == DataType::F32) return "float";
  return type == DataType::F64 ? "double" : std::string(nameOf(type));
}

std::string textOf(DataType type, const Shape& shape) {
  return shape.empty() ? textOf(type) : textOf(type) + "[" + listOf(shape) + "]";
}

std::string listOf(const Shape& list) {
  std::string text;
  for (const int64_t entry : list) text += (text.empty() ? "" : ",") + std::to_string(entry);
  return text;
}

Tensor tensorOf(DataType type, const Shape& shape, const Numbers& numbers) {
  INFO("the numbers for " << warpweld::describe(type, shape));
  REQUIRE(std::ssize(numbers) == elementCount(shape));
  return reference::fromVector(type, shape, numbers);
}

Numbers numbersOf(const Tensor& tensor) { return reference::toVector<double>(tensor); }

Numbers ramp(int count, double first) {
  Numbers numbers(count);
  for (double& number : numbers) number = first++;
  return numbers;
}

Tensor randomTensor(DataType type, const Shape& shape, unsigned seed, double low, double high) {
  std::mt19937 generator(seed);
  Numbers numbers(elementCount(shape));
  for (double& number : numbers) number = low + (high - low) * std::ldexp(generator(), -32);
  if (!isFloat(type))
    std::ranges::transform(numbers, numbers.begin(), [](double x) { return std::trunc(x); });
  return tensorOf(type, shape, numbers);
}

NamedTensors randomInputs(const Model& model) {
  NamedTensors inputs;
  for (const ValueInfo& input : model.inputs()) {
    const double integerBound = input.type == DataType::Bool ? 2 : 100;
    const double bound = isFloat(input.type) ? 1 : integerBound;
    inputs.add(input.name, randomTensor(input.type, declaredShape(input), inputs.size() + 1,
                                        isUnsigned(input.type) ? 0 : -bound, bound));
  }
  return inputs;
}

std::string compare(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance) {
  if (actual.describe() != expected.describe())
    return "is " + actual.describe() + ", not " + expected.describe();
  const Tolerance allowed = tolerance.value_or(toleranceFor(expected.type()));
  return reference::withWideType(expected.type(), [&]<typename T>(T) {
    const std::vector<T> got = reference::toVector<T>(actual);
    const std::vector<T> wanted = reference::toVector<T>(expected);
    std::string first;
    size_t wrong = 0;
    for (size_t i = 0; i < got.size(); ++i) {
      if (isClose(got[i], wanted[i], allowed) || wrong++ > 0) continue;
      const Shape index = reference::unravel(static_cast<int64_t>(i), expected.shape());
      first = std::format("[{}] is {}, not {}", listOf(index), got[i], wanted[i]);
    }
    return wrong == 0 ? first : std::format("{} of {} elements differ; {}", wrong, got.size(), first);
  });
}

Case caseOf(std::string name, const Model& model, const std::vector<Numbers>& inputs,
            const std::vector<Numbers>& expected) {
  INFO(name);
  REQUIRE(inputs.size() == model.inputs().size());
  REQUIRE(expected.size() == model.outputs().size());
  NamedTensors tensors;
  for (auto [input, numbers] : llvm::zip(model.inputs(), inputs)) {
    tensors.add(input.name, tensorOf(input.type, declaredShape(input), numbers));
  }
  Case made = referenceCase(std::move(name), model, tensors);
  for (auto [output, tensor, numbers] : llvm::zip(model.outputs(), made.expected, expected)) {
    tensor = output.hasShape ? tensorOf(output.type, declaredShape(output), numbers)
                             : tensorOf(tensor.type(), tensor.shape(), numbers);
  }
  return made;
}

Case referenceCase(std::string name, const Model& model, const NamedTensors& inputs) {
  INFO(name);
  Case made{.name = std::move(name), .model = model, .inputs = inputs};
  for (const NamedTensor& output : run(model, inputs, onReference())) made.expected.push_back(output.tensor);
  return made;
}

Case withSymbolicExtents(Case original) {
  Model::Impl model = original.model.impl();
  for (ValueInfo& input : model.inputs) {
    for (Dimension& axis : input.shape) {
      if (axis.extent >= 0) axis = {-1, std::format("n{}", axis.extent)};
    }
  }
  model.graph.declared.clear();
  original.model = Model(std::make_shared<const Model::Impl>(std::move(model)));
  original.name += " with symbolic extents";
  return original;
}

std::string runCase(const Case& testCase, const CompileOptions& target) {
  return compareOutputs(testCase, run(testCase.model, testCase.inputs, target));
}

void checkOn(const CompileOptions& target, const std::vector<Case>& cases) {
  std::map<int64_t, std::vector<const Case*>> joined;
  const bool isGpu = target.target == Target::Cuda || target.target == Target::Hip;
  for (const Case& testCase : cases) {
    if (isGpu && cases.size() > 1 && canJoin(testCase.model.impl())) {
      joined[testCase.model.impl().opset].push_back(&testCase);
      continue;
    }
    checkAlone(testCase, target);
    if (target.target != Target::Cpu) continue;
    Case varying = withSymbolicExtents(testCase);
    checkAlone(varying, target);
    std::tie(varying.model, varying.inputs) = withDataExtents(varying.model, varying.inputs);
    varying.name += " from the data";
    checkAlone(varying, target);
  }
  for (const auto& [opset, group] : joined) checkJoined(group, target);
}

void checkOnAllTargets(const std::vector<Case>& cases) {
  for (const CompileOptions& target : targetsOfCases()) checkOn(target, cases);
}

void checkOnAllTargets(const Model& model, const std::vector<Numbers>& inputs, const Numbers& expected) {
  checkOnAllTargets({caseOf("the graph", model, inputs, {expected})});
}

std::vector<std::string> warningsOf(const Model& model) {
  return compile(model, onReference()).prepareShapes().warnings;
}

}  // namespace warpweld::test
