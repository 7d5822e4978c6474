// The tuner, on made-up times: what it keeps, and who then uses that.

#include "driver/tune/tune.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fstream>

#include <warpweld/stop.hpp>
#include <warpweld/warpweld.hpp>

#include "test/driver/verify/planting.hpp"
#include "test/support/files.hpp"

namespace warpweld::tuner {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Two kernels, since Softmax's result is read across its rows.
Model modelWithRows(const std::string& rows) {
  return Model::fromText("g (float[" + rows + R"(,40] x) => (y) {
    s = Softmax(x)
    t = Transpose(s)
    y = MatMul(t, x) })");
}

bool isProduct(const KernelInfo& kernel) { return kernel.name.starts_with("matmul"); }

bool isTuned(const KernelInfo& kernel) { return kernel.schedule.starts_with("(tuned) "); }

std::vector<KernelInfo> kernelsOf(const Model& model, const CompileOptions& options = {}) {
  return compile(model, options).prepareShapes().kernels;
}

/// Times under which the schedule that each kernel is first seen with takes a second. Any other takes what
/// `other` says.
TuneHooks timesWhere(std::function<double(const KernelInfo&, size_t inputSet)> other) {
  auto defaults = std::make_shared<std::map<std::string, std::string>>();
  return {.madeUpSeconds = [defaults, other = std::move(other)](const KernelInfo& kernel, size_t inputSet) {
    const std::string& usual = defaults->try_emplace(kernel.nodes.back(), kernel.schedule).first->second;
    return kernel.schedule == usual ? 1 : other(kernel, inputSet);
  }};
}

TuneHooks othersTake(double seconds) {
  return timesWhere([seconds](const KernelInfo& /*kernel*/, size_t /*inputSet*/) { return seconds; });
}

constexpr double plentyOfTime = 1e6;

TuneReport tuneFully(const Model& model, const CompileOptions& options, const TuneHooks& hooks) {
  return tuneWith(model, options, {.seconds = plentyOfTime}, hooks);
}

TEST_CASE("faster schedules reach later programs and verify, on every target", "[tune]") {
  const test::PrivateCache cache;
  const Target target = GENERATE(Target::Cpu, Target::Cuda);
  const CompileOptions options{.target = target, .emulate = target != Target::Cpu};
  const Model model = target == Target::Cpu ? modelWithRows("24")
                                            : Model::fromText("g (float[24,40] x) => (y) { y = Softmax(x) }");
  const TuneReport report = tuneFully(model, options, othersTake(0.1));
  REQUIRE(report.code.size() == 1);
  const TunedCode& code = report.code.front();
  CHECK(report.ending == TuneReport::Ending::Finished);
  CHECK(report.warnings.empty());
  CHECK(code.timedCandidates == code.candidates);
  CHECK(code.seconds < code.defaultSeconds / 2);
  REQUIRE_FALSE(code.kernels.empty());

  std::set<std::string> chosen;
  for (const TunedKernel& kernel : code.kernels) chosen.insert("(tuned) " + kernel.schedule);
  for (const KernelInfo& kernel : kernelsOf(model, options)) CHECK(chosen.contains(kernel.schedule));

  const NamedTensors inputs = makeInputs(model);
  const ActualExtents actual;
  const verifier::ImportedModel imported(model, options, inputs);
  const verifier::TargetCode verified(imported, {}, {});
  CHECK(llvm::all_of(*verified.compiled().launches, isTuned));
  CHECK(verify(model, options, {.inputs = inputs}).passed());
}

TEST_CASE("a choice is for one machine, and can be ignored or forgotten", "[tune]") {
  const test::PrivateCache cache;
  const Model model = modelWithRows("24");
  tuneFully(model, {.arch = "x86-64-v2"}, othersTake(0.1));
  CHECK(llvm::all_of(kernelsOf(model, {.arch = "x86-64-v2"}), isTuned));
  CHECK(llvm::none_of(kernelsOf(model, {.arch = "x86-64-v3"}), isTuned));
  CHECK(llvm::none_of(kernelsOf(modelWithRows("25"), {.arch = "x86-64-v2"}), isTuned));
  CHECK(llvm::none_of(kernelsOf(model, {.arch = "x86-64-v2", .disabledPasses = {"tuning"}}), isTuned));
  CHECK(llvm::none_of(kernelsOf(model, {.arch = "x86-64-v2", .cache = false}), isTuned));
  CHECK(forgetTuning(modelWithRows("25"), {.arch = "x86-64-v2"}) == 0);
  CHECK(forgetTuning(model, {.arch = "x86-64-v2"}) == 2);
  CHECK(llvm::none_of(kernelsOf(model, {.arch = "x86-64-v2"}), isTuned));
}

TEST_CASE("a stale or damaged choice is ignored", "[tune]") {
  const test::PrivateCache cache;
  const Model model = modelWithRows("24");
  tuneFully(model, {}, othersTake(0.1));
  using Choice = pipeline::TunedSchedules::Choice;
  const auto field = GENERATE(&Choice::schedule, &Choice::defaultSchedule);
  pipeline::updateTunedSchedules([&](pipeline::TunedSchedules& tuned) {
    REQUIRE(tuned.choices.size() == 2);
    tuned.choices.begin()->second.*field = "a schedule of another release";
  });
  std::ofstream(pipeline::tuningFile(), std::ios::app) << "half\ta line\n\xff\n";
  CHECK(llvm::count_if(kernelsOf(model), isTuned) == 1);
}

