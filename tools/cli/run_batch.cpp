// `run` over many items. Each of a few threads reads an item, runs it and writes its results. Only one runs
// the model at a time, so that it has all the cores while the others read and write.

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <format>
#include <mutex>
#include <set>
#include <thread>

#include <warpweld/frames.hpp>

#include "tools/cli/batch.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/output_files.hpp"
#include "tools/cli/stopwatch.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

namespace fs = std::filesystem;

/// Notes tend to repeat for every item, so only the first few are shown.
constexpr size_t mostNotes = 5;

/// What came of one item.
struct Outcome {
  /// The pixels for standard output, if it gets any.
  Tensor frame;
  std::vector<std::string> notes;
  /// Why the item failed, or an empty string.
  std::string problem;
};

/// Where `path` leads once its missing folders have been made. The first step takes out each `missing/..`,
/// and the second follows the links behind it.
fs::path placeOf(const fs::path& path) {
  return fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path)));
}

/// Makes the outputs' folders, having checked that no output can replace an input or another item's output.
void prepareOutputs(const ModelFile& model, const BatchSource& source,
                    const std::vector<TensorFile>& patterns) {
  std::set<fs::path> inputs;
  for (const fs::path& file : source.files()) inputs.insert(placeOf(file));
  const std::vector<BatchItem> firstFrame{{.stem = "000001"}};
  const std::vector<BatchItem>& items = source.readsFrames() ? firstFrame : source.items();
  std::set<fs::path> outputs;
  for (const TensorFile& pattern : patterns) {
    if (pattern.path == "-") continue;
    if (outputPath(pattern.path, "") == pattern.path && (source.readsFrames() || items.size() > 1)) {
      refuse(std::format(
          "{} is one file, but there are many results\n  give a folder, as in -o results/, or put "
          "{{}} for each input's name, as in -o 'results/{{}}.npy'",
          pattern.path.string()));
    }
    for (const BatchItem& item : items) {
      const fs::path path = outputPath(pattern.path, item.stem);
      if (inputs.contains(placeOf(path)))
        refuse(path.string() + ": is an input, which a result would replace\n  write to another folder");
      if (!outputs.insert(placeOf(path)).second) refuse(path.string() + ": is named for two tensors");
    }
  }
  for (const TensorFile& pattern : patterns) {
    if (pattern.path == "-") continue;
    const fs::path first = fs::absolute(outputPath(pattern.path, items.front().stem));
    fs::create_directories(first.parent_path());
    checkOutput(model, first);
  }
}

class Batch {
 public:
  Batch(const ModelFile& model, const Arguments& arguments)
      : model_(model),
        arguments_(arguments),
        source_(model, arguments),
        patterns_(outputFiles(model, arguments)) {
    for (TensorFile& pattern : patterns_) {
      pattern.path = outputPattern(pattern.path);
      arguments_.compile.extraOutputs.push_back(pattern.name);
    }
    const auto streams = std::ranges::count(patterns_, "-", &TensorFile::path);
    writesFrames_ = streams > 0;
    if (streams > 1) refuse("only one output can go to standard output");
    if (writesFrames_ && arguments.json) refuse("-o - and --json both need standard output");
    if (writesFrames_ && isatty(STDOUT_FILENO) != 0)
      refuse("-o - writes raw frames, but standard output is a terminal");
    prepareOutputs(model, source_, patterns_);
  }

  ExitStatus run() {
    const unsigned cores =
        arguments_.compile.threads > 0 ? arguments_.compile.threads : std::thread::hardware_concurrency();
    std::vector<std::jthread> workers(std::clamp(cores + 1, 3U, 8U));
    for (std::jthread& worker : workers) worker = std::jthread([this] { work(); });
    workers.clear();
    report();
    if (fatal_) std::rethrow_exception(fatal_);
    return failures_.empty() ? ExitStatus::Done : ExitStatus::BadInput;
  }

 private:
  void work() {
    while (true) {
      std::unique_lock reading(reading_);
      if (isOver_) return;
      const size_t number = started_++;
      std::optional<BatchItem> item;
      Outcome outcome;
      std::exception_ptr fatal;
      try {
        isOver_ = true;
        item = source_.next();
        isOver_ = !item;
        reading.unlock();
        if (item) outcome = attempt(*item);
      } catch (...) {
        fatal = std::current_exception();
      }
      if (reading.owns_lock()) reading.unlock();
      if (!finishInOrder(number, item, outcome, fatal)) return;
    }
  }

