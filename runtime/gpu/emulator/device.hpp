#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/gpu/emulator/abi.hpp"
#include "runtime/gpu/emulator/emulator.hpp"

namespace warpweld::gpu::emulator {

/// The exception that the emulator throws. Its driver's functions catch it, and return `status`.
struct Failure {
  Status status = status::invalidValue;
  std::string text;
};

/// The base class of the emulated objects that a Handle can refer to.
struct Object {
  Object() = default;
  virtual ~Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
};

struct Function {
  std::string name;
  const ww_entry* entry = nullptr;
  /// Null if its accesses cannot be counted.
  ww_counter* counter = nullptr;
};

class Module : public Object {
 public:
  /// Loads `image`, an ELF shared object, whose size is read from its header.
  explicit Module(const void* image);
  ~Module() override;

  Function* find(const std::string& name);

 private:
  int file_ = -1;
  void* library_ = nullptr;
  std::map<std::string, Function> functions_;
};

/// A kernel launch with a copy of its arguments. The constructor checks the limits of both CUDA and HIP.
class Launch {
 public:
  explicit Launch(const KernelCall& call);
  void run(bool reverse) const;

 private:
  const Function* function_;
  std::array<uint32_t, 3> grid_;
  uint32_t threads_;
  std::vector<void*> pointers_;
  std::vector<int64_t> scalars_;
};

struct Stream : Object {
  std::deque<std::function<void()>> work;
  /// The first failure of the queued work, kept until a wait reports it.
  std::optional<Failure> failure;

  /// Does the work in order, until `reached` holds or there is none left.
  void advance(const std::function<bool()>& reached = {});
};

struct Event : Object {
  bool timed = false;
  /// The stream that the event was recorded on, or null once that stream has reached the event.
  Stream* stream = nullptr;
  std::chrono::steady_clock::time_point time;
  std::optional<Failure> failure;
};

/// An emulated graph or graph instance: a chain of launches. A node's handle is its position plus one.
struct Graph : Object {
  std::vector<Launch> nodes;
  int64_t leakedUpdates = 0;
};

struct Allocation {
  std::shared_ptr<std::byte> memory;
  size_t bytes = 0;
  /// -1 for pinned host memory.
  int device = -1;
};

/// The state of the emulated GPUs, which each driver call locks.
struct Devices {
  std::mutex mutex;
  Settings settings;
  Counters counters;
  std::map<const std::byte*, Allocation> allocations;
  std::map<Handle, std::unique_ptr<Object>> objects;
  Stream defaultStream;

  void* allocate(size_t bytes, int device);
  void free(void* address, bool pinned);
  /// The allocation that holds `address`, if any.
  const Allocation* find(const void* address) const;
  void requireOnDevice(const void* address, size_t bytes) const;
  /// Finishes the work of all streams. A real driver does the same before it frees anything.
  void drain();

  template <typename Kind, typename... Arguments>
  Kind& create(Handle* handle, Arguments... arguments) {
    auto object = std::make_unique<Kind>(arguments...);
    Kind& made = *object;
    *handle = &made;
    objects[*handle] = std::move(object);
    return made;
  }

  template <typename Kind>
  Kind& get(Handle handle) {
    const auto found = objects.find(handle);
    Kind* object = found == objects.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
    if (object == nullptr) throw Failure{status::invalidHandle, "invalid handle"};
    return *object;
  }

  Stream& stream(Handle handle) { return handle == nullptr ? defaultStream : get<Stream>(handle); }
};

}  // namespace warpweld::gpu::emulator
