#include "tools/cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <format>

#include <warpweld/compile.hpp>

namespace warpweld::cli {
namespace {

template <typename T>
using Choices = std::vector<std::pair<std::string, T>>;

Choices<Target> targets() {
  return {{"cpu", Target::Cpu}, {"cuda", Target::Cuda}, {"hip", Target::Hip}, {"ref", Target::Reference}};
}

/// Parses the value of `option`, which must be a finite `T` that is at least `least`.
template <typename T>
T parseNumber(std::string_view text, std::string_view option, T least) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(static_cast<double>(value)))
    refuse(
        std::format("{} needs a {}number, not \"{}\"", option, std::is_integral_v<T> ? "whole " : "", text));
  if (value < least)
    refuse(std::format("{} needs a number that is at least {}, not {}", option, least, text));
  return value;
}

/// Splits `text` at any of `separators`. Empty parts are kept, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
  return parts;
}

template <typename T>
std::vector<T> parseNumbers(std::string_view text, std::string_view separators, std::string_view option,
                            T least) {
  std::vector<T> values;
  if (text.empty()) return values;
  for (const std::string_view part : split(text, separators))
    values.push_back(parseNumber(part, option, least));
  return values;
}

template <typename T>
std::string spellingsOf(const Choices<T>& choices) {
  std::string spellings;
  for (const auto& choice : choices) spellings += (spellings.empty() ? "" : "|") + choice.first;
  return spellings;
}

template <typename T>
T parseChoice(std::string_view text, std::string_view option, const Choices<T>& choices) {
  const auto found = std::ranges::find(choices, text, &std::pair<std::string, T>::first);
  if (found == choices.end())
    refuse(std::format("{} takes {}, not \"{}\"", option, spellingsOf(choices), text));
  return found->second;
}

/// Splits at the last `=`, since only the name can hold one.
std::pair<std::string, std::string> splitAssignment(const std::string& text, std::string_view usage) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos)
    refuse(std::format("\"{}\" needs a name and a value, as in {}", text, usage));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Adds options to one command, under a heading.
class Options {
 public:
  using Take = std::function<void(const std::string&)>;

  Options(CLI::App& command, std::string heading) : command_(&command), heading_(std::move(heading)) {}

  void flag(const std::string& name, bool& target, const std::string& help, bool value = true) {
    command_->add_flag_callback(name, [&target, value] { target = value; }, help)->group(heading_);
  }

  /// `take` is called each time that the option is given.
  void value(const std::string& name, const std::string& placeholder, const std::string& help,
             const Take& take) {
    const auto takeAll = [take](const CLI::results_t& results) {
      for (const std::string& result : results) take(result);
      return true;
    };
    command_->add_option(name, takeAll, help)->option_text(placeholder)->take_all()->group(heading_);
  }

  template <typename Text>
  void text(const std::string& name, const std::string& placeholder, Text& target, const std::string& help) {
    value(name, placeholder, help, [&target](const std::string& given) { target = given; });
  }

  void list(const std::string& name, const std::string& placeholder, std::vector<std::string>& target,
            const std::string& help) {
    value(name, placeholder, help, [&target](const std::string& given) { target.push_back(given); });
  }

  template <typename Target, typename T>
  void number(const std::string& name, Target& target, T least, const std::string& help) {
    value(name, std::is_integral_v<T> ? "N" : "X", help,
          [&target, name, least](const std::string& given) { target = parseNumber(given, name, least); });
  }

  template <typename T>
  void choice(const std::string& name, T& target, const Choices<T>& choices, const std::string& help) {
    value(name, spellingsOf(choices), help,
          [&target, name, choices](const std::string& given) { target = parseChoice(given, name, choices); });
  }

 private:
  CLI::App* command_;
  std::string heading_;
};

void addShapeOptions(CLI::App& command, Arguments& arguments) {
  Options options(command, "Shapes that the model leaves open");
  options.value(
      "--shape", "NAME=1x3x224x224", "An input's shape (repeatable)", [&](const std::string& given) {
        const auto [name, extents] = splitAssignment(given, "--shape image=1x3x224x224");
        arguments.shapes[name].push_back(parseNumbers<int64_t>(extents, "x,", "each extent of --shape", 0));
      });
  options.value("--dim", "NAME=N", "A symbolic dimension's value, or its range LOW..HIGH (repeatable)",
                [&](const std::string& given) {
                  const auto [name, extent] = splitAssignment(given, "--dim batch=4");
                  if (const size_t dots = extent.find(".."); dots != std::string::npos) {
                    const DimRange range{
                        parseNumber<int64_t>(extent.substr(0, dots),
                                             std::format("the start of the range of \"{}\"", name), 0),
                        parseNumber<int64_t>(extent.substr(dots + 2),
                                             std::format("the end of the range of \"{}\"", name), 0)};
                    if (!arguments.compile.dimRanges.emplace(name, range).second)
                      refuse(std::format("dimension \"{}\" has two ranges", name));
                    return;
                  }
                  for (const std::string_view value : split(extent, ","))
                    arguments.dims[name].push_back(parseNumber<int64_t>(value, "--dim", 0));
                });
}

