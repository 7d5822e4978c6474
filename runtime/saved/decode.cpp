#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/plan/winograd_filters.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/format1.hpp"
#include "runtime/saved/frame.hpp"
#include "runtime/saved/index_generated.h"
#include "runtime/saved/panels.hpp"
#include "runtime/tensor/floats.hpp"
#include "runtime/tensor/mapped_file.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::saved {
namespace {

template <typename Ours, typename Stored>
Ours enumOf(Stored value) {
  if (value > Stored::MAX) damaged("it has a code that stands for nothing");
  return static_cast<Ours>(value);
}

Shape numbers(const flatbuffers::Vector<int64_t>* stored) {
  // The verifier checks only the alignment of a vector's length.
  Shape shape(stored->size());
  if (!shape.empty()) std::memcpy(shape.data(), stored->Data(), shape.size() * sizeof(int64_t));
  return shape;
}

int64_t byteCount(DataType type, const Shape& shape) {
  auto bytes = static_cast<int64_t>(sizeOf(type));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) damaged("a tensor has no valid size");
  }
  return bytes;
}

class Decoder {
 public:
  Decoder(const Tensor& file, std::string_view data) : file_(std::make_shared<Tensor>(file)), data_(data) {}

  Contents contents(const index::Program& program);

 private:
  template <typename Stored>
  auto list(const flatbuffers::Vector<flatbuffers::Offset<Stored>>* stored) {
    std::vector<decltype(get(stored->Get(0)))> items;
    for (const Stored* item : *stored) items.push_back(get(item));
    return items;
  }

  std::span<const std::byte> blob(const index::Blob& stored) const {
    if (stored.offset() > data_.size() || stored.bytes() > data_.size() - stored.offset() ||
        stored.offset() % blobAlignment != 0)
      damaged("a part of it lies outside its data");
    return std::as_bytes(std::span(data_.substr(stored.offset(), stored.bytes())));
  }

  void addTensor(const index::Tensor& stored) {
    const auto type = enumOf<DataType>(stored.type());
    const Shape shape = numbers(stored.shape());
    const int64_t bytes = byteCount(type, shape);
    if (stored.data() != nullptr) {
      const std::span<const std::byte> data = blob(*stored.data());
      if (std::ssize(data) != bytes) damaged("a tensor's size does not fit its shape");
      tensors_.push_back({Tensor::view(type, static_cast<const void*>(data.data()), shape, {}, file_)});
      return;
    }
    const Entry from = entry(stored.expanded_from().value_or(stored.recut_from()));
    const Tensor made = Tensor::allocate(type, shape);
    void (*make)(const Tensor&, const Tensor&) = nullptr;
    if (!stored.expanded_from()) {
      if (!from.fill && haveSameRows(from.tensor, made)) make = recut;
    } else if (type == DataType::F32 && isFloat(from.tensor.type()) && sizeOf(from.tensor.type()) == 2) {
      if (shape == from.tensor.shape())
        make = widen;
      else if (winogradSide(from.tensor.shape(), shape))
        make = transformFilters;
    }
    if (make == nullptr) damaged("a weight does not fit the one that it shares");
    // Its pages stay untouched until a variant needs it.
    tensors_.push_back({made, [from, made, make, once = std::make_shared<std::once_flag>()] {
                          std::call_once(*once, [&] {
                            if (from.fill) from.fill();
                            make(from.tensor, made);
                            releasePages(from.tensor);
                          });
                        }});
  }

  struct Entry {
    Tensor tensor;
    std::function<void()> fill;
  };

  const Entry& entry(uint32_t place) const {
    if (place >= tensors_.size()) damaged("it refers to a tensor that it lacks");
    return tensors_[place];
  }

  static std::string get(const flatbuffers::String* text) { return text->str(); }

