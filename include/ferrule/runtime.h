/*===- runtime.h - Ferrule's C API ----------------------------------*- C -*-===
 *
 * Loads a compiled artifact and replays it as one CUDA graph.
 *
 * A model holds kernels and weights. An instance holds what one run needs:
 * inputs, outputs, a workspace and the graph. Use an instance from one thread
 * and on one stream at a time; for concurrent runs, create several.
 *
 *===----------------------------------------------------------------------===*/

#ifndef FERRULE_RUNTIME_H
#define FERRULE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRULE_API __attribute__((visibility("default")))

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-*) */

typedef enum ferrule_code {
  FERRULE_OK = 0,
  FERRULE_INVALID_ARGUMENT = 1, /* a wrong name, size, pointer or value */
  FERRULE_BAD_FILE = 2,         /* missing, truncated, damaged or too new */
  FERRULE_NO_DEVICE = 3,        /* no driver, no GPU, or the wrong GPU */
  FERRULE_OUT_OF_MEMORY = 4,
  FERRULE_DEVICE_ERROR = 5,
  FERRULE_INTERNAL_ERROR = 6
} ferrule_code;

typedef struct ferrule_status {
  ferrule_code code;
  /* Never null. Valid until this thread's next failing call. */
  const char *message;
} ferrule_status;

typedef enum ferrule_dtype {
  FERRULE_F32 = 0,
  FERRULE_F16 = 1,
  FERRULE_BF16 = 2,
  FERRULE_BOOL = 3, /* one byte each */
  FERRULE_I32 = 4,
  FERRULE_I64 = 6,
  FERRULE_I8 = 7,
  FERRULE_U8 = 8,
  FERRULE_F8E4M3 = 9, /* with no infinities, and a largest number of 448 */
  FERRULE_F8E5M2 = 10
} ferrule_dtype;

typedef enum ferrule_role {
  FERRULE_INPUT = 0,
  FERRULE_OUTPUT = 1,
  FERRULE_WEIGHT = 2
} ferrule_role;

/* A dense, row-major tensor. The pointers live as long as the model. */
typedef struct ferrule_tensor_info {
  const char *name;
  ferrule_dtype dtype;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} ferrule_tensor_info;

/* A named dimension, whose size each instance chooses. */
typedef struct ferrule_dim_info {
  const char *name;
  int64_t least, most, multiple;
  int64_t size; /* the default */
} ferrule_dim_info;

/* A new value for a weight, in host memory. */
typedef struct ferrule_weight {
  const char *name;
  const void *data;
  size_t bytes;
} ferrule_weight;

typedef struct ferrule_model ferrule_model;
typedef struct ferrule_instance ferrule_instance;
/* A CUstream or a cudaStream_t. Null is the default stream. */
typedef struct CUstream_st *ferrule_stream;

/* A CUevent or a cudaEvent_t. */
typedef struct CUevent_st *ferrule_event;

/* Verifies an artifact, uploads it and prepares its weights. It uses the
 * calling thread's CUDA context or, without one, the first GPU's primary
 * context. */
FERRULE_API ferrule_status ferrule_model_load(const char *path,
                                              ferrule_model **model);
/* Instances keep working after their model is destroyed. Null is ignored. */
FERRULE_API ferrule_status ferrule_model_destroy(ferrule_model *model);

FERRULE_API ferrule_status ferrule_model_tensor_count(
    const ferrule_model *model, ferrule_role role, size_t *count);
FERRULE_API ferrule_status ferrule_model_tensor_info(const ferrule_model *model,
                                                     ferrule_role role,
                                                     size_t index,
                                                     ferrule_tensor_info *info);
FERRULE_API ferrule_status ferrule_model_dim_count(const ferrule_model *model,
                                                   size_t *count);
FERRULE_API ferrule_status ferrule_model_dim_info(const ferrule_model *model,
                                                  size_t index,
                                                  ferrule_dim_info *info);
/* The workspace is enough for every size. */
FERRULE_API ferrule_status
ferrule_model_workspace_size(const ferrule_model *model, size_t *bytes);

/* Replaces weights, and redoes the folding and packing that follow from them.
 * It waits for the GPU before and after; launch no instance meanwhile. A wrong
 * name or size changes nothing. */
FERRULE_API ferrule_status ferrule_model_set_weights(
    ferrule_model *model, const ferrule_weight *weights, size_t count);

/* `workspace` is device memory of at least the model's workspace size, aligned
 * to 16 bytes, or null for the instance to allocate its own. Its contents need
 * not last from one launch to the next. */
