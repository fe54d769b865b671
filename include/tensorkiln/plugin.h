#pragma once

// The C interface by which a shared library supplies kernels and converters. A plugin links to
// nothing: it is handed the functions that it may call. See docs/custom-kernels.md.
//
//     KILN_PLUGIN(host) { return host->add_kernel("mylib::op", "cpu", my_kernel, NULL); }
//
// A plugin works with every later release. Releases only add enumerators, and fields at the end of
// kiln_host, kiln_launch and kiln_call; each addition raises the version.

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_PLUGIN_VERSION 1

typedef enum kiln_status {
  KILN_OK = 0,
  KILN_BAD_INPUT = 1,  ///< The user gets an InputError.
  KILN_FAILED = 2,     ///< From a kernel, the user gets a DeviceError.
  KILN_DECLINED = 3,   ///< From a converter: the built-in one is to take this call.
} kiln_status;

typedef enum kiln_dtype {
  KILN_BOOL = 0,  ///< A byte that is 0 or 1.
  KILN_UINT8 = 1,
  KILN_UINT16 = 2,
  KILN_UINT32 = 3,
  KILN_UINT64 = 4,
  KILN_INT8 = 5,
  KILN_INT16 = 6,
  KILN_INT32 = 7,
  KILN_INT64 = 8,
  KILN_FLOAT16 = 9,
  KILN_BFLOAT16 = 10,
  KILN_FLOAT32 = 11,
  KILN_FLOAT64 = 12,
} kiln_dtype;

/// Dense and row-major.
typedef struct kiln_tensor {
  void* data;
  kiln_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  int64_t elements;  ///< The product of the shape, which may be 0.
} kiln_tensor;

/// Each says which fields of a kiln_datum it uses. Kernels only meet the kinds up to KILN_LIST.
typedef enum kiln_kind {
  KILN_NONE = 0,
  KILN_BOOLEAN = 1,  ///< `integer`
  KILN_INTEGER = 2,  ///< `integer`, and when we give it, `real` too
  KILN_REAL = 3,     ///< `real`
  KILN_TEXT = 4,     ///< `integer` chars at `data`; when we give it, a 0 follows them
  KILN_LIST = 5,     ///< `integer` kiln_datum at `data`
  KILN_VALUE = 6,    ///< `integer` is a handle to a tensor in the graph
  KILN_SIZE = 7,     ///< `integer` is a handle to a size that varies
  KILN_ARRAY = 8,    ///< A kiln_tensor in host memory at `data`, which we copy
  KILN_BLOCK = 9,    ///< A kiln_block at `data`
} kiln_kind;

typedef struct kiln_datum {
  kiln_kind kind;
  int64_t integer;
  double real;
  const void* data;
} kiln_datum;

typedef struct kiln_argument {
  const char* name;
  kiln_datum value;
} kiln_argument;

typedef struct kiln_host kiln_host;

// Kernels

/// One run of a kernel. All of it is valid until the kernel returns.
typedef struct kiln_launch {
  const kiln_host* host;
  void* user_data;
  const kiln_tensor* inputs;  ///< Not to be written.
  size_t input_count;
  const kiln_tensor* outputs;  ///< To be filled.
  size_t output_count;
  const kiln_argument* attributes;
  size_t attribute_count;
  /// On CUDA, the cudaStream_t to queue the work on. The tensors' GPU is the current one.
  void* stream;
} kiln_launch;

/// May be called from many threads at once.
typedef kiln_status (*kiln_kernel)(const kiln_launch* launch);

/// The attribute of that name, or one of the kind KILN_NONE.
static inline kiln_datum kiln_attribute(const kiln_launch* launch, const char* name) {
  const kiln_datum none = {KILN_NONE, 0, 0, NULL};
  for (size_t i = 0; i < launch->attribute_count; ++i) {
    if (strcmp(launch->attributes[i].name, name) == 0) return launch->attributes[i].value;
  }
  return none;
}

// Converters. tensorkiln/converter.h is the convenient way to write one.

typedef struct kiln_graph kiln_graph;

/// One node of a model. All of it, and all that `build` gives, is valid until the converter
/// returns.
typedef struct kiln_call {
  const kiln_host* host;
  void* user_data;
  kiln_graph* graph;
  /// The operands in order, whose names may be empty, and then the attributes.
  const kiln_argument* arguments;
  size_t argument_count;
  size_t operand_count;
  /// The converter sets 1 for each argument that it heeds. Any other must have its default.
  uint8_t* was_read;
} kiln_call;

/// Sets `result` to a value, or to a list of values that `build` gave, as its method "list" does.
typedef kiln_status (*kiln_converter)(const kiln_call* call, kiln_datum* result);

/// The body of a branch or a loop. It takes a list of values, and gives a result as a converter
/// does.
typedef struct kiln_block {
  kiln_status (*function)(void* user_data, kiln_datum parameters, kiln_datum* result);
  void* user_data;
} kiln_block;

/// It lives as long as the process.
struct kiln_host {
  /// Notes the message for a failure on this thread, and gives `status` back, to be returned.
  kiln_status (*fail)(kiln_status status, const char* message);
  /// The message of the last failure on this thread.
  const char* (*last_error)(void);
  /// `target` is "cpu" or "cuda". The latest kernel of a name wins.
  kiln_status (*add_kernel)(const char* name, const char* target, kiln_kernel kernel,
                            void* user_data);
  /// `target` may be NULL. `versions` has texts, such as ">=2.8,<3" under the name "torch".
  kiln_status (*add_converter)(const char* key, const char* target, const kiln_argument* versions,
                               size_t version_count, kiln_converter converter, void* user_data);
  /// Calls a method of the graph, with the arguments that tensorkiln/converter.h passes.
  kiln_status (*build)(kiln_graph* graph, const char* method, const kiln_datum* arguments,
                       size_t argument_count, kiln_datum* result);
};

#ifdef __cplusplus
}
#define KILN_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define KILN_EXPORT __attribute__((visibility("default")))
#endif

/// Starts the definition of a plugin's entry point, which runs once and returns a kiln_status.
#define KILN_PLUGIN(host)                                                              \
  KILN_EXPORT uint32_t tensorkiln_plugin_version(void) { return KILN_PLUGIN_VERSION; } \
  KILN_EXPORT kiln_status tensorkiln_plugin_register(const kiln_host*(host))

// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)