void addTargetOptions(CLI::App& command, Arguments& arguments) {
  CompileOptions& compile = arguments.compile;
  Options options(command, "Target");
  options.choice("--target", compile.target, targets(),
                 "Where to run (default: cpu); ref is the reference interpreter");
  options.value("--arch", "NAME", "Such as x86-64-v3, sm_90 or gfx942 (default: this machine's)",
                [&](const std::string& given) {
                  for (const std::string_view name : split(given, ",")) {
                    if (name.empty() && !given.empty())
                      refuse(std::format("--arch lacks a name in \"{}\"", given));
                    arguments.archs.emplace_back(name);
                  }
                });
  options.flag("--emulate", compile.emulate, "Run the CUDA or HIP kernels on the host, with no GPU");
  options.number("--device", compile.device, 0, "The GPU to use (default: 0)");
  options.choice("--precision", compile.precision,
                 {{"f32", Precision::F32},
                  {"tf32", Precision::Tf32},
                  {"fp16", Precision::F16},
                  {"bf16", Precision::BF16}},
                 "What convs and matmuls may round their operands to (default: f32)");
  options.list("--keep-f32", "NODE", compile.keepF32, "Exempt a node from --precision (repeatable)");
  options.number("--threads", compile.threads, 0, "The most threads to use (default: every core)");
  options.flag("--no-spin", compile.spin, "Let threads sleep at once between kernels", false);
}

void addCompilerOptions(CLI::App& command, CompileOptions& compile) {
  Options options(command, "Compiler");
  options.list("--disable-pass", "NAME", compile.disabledPasses,
               "Skip a pass, such as fuse_pointwise (repeatable)");
  options.flag("--no-cache", compile.cache, "Use no cached code and no tuned schedules", false);
  options.text("--dump", "DIR", compile.dumpFolder, "Write the IR after each pass, and each kernel's source");
}

void addInputOptions(CLI::App& command, Arguments& arguments) {
  Options(command, "Options")
      .list("-i,--input", "[NAME=]FILE", arguments.inputs,
            "A .npy, .npz, .pb or picture file; without names, files go to the inputs in order");
  constexpr double anything = std::numeric_limits<double>::lowest();
  Options options(command,
                  "Pictures, where a value is (pixel * scale - mean) / std; NAME is an input or an output");
  using Set = void (*)(FileOptions&, const std::string&);
  const auto add = [&](const std::string& option, const std::string& placeholder, const std::string& help,
                       Set set) {
    options.value(option, "[NAME=]" + placeholder, help, [&arguments, set](const std::string& given) {
      if (given.find('=') == std::string::npos) return set(arguments.files, given);
      const auto [name, value] = splitAssignment(given, "");
      set(arguments.filesByName[name], value);
    });
  };
  add("--scale", "X", "Default: floats span 0 to 1, and integers are the pixels",
      [](FileOptions& file, const std::string& text) {
        file.scale = parseNumber(text, "--scale", anything);
      });
  add("--mean", "X[,X,X]", "One value, or one for each channel",
      [](FileOptions& file, const std::string& text) {
        file.mean = parseNumbers(text, ",", "--mean", anything);
      });
  add("--std", "X[,X,X]", "One value, or one for each channel",
      [](FileOptions& file, const std::string& text) {
        file.stddev = parseNumbers(text, ",", "--std", anything);
      });
  add("--bits", "N", "White is 2^N - 1; with no name, for the pictures that are written",
      [](FileOptions& file, const std::string& text) { file.bits = parseNumber(text, "--bits", 1); });
  add("--palette", "indices|colours", "What to read from a PNG with a palette",
      [](FileOptions& file, const std::string& text) {
        file.palette = parseChoice<PaletteUse>(
            text, "--palette", {{"indices", PaletteUse::Indices}, {"colours", PaletteUse::Colours}});
      });
  add("--layout", "chw|hwc", "Where the channels lie, if the shape does not tell",
      [](FileOptions& file, const std::string& text) {
        file.layout = parseChoice<ImageLayout>(
            text, "--layout", {{"chw", ImageLayout::ChannelsFirst}, {"hwc", ImageLayout::ChannelsLast}});
      });
  options.flag("--bgr", arguments.files.bgr, "The model's channels are blue, green, red");
}

