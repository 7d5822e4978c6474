/* Warpweld's C API, in C11. Its ABI is stable: functions and struct members are only ever added.
 *
 * - A function that can fail returns a WarpweldError, which the caller frees, or NULL for success. After a
 *   failure, its results are NULL.
 * - An option struct starts with its own size, and a member that is zero has its default. So write
 *   `WarpweldLoadOptions options = {.size = sizeof options, .threads = 2};`, or pass NULL.
 * - Any thread may call any function, also on one model or program. Each `_free` takes NULL.
 * - Strings end with a zero byte. Those that are returned live as long as the object that they describe.
 */
#ifndef WARPWELD_WARPWELD_H
#define WARPWELD_WARPWELD_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct WarpweldError WarpweldError;
/* An input or output, as the model declares it. */
typedef struct WarpweldValue WarpweldValue;
typedef struct WarpweldModel WarpweldModel;
typedef struct WarpweldProgram WarpweldProgram;
typedef struct WarpweldPendingRun WarpweldPendingRun;

/* The library's version, such as "0.1.0". */
const char* warpweld_version(void);

/*=== Errors ===*/

typedef enum WarpweldErrorKind {
  WARPWELD_ERROR_INVALID_INPUT = 1, /* A bad argument, tensor, file or model. */
  WARPWELD_ERROR_UNSUPPORTED = 2,   /* A valid model that Warpweld cannot compile. */
  WARPWELD_ERROR_DEVICE = 3,        /* The device or its libraries are missing, or failed. */
  WARPWELD_ERROR_INTERNAL = 4,      /* A fault in Warpweld. */
  WARPWELD_ERROR_STOPPED = 5        /* The caller's `should_stop` ended the run. */
} WarpweldErrorKind;

WarpweldErrorKind warpweld_error_kind(const WarpweldError* error);
const char* warpweld_error_message(const WarpweldError* error);
void warpweld_error_free(WarpweldError* error);

/*=== Inputs and outputs ===*/

const char* warpweld_value_name(const WarpweldValue* value);
DLDataType warpweld_value_type(const WarpweldValue* value);
/* -1 if the model does not give the rank. */
int32_t warpweld_value_rank(const WarpweldValue* value);
/* -1 if the axis is dynamic, or does not exist. */
int64_t warpweld_value_extent(const WarpweldValue* value, int32_t axis);
/* The name of a dynamic axis, or "". */
const char* warpweld_value_dim_name(const WarpweldValue* value, int32_t axis);
/* Whether the model has a value for this input, which the caller may replace. */
bool warpweld_value_has_default(const WarpweldValue* value);

/* The caller's memory, on the host or a GPU, with any strides. Warpweld never frees it. */
typedef struct WarpweldTensor {
  const char* name;
  const DLTensor* tensor;
} WarpweldTensor;

/*=== Programs: libwarpweld_runtime has all of this part ===*/

typedef struct WarpweldLoadOptions {
  size_t size;
  /* Selects this architecture's code, rather than the best that this machine can run. */
  const char* arch;
  /* 0 means every core that the process may use. */
  int32_t threads;
  /* The number of the GPU. */
  int32_t device;
  /* Not 0: threads sleep at once between kernels. */
  int32_t no_spin;
  /* Not 0: the processor or GPU is not checked until the first run. */
  int32_t lazy;
} WarpweldLoadOptions;

/* A `.ww` file holds machine code: trust it as you would a shared library. Its bytes are copied. */
WarpweldError* warpweld_program_load(const char* path, const WarpweldLoadOptions* options,
                                     WarpweldProgram** program);
WarpweldError* warpweld_program_from_bytes(const void* bytes, size_t size, const WarpweldLoadOptions* options,
                                           WarpweldProgram** program);
/* Writes the code that is compiled so far, and the weights. A failure leaves the file as it was. */
WarpweldError* warpweld_program_save(const WarpweldProgram* program, const char* path);
void warpweld_program_free(WarpweldProgram* program);

size_t warpweld_program_input_count(const WarpweldProgram* program);
size_t warpweld_program_output_count(const WarpweldProgram* program);
/* NULL past the end. */
const WarpweldValue* warpweld_program_input(const WarpweldProgram* program, size_t position);
const WarpweldValue* warpweld_program_output(const WarpweldProgram* program, size_t position);
/* The model's custom metadata for `key`, or NULL. */
const char* warpweld_program_property(const WarpweldProgram* program, const char* key);

