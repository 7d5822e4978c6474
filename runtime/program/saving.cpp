// The methods of Program that save and load.

#include "runtime/program/program.hpp"

#include <algorithm>
#include <format>
#include <fstream>

#include "runtime/base/files.hpp"
#include "runtime/plan/compilation.hpp"
#include "runtime/plan/device.hpp"
#include "runtime/plan/pinned_sizes.hpp"
#include "runtime/program/catalog.hpp"
#include "runtime/saved/frame.hpp"
#include "runtime/tensor/mapped_file.hpp"

namespace warpweld {
namespace {

using io::refuse;
using saved::Contents;
using saved::SavedVariant;

/// Puts `name` in front of what `action` throws.
template <typename Action>
auto about(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), std::format("{} {}", name, error.what()));
  }
}

/// Throws if saving to `path` would destroy an ONNX model: a file that the program was compiled from, or any
/// file with a model's name, since a program that was compiled from bytes does not know its file.
void refuseToReplaceModel(const std::filesystem::path& path, const Identity& identity) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return;
  std::string start(saved::magic.size(), '\0');
  if (std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount() == 0 ||
      start == saved::magic)
    return;
  const auto isThisFile = [&](const auto& file) { return std::filesystem::equivalent(path, file, error); };
  if (std::ranges::any_of(identity.modelFiles, isThisFile))
    refuse(
        "is a file of the model that this program was compiled from\n  save to another path, such as a .ww "
        "file");
  if (path.extension() == ".onnx" || path.extension() == ".onnxtxt")
    refuse(
        "is an ONNX model, which a saved program cannot stand in for\n  save to another path, such as a .ww "
        "file");
}

/// The shapes that all variants agree on.
std::map<std::string, Shape> settledShapes(const Contents& contents) {
  std::map<std::string, Shape> shapes;
  for (size_t position = 0; position < contents.inputs.size(); ++position) {
    const Shape& first = contents.variants.front().signature[position].shape;
    const auto agrees = [&](const SavedVariant& variant) {
      const bool varies = variant.ranges &&
                          variant.ranges->smallest[position].shape != variant.ranges->largest[position].shape;
      return !varies && variant.signature[position].given && variant.signature[position].shape == first;
    };
    if (std::ranges::all_of(contents.variants, agrees)) shapes[contents.inputs[position].name] = first;
  }
  return shapes;
}

/// Makes a loaded Program. For `Program::combine`, `source` is the identity of the combined programs.
Program programOf(Contents contents, const LoadOptions& options, const Identity& source = {}) {
  const auto catalog = std::make_shared<const saved::Catalog>(std::move(contents), options);
  if (!options.lazy) catalog->checkMachine();
  const Contents& held = catalog->contents();
  const Plan& plan = *held.variants.front().plan;
  return makeProgram(
      {.inputs = held.inputs,
       .outputs = held.outputs,
       .extents = {.shapes = settledShapes(held)},
       .device = deviceOf(plan.target, options.device),
       .parallelism = {options.threads, options.spin},
       .compiler = [catalog](const Signature& signature, Shapes,
                             const PinnedSizes& pinned) { return catalog->load(signature, pinned); },
       .identity = {.metadata = held.metadata,
                    .target = plan.target,
                    .emulated = plan.emulated,
                    .origin = source.origin ? source.origin : catalog,
                    .modelFiles = source.modelFiles},
       .catalog = catalog});
}

Contents savable(Contents contents, Target target) {
  if (target == Target::Reference)
    refuse("the reference interpreter has no code to save\n  compile for cpu, cuda or hip");
  if (contents.variants.empty())
    refuse("the program has no code to save yet, since the model leaves its shapes open\n  prepare it first");
  if (std::ranges::all_of(contents.variants,
                          [](const SavedVariant& variant) { return isUnfinished(*variant.plan); })) {
    const std::vector<std::string>& notes = contents.variants.front().notes.pinned;
    refuse(
        std::format("the model is compiled for each value of a size from the data, and has met none yet{}\n  "
                    "run it first",
                    notes.empty() ? "" : ": " + notes.back()));
  }
  return contents;
}

}  // namespace