FERRULE_API ferrule_status ferrule_instance_create(ferrule_model *model,
                                                   void *workspace,
                                                   size_t workspace_bytes,
                                                   ferrule_instance **instance);
FERRULE_API ferrule_status ferrule_instance_destroy(ferrule_instance *instance);

/* Sets the size of a named dimension for later launches. Nothing is compiled:
 * the next capture or launch patches the graph. Bind or set the inputs and
 * outputs that have the dimension afterwards. */
FERRULE_API ferrule_status ferrule_instance_set_dim(ferrule_instance *instance,
                                                    const char *name,
                                                    int64_t size);
/* As ferrule_model_tensor_info, but at the instance's sizes, not the defaults.
 * The shape lasts until a size changes. */
FERRULE_API ferrule_status
ferrule_instance_tensor_info(ferrule_instance *instance, ferrule_role role,
                             size_t index, ferrule_tensor_info *info);

/* Makes later launches use the caller's device memory for an input or output,
 * in place of the instance's own. It must be aligned to 16 bytes. Null returns
 * to the instance's own memory. The next capture or launch applies all new
 * bindings, and fails if an output then overlaps anything else. */
FERRULE_API ferrule_status ferrule_instance_bind(ferrule_instance *instance,
                                                 ferrule_role role,
                                                 const char *name,
                                                 void *device_pointer,
                                                 size_t bytes);

/* The same for a DLPack `DLTensor`, whose type, shape, strides and device are
 * checked too. The caller keeps the memory alive. */
FERRULE_API ferrule_status
ferrule_instance_bind_dlpack(ferrule_instance *instance, ferrule_role role,
                             const char *name, const void *tensor);

/* Gives the instance's own device memory for an input or output, for the
 * caller's kernels to write or read. From then on it has room for the largest
 * sizes, and never moves. An input keeps its contents; an output holds those of
 * later launches. */
FERRULE_API ferrule_status
ferrule_instance_own_memory(ferrule_instance *instance, ferrule_role role,
                            const char *name, void **device_pointer);

/* Copy from and to host memory, in order with `stream`, and wait for it. */
FERRULE_API ferrule_status ferrule_instance_set_input(
    ferrule_instance *instance, const char *name, const void *data,
    size_t bytes, ferrule_stream stream);
FERRULE_API ferrule_status
ferrule_instance_get_output(ferrule_instance *instance, const char *name,
                            void *data, size_t bytes, ferrule_stream stream);

/* The same for a state: a weight that runs may change, such as a parameter in
 * training or a learning rate. States belong to the model, so only one instance
 * of such a model may run at a time. Any weight can be read. */
FERRULE_API ferrule_status ferrule_instance_set_state(
    ferrule_instance *instance, const char *name, const void *data,
    size_t bytes, ferrule_stream stream);
FERRULE_API ferrule_status
ferrule_instance_get_state(ferrule_instance *instance, const char *name,
                           void *data, size_t bytes, ferrule_stream stream);

/* Gives every state the value that it has in the artifact, in the same way. */
FERRULE_API ferrule_status ferrule_instance_reset_states(
    ferrule_instance *instance, ferrule_stream stream);

/* Has each later launch record `event` as soon as it is done with an output,
 * which may be long before its end. Another stream can wait for that, and use
 * the output meanwhile. NULL stops it. The graph is built anew. */
FERRULE_API ferrule_status ferrule_instance_signal(ferrule_instance *instance,
                                                   const char *name,
                                                   ferrule_event event);

/* Builds the graph now, so that the first launch need not. Runs nothing. */
FERRULE_API ferrule_status ferrule_instance_capture(ferrule_instance *instance);

/* Replays the graph, capturing it first if need be. After the capture, a
 * launch allocates no device memory and does not synchronise.
 *
 * If `stream` is being captured, the kernels join the caller's graph instead,
 * with the present bindings and sizes. That graph gets a workspace of its own,
 * unless the caller gave one, and keeps alive all of Ferrule's that it uses. */
FERRULE_API ferrule_status ferrule_instance_launch(ferrule_instance *instance,
                                                   ferrule_stream stream);

/* Binds each input and then each output, in the order of their indices, and
 * launches. Each pointer must be to as many bytes as its tensor now has, and
 * only that of an empty one may be null. */
FERRULE_API ferrule_status ferrule_instance_launch_on(
    ferrule_instance *instance, void *const *device_pointers, size_t count,
    ferrule_stream stream);

/* Launches the same kernels one by one, with no graph. It waits for `stream`
 * wherever the model loops or branches on its data. */
FERRULE_API ferrule_status ferrule_instance_launch_kernels(
    ferrule_instance *instance, ferrule_stream stream);

/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-*) */

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_RUNTIME_H */