void addVerifyOptions(Options& own, Arguments& arguments) {
  VerifyOptions& checks = arguments.checks;
  own.number("--seed", checks.seed, uint64_t{0}, "For the inputs that are made up (default: 0)");
  own.flag("--stress", checks.stress, "Put NaN, infinity and huge values into made-up inputs");
  own.value("--strides", "NAME=1,1500,3", "Pass a given input as a view with these strides (repeatable)",
            [&](const std::string& given) {
              const auto [name, numbers] = splitAssignment(given, "--strides image=1,1500,3");
              arguments.strides[name] =
                  parseNumbers(numbers, ",", "--strides", std::numeric_limits<int64_t>::min());
            });
  own.number("--rtol", checks.rtol, 0.0, "A relative tolerance, in place of the computed ones");
  own.number("--atol", checks.atol, 0.0, "An absolute tolerance, in place of the computed ones");
  own.number("--error-budget", checks.errorBudget, 0.0,
             "With --precision: find nodes to keep in f32 for this relative error");
  own.list("--expect", "[NAME=]FILE", arguments.expected,
           "What your framework gave for an output or any other value (repeatable)");
  own.value("--against", "onnxruntime[=LIB]", "Also compare the reference with ONNX Runtime",
            [&](const std::string& given) {
              const size_t equals = std::min(given.find('='), given.size());
              if (given.substr(0, equals) != "onnxruntime")
                refuse(std::format("--against takes onnxruntime, not \"{}\"", given));
              checks.againstOnnxRuntime = true;
              if (equals < given.size()) checks.onnxRuntimeLibrary = given.substr(equals + 1);
            });
  own.text("--reduce", "DIR", checks.reduceFolder, "Write the smallest test folder that still fails");
  own.text("--check", "COMMAND", checks.checkCommand,
           "For --reduce: exits non-zero if the model $1, in the test folder $2, fails in another engine");
  own.text("--report", "FILE.html", checks.reportFile, "Write a page with the graph, errors and pictures");
}

/// A command with its own options, which `addOwn` adds, and the common ones.
void addCommand(CLI::App& app, Arguments& arguments, Command which, const std::string& name,
                const std::string& help, const std::string& example,
                const std::function<void(Options&)>& addOwn) {
  CLI::App& command = *app.add_subcommand(name, help)->group("Commands");
  command.callback([&arguments, &command, which] {
    arguments.command = which;
    arguments.hasTarget = command.count("--target") > 0;
  });
  command.footer("Example: " + example);
  command.get_help_ptr()->group("Options");
  const auto takeModel = [&arguments](const CLI::results_t& results) {
    arguments.model = results.front();
    return true;
  };
  command
      .add_option("MODEL", takeModel,
                  std::format("A .onnx{} file, or a folder with model.onnx and test_data_set_N",
                              which == Command::Compile || which == Command::Verify || which == Command::Tune
                                  ? " or .onnxtxt"
                                  : ", .onnxtxt or .ww"))
      ->required();
  Options own(command, "Options");
  addOwn(own);
  if (which != Command::Read) addInputOptions(command, arguments);
  own.flag("--json", arguments.json, "Print one JSON object");
  addShapeOptions(command, arguments);
  addTargetOptions(command, arguments);
  addCompilerOptions(command, arguments.compile);
}

