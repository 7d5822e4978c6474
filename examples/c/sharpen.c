/* The C API: compiles a small model, saves it, and runs it on the caller's own memory.
 *
 *   cc sharpen.c $(pkg-config --cflags --libs warpweld) -o sharpen
 */

#include <stdio.h>
#include <stdlib.h>

#include <warpweld/warpweld.h>

static const char* const text =
    "<ir_version: 10, opset_import: [\"\" : 20]>"
    "sharpen (float[1,1,width] row) => (float[1,1,?] sharp)"
    "<float[1,1,3] taps = {-1, 3, -1}> { sharp = Conv(row, taps) }";

static void check(WarpweldError* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", warpweld_error_message(error));
  warpweld_error_free(error);
  exit(2);
}

/* This needs libwarpweld. */
static void compile_to(const char* path) {
  const WarpweldDim widths = {"width", 3, 4096};
  const WarpweldCompileOptions options = {.size = sizeof options, .dims = &widths, .dim_count = 1};
  WarpweldModel* model;
  WarpweldProgram* program;
  check(warpweld_model_from_text(text, &model));
  check(warpweld_compile(model, &options, &program));
  check(warpweld_program_save(program, path));
  warpweld_program_free(program);
  warpweld_model_free(model);
}

/* For this, libwarpweld_runtime is enough. */
static void run_from(const char* path) {
  WarpweldProgram* program;
  check(warpweld_program_load(path, NULL, &program));

  float pixels[] = {1, 1, 1, 5, 5, 5};
  int64_t shape[] = {1, 1, 6};
  const DLTensor row = {
      .data = pixels, .device = {kDLCPU, 0}, .ndim = 3, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  const WarpweldTensor input = {"row", &row};
  DLManagedTensorVersioned* output;
  check(warpweld_program_run(program, &input, 1, &output, 1, NULL));

  const float* sharp = output->dl_tensor.data;
  printf("%s:", warpweld_value_name(warpweld_program_output(program, 0)));
  for (int64_t i = 0; i < output->dl_tensor.shape[2]; ++i) printf(" %g", sharp[i]);
  printf("\n");
  output->deleter(output);
  warpweld_program_free(program);
}

int main(int count, char** words) {
  if (count != 2) {
    fprintf(stderr, "usage: warpweld-sharpen FILE.ww\n");
    return 2;
  }
  compile_to(words[1]);
  run_from(words[1]);
  return 0;
}
