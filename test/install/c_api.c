/* The C API from C11, against the installed library. With RUNTIME_ONLY it uses what the small runtime has, on
 * the file that the whole library wrote. The layouts at the top are the ABI: never change a line of them. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <warpweld/warpweld.h>

#define AT(type, member, offset) _Static_assert(offsetof(type, member) == (offset), #member " has moved")
AT(WarpweldTensor, tensor, 8);
AT(WarpweldDim, low, 8);
AT(WarpweldDim, high, 16);
AT(WarpweldShape, extents, 8);
AT(WarpweldShape, rank, 16);
_Static_assert(sizeof(WarpweldTensor) == 16 && sizeof(WarpweldDim) == 24 && sizeof(WarpweldShape) == 24,
               "structs that are passed in arrays cannot grow");
AT(WarpweldLoadOptions, arch, 8);
AT(WarpweldLoadOptions, threads, 16);
AT(WarpweldLoadOptions, device, 20);
AT(WarpweldLoadOptions, no_spin, 24);
AT(WarpweldLoadOptions, lazy, 28);
AT(WarpweldRunOptions, stream, 8);
AT(WarpweldRunOptions, should_stop, 16);
AT(WarpweldRunOptions, user_data, 24);
AT(WarpweldCompileOptions, target, 8);
AT(WarpweldCompileOptions, precision, 12);
AT(WarpweldCompileOptions, arch, 16);
AT(WarpweldCompileOptions, threads, 24);
AT(WarpweldCompileOptions, device, 28);
AT(WarpweldCompileOptions, emulate, 32);
AT(WarpweldCompileOptions, no_spin, 36);
AT(WarpweldCompileOptions, no_cache, 40);
AT(WarpweldCompileOptions, prepared_only, 44);
AT(WarpweldCompileOptions, dims, 48);
AT(WarpweldCompileOptions, dim_count, 56);
AT(WarpweldCompileOptions, shapes, 64);
AT(WarpweldCompileOptions, shape_count, 72);
AT(WarpweldCompileOptions, keep_f32, 80);
AT(WarpweldCompileOptions, keep_f32_count, 88);
AT(WarpweldCompileOptions, extra_outputs, 96);
AT(WarpweldCompileOptions, extra_output_count, 104);
AT(WarpweldCompileOptions, on_warning, 112);
AT(WarpweldCompileOptions, user_data, 120);
_Static_assert(WARPWELD_ERROR_INVALID_INPUT == 1 && WARPWELD_ERROR_UNSUPPORTED == 2 &&
                   WARPWELD_ERROR_DEVICE == 3 && WARPWELD_ERROR_INTERNAL == 4 &&
                   WARPWELD_ERROR_STOPPED == 5 && WARPWELD_TARGET_CUDA == 1 && WARPWELD_TARGET_HIP == 2 &&
                   WARPWELD_TARGET_REF == 3 && WARPWELD_PRECISION_TF32 == 1 && WARPWELD_PRECISION_FP16 == 2 &&
                   WARPWELD_PRECISION_BF16 == 3,
               "a constant has changed");

static void require(bool holds, int line, const char* what) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, what);
  exit(1);
}

static void succeeds(WarpweldError* error, int line) {
  require(error == NULL, line, error != NULL ? warpweld_error_message(error) : "");
}

static void fails(WarpweldError* error, WarpweldErrorKind kind, const char* text, int line) {
  require(error != NULL, line, "it succeeded");
  const char* message = warpweld_error_message(error);
  require(warpweld_error_kind(error) == kind && strstr(message, text) != NULL, line, message);
  warpweld_error_free(error);
}

#define REQUIRE(condition) require(condition, __LINE__, #condition)
#define SUCCEEDS(call) succeeds(call, __LINE__)
#define FAILS(call, kind, text) fails(call, WARPWELD_ERROR_##kind, text, __LINE__)

static int64_t shape[] = {2, 3};
static int64_t by_columns[] = {1, 2};
/* The matrix {{1, 2, 3}, {4, 5, 6}}, by columns, after one element that is skipped. */
static float columns[] = {99, 1, 4, 2, 5, 3, 6};
static const float expected[] = {-1, -4, -9, -4, -10, -18};
static const DLTensor x = {columns, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, by_columns, sizeof(float)};
static const WarpweldTensor input = {"x", &x};