void addCommands(CLI::App& app, Arguments& arguments) {
  addCommand(app, arguments, Command::Read, "read",
             "Show a model's inputs, outputs, operators and values, and what is unsupported",
             "warpweld read flow.onnx --ir --dim batch=1",
             [&](Options& own) { own.flag("--ir", arguments.printIr, "Also print the graph IR"); });
  addCommand(
      app, arguments, Command::Compile, "compile",
      "Compile a model, for one or more shapes and architectures",
      "warpweld compile flow.onnx --arch x86-64-v3,x86-64-v4 --dim batch=1,8 -o flow.ww", [&](Options& own) {
        own.text("-o,--output", "FILE.ww", arguments.savedProgram,
                 "Save the code and the weights in one file");
        own.flag("--explain", arguments.explain, "List the kernels, and why their neighbours were not fused");
      });
  addCommand(
      app, arguments, Command::Run, "run", "Run a model on files, folders or raw video frames",
      "warpweld run sharpen.onnx -i photo.jpg -o sharp.png", [&](Options& own) {
        own.list("-o,--output", "[NAME=]FILE", arguments.outputs,
                 "A .npy, .pb, .png or .jpg file; NAME is an output, any other value, or a node. If -i "
                 "is a folder or a quoted pattern: a folder, or a name with {} for each input's");
        own.value("--frame", "WxH[:FORMAT]",
                  "With -i -: the raw frames on standard input (default format: rgb24). -o - writes frames",
                  [&](const std::string& given) { arguments.frame = FrameFormat::parse(given); });
      });
  addCommand(app, arguments, Command::Verify, "verify",
             "Check every kernel and pass against the reference, and name what is wrong",
             "warpweld verify flow.onnx --target cuda --stress --reduce case --report flow.html",
             [&](Options& own) { addVerifyOptions(own, arguments); });
  addCommand(app, arguments, Command::Bench, "bench", "Time a model; inputs that are not given are made up",
             "warpweld bench flow.onnx --threads 2 --profile", [&](Options& own) {
               own.flag("--profile", arguments.profile, "Also time each kernel");
               own.text("--trace", "FILE.json", arguments.trace, "Profile, and write a trace for Perfetto");
               own.number("--seconds", arguments.seconds, 0.0, "How long to go on timing (default: 1)");
               own.number("--runs", arguments.runs, 1, "Time exactly this many runs instead");
               own.number("--seed", arguments.seed, uint64_t{0}, "For made-up inputs (default: 0)");
             });
  addCommand(app, arguments, Command::Tune, "tune",
             "Find the fastest schedules on this machine, and keep them for later compilations",
             "warpweld tune flow.onnx --dim batch=1 --seconds 120", [&](Options& own) {
               own.number("--seconds", arguments.tuningSeconds, 0.0, "The time budget (default: 60)");
               own.flag("--forget", arguments.forget, "Delete this model's tuned schedules instead");
             });
}

}  // namespace

std::optional<Arguments> parseArguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Compiles ONNX models into a few fused kernels for CPU, CUDA and HIP.", "warpweld");
  app.set_version_flag("--version", std::format("warpweld {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(38);
  app.get_formatter()->long_option_alignment_ratio(0.15F);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->right_column_width(62);
  app.footer(
      "`warpweld COMMAND --help` lists a command's options.\n"
      "Exit status: 0 done, 1 verify found a mismatch, 2 bad usage or input, 3 the device or Warpweld "
      "failed.");
  addCommands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    refuse(std::format("{}\n  see: warpweld {}--help", error.what(),
                       commands.empty() ? "" : commands[0]->get_name() + " "));
  }
  if (app.get_subcommands().empty()) refuse("no command was given\n\n" + app.help());
  const std::vector<CompileOptions> variants = variantsOf(arguments);
  if (variants.size() > 1 && arguments.command != Command::Compile)
    refuse("only compile takes several architectures, or several values for one --shape or --dim");
  arguments.compile = variants.front();
  return arguments;
}

std::vector<CompileOptions> variantsOf(const Arguments& arguments) {
  size_t sets = 1;
  const auto count = [&](const std::string& name, size_t values) {
    if (values > 1 && sets > 1 && values != sets) {
      refuse(
          std::format("\"{}\" has {} values, but another name has {}\n"
                      "  give each --shape and --dim name one value, or one for each set of shapes",
                      name, values, sets));
    }
    sets = std::max(sets, values);
  };
  for (const auto& [name, values] : arguments.shapes) count(name, values.size());
  for (const auto& [name, values] : arguments.dims) count(name, values.size());
  std::vector<CompileOptions> variants;
  for (const std::string& arch : arguments.archs.empty() ? std::vector<std::string>(1) : arguments.archs) {
    for (size_t set = 0; set < sets; ++set) {
      CompileOptions& options = variants.emplace_back(arguments.compile);
      options.arch = arch;
      for (const auto& [name, values] : arguments.shapes) options.shapes[name] = values[set % values.size()];
      for (const auto& [name, values] : arguments.dims) options.dims[name] = values[set % values.size()];
    }
  }
  return variants;
}

std::string nameOf(Target target) {
  const Choices<Target> all = targets();
  return std::ranges::find(all, target, &Choices<Target>::value_type::second)->first;
}

}  // namespace warpweld::cli