  static Metadata get(const index::Metadata* stored) {
    Metadata metadata{.producer = get(stored->producer()),
                      .producerVersion = get(stored->producer_version()),
                      .domain = get(stored->domain()),
                      .version = stored->version(),
                      .description = get(stored->description()),
                      .graphName = get(stored->graph_name()),
                      .graphDescription = get(stored->graph_description())};
    for (const index::Property* property : *stored->properties())
      metadata.properties[get(property->name())] = get(property->value());
    return metadata;
  }

  static Dimension get(const index::Dimension* stored) { return {stored->extent(), get(stored->name())}; }

  ValueInfo get(const index::ValueInfo* stored) {
    return {.name = get(stored->name()),
            .type = enumOf<DataType>(stored->type()),
            .shape = list(stored->shape()),
            .hasShape = stored->has_shape(),
            .hasDefault = stored->has_default(),
            .decidesShape = stored->decides_shape()};
  }

  static Port get(const index::Port* stored) {
    Port port{.name = get(stored->name()),
              .type = enumOf<DataType>(stored->type()),
              .shape = numbers(stored->shape()),
              .strides = numbers(stored->strides())};
    // An extent from the data is -1.
    Shape known = port.shape;
    std::ranges::replace(known, -1, 1);
    byteCount(port.type, known);
    return port;
  }

  CodeModule get(const index::CodeModule* stored) const {
    const std::span<const std::byte> code = blob(*stored->code());
    const std::span<const std::byte> ptx = blob(*stored->ptx());
    return {.bytes = {code.begin(), code.end()}, .ptx = {ptx.begin(), ptx.end()}};
  }

  static OpaqueKernel get(const index::OpaqueKernel* stored) {
    return {.kind = enumOf<OpaqueKernel::Kind>(stored->kind()),
            .type = enumOf<DataType>(stored->type()),
            .rows = stored->rows(),
            .length = stored->length(),
            .count = stored->count(),
            .width = stored->width(),
            .descending = stored->descending(),
            .update = enumOf<OpaqueKernel::Update>(stored->update())};
  }

  static std::array<uint32_t, 3> get(const index::Extents* stored) {
    return {stored->x(), stored->y(), stored->z()};
  }

  static KernelEntry get(const index::Kernel* stored) {
    return {.name = get(stored->name()),
            .module = stored->module_(),
            .entryOffset = stored->entry_offset(),
            .tasks = stored->tasks(),
            .scratchBytes = stored->scratch_bytes(),
            .opaque = stored->opaque() != nullptr ? std::optional(get(stored->opaque())) : std::nullopt,
            .grid = get(stored->grid()),
            .block = get(stored->block()),
            .resources = get(stored->resources())};
  }

  Step get(const index::Step* stored) {
    Step step{.kernel = stored->kernel(),
              .nodes = list(stored->nodes()),
              .bytes = stored->bytes(),
              .flops = stored->flops(),
              .sites = list(stored->sites()),
              .kind = enumOf<Step::Kind>(stored->kind())};
    for (uint32_t i = 0; i < stored->arguments()->size(); ++i) {
      index::BufferRef buffer;
      std::memcpy(&buffer, stored->arguments()->Data() + i * sizeof buffer, sizeof buffer);
      step.arguments.push_back(
          {enumOf<Space>(buffer.space()), buffer.index(), buffer.offset(), buffer.bytes()});
    }

    return step;
  }

  Format1Plan get(const index::Plan* stored) {
    Format1Plan read{Plan{.target = enumOf<Target>(stored->target()),
                          .arch = get(stored->arch()),
                          .cpuFeatures = list(stored->cpu_features()),
                          .emulated = stored->emulated(),
                          .oldestDriver = stored->oldest_driver(),
                          .oldestPtxDriver = stored->oldest_ptx_driver(),
                          .inputs = list(stored->inputs()),
                          .outputs = list(stored->outputs()),
                          .arenaBytes = stored->arena_bytes(),
                          .statusBytes = stored->status_bytes(),
                          .modules = list(stored->modules()),
                          .kernels = list(stored->kernels()),
                          .steps = list(stored->steps())}};
    for (const uint32_t place : *stored->constants()) {
      const Entry& constant = entry(place);
      read.plan.constants.push_back(constant.tensor);
      if (constant.fill) fillers_.push_back(constant.fill);
    }
    for (const index::Port* port : *stored->outputs()) read.openAxes.push_back(numbers(port->open_axes()));
    for (uint32_t number = 0; number < stored->steps()->size(); ++number) {
      if (const index::Loop* loop = stored->steps()->Get(number)->loop())
        read.loops.push_back({number, loop->carried(), get(loop->body())});
    }
    return read;
  }

