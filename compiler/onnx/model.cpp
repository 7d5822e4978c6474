#include <warpweld/model.hpp>

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <sstream>

#include "compiler/onnx/analysis.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/proto.hpp"
#include "compiler/onnx/tensor_proto.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/magic.hpp"

namespace warpweld {
namespace {

using namespace std::string_view_literals;
using builder::invalid;

/// Names the files that people mistake for a model, from their first bytes.
void refuseForeign(std::string_view start, const std::string& source) {
  struct Format {
    size_t offset;
    std::string_view mark;
    std::string_view description;
  };
  constexpr std::string_view pickle =
      "a Python pickle, such as a PyTorch checkpoint: export it with torch.onnx.export";
  constexpr std::string_view page = "a web page: the download may have failed";
  static constexpr std::array formats = {
      Format{0, importer::lfsMark, importer::lfsDescription},
      Format{4, "\0\0\0\0{\""sv, "a safetensors file, which has weights but no graph"},
      Format{0, saved::magic,
             "a saved program, which holds machine code but no graph to compile or verify\n"
             "  use the ONNX model that it came from; read, run and bench take it as FILE.ww"},
      Format{0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint: export it with torch.onnx.export"},
      Format{0, "\x80\2", pickle},
      Format{0, "\x80\3", pickle},
      Format{0, "\x80\4", pickle},
      Format{0, "\x80\5", pickle},
      Format{0, "\x89HDF", "an HDF5 file, such as a Keras model"},
      Format{0, "\x89PNG", "a PNG image"},
      Format{0, "\xff\xd8\xff", "a JPEG image"},
      Format{0, "\x93NUMPY", "a NumPy array"},
      Format{0, "\x1f\x8b", "a gzip archive: unpack it first"},
      Format{0, "GGUF", "a GGUF file"},
      Format{0, "<!DOCTYPE", page},
      Format{0, "<!doctype", page},
      Format{0, "<html", page},
      Format{0, "<?xml", "XML, such as an OpenVINO model"},
      Format{0, "{", "JSON"},
      Format{0, "ir_version:", "in protobuf's text format: save it as .onnx"},
      Format{4, "TFL3", "a TensorFlow Lite model"},
      Format{4, "ORTM", "in ONNX Runtime's own format"},
  };
  if (start.empty()) invalid(source + " is empty");
  for (const Format& format : formats) {
    if (start.size() > format.offset && start.substr(format.offset).starts_with(format.mark)) {
      invalid(std::format("{} is not an ONNX model: it is {}", source, format.description));
    }
  }
}

/// Gives UTF-8 with no byte-order mark, and ends every line with a line feed, where the parser ends a
/// comment.
std::string plainText(std::string_view text, const std::string& source) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  std::string plain;
  if (const llvm::ArrayRef bytes(text.data(), text.size()); !llvm::hasUTF16ByteOrderMark(bytes)) {
    plain = text.starts_with(mark) ? text.substr(mark.size()) : text;
  } else if (!llvm::convertUTF16ToUTF8String(bytes, plain)) {
    invalid(source + " is damaged UTF-16 text");
  }
  // The parser would take a zero byte for the end.
  if (const size_t zero = plain.find('\0'); zero != std::string::npos)
    invalid(std::format("{} is not valid ONNX text: byte {} is zero", source, zero));
  if (plain.find('\n') == std::string::npos) std::ranges::replace(plain, '\r', '\n');
  return plain;
}

/// A binary model starts with its version, as a rule. Text starts with a header, a comment or a name.
bool isText(const std::filesystem::path& path, std::string_view start) {
  if (start.starts_with('\x08')) return false;
  if (start.starts_with("\xef\xbb\xbf") ||
      (start.starts_with('<') && start.find("_version") != std::string::npos))
    return true;
  const std::string extension = llvm::StringRef(path.extension().native()).lower();
  return extension == ".onnxtxt" || extension == ".onnxtext" || extension == ".txt";
}

Model finish(Model::Impl model) {
  importer::checkNodeCount(model);
  importer::addSeedInput(model);
  importer::markShapeInputs(model);
  return Model(std::make_shared<const Model::Impl>(std::move(model)));
}

void countOperators(const importer::GraphDef& graph, std::map<std::string, size_t>& counts) {
  for (const importer::NodeDef& node : graph.nodes) {
    ++counts[operatorName(node)];
    for (const importer::GraphDef* inner : subgraphsOf(node)) countOperators(*inner, counts);
  }
}

}  // namespace

Model Model::load(const std::filesystem::path& path) {
  const DefaultFloatMode floatMode;
  std::error_code status;
  if (std::filesystem::is_directory(path, status)) invalid(path.string() + " is a folder, not a model file");
  const uintmax_t size = std::filesystem::file_size(path, status);
  if (status) invalid(std::format("cannot read {}: {}", path.string(), status.message()));
  std::ifstream file(path, std::ios::binary);
  if (!file)
    invalid(std::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  std::string start(std::min<uintmax_t>(size, 64), '\0');
  file.read(start.data(), std::ssize(start));
  refuseForeign(start, path.string());
  if (size > importer::maxMessageBytes) {
    invalid(path.string() + " is over the 2 GB that one ONNX file holds: save its weights as external data");
  }
  try {
    if (!isText(path, start)) return finish(importer::readBinaryFile(path));
    std::ostringstream text;
    text << start << file.rdbuf();
    return finish(importer::readText(plainText(text.view(), path.string()), path));
  } catch (const std::bad_alloc&) {
    invalid(path.string() + " does not fit in memory");
  }
}

Model Model::fromBytes(std::string_view bytes) {
  const DefaultFloatMode floatMode;
  refuseForeign(bytes, "the model");
  return finish(importer::readBinary(bytes));
}

Model Model::fromText(std::string_view text) {
  const DefaultFloatMode floatMode;
  refuseForeign(text, "the model");
  return finish(importer::readText(plainText(text, "the model"), std::nullopt));
}

const std::vector<ValueInfo>& Model::inputs() const { return impl_->inputs; }

const std::vector<ValueInfo>& Model::outputs() const { return impl_->outputs; }

const Metadata& Model::metadata() const { return impl_->metadata; }

std::map<std::string, size_t> Model::operators() const {
  std::map<std::string, size_t> counts;
  countOperators(impl_->graph, counts);
  return counts;
}

std::vector<std::string> Model::unsupported() const { return importer::findUnsupported(*impl_); }

}  // namespace warpweld