static void check_runs(WarpweldProgram* program) {
  const WarpweldValue* declared = warpweld_program_input(program, 0);
  REQUIRE(warpweld_program_input_count(program) == 1 && warpweld_program_input(program, 1) == NULL);
  REQUIRE(strcmp(warpweld_value_name(declared), "x") == 0 && !warpweld_value_has_default(declared));
  REQUIRE(warpweld_value_type(declared).code == kDLFloat && warpweld_value_type(declared).bits == 32);
  REQUIRE(warpweld_value_rank(declared) == 2 && warpweld_value_extent(declared, 1) == 3);
  REQUIRE(warpweld_value_extent(declared, 0) == -1 && !strcmp(warpweld_value_dim_name(declared, 0), "rows"));
  REQUIRE(!strcmp(warpweld_program_property(program, "k"), "v") && !warpweld_program_property(program, "z"));
  REQUIRE(warpweld_program_output_count(program) == 1);

  float result[6] = {0};
  const DLTensor y = {result, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  SUCCEEDS(warpweld_program_run_into(program, &input, 1, &(WarpweldTensor){"y", &y}, 1, NULL));
  REQUIRE(memcmp(result, expected, sizeof expected) == 0);

  DLManagedTensorVersioned* outputs[2];
  FAILS(warpweld_program_run(program, &input, 1, outputs, 2, NULL), INVALID_INPUT, "the program has 1");
  FAILS(warpweld_program_run(program, NULL, 0, outputs, 1, NULL), INVALID_INPUT, "\"x\" is missing");
  FAILS(warpweld_program_run(program, &(WarpweldTensor){"x", NULL}, 1, outputs, 1, NULL), INVALID_INPUT,
        "NULL");
  REQUIRE(outputs[0] == NULL);
  SUCCEEDS(warpweld_program_run(program, &input, 1, outputs, 1, NULL));
  warpweld_program_free(program);
  REQUIRE(outputs[0]->dl_tensor.shape[0] == 2 &&
          !memcmp(outputs[0]->dl_tensor.data, expected, sizeof expected));
  outputs[0]->deleter(outputs[0]);
}

static void check_loading(void) {
  WarpweldProgram* program;
  FAILS(warpweld_program_load("absent.ww", NULL, &program), INVALID_INPUT, "absent.ww");
  REQUIRE(program == NULL);
  FAILS(warpweld_program_from_bytes("text", 4, NULL, &program), INVALID_INPUT, "the program");
  FAILS(warpweld_program_load("g.ww", &(WarpweldLoadOptions){0}, &program), INVALID_INPUT, "size");

  /* An older program's struct ends early, and a newer one's goes on. */
  const WarpweldLoadOptions older = {.size = offsetof(WarpweldLoadOptions, arch), .arch = "never read"};
  SUCCEEDS(warpweld_program_load("g.ww", &older, &program));
  check_runs(program);
  struct {
    WarpweldLoadOptions known;
    int64_t later;
  } newer = {{.size = sizeof newer, .threads = 1}, 1};
  FAILS(warpweld_program_load("g.ww", &newer.known, &program), UNSUPPORTED, "later version");
  newer.later = 0;
  SUCCEEDS(warpweld_program_load("g.ww", &newer.known, &program));
  check_runs(program);
}

#ifndef RUNTIME_ONLY
#define HEADER "<ir_version: 10, opset_import: [\"\" : 20], metadata_props: [\"k\": \"v\"]>"

static WarpweldError* compile(const char* text, WarpweldCompileOptions options, WarpweldProgram** program) {
  WarpweldModel* model;
  SUCCEEDS(warpweld_model_from_text(text, &model));
  REQUIRE(warpweld_model_input_count(model) == 1 && warpweld_model_output_count(model) == 1);
  REQUIRE(warpweld_model_input(model, 1) == NULL);
  REQUIRE(strcmp(warpweld_value_name(warpweld_model_output(model, 0)), "y") == 0);
  options.size = sizeof options;
  WarpweldError* error = warpweld_compile(model, &options, program);
  warpweld_model_free(model);
  return error;
}

static const char* const scale =
    HEADER "g (float[rows,3] x) => (float[rows,3] y) <float[3] w = {-1, -2, -3}> { y = Mul(x, w) }";

static void check_compiling(void) {
  WarpweldModel* model;
  WarpweldProgram* program;
  FAILS(warpweld_model_load("g.absent", &model), INVALID_INPUT, "g.absent");
  FAILS(warpweld_model_from_bytes(NULL, 0, &model), INVALID_INPUT, "empty");
  FAILS(compile(HEADER "g (float x) => (y) { y = a.B(x) }", (WarpweldCompileOptions){0}, &program),
        UNSUPPORTED, "a.B");
  FAILS(compile(scale, (WarpweldCompileOptions){.target = 9}, &program), INVALID_INPUT, "target");

  SUCCEEDS(compile(scale, (WarpweldCompileOptions){.prepared_only = 1}, &program));
  DLManagedTensorVersioned* output;
  FAILS(warpweld_program_run(program, &input, 1, &output, 1, NULL), INVALID_INPUT, "not prepared");
  SUCCEEDS(warpweld_program_prepare(program, &input, 1));
  check_runs(program);

  const WarpweldDim rows = {"rows", 1, 8};
  SUCCEEDS(compile(scale, (WarpweldCompileOptions){.dims = &rows, .dim_count = 1}, &program));
  SUCCEEDS(warpweld_program_save(program, "g.ww"));
  check_runs(program);
}

static void check_streams_on_the_emulator(void) {
  const WarpweldShape fixed = {"x", shape, 2};
  const WarpweldCompileOptions options = {
      .target = WARPWELD_TARGET_HIP, .emulate = 1, .shapes = &fixed, .shape_count = 1};
  WarpweldProgram* program;
  SUCCEEDS(compile(scale, options, &program));
  float result[6] = {0};
  const DLTensor y = {result, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const WarpweldTensor output = {"y", &y};
  WarpweldPendingRun* run;
  SUCCEEDS(warpweld_program_enqueue(program, &input, 1, &output, 1, NULL, &run));
  SUCCEEDS(warpweld_pending_run_wait(run));
  warpweld_pending_run_free(run);
  REQUIRE(memcmp(result, expected, sizeof expected) == 0);

  void* default_stream = NULL;
  const WarpweldRunOptions on_stream = {.size = sizeof on_stream, .stream = &default_stream};
  memset(result, 0, sizeof result);
  SUCCEEDS(warpweld_program_run_into(program, &input, 1, &output, 1, &on_stream));
  REQUIRE(memcmp(result, expected, sizeof expected) == 0);
  warpweld_program_free(program);
}

static bool count_and_stop(void* calls) { return ++*(int*)calls > 0; }

static void count_warning(const char* message, void* calls) {
  *(int*)calls += strstr(message, "int32") != NULL;
}

static void check_callbacks(void) {
  int warnings = 0;
  int polls = 0;
  const char* const endless = HEADER
      "g (int64 turns) => (int32 y) <bool yes = {1}, float one = {1}> {"
      "  y = Loop<body = body (int64 i, bool going, float sum) => (bool still, float next) {"
      "    still = Identity(going) next = Add(sum, one) }>(turns, yes, one) }";
  WarpweldProgram* program;
  SUCCEEDS(compile(endless, (WarpweldCompileOptions){.on_warning = count_warning, .user_data = &warnings},
                   &program));
  int64_t turns = INT32_MAX / 8;
  const DLTensor count = {&turns, {kDLCPU, 0}, 0, {kDLInt, 64, 1}, NULL, NULL, 0};
  const WarpweldRunOptions options = {
      .size = sizeof options, .should_stop = count_and_stop, .user_data = &polls};
  DLManagedTensorVersioned* output;
  FAILS(warpweld_program_run(program, &(WarpweldTensor){"turns", &count}, 1, &output, 1, &options), STOPPED,
        "");
  turns = 2;
  SUCCEEDS(warpweld_program_run(program, &(WarpweldTensor){"turns", &count}, 1, &output, 1, NULL));
  REQUIRE(polls == 1 && warnings == 1 && *(float*)output->dl_tensor.data == 3);
  output->deleter(output);
  warpweld_program_free(program);
}
#endif

int main(void) {
#ifndef RUNTIME_ONLY
  check_compiling();
  check_streams_on_the_emulator();
  check_callbacks();
#endif
  check_loading();
  puts(warpweld_version());
  return 0;
}
