#include <cstring>
#include <format>
#include <utility>

#include "runtime/gpu/emulator/device.hpp"

namespace warpweld::gpu::emulator {
namespace {

constexpr int deviceCount = 2;
constexpr int noDevice = -1;

thread_local int currentDevice = noDevice;
thread_local std::string lastFailure;

Devices& devices() {
  // Never destroyed: a static Program may still use it at exit.
  static auto* const instance = new Devices;
  return *instance;
}

/// The kind of a driver call. `OnDevice` needs a current device, and `Freeing` gets no injected failures.
enum class Call : uint8_t { Global, OnDevice, Freeing };

/// Runs the body of a driver function, and returns its failure as a code.
Status guarded(Call call, const std::function<void(Devices&)>& body) {
  Devices& state = devices();
  const std::scoped_lock lock(state.mutex);
  try {
    if (call == Call::OnDevice && currentDevice == noDevice)
      throw Failure{status::invalidContext, "no device is current"};
    int64_t& countdown = state.settings.callsUntilFailure;
    const bool counts = call != Call::Freeing && countdown >= 0;
    if (counts && countdown-- == 0) {
      ++state.counters.injectedFailures;
      throw Failure{status::launchFailed, "an injected failure"};
    }
    body(state);
    return status::success;
  } catch (const Failure& failure) {
    lastFailure = failure.text;
    return failure.status;
  } catch (const Error& error) {
    lastFailure = error.what();
    return status::outOfMemory;
  }
}

Status onDevice(const std::function<void(Devices&)>& body) { return guarded(Call::OnDevice, body); }

template <typename Kind>
Status create(Handle* handle, unsigned /*flags*/) {
  return onDevice([&](Devices& state) { state.create<Kind>(handle); });
}

template <typename Kind>
Status destroy(Handle handle) {
  return guarded(Call::Freeing, [&](Devices& state) {
    state.get<Kind>(handle);
    state.drain();
    state.objects.erase(handle);
  });
}

void report(std::optional<Failure>& failure) {
  if (const std::optional<Failure> found = std::exchange(failure, std::nullopt)) throw Failure(*found);
}

void fillDevices(Driver& driver) {
  driver.initialise = [](unsigned) { return guarded(Call::Global, [](Devices&) {}); };
  driver.version = [](int* version) {
    return guarded(Call::Global, [&](Devices& state) {
      *version =
          state.settings.driverVersion == 0 ? std::numeric_limits<int>::max() : state.settings.driverVersion;
    });
  };
  driver.countDevices = [](int* count) {
    return guarded(Call::Global, [&](Devices&) { *count = deviceCount; });
  };
  driver.describe = [](Status code) { return std::format("{} (error {})", lastFailure, code); };
  driver.architecture = [](std::string* arch, int) {
    return guarded(Call::Global, [&](Devices&) { *arch = "emulated"; });
  };
  driver.retain = [](Handle*, int) { return guarded(Call::Global, [](Devices&) {}); };
  driver.enter = [](int* previous, Handle, int device) {
    *previous = std::exchange(currentDevice, device);
    return status::success;
  };
  driver.leave = [](int previous) {
    currentDevice = previous;
    return status::success;
  };
}

void fillMemory(Driver& driver) {
  driver.allocate = [](void** memory, size_t bytes) {
    return onDevice([&](Devices& state) { *memory = state.allocate(bytes, currentDevice); });
  };
  driver.allocatePinned = [](void** memory, size_t bytes, unsigned) {
    return onDevice([&](Devices& state) { *memory = state.allocate(bytes, noDevice); });
  };
  driver.free = [](void* memory) {
    return guarded(Call::Freeing, [&](Devices& state) { state.free(memory, false); });
  };
  driver.freePinned = [](void* memory) {
    return guarded(Call::Freeing, [&](Devices& state) { state.free(memory, true); });
  };
  // An unknown address counts as the current device's, so that host memory can stand in for a device tensor.
  driver.pointerAttribute = [](void* value, int attribute, const void* address) {
    return onDevice([&](Devices& state) {
      if (attribute != deviceOfPointer) throw Failure{status::invalidValue, "an unknown attribute"};
      const Allocation* allocation = state.find(address);
      *static_cast<int*>(value) = allocation != nullptr ? allocation->device : currentDevice;
    });
  };
}

/// As on a GPU, a copy with pinned memory happens later, and one with other host memory at once.
void transfer(Devices& state, void* to, const void* from, size_t bytes, Handle handle, const void* host) {
  Stream& stream = state.stream(handle);
  stream.work.emplace_back([=] { std::memcpy(to, from, bytes); });
  if (state.find(host) == nullptr) stream.advance();
}

void enqueueCopy(Devices& state, const RowCopy& copy, Handle stream) {
  ++state.counters.copiesOnDevice;
  state.stream(stream).work.emplace_back([copy] {
    for (size_t row = 0; row < copy.rows; ++row) {
      std::memcpy(static_cast<std::byte*>(copy.to) + row * copy.toPitch,
                  static_cast<const std::byte*>(copy.from) + row * copy.fromPitch, copy.bytes);
    }
  });
}

Status copyRows(const RowCopy& copy, Handle stream) {
  return onDevice([&](Devices& state) {
    for (const size_t pitch : {copy.toPitch, copy.fromPitch}) {
      if (pitch < copy.bytes || pitch > INT32_MAX || pitch % state.settings.pitchAlignment != 0)
        throw Failure{status::invalidValue, std::format("a pitch of {} bytes", pitch)};
    }
    enqueueCopy(state, copy, stream);
  });
}

void fillCopies(Driver& driver) {
  driver.upload = [](void* to, const void* from, size_t bytes, Handle stream) {
    return onDevice([&](Devices& state) {
      state.requireOnDevice(to, bytes);
      state.counters.uploadedBytes += static_cast<int64_t>(bytes);
      transfer(state, to, from, bytes, stream, from);
    });
  };
  driver.download = [](void* to, const void* from, size_t bytes, Handle stream) {
    return onDevice([&](Devices& state) {
      state.requireOnDevice(from, bytes);
      state.counters.downloadedBytes += static_cast<int64_t>(bytes);
      transfer(state, to, from, bytes, stream, to);
    });
  };
  driver.copyRows = copyRows;
  driver.copy = [](void* to, const void* from, size_t bytes, Handle stream) {
    return onDevice([&](Devices& state) { enqueueCopy(state, {to, bytes, from, bytes, bytes, 1}, stream); });
  };
  driver.fill = [](void* to, unsigned char value, size_t bytes, Handle stream) {
    return onDevice([&](Devices& state) {
      state.requireOnDevice(to, bytes);
      state.stream(stream).work.emplace_back([=] { std::memset(to, value, bytes); });
    });
  };
}

void reach(Event& event) {
  if (event.stream != nullptr) event.stream->advance([&] { return event.stream == nullptr; });
}

void fillStreams(Driver& driver) {
  driver.createStream = create<Stream>;
  driver.destroyStream = destroy<Stream>;
  driver.waitForStream = [](Handle handle) {
    return onDevice([&](Devices& state) {
      state.stream(handle).advance();
      report(state.stream(handle).failure);
    });
  };
  driver.createEvent = [](Handle* handle, unsigned flags) {
    return onDevice([&](Devices& state) { state.create<Event>(handle).timed = flags == 0; });
  };
  driver.destroyEvent = destroy<Event>;
  driver.recordEvent = [](Handle handle, Handle stream) {
    return onDevice([&](Devices& state) {
      auto& event = state.get<Event>(handle);
      reach(event);
      event.stream = &state.stream(stream);
      event.stream->work.emplace_back([&event] {
        event.time = std::chrono::steady_clock::now();
        if (event.stream->failure && !event.timed)
          event.failure = std::exchange(event.stream->failure, std::nullopt);
        event.stream = nullptr;
      });
    });
  };
  driver.queryEvent = [](Handle handle) {
    return guarded(Call::Freeing, [&](Devices& state) {
      if (state.get<Event>(handle).stream != nullptr) throw Failure{status::notReady, "not ready"};
    });
  };
  driver.waitForEvent = [](Handle handle) {
    return onDevice([&](Devices& state) {
      reach(state.get<Event>(handle));
      report(state.get<Event>(handle).failure);
    });
  };
  driver.elapsedTime = [](float* milliseconds, Handle start, Handle end) {
    return onDevice([&](Devices& state) {
      const auto& first = state.get<Event>(start);
      const auto& last = state.get<Event>(end);
      if (!first.timed || !last.timed) throw Failure{status::invalidHandle, "an event without timing"};
      if (first.stream != nullptr || last.stream != nullptr) throw Failure{status::notReady, "not ready"};
      *milliseconds = std::chrono::duration<float, std::milli>(last.time - first.time).count();
    });
  };
}

void enqueue(Devices& state, std::vector<Launch> launches, Handle stream) {
  state.stream(stream).work.emplace_back([&state, launches = std::move(launches)] {
    for (const Launch& launch : launches) {
      launch.run(state.settings.reverseThreads);
      ++state.counters.executedKernels;
    }
  });
}

void fillKernels(Driver& driver) {
  driver.loadModule = [](Handle* module, const void* image) {
    return onDevice([&](Devices& state) {
      state.create<Module>(module, image);
      ++state.counters.loadedModules;
    });
  };
  driver.unloadModule = destroy<Module>;
  driver.findFunction = [](Handle* function, Handle module, const char* name) {
    return onDevice([&](Devices& state) { *function = state.get<Module>(module).find(name); });
  };
  driver.launch = [](Handle function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                     unsigned blockY, unsigned blockZ, unsigned, Handle stream, void** arguments, void**) {
    return onDevice([&](Devices& state) {
      enqueue(state, {Launch({function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, arguments})},
              stream);
    });
  };
}

template <Target Vendor>
Status updateKernel(Handle instance, Handle node, const KernelCall& call) {
  return onDevice([&](Devices& state) {
    auto& graph = state.get<Graph>(instance);
    graph.nodes.at(reinterpret_cast<size_t>(node) - 1) = Launch(call);
    if (Vendor == Target::Hip) ++graph.leakedUpdates;
  });
}

void fillGraphs(Driver& driver) {
  driver.createGraph = create<Graph>;
  driver.destroyGraph = driver.destroyInstance = destroy<Graph>;
  driver.addKernel = [](Handle* node, Handle graph, Handle after, const KernelCall& call) {
    return onDevice([&](Devices& state) {
      std::vector<Launch>& nodes = state.get<Graph>(graph).nodes;
      if (reinterpret_cast<size_t>(after) != nodes.size()) throw Failure{status::invalidValue, "not a chain"};
      nodes.emplace_back(call);
      *node = reinterpret_cast<Handle>(nodes.size());  // NOLINT(performance-no-int-to-ptr)
    });
  };
  driver.instantiate = [](Handle* instance, Handle graph, unsigned long long) {
    return onDevice([&](Devices& state) {
      const auto& original = state.get<Graph>(graph);
      state.create<Graph>(instance).nodes = original.nodes;
      ++state.counters.instantiatedGraphs;
    });
  };
  driver.launchInstance = [](Handle instance, Handle stream) {
    return onDevice([&](Devices& state) {
      enqueue(state, state.get<Graph>(instance).nodes, stream);
      ++state.counters.graphLaunches;
    });
  };
}

template <Target Vendor>
const Driver* makeDriver(const char* name) {
  auto* driver =
      new Driver{.name = name, .updatesLeak = Vendor == Target::Hip, .updateKernel = updateKernel<Vendor>};
  for (auto* fill : {fillDevices, fillMemory, fillCopies, fillStreams, fillKernels, fillGraphs})
    fill(*driver);
  return driver;
}

}  // namespace

const Driver& driver(Target target) {
  static const Driver* const cuda = makeDriver<Target::Cuda>("emulated CUDA");
  static const Driver* const hip = makeDriver<Target::Hip>("emulated HIP");
  return target == Target::Cuda ? *cuda : *hip;
}

void configure(const Settings& settings) {
  const std::scoped_lock lock(devices().mutex);
  devices().settings = settings;
}

Counters counters() {
  Devices& state = devices();
  const std::scoped_lock lock(state.mutex);
  Counters result = state.counters;
  result.liveResources = std::ssize(state.allocations) + std::ssize(state.objects);
  for (const auto& [handle, object] : state.objects)
    if (const auto* graph = dynamic_cast<const Graph*>(object.get()))
      result.leakedUpdates += graph->leakedUpdates;
  return result;
}

}  // namespace warpweld::gpu::emulator