typedef struct WarpweldRunOptions {
  size_t size;
  /* Points to the CUstream or hipStream_t to run on, in order with its other work. The call still waits. */
  void* const* stream;
  /* The calling thread asks this about every 50 ms, and stops the run or its compilation once it is true. */
  bool (*should_stop)(void* user_data);
  void* user_data;
} WarpweldRunOptions;

/* Runs and waits. `outputs` gets each output, in order, as a dense tensor on the host. The caller calls its
 * `deleter`, before or after freeing the program. `output_count` must be the program's. */
WarpweldError* warpweld_program_run(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                    size_t input_count, DLManagedTensorVersioned** outputs,
                                    size_t output_count, const WarpweldRunOptions* options);

/* Runs into the caller's `outputs`, which may be only some, and must not overlap each other or an input. */
WarpweldError* warpweld_program_run_into(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                         size_t input_count, const WarpweldTensor* outputs,
                                         size_t output_count, const WarpweldRunOptions* options);

/* Starts a run on a CUstream or a hipStream_t, where NULL is the default stream. Host inputs are read before
 * the call returns. All other memory must outlive the run. */
WarpweldError* warpweld_program_enqueue(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                        size_t input_count, const WarpweldTensor* outputs,
                                        size_t output_count, void* stream, WarpweldPendingRun** run);
/* Waits for the run, completes its host outputs, and returns its failure. */
WarpweldError* warpweld_pending_run_wait(const WarpweldPendingRun* run);
/* Neither waits for the run nor stops it. */
void warpweld_pending_run_free(WarpweldPendingRun* run);

/* Compiles ahead of time for the shapes and strides of `inputs`, and keeps that code. */
WarpweldError* warpweld_program_prepare(const WarpweldProgram* program, const WarpweldTensor* inputs,
                                        size_t input_count);

/*=== Models and compiling: only in libwarpweld ===*/

/* Reads ONNX's binary form, or its text form from a `.onnxtxt` file. */
WarpweldError* warpweld_model_load(const char* path, WarpweldModel** model);
WarpweldError* warpweld_model_from_bytes(const void* bytes, size_t size, WarpweldModel** model);
WarpweldError* warpweld_model_from_text(const char* text, WarpweldModel** model);
/* Programs that were compiled from the model stay valid. */
void warpweld_model_free(WarpweldModel* model);

size_t warpweld_model_input_count(const WarpweldModel* model);
size_t warpweld_model_output_count(const WarpweldModel* model);
/* NULL past the end. */
const WarpweldValue* warpweld_model_input(const WarpweldModel* model, size_t position);
const WarpweldValue* warpweld_model_output(const WarpweldModel* model, size_t position);

enum { WARPWELD_TARGET_CPU = 0, WARPWELD_TARGET_CUDA = 1, WARPWELD_TARGET_HIP = 2, WARPWELD_TARGET_REF = 3 };
enum {
  WARPWELD_PRECISION_F32 = 0,
  WARPWELD_PRECISION_TF32 = 1,
  WARPWELD_PRECISION_FP16 = 2,
  WARPWELD_PRECISION_BF16 = 3
};

/* The value of a symbolic dimension if `low` equals `high`, and else its range, both ends included. */
typedef struct WarpweldDim {
  const char* name;
  int64_t low;
  int64_t high;
} WarpweldDim;

typedef struct WarpweldShape {
  const char* input;
  const int64_t* extents;
  size_t rank;
} WarpweldShape;

/* The members mean what those of the C++ API's CompileOptions do. All that they point to is copied. */
typedef struct WarpweldCompileOptions {
  size_t size;
  int32_t target;    /* A WARPWELD_TARGET. */
  int32_t precision; /* A WARPWELD_PRECISION. */
  const char* arch;
  int32_t threads;
  int32_t device;
  /* These are true if they are not 0. */
  int32_t emulate;
  int32_t no_spin;
  int32_t no_cache;
  int32_t prepared_only;
  const WarpweldDim* dims;
  size_t dim_count;
  const WarpweldShape* shapes;
  size_t shape_count;
  const char* const* keep_f32;
  size_t keep_f32_count;
  const char* const* extra_outputs;
  size_t extra_output_count;
  /* Called once for each warning, also by later runs, so `user_data` must outlive the program. */
  void (*on_warning)(const char* message, void* user_data);
  void* user_data;
} WarpweldCompileOptions;

/* If a shape is left dynamic, compiling is deferred to the first run. An unsupported model fails at once. */
WarpweldError* warpweld_compile(const WarpweldModel* model, const WarpweldCompileOptions* options,
                                WarpweldProgram** program);

#ifdef __cplusplus
}
#endif

#endif
