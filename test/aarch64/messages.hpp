#pragma once

// What the tests and the emulated runner send each other. Both sides are little-endian.

#include <cstdio>
#include <stdexcept>
#include <string>

#include <warpweld/program.hpp>

namespace warpweld::test {

/// One end of a two-way stream. Reading or writing throws `Closed` if the other end is gone.
class Channel {
 public:
  struct Closed : std::runtime_error {
    Closed() : std::runtime_error("the other end of the channel is closed") {}
  };

  Channel(std::FILE* in, std::FILE* out) : in_(in), out_(out) {}

  void write(int64_t number) const { writeBytes(&number, sizeof number); }
  int64_t readNumber() const {
    int64_t number = 0;
    readBytes(&number, sizeof number);
    return number;
  }

  /// A string, or a vector of numbers.
  template <typename List>
  void writeList(const List& list) const {
    write(std::ssize(list));
    writeBytes(list.data(), list.size() * sizeof list[0]);
  }
  template <typename List>
  List readList() const {
    List list(readNumber(), {});
    readBytes(list.data(), list.size() * sizeof list[0]);
    return list;
  }

  /// Tensors keep their strides, since code is compiled for those.
  void write(const NamedTensors& tensors) const {
    write(static_cast<int64_t>(tensors.size()));
    for (const auto& [name, tensor] : tensors) {
      writeList(name);
      write(static_cast<int64_t>(tensor.type()));
      writeList(tensor.shape());
      writeList(tensor.strides());
      const Span span = spanOf(tensor.shape(), tensor.strides());
      writeBytes(tensor.strided({span.count}, {1}, -span.origin).rawData(),
                 span.count * sizeOf(tensor.type()));
    }
  }
  NamedTensors readTensors() const {
    NamedTensors tensors;
    for (int64_t left = readNumber(); left > 0; --left) {
      const auto name = readList<std::string>();
      const auto type = static_cast<DataType>(readNumber());
      const auto shape = readList<Shape>();
      const auto strides = readList<Shape>();
      const Span span = spanOf(shape, strides);
      const Tensor memory = Tensor::allocate(type, {span.count});
      readBytes(memory.mutableRawData(), span.count * sizeOf(type));
      tensors.add(name, memory.strided(shape, strides, span.origin));
    }
    return tensors;
  }

  void flush() const {
    if (std::fflush(out_) != 0) throw Closed();
  }

 private:
  /// The elements from a tensor's lowest address to its highest, and where index zero is among them.
  struct Span {
    int64_t count = 1;
    int64_t origin = 0;
  };

  static Span spanOf(const Shape& shape, const Shape& strides) {
    Span span;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 0) return {.count = 0};
      const int64_t reach = (shape[axis] - 1) * strides[axis];
      span.count += std::abs(reach);
      if (reach < 0) span.origin -= reach;
    }
    return span;
  }

  void writeBytes(const void* data, size_t bytes) const {
    if (bytes > 0 && std::fwrite(data, bytes, 1, out_) != 1) throw Closed();
  }
  void readBytes(void* data, size_t bytes) const {
    if (bytes > 0 && std::fread(data, bytes, 1, in_) != 1) throw Closed();
  }

  std::FILE* in_;
  std::FILE* out_;
};

/// A request is a `.ww` file and its inputs. The reply is this number and the outputs, or else an ErrorKind
/// and its message.
inline constexpr int64_t succeeded = -1;

}  // namespace warpweld::test
