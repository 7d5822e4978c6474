#include "runtime/gpu/stepwise_workspace.hpp"

#include <algorithm>
#include <utility>

#include "runtime/plan/status.hpp"

namespace warpweld::gpu {

StepwiseWorkspace::StepwiseWorkspace(const LoadedPlan& loaded)
    : loaded_(loaded),
      context_(loaded.context()),
      ownStream_(context_.createStream()),
      arena_(context_, GrowingMemory::Kind::Device),
      status_(context_.allocate(loaded.plan().statusBytes)),
      hostStatus_(context_.allocatePinned(loaded.plan().statusBytes)),
      downloaded_(context_, GrowingMemory::Kind::Pinned),
      outputPorts_(loaded.plan().outputs.size()) {
  for (size_t i = 0; i < loaded.plan().inputs.size(); ++i) inputs_.emplace_back(context_);
  for (size_t i = 0; i < outputPorts_.size(); ++i) outputs_.emplace_back(context_);
}

void StepwiseWorkspace::run(const Plan& plan, const StepwisePlan& steps, const StepwiseCall& call) {
  call_ = &call;
  stream_ = call.stream.value_or(ownStream_.get());
  inputAddresses_.clear();
  outputTensors_.assign(outputs_.size(), {});
  checking_.clear();
  int64_t needed = 0;
  try {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i].setPort(plan.inputs[i]);
      inputAddresses_.push_back(inputs_[i].bindInput(call.inputs[i], stream_));
    }
    if (status_) clear(bytesOf(status_), plan.statusBytes);
    needed = steps.run(*this, call.stepSeconds);
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].sendOutput(outputTensors_[i], stream_);
    wait();
  } catch (...) {
    // The first failure is the one to report, so the result of this wait is not.
    context_.driver().waitForStream(stream_);
    outputTensors_.clear();
    throw;
  }
  const std::vector<Tensor> tensors = std::exchange(outputTensors_, {});
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].deliverOutput(tensors[i]);
  if (needed <= arenaBytes_) return;
  // A quarter more, so that sizes which creep up do not make every run allocate.
  arenaBytes_ = 0;
  arena_.reserve(needed + needed / 4);
  arenaBytes_ = needed + needed / 4;
}

std::shared_ptr<std::byte> StepwiseWorkspace::allocate(int64_t bytes) {
  // A failing run frees it while kernels may still be using it.
  const std::shared_ptr<Resource> memory(new Resource(context_.allocate(bytes)), [this](Resource* done) {
    context_.driver().waitForStream(stream_);
    delete done;
  });
  return {memory, bytesOf(*memory)};
}

std::byte* StepwiseWorkspace::baseOf(const BufferRef& buffer) {
  if (buffer.space == Space::Status) return bytesOf(status_);
  return buffer.space == Space::Input ? inputAddresses_[buffer.index] : loaded_.constant(buffer.index);
}

std::byte* StepwiseWorkspace::bindOutput(size_t position, const Port& port) {
  outputs_[position].setPort(outputPorts_[position] = port);
  return outputs_[position].bindOutput(outputTensors_[position] = call_->provide(position, port));
}

void StepwiseWorkspace::launch(const Launch& launch) {
  KernelArguments arguments{.scalars = {launch.scalars.begin(), launch.scalars.end()}};
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    if (launch.step->arguments[i].space != Space::Scalars) arguments.buffers.push_back(launch.arguments[i]);
  }
  loaded_.launch(launch.step->kernel, launch.sizes.tasks, arguments, stream_);
  if (!launch.step->sites.empty() && std::ranges::find(checking_, launch.step) == checking_.end())
    checking_.push_back(launch.step);
}

void StepwiseWorkspace::copy(DataType type, const Shape& shape, std::byte* to, const Shape& toStrides,
                             const std::byte* from, const Shape& fromStrides) {
  copyOnDevice(context_, Tensor::view(type, static_cast<void*>(to), shape, toStrides), from, fromStrides,
               stream_);
}

void StepwiseWorkspace::clear(std::byte* to, int64_t bytes) {
  context_.check(context_.driver().fill(to, 0, static_cast<size_t>(bytes), stream_), "clear memory");
}

void StepwiseWorkspace::upload(std::byte* to, const Tensor& dense) {
  // A long loop must not keep the tables of all its turns.
  constexpr size_t mostUploading = 256;
  if (uploading_.size() == mostUploading) wait();
  context_.check(context_.driver().upload(to, uploading_.emplace_back(dense).rawData(),
                                          dense.size() * sizeOf(dense.type()), stream_),
                 "upload a table");
}

void StepwiseWorkspace::download(std::span<std::byte> to, const std::byte* from) {
  std::byte* pinned = downloaded_.reserve(std::ssize(to));
  context_.check(context_.driver().download(pinned, from, to.size(), stream_), "read a size");
  wait();
  std::copy_n(pinned, to.size(), to.begin());
}

void StepwiseWorkspace::wait() {
  const Driver& driver = context_.driver();
  if (!checking_.empty()) {
    context_.check(driver.download(hostStatus_.get(), status_.get(),
                                   static_cast<size_t>(loaded_.plan().statusBytes), stream_),
                   "read the status words");
  }
  context_.check(driver.waitForStream(stream_), "run the kernels");
  uploading_.clear();
  for (const Step* step : std::exchange(checking_, {})) throwIfFailed(*step, bytesOf(hostStatus_));
}

}  // namespace warpweld::gpu
