#include "compiler/onnx/tensor_proto.hpp"

#include <onnx/onnx_pb.h>

#include <bit>
#include <charconv>
#include <cstring>
#include <format>
#include <utility>

#include "compiler/onnx/limits.hpp"
#include "runtime/tensor/mapped_file.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::importer {
namespace {

namespace fs = std::filesystem;
using Proto = onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data as little-endian");

/// In the order of DataType.
constexpr std::array onnxCodes = {
    Proto::BOOL,   Proto::INT8,   Proto::INT16,   Proto::INT32,    Proto::INT64, Proto::UINT8, Proto::UINT16,
    Proto::UINT32, Proto::UINT64, Proto::FLOAT16, Proto::BFLOAT16, Proto::FLOAT, Proto::DOUBLE};

[[noreturn]] void fail(const std::string& message) { throw Error(ErrorKind::InvalidInput, message); }

bool isWithin(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// A tensor that shares `bytes`. Misaligned data is copied instead, and so are bools, which become 0 or 1.
Tensor fromBytes(DataType type, const Shape& shape, std::string_view bytes,
                 std::shared_ptr<const void> owner) {
  const size_t expected = elementCount(shape) * sizeOf(type);
  if (bytes.size() != expected) {
    fail(
        std::format("{} takes {} bytes, but its data has {}", describe(type, shape), expected, bytes.size()));
  }
  const void* data = bytes.data();
  if (type != DataType::Bool && !bytes.empty() && std::bit_cast<uintptr_t>(data) % sizeOf(type) == 0) {
    return Tensor::view(type, data, shape, {}, std::move(owner));
  }
  Tensor copy = Tensor::allocate(type, shape);
  std::ranges::transform(bytes, static_cast<char*>(copy.mutableRawData()),
                         [&](char byte) { return type == DataType::Bool && byte != 0 ? '\1' : byte; });
  return copy;
}

size_t parseCount(const onnx::StringStringEntryProto& entry) {
  size_t count = 0;
  const char* last = entry.value().data() + entry.value().size();
  const auto [end, status] = std::from_chars(entry.value().data(), last, count);
  if (status != std::errc() || end != last) {
    fail(std::format("the external data's {} is \"{}\"", entry.key(), entry.value()));
  }
  return count;
}

Tensor fromExternal(const Proto& proto, DataType type, const Shape& shape, ExternalData& external) {
  std::string location;
  size_t offset = 0;
  size_t length = elementCount(shape) * sizeOf(type);
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parseCount(entry);
    if (entry.key() == "length") length = parseCount(entry);
  }
  auto file = std::make_shared<Tensor>(external.read(location));
  const std::string_view bytes(static_cast<const char*>(file->rawData()), file->size());
  if (bytes.starts_with(lfsMark)) fail(std::format("its data file \"{}\" is {}", location, lfsDescription));
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail(std::format("\"{}\" is cut short: it has {} bytes, and {} are needed from byte {} on", location,
                     bytes.size(), length, offset));
  }
  return fromBytes(type, shape, bytes.substr(offset, length), file);
}

/// Reads a typed field such as `int32_data`, which holds a narrower type in each entry's low bytes.
template <typename Field>
Tensor fromField(DataType type, const Shape& shape, const Field& values) {
  if (values.size() != elementCount(shape)) {
    fail(std::format("{} takes {} elements, but its data has {}", describe(type, shape), elementCount(shape),
                     values.size()));
  }
  Tensor tensor = Tensor::allocate(type, shape);
  auto* next = static_cast<char*>(tensor.mutableRawData());
  const size_t width = sizeOf(type);
  for (auto value : values) {
    if (type == DataType::Bool && value != 0) value = 1;
    std::memcpy(next, &value, width);
    next += width;
  }
  return tensor;
}

}  // namespace

DataType dataTypeFromOnnx(int64_t code) {
  if (const auto* found = std::ranges::find(onnxCodes, code); found != onnxCodes.end()) {
    return static_cast<DataType>(found - onnxCodes.begin());
  }
  if (const NarrowType* narrow = narrowTypeFromOnnx(code))
    throw Error(ErrorKind::Unsupported,
                std::format("the element type {} is not supported here", narrow->name));
  if (code <= 0 || code > Proto::DataType_MAX) fail(std::format("there is no element type {}", code));
  std::string name(Proto::DataType_Name(static_cast<int>(code)));
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  throw Error(ErrorKind::Unsupported, std::format("the element type {} is not supported", name));
}

int32_t onnxCodeOf(DataType type) { return onnxCodes.at(static_cast<size_t>(type)); }

Tensor ExternalData::read(const std::string& location) {
  if (auto known = byLocation_.find(location); known != byLocation_.end()) return known->second;
  if (!model_) fail(std::format("its data is in \"{}\": load the model from its file instead", location));
  const fs::path folder = fs::absolute(*model_).parent_path();
  std::error_code status;
  // A model that was saved on Windows may have its separators.
  std::string portable = location;
  if (!fs::exists(folder / location, status)) std::ranges::replace(portable, '\\', '/');
  const fs::path relative = fs::path(portable).lexically_normal();
  if (relative.empty()) fail("its data is external, but it names no file");
  const std::string outside = std::format("its data is in \"{}\", outside the model's folder", location);
  if (relative.is_absolute() || *relative.begin() == "..") fail(outside);
  const fs::path file = fs::canonical(folder / relative, status);
  if (status || !fs::is_regular_file(file, status)) {
    fail(std::format("its data file {} is missing", (folder / relative).string()));
  }
  const bool isBesideModel = file.parent_path() == fs::canonical(*model_, status).parent_path();
  if (!isBesideModel && (!isWithin(file, fs::canonical(folder, status)) || status))
    fail(outside + ", through a link");
  if (auto known = snapshots_.find(file); known != snapshots_.end())
    return byLocation_[location] = known->second;
  // A model may have thousands of small files, so their total size decides whether the copies go to disk.
  const bool isLarge = std::cmp_greater_equal(bytesRead_ + fs::file_size(file, status), leastBytesForDisk);
  try {
    const Tensor bytes = snapshotOf(file, isLarge ? SnapshotPlace::Disk : SnapshotPlace::Memory);
    bytesRead_ += bytes.size();
    return byLocation_[location] = snapshots_[file] = bytes;
  } catch (const Error& error) {
    throw Error(error.kind(), std::format("its data file {} {}", file.string(), error.what()));
  }
}