TEST_CASE("tuning keeps nothing that is slower, or faster by too little", "[tune]") {
  const test::PrivateCache cache;
  const Model model = Model::fromText("g (float[24,40] x) => (y) { y = Softmax(x) }");
  const TuneReport report = tuneFully(model, {}, othersTake(GENERATE(2.0, 0.99)));
  CHECK(report.code.at(0).timedCandidates > 0);
  CHECK(report.code.at(0).kernels.empty());
  CHECK(llvm::none_of(kernelsOf(model), isTuned));
}

TEST_CASE("tuning keeps no faster kernel that slows the model down", "[tune]") {
  const test::PrivateCache cache;
  const Model model = modelWithRows("24");
  const std::string usual = kernelsOf(model).front().schedule;
  bool isChanged = false;
  const auto seconds = [&](const KernelInfo& kernel, size_t /*inputSet*/) {
    if (isProduct(kernel)) return isChanged ? 100.0 : 1.0;
    isChanged = kernel.schedule != usual;
    return isChanged ? 0.5 : 1.0;
  };
  tuneFully(model, {}, {.madeUpSeconds = seconds});
  CHECK_FALSE(isTuned(kernelsOf(model).front()));
}

TEST_CASE("tuning again returns to a default that has become the fastest", "[tune]") {
  const test::PrivateCache cache;
  const Model model = Model::fromText("g (float[24,40] x) => (y) { y = Softmax(x) }");
  tuneFully(model, {}, othersTake(0.1));
  REQUIRE(isTuned(kernelsOf(model).front()));
  tuneFully(model, {}, othersTake(2));
  CHECK_FALSE(isTuned(kernelsOf(model).front()));
}

TEST_CASE("a faster schedule with a wrong result is reported, and not kept", "[tune]") {
  const test::PrivateCache cache;
  TuneHooks hooks = othersTake(0.1);
  hooks.afterLowering =
      verifier::changingStores(verifier::holds<ww::MatmulOp>, [](kernel::Expr value, kernel::Expr /*index*/) {
        return binary(kernel::Op::Add, value, value);
      }).afterLowering;
  const TuneReport report = tuneFully(modelWithRows("24"), {}, hooks);
  REQUIRE(report.code.at(0).kernels.size() == 1);
  CHECK_FALSE(report.code.at(0).kernels.front().name.starts_with("matmul"));
  REQUIRE_FALSE(report.warnings.empty());
  CHECK_THAT(report.warnings.front(), ContainsSubstring("matmul") && ContainsSubstring("differs"));
}

TEST_CASE("a stop keeps the rounds that have ended", "[tune]") {
  const test::PrivateCache cache;
  const Model model = modelWithRows("24");
  std::stop_source source;
  const auto stopInSecondRound = [&](const Progress& progress) {
    if (progress.done == 1) source.request_stop();
  };
  TuneReport report;
  {
    const StopScope scope(source.get_token());
    report = tuneFully(model, {.onProgress = stopInSecondRound}, othersTake(0.1));
  }
  CHECK(report.ending == TuneReport::Ending::Stopped);
  CHECK(report.code.at(0).timedCandidates < report.code.at(0).candidates);
  CHECK(llvm::all_of(kernelsOf(model), isTuned));
}

TEST_CASE("code for any shape is tuned, for the programs that start afterwards", "[tune]") {
  const test::PrivateCache cache;
  const Model model = Model::fromText("g (float[rows,40] x) => (y) { y = Softmax(x) }");
  const auto runsTuned = [&](const Program& program) {
    program.run(makeInputs(model, {.dims = {{"rows", 77}}}));
    return isTuned(program.compilations().back().kernels.front());
  };
  const Program earlier = compile(model);
  const bool losesWhenSmaller = GENERATE(false, true);
  const auto seconds = [&](const KernelInfo& /*kernel*/, size_t inputSet) {
    return inputSet == 1 && losesWhenSmaller ? 1.5 : 0.1;
  };
  const TuneReport report = tuneFully(model, {.dims = {{"rows", 24}}}, timesWhere(seconds));
  REQUIRE(report.code.size() == 2);
  CHECK(report.code.back().anyShape);
  CHECK(isTuned(kernelsOf(model, {.dims = {{"rows", 24}}}).front()));
  CHECK(runsTuned(compile(model)) == !losesWhenSmaller);
  CHECK_FALSE(runsTuned(earlier));
}

TEST_CASE("code for ranges is tuned", "[tune]") {
  const test::PrivateCache cache;
  const Model model = Model::fromText("g (float[rows,40] x) => (y) { y = Softmax(x) }");
  const CompileOptions options{.dimRanges = {{"rows", {4, 100}}}};
  CHECK_THAT(tuneFully(model, options, othersTake(0.1)).inputs, ContainsSubstring("[20,40]"));
  CHECK(isTuned(compile(model, options).compilations().at(0).kernels.front()));
}

TEST_CASE("the kernels of a loop, and those after a size from the data, are tuned and checked", "[tune]") {
  const test::PrivateCache cache;
  const Model model =
      Model::fromText(R"(g (float[24,40] x, bool[24] keep, int64 turns) => (y) <bool go = {1}> {
    rows = Compress<axis = 0>(x, keep)
    y = Loop(turns, go, rows) <body = b (int64 i, bool c, float[?,40] v) => (bool d, float[?,40] w) {
      d = Identity(c)
      w = Softmax(v) }> })");
  int64_t turns = 3;
  const TuneReport report =
      tuneWith(model, {}, {.inputs = {{"turns", Tensor::view(&turns, {})}}, .seconds = plentyOfTime},
               timesWhere([](const KernelInfo& /*kernel*/, size_t /*inputSet*/) { return 0.1; }));
  CHECK(report.warnings.empty());
  CHECK(llvm::any_of(report.code.at(0).kernels,
                     [](const TunedKernel& kernel) { return llvm::StringRef(kernel.name).contains("exp"); }));
}

}  // namespace
}  // namespace warpweld::tuner