Program Program::load(const std::filesystem::path& path, const LoadOptions& options) {
  return programOf(
      about(path.string(), [&] { return saved::decode(snapshotOf(path, SnapshotPlace::Memory)); }), options);
}

Program Program::fromBytes(std::string_view bytes, const LoadOptions& options) {
  const Tensor copy = Tensor::allocate(DataType::U8, {std::ssize(bytes)});
  bytes.copy(static_cast<char*>(copy.mutableRawData()), bytes.size());
  return programOf(about("the program", [&] { return saved::decode(copy); }), options);
}

Program Program::combine(const std::vector<Program>& programs) {
  if (programs.empty()) refuse("there are no programs to combine");
  const Identity& first = identityOf(*programs.front().impl_);
  Contents all = contentsOf(*programs.front().impl_);
  all.variants.clear();
  for (const Program& program : programs) {
    const Identity& identity = identityOf(*program.impl_);
    if (identity.origin != first.origin)
      refuse("only programs that are compiled from one Model can be combined");
    if (identity.target != first.target || identity.emulated != first.emulated)
      refuse("only programs for one target can be combined");
    if (!std::ranges::equal(program.outputs(), all.outputs, {}, &ValueInfo::name, &ValueInfo::name))
      refuse("only programs with the same extra outputs can be combined");
    for (SavedVariant& variant : savable(contentsOf(*program.impl_), first.target).variants) {
      const auto isSame = [&](const SavedVariant& other) {
        return other.plan->arch == variant.plan->arch && other.pinnedSizes == variant.pinnedSizes &&
               sameSignature(other.signature, variant.signature) &&
               other.ranges.has_value() == variant.ranges.has_value() &&
               (!variant.ranges || (sameSignature(other.ranges->smallest, variant.ranges->smallest) &&
                                    sameSignature(other.ranges->largest, variant.ranges->largest)));
      };
      if (std::ranges::none_of(all.variants, isSame)) all.variants.push_back(std::move(variant));
    }
  }
  return programOf(std::move(all), {.lazy = true}, first);
}

void Program::save(const std::filesystem::path& path) const {
  saved::encode(savable(contentsOf(*impl_), target()), [&](std::span<const std::string_view> pieces) {
    about(path.string(), [&] {
      refuseToReplaceModel(path, identityOf(*impl_));
      io::PendingFile file(path);
      file.write(pieces);
      file.finish();
      file.commit();
    });
  });
}

std::string Program::toBytes() const {
  std::string bytes;
  saved::encode(savable(contentsOf(*impl_), target()), [&](std::span<const std::string_view> pieces) {
    size_t size = 0;
    for (const std::string_view piece : pieces) size += piece.size();
    bytes.reserve(size);
    for (const std::string_view piece : pieces) bytes += piece;
  });
  return bytes;
}

std::vector<Compilation> Program::compilations() const {
  std::vector<Compilation> all;
  for (const SavedVariant& variant : contentsOf(*impl_).variants) {
    all.push_back(compilationOf(*variant.plan, variant.notes.warnings));
    // A loaded program's notes have no kernels.
    for (size_t i = 0; i < variant.notes.kernels.size(); ++i)
      all.back().kernels.at(i).schedule = variant.notes.kernels[i].schedule;
    all.back().explanation = variant.notes.explanation;
    all.back().pinned = variant.notes.pinned;
    all.back().seconds = variant.notes.seconds;
    all.back().inputs =
        compiledInputs(inputs(), variant.ranges ? variant.ranges->smallest : variant.signature);
    if (!variant.ranges) continue;
    const std::vector<CompiledInput> largest = compiledInputs(inputs(), variant.ranges->largest);
    for (size_t i = 0; i < largest.size(); ++i) all.back().inputs[i].largestShape = largest[i].shape;
  }
  return all;
}

Target Program::target() const { return identityOf(*impl_).target; }

bool Program::isEmulated() const { return identityOf(*impl_).emulated; }

const Metadata& Program::metadata() const { return identityOf(*impl_).metadata; }

}  // namespace warpweld