  InputForm get(const index::InputForm* stored) const {
    InputForm form{
        .given = stored->given(), .shape = numbers(stored->shape()), .strides = numbers(stored->strides())};
    if (stored->value() < 0) return form;
    const Entry& value = entry(stored->value());
    if (value.fill) value.fill();
    form.value = value.tensor;
    return form;
  }

  static std::vector<PlanSizes::Slot> slots(const flatbuffers::Vector<uint32_t>* stored) {
    return {stored->begin(), stored->end()};
  }

  static ShapeProgram::Instruction get(const index::ShapeInstruction* stored) {
    return {enumOf<ShapeProgram::Op>(stored->op()), stored->a(), stored->b()};
  }

  static std::vector<PlanSizes::Slot> get(const index::Slots* stored) { return slots(stored->slots()); }
  static PlanSizes::Kernel get(const index::KernelSizes* stored) {
    return {stored->tasks(), stored->scratch_bytes(), slots(stored->opaque_sizes())};
  }
  static PlanSizes::Argument get(const index::ArgumentSizes* stored) {
    return {stored->offset(), stored->bytes(), stored->zeroed_bytes()};
  }

  static PlanSizes::Check get(const index::Check* stored) {
    return {enumOf<SizeCheck::Kind>(stored->kind()), stored->a(), stored->b(), stored->symbol(),
            get(stored->failure())};
  }

  static PlanSizes::Loop::Varying get(const index::Varying* stored) {
    return {stored->inside(), stored->after(), stored->first(), stored->next()};
  }

  static PlanSizes::Loop::Joined get(const index::Joined* stored) {
    return {stored->symbol(), stored->each(), stored->is_sum()};
  }

  PlanSizes::Step get(const index::StepSizes* stored) {
    PlanSizes::Step step{stored->flops(), list(stored->arguments()), stored->has_elements(),
                         list(stored->checks())};
    if (const index::ReadStep* read = stored->read())
      step.read = {read->is_bool(), read->first_symbol(), read->count(), {read->low(), read->high()}};
    if (const index::CopyStep* copy = stored->copy())
      step.copy = {enumOf<DataType>(copy->type()), slots(copy->shape()), slots(copy->from_strides()),
                   slots(copy->to_strides())};
    if (const index::LoopStep* loop = stored->loop()) {
      step.loop = {loop->body_steps(),    loop->turns(),          loop->goes_on(),
                   loop->turn_symbol(),   slots(loop->carried()), slots(loop->returned()),
                   list(loop->varying()), list(loop->joined()),   list(loop->checks()),
                   get(loop->uneven())};
    }
    return step;
  }

  static PlanSizes::Allocation get(const index::Allocation* stored) {
    return {stored->bytes(), stored->first_step(), stored->last_step()};
  }

  static PlanSizes::Scalars get(const index::Scalars* stored) {
    return {stored->constant(), slots(stored->values())};
  }

  static PlanSizes::Resize get(const index::Resize* stored) {
    return {.axis = {.mode = enumOf<ResizeAxis::Mode>(stored->mode()),
                     .coordinates = enumOf<ResizeAxis::Coordinates>(stored->coordinates()),
                     .rounding = enumOf<ResizeAxis::Rounding>(stored->rounding()),
                     .numerator = stored->numerator(),
                     .denominator = stored->denominator(),
                     .cubicCoefficient = stored->cubic_coefficient(),
                     .antialias = stored->antialias(),
                     .excludeOutside = stored->exclude_outside(),
                     .isFixedPoint = stored->is_fixed_point()},
            .inputs = stored->inputs(),
            .outputs = stored->outputs(),
            .taps = stored->taps(),
            .slope = stored->slope(),
            .starts = stored->starts(),
            .weights = stored->weights(),
            .weightType = enumOf<DataType>(stored->weight_type())};
  }