std::vector<fs::path> ExternalData::files() const {
  std::vector<fs::path> paths;
  if (model_) paths.push_back(fs::absolute(*model_));
  for (const auto& [path, bytes] : snapshots_) paths.push_back(path);
  return paths;
}

Tensor takeTensor(Proto& proto, ExternalData& external) {
  const DataType type = dataTypeFromOnnx(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  checkLimits(type, shape);
  if (proto.data_location() == Proto::EXTERNAL) return fromExternal(proto, type, shape, external);
  if (proto.has_raw_data()) {
    auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    return fromBytes(type, shape, *bytes, bytes);
  }
  switch (type) {
    case DataType::F32: return fromField(type, shape, proto.float_data());
    case DataType::F64: return fromField(type, shape, proto.double_data());
    case DataType::I64: return fromField(type, shape, proto.int64_data());
    case DataType::U32:
    case DataType::U64: return fromField(type, shape, proto.uint64_data());
    default: return fromField(type, shape, proto.int32_data());
  }
}

PackedTensor takePacked(Proto& proto, const NarrowType& type, ExternalData& external) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  checkLimits(type.codeType(), shape);
  // In `int32_data`, a float of 6 bits has an entry to itself. The other types are packed there too.
  const bool isUnpacked = type.bits == 6 && proto.int32_data_size() > 0;
  proto.set_data_type(Proto::UINT8);
  if (isUnpacked) return pack(takeTensor(proto, external), type);
  proto.clear_dims();
  proto.add_dims(type.packedBytes(elementCount(shape)));
  return {.type = &type, .shape = shape, .bytes = takeTensor(proto, external)};
}

Tensor takeTensor(onnx::SparseTensorProto& proto, ExternalData& external) {
  const Tensor values = takeTensor(*proto.mutable_values(), external);
  const Tensor indices = takeTensor(*proto.mutable_indices(), external);
  const Shape shape(proto.dims().begin(), proto.dims().end());
  checkLimits(values.type(), shape);
  // An index is either flat, or a row of coordinates.
  const Shape extents = indices.rank() == 2 ? shape : Shape{elementCount(shape)};
  if (indices.type() != DataType::I64 || indices.size() != values.size() * std::ssize(extents)) {
    fail(
        std::format("the indices {} do not fit the sparse values {}", indices.describe(), values.describe()));
  }
  const size_t width = sizeOf(values.type());
  if (elementCount(shape) * width > maxMessageBytes)
    fail(std::format("{} is over the limit of 2 GB for a sparse tensor", describe(values.type(), shape)));
  Tensor dense = Tensor::allocate(values.type(), shape);
  auto* bytes = static_cast<char*>(dense.mutableRawData());
  std::fill_n(bytes, dense.size() * width, 0);
  const auto* index = indices.data<int64_t>();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t place = 0;
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent) fail(std::format("the sparse index {} is out of range", *index));
      place = place * extent + *index++;
    }
    std::memcpy(bytes + place * width, static_cast<const char*>(values.rawData()) + i * width, width);
  }
  return dense;
}

void writeTensor(const Tensor& tensor, Proto& proto) {
  const Tensor dense = tensor.dense();
  proto.set_data_type(onnxCodeOf(tensor.type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(
      std::string_view(static_cast<const char*>(dense.rawData()), dense.size() * sizeOf(dense.type())));
}

void writeTensor(const PackedTensor& tensor, Proto& proto) {
  writeTensor(tensor.bytes, proto);
  proto.set_data_type(tensor.type->onnxCode);
  proto.mutable_dims()->Assign(tensor.shape.begin(), tensor.shape.end());
}

Tensor parseTensor(std::string_view bytes, const std::string& source, std::string* name) {
  Proto proto;
  if (bytes.size() > maxMessageBytes || !proto.ParseFromString(bytes) || !proto.has_data_type()) {
    fail(source + " is not an ONNX tensor, or is cut short");
  }
  if (name != nullptr) *name = proto.name();
  try {
    ExternalData none;
    // Protobuf's string is neither aligned for vectors nor on huge pages.
    const NarrowType* narrow = narrowTypeFromOnnx(proto.data_type());
    const Tensor borrowed =
        narrow != nullptr ? unpack(takePacked(proto, *narrow, none)) : takeTensor(proto, none);
    Tensor tensor = Tensor::allocate(borrowed.type(), borrowed.shape());
    tensor.copyFrom(borrowed);
    return tensor;
  } catch (const Error& error) {
    throw Error(error.kind(), source + ": " + error.what());
  }
}

std::string serializeTensor(const Tensor& tensor, const std::string& name) {
  Proto proto;
  if (!name.empty()) proto.set_name(name);
  writeTensor(tensor, proto);
  if (proto.ByteSizeLong() > maxMessageBytes)
    fail(tensor.describe() + " is over the 2 GB that a .pb file holds");
  return proto.SerializeAsString();
}

}  // namespace warpweld::importer