  /// A fault of the item becomes its problem. Any other would recur, as would one of a frame, and is thrown.
  Outcome attempt(const BatchItem& item) {
    Outcome outcome{.problem = item.problem};
    try {
      if (item.problem.empty()) process(item, outcome);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidInput || item.frame) throw;
      outcome.problem = error.what();
    }
    return outcome;
  }

  void process(const BatchItem& item, Outcome& outcome) {
    Arguments own = arguments_;
    own.inputs = item.inputs;
    own.files.onNote = [&](const std::string& text) { outcome.notes.push_back(text); };
    PictureOptions pictures(own);
    const NamedTensors inputs = loadInputs(model_, own, pictures, item.frame);
    for (const TensorFile& pattern : patterns_) {
      if (isPicture(pattern.path)) pictures.addOutput(pattern.name);
    }
    pictures.checkNames();
    const NamedTensors outputs = runModel(inputs);

    std::vector<TensorFile> files;
    for (TensorFile file : patterns_) {
      file.tensor = outputs[file.name];
      if (isPicture(file.path)) file.options = pictures.forWriting(file);
      if (file.path == "-") {
        outcome.frame = frameOf(file.tensor, *file.options);
        continue;
      }
      file.path = outputPath(file.path, item.stem);
      if (std::error_code reportedBySaving; file.path.has_parent_path())
        fs::create_directories(file.path.parent_path(), reportedBySaving);
      if (model_.model()) checkNotSource(file.path, *model_.model());
      files.push_back(file);
    }
    saveTensors(files, own.files);
  }

  NamedTensors runModel(const NamedTensors& inputs) {
    const std::scoped_lock lock(running_);
    // Frames have one size, and get code for it. Files get code for any size, so that their order decides
    // nothing.
    if (!program_) {
      program_ = source_.readsFrames() || model_.saved() ? prepare(model_, arguments_.compile, inputs).program
                                                         : compile(*model_.model(), arguments_.compile);
    }
    return program_->run(inputs);
  }

  /// Waits for the items before this one, and then writes its frame. Returns whether to go on.
  bool finishInOrder(size_t number, const std::optional<BatchItem>& item, const Outcome& outcome,
                     const std::exception_ptr& fatal) {
    std::unique_lock lock(finishing_);
    turn_.wait(lock, [&] { return finished_ == number; });
    if (!fatal_) fatal_ = fatal;
    try {
      if (!fatal_ && item) finish(*item, outcome);
    } catch (...) {
      fatal_ = std::current_exception();
    }
    ++finished_;
    turn_.notify_all();
    return !fatal_;
  }

  void finish(const BatchItem& item, Outcome outcome) {
    for (const std::string& note : outcome.notes) {
      if (++notes_ <= mostNotes) tell("note", note);
    }
    if (outcome.problem.empty() && outcome.frame.defined()) outcome.problem = writeFrame(outcome.frame);
    if (outcome.problem.empty()) {
      ++succeeded_;
    } else {
      const std::string message = outcome.problem.starts_with(item.label + ":")
                                      ? outcome.problem
                                      : item.label + ": " + outcome.problem;
      if (item.frame) refuse(message);
      failures_.push_back({item.label, message});
    }
    showBar(succeeded_ + failures_.size(), source_.items().size(), stopwatch_.seconds());
  }

  /// Returns why the frame does not fit the stream, or an empty string.
  std::string writeFrame(const Tensor& pixels) {
    const FrameFormat format{pixels.shape(), pixels.type()};
    if (!written_) {
      written_ = format;
      tell("note", std::format("standard output gets frames of {}", format.describe()));
    }
    if (format != *written_)
      return std::format("its frame is {}, and those before it were {}", format.describe(),
                         written_->describe());
    const size_t size = static_cast<size_t>(pixels.size()) * sizeOf(pixels.type());
    if (std::fwrite(pixels.rawData(), 1, size, stdout) != size || std::fflush(stdout) != 0)
      refuse("standard output cannot be written: " + std::generic_category().message(errno));
    return {};
  }

  void report() const {
    if (notes_ > mostNotes)
      tell("note", std::format("{} not shown", counted(notes_ - mostNotes, "more note")));
    for (const BatchFailure& failure : failures_) tell("error", failure.message);
    if (fatal_) return;
    const double seconds = stopwatch_.seconds();
    if (arguments_.json) return print(batchJson(succeeded_, failures_, seconds));
    const std::string summary = std::format(
        "{} in {}{}", counted(succeeded_, source_.readsFrames() ? "frame" : "file"), formatSeconds(seconds),
        failures_.empty() ? "" : std::format("; {} failed", failures_.size()));
    if (writesFrames_) return tell("done", summary);
    print(summary);
  }

  const ModelFile& model_;
  Arguments arguments_;
  const Stopwatch stopwatch_;
  bool writesFrames_ = false;

  std::mutex reading_;
  BatchSource source_;
  size_t started_ = 0;
  bool isOver_ = false;

  std::vector<TensorFile> patterns_;
  std::mutex running_;
  std::optional<Program> program_;

  std::mutex finishing_;
  std::condition_variable turn_;
  size_t finished_ = 0;
  size_t succeeded_ = 0;
  size_t notes_ = 0;
  std::vector<BatchFailure> failures_;
  std::optional<FrameFormat> written_;
  std::exception_ptr fatal_;
};

}  // namespace

ExitStatus runBatch(const ModelFile& model, const Arguments& arguments) {
  return Batch(model, arguments).run();
}

}  // namespace warpweld::cli