  std::shared_ptr<const PlanSizes> get(const index::PlanSizes* stored) {
    auto sizes = std::make_shared<PlanSizes>(
        ShapeProgram{list(stored->instructions()), slots(stored->guards())}, list(stored->output_shapes()),
        list(stored->kernels()), list(stored->steps()), list(stored->allocations()), list(stored->scalars()),
        list(stored->resizes()));
    if (const index::Wanted* wanted = stored->wanted())
      sizes->wanted = {wanted->symbol(), {wanted->low(), wanted->high()}};
    sizes->isStepwise = stored->is_stepwise();
    return sizes;
  }

  /// Gives `variant` its ranges, and makes its plan the instance for its signature.
  void addRanges(SavedVariant& variant, const index::Ranges& stored, std::shared_ptr<const PlanSizes> sizes) {
    const auto inputs = symbolicInputsOf(variant.signature);
    if (!inputs || !sizes) damaged("its code does not fit its inputs");
    variant.ranges = {std::make_shared<const SymbolicPlan>(variant.plan, *inputs, std::move(sizes)),
                      list(stored.smallest()), list(stored.largest())};
    checkRanges(*variant.ranges);
    variant.plan = instantiate(*variant.ranges->plan, variant.signature);
    if (!variant.plan) damaged("its code does not fit its inputs");
  }

  SavedVariant get(const index::Variant* stored) {
    const std::shared_ptr<const PlanSizes> sizes =
        stored->plan()->sizes() != nullptr ? get(stored->plan()->sizes()) : nullptr;
    Format1Plan read = get(stored->plan());
    Plan plan = sizes ? std::move(read.plan) : migrate(std::move(read));
    if (sizes && stored->ranges() == nullptr) plan.stepwise = sizes;
    SavedVariant variant{.signature = list(stored->signature()),
                         .plan = std::make_shared<const Plan>(std::move(plan)),
                         .notes = {.warnings = list(stored->warnings())},
                         .fillers = std::exchange(fillers_, {})};
    if (stored->ranges() != nullptr) addRanges(variant, *stored->ranges(), sizes);
    if (stored->pinned_sizes() == nullptr) return variant;
    for (const index::PinnedSize* pinned : *stored->pinned_sizes())
      variant.pinnedSizes[pinned->symbol()] = pinned->value();
    return variant;
  }

  std::shared_ptr<const void> file_;
  std::string_view data_;
  std::vector<Entry> tensors_;
  /// The fillers of the variant that is being read.
  std::vector<std::function<void()>> fillers_;
};

Contents Decoder::contents(const index::Program& program) {
  for (const index::Tensor* tensor : *program.tensors()) addTensor(*tensor);
  return {.metadata = get(program.metadata()),
          .inputs = list(program.inputs()),
          .outputs = list(program.outputs()),
          .variants = list(program.variants())};
}

}  // namespace

Contents decode(const Tensor& file) {
  const Frame frame = readFrame({static_cast<const char*>(file.rawData()), static_cast<size_t>(file.size())});
  const auto* start = reinterpret_cast<const uint8_t*>(frame.index.data());
  if (frame.index.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) damaged("its index is too long");
  // A table takes at least 4 bytes, and a loop within a loop three levels.
  flatbuffers::Verifier verifier(start, frame.index.size(), /*max_depth=*/512, frame.index.size() / 4);
  if (!index::VerifyProgramBuffer(verifier)) damaged("its index is not well-formed");
  Contents contents = Decoder(file, frame.data).contents(*index::GetProgram(start));
  if (contents.variants.empty()) damaged("it has no code");
  for (const SavedVariant& variant : contents.variants) checkVariant(contents, variant);
  return contents;
}

}  // namespace warpweld::saved
