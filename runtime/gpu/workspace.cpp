#include "runtime/gpu/workspace.hpp"

#include <algorithm>
#include <utility>

#include "runtime/plan/status.hpp"

namespace warpweld::gpu {
namespace {

bool hasChecks(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const Step& step) { return !step.sites.empty(); });
}

}  // namespace

Workspace::Workspace(const LoadedPlan& loaded)
    : loaded_(loaded),
      context_(loaded.context()),
      stream_(context_.createStream()),
      ended_(context_.createEvent(false)),
      arena_(context_, GrowingMemory::Kind::Device),
      tables_(context_),
      status_(context_.allocate(loaded.plan().statusBytes)),
      hostStatus_(context_.allocatePinned(hasChecks(loaded.plan()) ? loaded.plan().statusBytes : 0)),
      addresses_(loaded.plan().inputs.size() + loaded.plan().outputs.size()),
      arguments_(loaded.plan().steps.size()),
      graph_(loaded) {
  while (staging_.size() < addresses_.size()) staging_.emplace_back(context_);
}

void Workspace::start(const std::shared_ptr<const Plan>& plan, std::span<const Tensor> inputs,
                      std::span<const Tensor> outputs, std::optional<Handle> stream, bool timed) {
  tensors_.assign(inputs.begin(), inputs.end());
  tensors_.insert(tensors_.end(), outputs.begin(), outputs.end());
  Handle chosen = stream.value_or(stream_.get());
  try {
    enqueue(plan, chosen, timed);
  } catch (...) {
    // The first failure is the one to report, so the result of this wait is not.
    context_.driver().waitForStream(chosen);
    tensors_.clear();
    throw;
  }
}

void Workspace::adopt(const std::shared_ptr<const Plan>& plan, Handle stream) {
  plan_.reset();
  arena_.reserve(plan->arenaBytes);
  tables_.upload(*plan, stream);
  const size_t inputs = plan->inputs.size();
  for (size_t i = 0; i < staging_.size(); ++i)
    staging_[i].setPort(i < inputs ? plan->inputs[i] : plan->outputs[i - inputs]);
  plan_ = plan;
}

void Workspace::enqueue(const std::shared_ptr<const Plan>& plan, Handle stream, bool timed) {
  const bool isOtherShape = plan != plan_;
  if (isOtherShape) adopt(plan, stream);
  const Driver& driver = context_.driver();
  const size_t inputs = loaded_.plan().inputs.size();
  const auto statusBytes = static_cast<size_t>(loaded_.plan().statusBytes);
  for (size_t i = 0; i < staging_.size(); ++i)
    addresses_[i] =
        i < inputs ? staging_[i].bindInput(tensors_[i], stream) : staging_[i].bindOutput(tensors_[i]);
  bindArguments();
  if (status_) context_.check(driver.fill(status_.get(), 0, statusBytes, stream), "clear the status words");
  if (timed) {
    launchTimed(stream);
  } else if (isOtherShape && driver.updatesLeak && graph_.isBuilt()) {
    // Another shape changes every node. Where updates leak, the graph follows only once a shape is repeated.
    for (size_t i = 0; i < arguments_.size(); ++i) loaded_.launchStep(*plan_, i, arguments_[i], stream);
  } else if (!arguments_.empty()) {
    graph_.launch(*plan_, arguments_, stream);
  }
  for (size_t i = inputs; i < staging_.size(); ++i) staging_[i].sendOutput(tensors_[i], stream);
  if (hostStatus_)
    context_.check(driver.download(hostStatus_.get(), status_.get(), statusBytes, stream),
                   "read the status words");
  context_.check(driver.recordEvent(ended_.get(), stream), "record an event");
}

std::byte* Workspace::baseOf(const BufferRef& buffer) const {
  switch (buffer.space) {
    case Space::Input: return addresses_[buffer.index];
    case Space::Output: return addresses_[loaded_.plan().inputs.size() + buffer.index];
    case Space::Constant: {
      std::byte* shared = loaded_.constant(buffer.index);
      return shared != nullptr ? shared : tables_.find(buffer.index);
    }
    case Space::Arena: return arena_.data();
    case Space::Status: return bytesOf(status_);
    case Space::Scalars: break;
  }
  return nullptr;
}

void Workspace::bindArguments() {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    auto& [buffers, scalars] = arguments_[i];
    buffers.clear();
    for (const BufferRef& argument : plan_->steps[i].arguments) {
      if (argument.space == Space::Scalars) {
        const Tensor& table = plan_->constants[argument.index];
        scalars.assign(table.data<int64_t>(), table.data<int64_t>() + table.size());
      } else {
        buffers.push_back(baseOf(argument) + argument.offset);
      }
    }
  }
}

void Workspace::launchTimed(Handle stream) {
  while (marks_.size() <= arguments_.size()) marks_.push_back(context_.createEvent(true));
  for (size_t i = 0; i < marks_.size(); ++i) {
    context_.check(context_.driver().recordEvent(marks_[i].get(), stream), "record an event");
    if (i < arguments_.size()) loaded_.launchStep(*plan_, i, arguments_[i], stream);
  }
}

bool Workspace::hasEnded() const { return context_.driver().queryEvent(ended_.get()) != status::notReady; }

void Workspace::finish(std::vector<double>* stepSeconds) {
  const Plan& plan = *plan_;
  const std::vector<Tensor> tensors = std::exchange(tensors_, {});
  context_.check(context_.driver().waitForEvent(ended_.get()), "run the kernels");
  if (hostStatus_) {
    for (const Step& step : plan.steps) throwIfFailed(step, bytesOf(hostStatus_));
  }
  for (size_t i = plan.inputs.size(); i < staging_.size(); ++i) staging_[i].deliverOutput(tensors[i]);
  if (stepSeconds == nullptr) return;
  stepSeconds->clear();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    float milliseconds = 0;
    context_.check(context_.driver().elapsedTime(&milliseconds, marks_[i].get(), marks_[i + 1].get()),
                   "time a kernel");
    stepSeconds->push_back(milliseconds / 1e3);
  }
}

}  // namespace warpweld::gpu
