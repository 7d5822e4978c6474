#include "tools/cli/batch.hpp"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <format>

#include <warpweld/frames.hpp>

#include "tools/cli/input_files.hpp"

namespace warpweld::cli {
namespace {

namespace fs = std::filesystem;

/// A file that exists is never a pattern, whatever its name holds.
bool isPattern(const fs::path& path) {
  std::error_code ignored;
  return path.native().find_first_of("*?[") != std::string::npos && !fs::exists(path, ignored);
}

std::vector<fs::path> filesIn(const fs::path& folder) {
  constexpr std::array extensions{".jpeg", ".jpg", ".npy", ".npz", ".pb", ".pfm", ".png", ".tif", ".tiff"};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& file = entry.path();
    const bool isKnown = std::ranges::any_of(extensions, std::bind_front(hasExtension, file));
    if (isKnown && !file.filename().native().starts_with('.') && !isFolder(file)) files.push_back(file);
  }
  if (files.empty()) refuse(folder.string() + ": the folder has no pictures or tensor files");
  return files;
}

std::vector<fs::path> filesMatching(const fs::path& pattern) {
  glob_t matches{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &matches);
  std::vector<fs::path> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  std::erase_if(files, isFolder);
  if (files.empty()) refuse(pattern.string() + ": no file matches the pattern");
  return files;
}

/// Orders names as people number them, so that frame2 comes before frame10.
struct ByVersion {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

using FilesByStem = std::map<std::string, fs::path, ByVersion>;

FilesByStem byStem(const std::vector<fs::path>& files) {
  FilesByStem sorted;
  for (const fs::path& file : files) {
    if (const auto [other, isNew] = sorted.emplace(file.stem(), file); !isNew) {
      refuse(
          std::format("{} and {} have the same name, which their results would share\n  give a pattern that "
                      "matches only one of them",
                      other->second.string(), file.string()));
    }
  }
  return sorted;
}

}  // namespace

bool isBatch(const ModelFile& model, const Arguments& arguments) {
  const auto namesMany = [&](const std::string& text) {
    const fs::path path = splitName(text, model.inputs()).path;
    return path == "-" || isFolder(path) || isPattern(path);
  };
  const auto takesMany = [&](const std::string& text) {
    const fs::path path = splitName(text, model.outputs()).path;
    return path == "-" || path.native().ends_with('/') || path.native().find("{}") != std::string::npos;
  };
  return arguments.frame || std::ranges::any_of(arguments.inputs, namesMany) ||
         std::ranges::any_of(arguments.outputs, takesMany);
}

BatchSource::BatchSource(const ModelFile& model, const Arguments& arguments) : inputs_(arguments.inputs) {
  struct Source {
    size_t position;
    NamedFile given;
    FilesByStem files;
  };
  std::vector<Source> sources;
  size_t streams = 0;
  for (size_t position = 0; position < inputs_.size(); ++position) {
    const NamedFile given = splitName(inputs_[position], model.inputs());
    if (given.path == "-") {
      ++streams;
    } else if (isFolder(given.path) || isPattern(given.path)) {
      sources.push_back(
          {position, given, byStem((isFolder(given.path) ? filesIn : filesMatching)(given.path))});
    } else {
      files_.push_back(given.path);
    }
  }
  if (streams > 0 || arguments.frame) {
    if (streams == 0) refuse("--frame describes standard input, so it needs -i -");
    if (!arguments.frame) refuse("-i - needs the size of the frames, as in --frame 1920x1080");
    if (streams > 1 || !sources.empty()) refuse("beside -i -, each other input is one file");
    if (isatty(STDIN_FILENO) != 0) refuse("-i - reads raw frames, but standard input is a terminal");
    frameFormat_ = arguments.frame;
    return;
  }
  if (sources.empty()) {
    if (files_.empty()) refuse("no input is given");
    items_.push_back({.stem = files_[0].stem(), .label = files_[0], .inputs = inputs_});
  }
  FilesByStem all;
  for (const Source& source : sources) all.insert(source.files.begin(), source.files.end());
  for (const auto& [stem, first] : all) {
    BatchItem& item = items_.emplace_back(BatchItem{.stem = stem, .label = first, .inputs = inputs_});
    for (const auto& [position, given, files] : sources) {
      if (const auto file = files.find(stem); file != files.end()) {
        item.inputs[position] = (given.name ? *given.name + "=" : "") + file->second.string();
        files_.push_back(file->second);
      } else {
        item.problem = std::format("{} has no file of this name to go with it", given.path.string());
      }
    }
  }
}

std::optional<BatchItem> BatchSource::next() {
  if (frameFormat_) return readFrame();
  return taken_ < items_.size() ? std::optional(items_[taken_++]) : std::nullopt;
}

std::optional<BatchItem> BatchSource::readFrame() {
  const Tensor pixels = Tensor::allocate(frameFormat_->type, frameFormat_->shape);
  const size_t size = static_cast<size_t>(pixels.size()) * sizeOf(pixels.type());
  const size_t filled = std::fread(pixels.mutableRawData(), 1, size, stdin);
  if (std::ferror(stdin) != 0)
    refuse("standard input cannot be read: " + std::generic_category().message(errno));
  if (filled == 0 && taken_ > 0) return std::nullopt;
  const std::string label = std::format("frame {}", ++taken_);
  if (filled < size) {
    refuse(std::format("standard input ends after {} of the {} bytes of {}, which --frame gives as {}",
                       filled, size, label, frameFormat_->describe()));
  }
  return BatchItem{.stem = std::format("{:06}", taken_),
                   .label = label,
                   .inputs = inputs_,
                   .frame = storedFrame(pixels, label)};
}

fs::path outputPattern(const fs::path& given) {
  return given != "-" && (isFolder(given) || !given.has_filename()) ? given / "{}.png" : given;
}

fs::path outputPath(const fs::path& pattern, const std::string& stem) {
  std::string path = pattern;
  for (size_t at = path.find("{}"); at != std::string::npos; at = path.find("{}", at + stem.size()))
    path.replace(at, 2, stem);
  return path;
}

}  // namespace warpweld::cli
